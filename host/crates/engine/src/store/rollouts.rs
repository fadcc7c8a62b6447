//! The store's operations for rollouts.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use tagwire_core::{
    health::Health,
    history::Running,
    image_field::is_same_image,
    object::{Key, ObjectKey},
    policy::Policy,
    rollout::{Fitness, MemberState, Rollout, RolloutStatus, Series, Standing},
};

use super::{Follower, Group, Interest, ListId, State, Store, groups::Membership};

/// What decides the next step in a series of rollouts.
pub struct SeriesState {
    /// The policy, unless it has been deleted.
    pub policy: Option<Arc<Policy>>,
    /// The rollouts.
    pub series: Series,
    /// The images that followers ask for, each with its source. The first has waited longest.
    pub wanted: Vec<(String, String)>,
}

/// The followers of one rollout, by their names as members.
#[derive(Default)]
pub struct RolloutFollowers {
    /// What is known of each.
    pub standings: BTreeMap<String, Standing>,
    /// Their keys.
    pub keys: BTreeMap<String, Key>,
}

/// A series as a check sees it.
pub(crate) struct SeriesView {
    pub series: Series,
    /// Why the cached rollouts may be out of date.
    pub read_error: Option<String>,
    /// Why rollouts cannot be written.
    pub write_error: Option<String>,
    /// The shard that makes the follower's rollouts.
    pub shard: String,
}

impl Store {
    /// `None` until the policies and the rollouts have been listed.
    pub fn series_state(&self, group: &Group, policy: &Key) -> Option<SeriesState> {
        let state = self.state.lock();
        // The followers of another image have waited longer if their last update is older.
        let mut requests = Vec::new();
        for (_, own) in state.groups.members(group) {
            let updated = own.running.iter().filter_map(|own| Some(own.change.as_ref()?.at)).max();
            let has = |image| own.running.iter().any(|own| is_same_image(image, &own.image));
            requests.extend(
                own.requests_in(group)
                    .filter(|own| !has(&own.image))
                    .map(|request| (updated, request)),
            );
        }
        requests.sort_by_key(|(updated, _)| *updated);
        let mut seen = HashSet::new();
        requests.retain(|(_, request)| seen.insert(&request.image));

        state.own.is_settled().then(|| SeriesState {
            policy: state.own.policies.get(&policy.namespace, &policy.name).cloned(),
            series: state.own.series.get(group).cloned().unwrap_or_default(),
            wanted: requests
                .iter()
                .map(|(_, own)| (own.image.clone(), own.source.clone()))
                .collect(),
        })
    }

    /// The followers that `rollout` concerns. If it is active, the health of all that have its image
    /// is watched from now on.
    pub fn rollout_followers(
        &self,
        group: &Group,
        rollout: &Rollout,
        soak: Duration,
    ) -> RolloutFollowers {
        let (state, image) = (&mut *self.state.lock(), &*rollout.spec.image);
        let members: Vec<_> = state.groups.members(group).collect();
        let has_it = |own: &Membership| {
            own.running.iter().any(|own| own.is_update_to(image, rollout.status.started))
        };
        let mut replaced = HashSet::new();
        for (_, own) in &members {
            replaced.extend(
                own.requests_in(group)
                    .filter(|own| rollout.is_of(&own.image))
                    .map(|own| &own.previous),
            );
            let updates =
                own.running.iter().filter(|own| own.is_update_to(image, rollout.status.started));
            replaced.extend(updates.filter_map(|own| Some(&own.change.as_ref()?.field.previous)));
        }

        let (mut followers, mut unwatched) = (RolloutFollowers::default(), Vec::new());
        for (key, own) in members {
            let standing = if has_it(own) {
                let (health, reason) =
                    state.updates.health_of(key, image, soak).unwrap_or((Health::Progressing, ""));
                unwatched.extend(
                    (!state.updates.is_under_way(key) && health != Health::Healthy)
                        .then(|| Arc::clone(key)),
                );
                Standing::Has(health, reason.to_owned())
            } else if own.running.iter().any(|own| was_taken_back(own, rollout)) {
                Standing::Has(Health::Failed, "somebody has rolled it back".into())
            } else if own.running.iter().any(|own| rollout.is_of(&own.image)) {
                continue;
            } else if rollout.status.phase.is_active()
                && own.submitted.iter().any(|image| rollout.is_of(image))
            {
                Standing::Submitted
            } else if own.requests_in(group).any(|request| rollout.is_of(&request.image)) {
                Standing::Wants(own.fitness.clone())
            } else if own.running.iter().any(|own| replaced.contains(&own.image)) {
                Standing::MayWant
            } else {
                continue;
            };
            let name = Rollout::member_name(key);
            followers.keys.insert(name.clone(), Arc::clone(key));
            followers.standings.insert(name, standing);
        }
        for key in unwatched.iter().filter(|_| rollout.status.phase.is_active()) {
            state.watch_health(key);
        }
        followers
    }

    /// Records how well a follower would show whether an image works.
    pub fn set_fitness(&self, key: &Key, fitness: Fitness) {
        self.state.lock().groups.change(key, |own| own.fitness = Some(fitness));
    }
}

impl Follower {
    /// Records an interest in a series and reads it, atomically, so that no change is missed.
    pub(crate) fn series(&self, interest: &Interest) -> SeriesView {
        let (state, group) = (&mut *self.store().state.lock(), &interest.group);
        state.add_interest(self, interest);
        SeriesView {
            series: state.own.series.get(group).cloned().unwrap_or_default(),
            read_error: state.own_error(&Rollout::kind(group.namespace()), group.namespace()),
            write_error: state.groups.errors.get(group).cloned(),
            shard: state.scope.name(),
        }
    }

    /// Reads a series, and is not woken by it.
    pub(crate) fn peek_at_series(&self, group: &Group) -> Series {
        self.store().state.lock().own.series.get(group).cloned().unwrap_or_default()
    }

    /// Ends the interests of earlier reconciles that are not among `kept`.
    pub(crate) fn keep_interests(&self, kept: &[Interest]) {
        let groups = &mut self.store().state.lock().groups;
        let is_kept = |(plugin, own): &(Arc<str>, Interest)| {
            plugin != self.plugin().name() || kept.contains(own)
        };
        if groups.of(self.key()).is_some_and(|own| !own.interests.iter().all(is_kept)) {
            groups.change(self.key(), |own| own.interests.retain(is_kept));
        }
    }
}

impl State {
    pub(super) fn add_interest(&mut self, follower: &Follower, interest: &Interest) {
        let entry = (Arc::clone(follower.plugin().name()), interest.clone());
        let is_new =
            self.groups.of(follower.key()).is_none_or(|own| !own.interests.contains(&entry));
        if is_new && self.is_kept(follower.key()) {
            self.groups.change(follower.key(), |own| own.interests.push(entry));
        }
    }

    /// Whether the object has an image whose rollout is going on.
    pub(super) fn is_in_a_rollout(&self, key: &Key) -> bool {
        let Some(own) = self.groups.of(key) else { return false };
        let mut active = own.groups.iter().filter_map(|group| self.own.series.get(group)?.active());
        active.any(|rollout| own.running.iter().any(|own| rollout.is_of(&own.image)))
    }

    pub(super) fn set_rollout(&mut self, key: &Key, new: Option<Rollout>, list: ListId) {
        let new = new.map(Arc::new);
        let old = self.own.rollouts.set(key, new.clone(), list);
        let Some(rollout) = new.as_ref().or(old.as_ref()).filter(|_| old != new) else { return };
        if let Some(old) = &old
            && let Some(series) = self.own.series.get_mut(&series_of(old))
        {
            series.own.retain(|own| own.key != old.key);
            series.others.retain(|own| own.key != old.key);
            if series.own.is_empty() && series.others.is_empty() {
                self.own.series.remove(&series_of(old));
            }
        }
        let group = series_of(rollout);
        if let Some(new) = new.clone() {
            let series = self.own.series.entry(group.clone()).or_default();
            let is_own = new.spec.shard == self.scope.name();
            if is_own { &mut series.own } else { &mut series.others }.push(new);
        }
        self.groups.queue_soon(group.clone());

        let [before, after] = [&old, &new].map(|own| own.as_ref().map(|own| &own.status));
        let is_halted =
            |status: Option<&RolloutStatus>| status.is_some_and(|own| own.phase.is_halted());
        let stage = |status: Option<&RolloutStatus>| {
            status.map(|own| (own.phase, own.is_open, own.is_stalled, own.rolls_back))
        };
        let has_it = |own: &Membership| own.running.iter().any(|own| rollout.is_of(&own.image));
        if is_halted(before) && !is_halted(after) {
            // A resumed rollout is judged afresh.
            let keys = self
                .groups
                .members(&group)
                .filter(|(_, own)| has_it(own))
                .map(|(key, _)| Arc::clone(key));
            keys.collect::<Vec<_>>().iter().for_each(|key| self.updates.restart(key));
        }
        let placed: HashSet<_> =
            (&places(after) - &places(before)).into_iter().map(|(name, _)| name).collect();
        if !placed.is_empty() {
            self.wake_members(&group, |key, _| placed.contains(&*Rollout::member_name(key)));
        }
        if stage(before) != stage(after) {
            let concerns_those_with_it = is_halted(before) || is_halted(after);
            // The start of a rollout changes nothing for those that wait for a place in it.
            let has_begun = before.is_none_or(is_in_waves) && after.is_some_and(is_in_waves);
            let is_concerned = |own: &Membership| {
                !(own.interests.is_empty()
                    || has_begun && own.asks_only_for(&group, &rollout.spec.image))
            };
            self.wake_members(&group, |_, own| {
                is_concerned(own) || concerns_those_with_it && has_it(own)
            });
            // Their health was watched for the rollout's sake.
            self.groups
                .members(&group)
                .filter(|(_, own)| has_it(own))
                .for_each(|(key, _)| self.updates.queue_soon(key));
        }
    }
}

/// A person who rolls back a follower in the middle of a rollout has seen something wrong.
fn was_taken_back(running: &Running, rollout: &Rollout) -> bool {
    running.change.as_ref().is_some_and(|change| {
        change.is_rollback
            && rollout.status.is_going_on_since(change.at)
            && rollout.is_of(&change.field.previous)
    })
}

/// Whether only those with a place may go, and no other rollout may take over.
fn is_in_waves(status: &RolloutStatus) -> bool {
    status.phase.is_active() && !status.is_open && !status.is_stalled
}

fn places(status: Option<&RolloutStatus>) -> HashSet<(&str, jiff::Timestamp)> {
    let members = status.into_iter().flat_map(|status| &status.members);
    members
        .filter(|own| own.state == MemberState::Reserved)
        .map(|own| (&*own.object, own.since))
        .collect()
}

fn series_of(rollout: &Rollout) -> Group {
    let namespace = rollout.key.namespace.clone();
    let policy = ObjectKey {
        kind: Policy::kind(&namespace),
        namespace,
        name: rollout.spec.policy.as_str().into(),
    };
    Group::series(&Arc::new(policy), &rollout.spec.image)
}
