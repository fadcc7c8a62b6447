//! Rollouts: one image going to the followers of one policy, wave by wave.
//!
//! The rollouts of one policy, repository and shard form a series, of which one is active at a time.
//! A follower asks for an image, and writes it only once the rollout in the cluster has a place for
//! it. So neither concurrent workers nor a new leader can overfill a wave.

mod advance;
mod resource;
mod series;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

pub use self::{
    advance::{Fitness, Round, Standing},
    resource::{
        ClusterImageRollout, ImageRollout, Member, MemberState, Phase, RolloutSpec, RolloutStatus,
    },
    series::{Next, Series},
};
use crate::{
    health::Timing,
    image_field::is_same_image,
    object::{Key, Kind, ObjectKey, Outline},
    text::{printable, shell_word, short_hash},
};

const MAX_MESSAGE_BYTES: usize = 768;

/// An ImageRollout or a ClusterImageRollout as it was found in the cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Rollout {
    /// Its kind, namespace and name.
    pub key: Key,
    /// Its `resourceVersion`.
    pub version: String,
    /// Which image goes where.
    pub spec: RolloutSpec,
    /// How far it is.
    pub status: RolloutStatus,
}

impl Rollout {
    /// Reads an ImageRollout or a ClusterImageRollout.
    pub fn of(object: &Outline<'_>) -> Self {
        let key = object.key();
        let namespace = if key.kind == Self::kind("") { "".into() } else { key.namespace.clone() };
        // It may be the record of a failure, so it keeps the image out.
        let unreadable = |error| RolloutStatus {
            phase: Phase::Aborted,
            message: printable(
                &format!("left with a status that cannot be read: {error}"),
                MAX_MESSAGE_BYTES,
            ),
            ..RolloutStatus::default()
        };
        Self {
            key: Arc::new(ObjectKey { namespace, ..ObjectKey::clone(key) }),
            version: object.resource_version(),
            spec: object.decode("spec").unwrap_or_default(),
            status: object.decode("status").unwrap_or_else(unreadable),
        }
    }

    /// The kind `ImageRollout`, or `ClusterImageRollout` if `namespace` is empty.
    pub fn kind(namespace: &str) -> Kind {
        Kind::own(if namespace.is_empty() { "ClusterImageRollout" } else { "ImageRollout" })
    }

    /// How a rollout names one of its members.
    pub fn member_name(key: &ObjectKey) -> String {
        let kind = format!("{}.{}", key.kind.name().to_ascii_lowercase(), key.kind.group());
        format!("{}/{}/{}", key.namespace, kind.trim_end_matches('.'), key.name)
    }

    /// Whether it is the rollout of `image`.
    pub fn is_of(&self, image: &str) -> bool {
        is_same_image(&self.spec.image, image)
    }

    /// Whether `member` may write the image now.
    pub fn admits(&self, member: &str, timing: Timing, now: Timestamp) -> bool {
        let RolloutStatus { phase, is_open, members, .. } = &self.status;
        let has_a_place = |own: &Member| match own.state {
            MemberState::Reserved => elapsed(own.since, now) < reservation_time(timing),
            MemberState::Skipped => false,
            _ => true,
        };
        match phase {
            Phase::Progressing => {
                *is_open || members.iter().any(|own| own.object == member && has_a_place(own))
            }
            Phase::Complete => *is_open,
            Phase::Pending | Phase::Superseded | Phase::Failed | Phase::Aborted => false,
        }
    }

    /// The arguments that name it for `tagwire rollout`.
    pub fn to_arguments(&self) -> String {
        Self::arguments_for(&self.key)
    }

    /// The same, for the rollout that has or will have this key.
    pub fn arguments_for(key: &ObjectKey) -> String {
        let scope = match &*key.namespace {
            "" => "-A".to_owned(),
            namespace => format!("-n {}", shell_word(namespace)),
        };
        format!("{scope} {}", shell_word(&key.name))
    }
}

impl RolloutSpec {
    /// The rollout of `image` under `policy`, with no source yet.
    pub fn of(policy: &ObjectKey, image: &str, shard: &str) -> Self {
        let (policy, image, shard) = (policy.name.to_string(), image.to_owned(), shard.to_owned());
        Self { policy, image, source: String::new(), shard }
    }

    /// The key of its object, if its policy is in `namespace`.
    pub fn key(&self, namespace: &str) -> Key {
        let (kind, name) = (Rollout::kind(namespace), self.name().into());
        Arc::new(ObjectKey { kind, namespace: namespace.into(), name })
    }

    /// The name of its object.
    pub fn name(&self) -> String {
        let policy = &self.policy[..self.policy.floor_char_boundary(200)];
        let hash = short_hash(&format!("{} {} {}", self.policy, self.shard, self.image));
        format!("{}-{}", policy.trim_end_matches(['.', '-']), &hash[..10])
    }
}

impl RolloutStatus {
    /// The status with which a rollout begins, or begins again from its first wave.
    #[must_use]
    pub fn restarted(&self, now: Timestamp) -> Self {
        let started = self.started.or(Some(to_seconds(now)));
        Self { started, ..Self::default().continued(now) }
    }

    /// The status with which a complete rollout goes on, for followers that have come late.
    #[must_use]
    pub fn continued(&self, now: Timestamp) -> Self {
        let (since, progressed) = (Some(now), Some(now));
        Self {
            phase: Phase::Progressing,
            since,
            progressed,
            wave: self.wave.max(1),
            ..self.clone()
        }
    }

    /// Whether the rollout is going on, and has been without a break since a change in the history
    /// that was made `at` this second.
    pub fn is_going_on_since(&self, at: Timestamp) -> bool {
        // In the second of a resume, a rollback is most likely the one that is being overruled.
        let is_first_run = self.since.map(to_seconds) == self.started;
        let since = if is_first_run { self.started } else { self.since };
        self.phase.is_active() && since.is_some_and(|since| at >= since)
    }

    /// The status of a rollout that ends in this way.
    #[must_use]
    pub fn ended(&self, phase: Phase, message: &str, now: Timestamp) -> Self {
        let message = printable(message, MAX_MESSAGE_BYTES);
        Self { phase, message, progressed: Some(now), is_stalled: false, ..self.clone() }
    }
}

/// How long a member may take to write the image, as when it pulls the image first.
fn reservation_time(timing: Timing) -> Duration {
    timing.deadline().max(Duration::from_mins(1))
}

fn elapsed(since: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(since).try_into().unwrap_or_default()
}

/// The history counts in seconds, and is compared with this.
fn to_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

#[cfg(test)]
mod tests;
