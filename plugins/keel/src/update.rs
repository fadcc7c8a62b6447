//! Whether one image should move.
//!
//! Keel acts on events, and remembers in its process what it has seen. A plugin sees only the
//! present, so what it has acted on is kept in an annotation.

use std::time::{Duration, SystemTime};

use tagwire_sdk::{Access, Inputs, Push, Reference};

use crate::policy::Policy;

pub struct Tracker<'a> {
    pub inputs: &'a Inputs,
    pub policy: &'a Policy,
    pub access: Access,
    pub is_polled: bool,
    /// A push from before this was no event for the workload.
    pub created: SystemTime,
}

#[derive(Default)]
pub struct Finding {
    /// The image to move to.
    pub image: Option<Reference>,
    /// Its digest, if that is known.
    pub digest: Option<String>,
    /// What to be given as `seen` next time.
    pub seen: Option<String>,
}

impl Tracker<'_> {
    pub fn examine(&self, current: &Reference, seen: Option<&str>) -> Finding {
        let tag = current.effective_tag().unwrap_or_default();
        let finding = match self.policy {
            _ if !self.is_polled => self.after_pushes(current, tag, seen),
            Policy::SameTag => self.after_digest(current, tag, seen),
            policy => {
                self.inputs.tags(current, &self.access).fresh().or_warn().map(|tags| Finding {
                    image: policy.choose(tag, &tags).and_then(|tag| current.with_tag(tag).ok()),
                    ..Finding::default()
                })
            }
        };
        finding.unwrap_or(Finding { seen: seen.map(str::to_owned), ..Finding::default() })
    }

    /// `seen` is the tag with the digest that it had. An unpinned image is taken to be current when
    /// it is first seen, so that switching from Keel restarts nothing.
    fn after_digest(&self, current: &Reference, tag: &str, seen: Option<&str>) -> Option<Finding> {
        let unpinned = current.with_tag(tag).ok()?;
        let digest = self.inputs.digest(&unpinned, &self.access).fresh().or_warn()?;
        let pinned = unpinned.with_digest(&digest).ok()?;
        let remembered = || seen?.strip_prefix(&format!("{unpinned}@"));
        let has_moved = current.digest().or_else(remembered).is_some_and(|known| known != digest);
        Some(Finding {
            seen: Some(pinned.to_string()),
            image: has_moved.then_some(pinned),
            digest: Some(digest),
        })
    }

    /// `seen` is the time of the last push that was acted on, so that each counts once.
    fn after_pushes(&self, current: &Reference, tag: &str, seen: Option<&str>) -> Option<Finding> {
        let pushes = self.inputs.pushes(current, &self.access).fresh().or_warn()?;
        let acted_until = seen.and_then(|at| at.parse().ok()).unwrap_or(0);
        let unseen = pushes.iter().filter(|push| push.at > acted_until);

        let mut taken: Option<&Push> = None;
        for push in unseen
            .filter(|push| SystemTime::UNIX_EPOCH + Duration::from_millis(push.at) >= self.created)
        {
            if self.policy.accepts(taken.map_or(tag, |earlier| &earlier.tag), &push.tag) {
                taken = Some(push);
            }
        }
        let push = taken?;
        // For the same tag, only a digest makes a node that holds the old image run the new one.
        let image = current.with_tag(&push.tag).ok()?;
        let image = if push.tag == tag { image.with_digest(&push.digest).ok()? } else { image };
        let seen = pushes.last().map(|last| last.at.to_string());
        Some(Finding {
            image: (image != *current).then_some(image),
            digest: Some(push.digest.clone()),
            seen,
        })
    }
}
