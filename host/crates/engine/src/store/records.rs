//! The store's operations for image records.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tagwire_core::{
    health::Health,
    history::Running,
    object::Key,
    policy::Policy,
    record::{Evidence, Record, Sighting, source_of},
    rollout::Rollout,
};

use super::{Follower, Group, Interest, ListId, State, Store, StoredRecord};

/// If a record cannot be written, further sightings are dropped, and made again later.
const MAX_UNWRITTEN_SIGHTINGS: usize = 256;

/// All that an image record is made from.
pub struct RecordState {
    /// The record as it is.
    pub stored: Arc<StoredRecord>,
    /// What it has yet to be told, oldest first.
    pub sightings: Vec<Sighting>,
    /// How its images are doing.
    pub evidence: Vec<Evidence>,
    /// The longest `minAge` that applies in its namespace.
    pub min_age: Option<Duration>,
    /// Whether a policy names its namespace in `healthyIn`.
    pub is_looked_at: bool,
}

impl Store {
    /// `None` until the records have been listed. The health of each image that lacks a proof which
    /// some policy asks for is watched from now on.
    pub fn record_state(&self, group: &Group, repository: &str) -> Option<RecordState> {
        let (state, namespace) = (&mut *self.state.lock(), group.namespace());
        let stored = state.record(namespace, repository);
        let (mut evidence, mut unwatched) = (Vec::new(), Vec::new());
        for (key, own) in state.groups.members(group).filter(|(_, own)| own.groups.contains(group))
        {
            for running in
                own.running.iter().filter(|own| Group::record(namespace, &own.image) == *group)
            {
                let wanted =
                    state.wanted_proofs(namespace, &running.image).max().unwrap_or_default();
                if state.lacks_a_proof(namespace, &running.image)
                    && !state.updates.is_under_way(key)
                {
                    unwatched.push(Arc::clone(key));
                }
                evidence.extend(state.evidence(key, running, wanted));
            }
        }
        if !state.own.is_settled() {
            return None;
        }
        for key in unwatched {
            state.watch_health(&key);
        }
        let policies = state.policy_scope(namespace).policies;
        Some(RecordState {
            stored,
            sightings: state.groups.sightings.get(group).cloned().unwrap_or_default(),
            evidence,
            min_age: policies
                .iter()
                .filter_map(|own| own.spec.require.min_age)
                .map(Duration::from)
                .max(),
            is_looked_at: state.is_looked_at(namespace),
        })
    }

    /// Forgets the first `count` sightings of a record, which are in it now.
    pub fn forget_sightings(&self, group: &Group, count: usize) {
        let sightings = &mut self.state.lock().groups.sightings;
        if let Some(mut rest) = sightings.remove(group).filter(|all| all.len() > count) {
            sightings.insert(group.clone(), rest.split_off(count));
        }
    }
}

impl Follower {
    /// Records an interest in a record and reads it, atomically, so that no change is missed. The
    /// error says why it cannot be relied on.
    pub(crate) fn record(&self, interest: &Interest) -> Result<Arc<StoredRecord>, String> {
        let (state, group) = (&mut *self.store().state.lock(), &interest.group);
        state.add_interest(self, interest);
        let Group::Record { namespace, repository } = group else { return Ok(Arc::default()) };
        if !state.scope.namespaces.is_empty()
            && !state.scope.namespaces.iter().any(|own| **own == **namespace)
        {
            return Err(format!("this controller does not watch the namespace {namespace}"));
        }
        let error = state
            .own_error(&Record::kind(), namespace)
            .or_else(|| state.groups.errors.get(group).cloned());
        error.map_or_else(|| Ok(state.record(namespace, repository)), Err)
    }

    /// Has a sighting in the object's namespace recorded, if it is news.
    pub(crate) fn sight(&self, sighting: Sighting) {
        let (state, group) = (
            &mut *self.store().state.lock(),
            Group::record(&self.key().namespace, &sighting.image),
        );
        let Group::Record { namespace, repository } = &group else { return };
        if state.record(namespace, repository).record.is_news(&sighting) {
            let unwritten = state.groups.sightings.entry(group.clone()).or_default();
            if unwritten.len() < MAX_UNWRITTEN_SIGHTINGS
                && unwritten.iter().all(|own| own.image != sighting.image)
            {
                unwritten.push(sighting);
            }
            state.groups.queue_soon(group);
        }
    }

    /// Whether `policy` may see how `image` does in `namespace`.
    pub(crate) fn may_look(&self, policy: &Policy, namespace: &str, image: &str) -> bool {
        self.store().state.lock().may_look(policy, namespace, image)
    }
}

impl State {
    pub(super) fn set_record(&mut self, key: &Key, new: Option<StoredRecord>, list: ListId) {
        let new = new.map(Arc::new);
        let old = self.own.records.set(key, new.clone(), list);
        let [old, new] = [&old, &new].map(|own| own.as_ref().map(|own| &own.record));
        if let Some(Record { repository, .. }) = new.or(old).filter(|_| old != new) {
            let group =
                Group::Record { namespace: key.namespace.clone(), repository: repository.clone() };
            self.wake_members(&group, |_, own| {
                own.interests.iter().any(|(_, own)| own.group == group)
            });
            self.groups.members(&group).for_each(|(key, _)| self.updates.queue_soon(key));
            self.groups.queue_soon(group);
        }
    }

    /// Whether a policy wants `image` to be healthy for longer than the record says that it has been.
    pub(super) fn lacks_a_proof(&self, namespace: &str, image: &str) -> bool {
        let Some(wanted) = self.wanted_proofs(namespace, image).max() else { return false };
        let Group::Record { repository, .. } = Group::record(namespace, image) else {
            return false;
        };
        let stored = self.record(namespace, &repository);
        stored.record.find(image).is_none_or(|own| !own.was_healthy_for(wanted))
    }

    fn record(&self, namespace: &str, repository: &str) -> Arc<StoredRecord> {
        self.own.records.get(namespace, &Record::name(repository)).cloned().unwrap_or_default()
    }

    /// What one object says about its image, and about one that it was rolled back from.
    fn evidence(&self, key: &Key, running: &Running, wanted: Duration) -> Vec<Evidence> {
        let Running { image, change } = running;
        let about = |image: &str, health, healthy_for| {
            let (because, at) =
                change.as_ref().map_or(("", Timestamp::now()), |own| (&*own.because, own.at));
            let sighting =
                Sighting { image: image.to_owned(), source: source_of(image, because), at };
            Evidence { sighting, object: Rollout::member_name(key), health, healthy_for }
        };
        let left = change.iter().filter(|own| own.is_rollback && !own.field.previous.is_empty());
        let mut evidence: Vec<_> =
            left.map(|own| about(&own.field.previous, Health::Failed, Duration::ZERO)).collect();
        // A proof is written once it is long enough for some policy, and not at every verdict.
        let healthy_for = self.updates.healthy_for(key);
        let reached =
            self.wanted_proofs(&key.namespace, image).filter(|own| *own <= healthy_for).max();
        let health = self.updates.health_of(key, image, wanted).map(|(health, _)| health);
        evidence.extend(health.map(|health| match reached {
            None if health == Health::Soaking => about(image, Health::Progressing, Duration::ZERO),
            reached => about(image, health, reached.unwrap_or_default()),
        }));
        evidence
    }
}
