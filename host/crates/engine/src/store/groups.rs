//! Which followers belong to each policy, each series of rollouts and each image record.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use tagwire_core::{
    history::{History, Running},
    image_field::repository_of,
    object::{Key, Outline},
    policy::Policies,
    queue::{Priority, Queue},
    record::Sighting,
    rollout::Fitness,
    submission::Submissions,
};

use super::{State, Store};

/// The changes of a group's followers are gathered for this long, and for a millisecond more for each
/// follower, since the work on a group grows with its size.
const DELAY: Duration = Duration::from_millis(200);
const LONGEST_DELAY: Duration = Duration::from_secs(10);

/// Some followers whose state is summed up in one of tagwire's own objects.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Group {
    /// Those that this policy matches.
    Policy(Key),
    /// Those that a policy's rollouts of one repository go to.
    Series {
        /// The policy.
        policy: Key,
        /// The repository.
        repository: String,
    },
    /// Those that add to an image record, or wait for it.
    Record {
        /// The record's namespace.
        namespace: Box<str>,
        /// Its repository.
        repository: String,
    },
}

impl Group {
    pub(crate) fn series(policy: &Key, image: &str) -> Self {
        Self::Series {
            policy: Arc::clone(policy),
            repository: repository_of(image).unwrap_or_default(),
        }
    }

    pub(crate) fn record(namespace: &str, image: &str) -> Self {
        Self::Record {
            namespace: namespace.into(),
            repository: repository_of(image).unwrap_or_default(),
        }
    }

    /// The namespace of its object; empty if that is cluster-scoped.
    pub fn namespace(&self) -> &str {
        match self {
            Self::Policy(policy) | Self::Series { policy, .. } => &policy.namespace,
            Self::Record { namespace, .. } => namespace,
        }
    }
}

/// What a reconcile has read of a group, and so is woken by.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Interest {
    pub group: Group,
    /// The image that it wants a place in a wave for.
    pub request: Option<PlaceRequest>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PlaceRequest {
    pub image: String,
    pub previous: String,
    pub source: String,
}

/// One follower's part in the groups.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Membership {
    /// The groups that it is in by its labels and images.
    pub groups: Vec<Group>,
    /// Its images, if any group needs them.
    pub running: Vec<Running>,
    /// The images that are on their way to it through Git, if it is rolled out to.
    pub submitted: Vec<String>,
    /// Each with the plugin that has it.
    pub interests: Vec<(Arc<str>, Interest)>,
    /// How well it would show whether an image works, if somebody has looked since its last change.
    pub fitness: Option<Fitness>,
    /// The version of the policies under which it was put into `groups`.
    pub policy_version: Option<u64>,
}

impl Membership {
    pub(super) fn all_groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.iter().chain(self.interests.iter().map(|(_, interest)| &interest.group))
    }

    pub(super) fn asks_only_for(&self, group: &Group, image: &str) -> bool {
        let mut requests = self.requests_in(group).peekable();
        requests.peek().is_some() && requests.all(|own| own.image == image)
    }

    pub(super) fn requests_in<'a>(
        &'a self,
        group: &'a Group,
    ) -> impl Iterator<Item = &'a PlaceRequest> {
        let own = self.interests.iter().filter(move |(_, interest)| interest.group == *group);
        own.filter_map(|(_, interest)| interest.request.as_ref())
    }
}

pub(super) struct Groups {
    memberships: HashMap<Key, Membership>,
    members: HashMap<Group, BTreeSet<Key>>,
    /// Why a group's object cannot be written.
    pub errors: HashMap<Group, String>,
    /// What has yet to be written to each record.
    pub sightings: HashMap<Group, Vec<Sighting>>,
    pub queue: Arc<Queue<Group>>,
}

impl Default for Groups {
    fn default() -> Self {
        Self {
            memberships: HashMap::new(),
            members: HashMap::new(),
            errors: HashMap::new(),
            sightings: HashMap::new(),
            queue: Queue::round_robin_by(Group::namespace),
        }
    }
}

impl Groups {
    pub(super) fn of(&self, key: &Key) -> Option<&Membership> {
        self.memberships.get(key)
    }

    pub(super) fn members(
        &self,
        group: &Group,
    ) -> impl Iterator<Item = (&Key, &Membership)> + use<'_> {
        let keys = self.members.get(group).into_iter().flatten();
        keys.filter_map(|key| Some((key, self.memberships.get(key)?)))
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.memberships.keys()
    }

    /// Changes one follower's part, and queues the groups that this concerns.
    pub(super) fn change(&mut self, key: &Key, change: impl FnOnce(&mut Membership)) {
        let old = self.memberships.remove(key).unwrap_or_default();
        let mut new = old.clone();
        change(&mut new);
        if new != old {
            for group in old.all_groups() {
                if let Some(keys) = self.members.get_mut(group)
                    && keys.remove(key)
                    && keys.is_empty()
                {
                    self.members.remove(group);
                }
            }
            for group in new.all_groups() {
                self.members.entry(group.clone()).or_default().insert(Arc::clone(key));
            }
            old.all_groups()
                .chain(new.all_groups())
                .for_each(|group| self.queue_soon(group.clone()));
        }
        if new.all_groups().next().is_some() {
            self.memberships.insert(Arc::clone(key), new);
        }
    }

    pub(super) fn remove(&mut self, key: &Key) {
        self.change(key, |own| *own = Membership::default());
    }

    pub(super) fn queue_soon(&self, group: Group) {
        let size = self.members.get(&group).map_or(0, BTreeSet::len);
        let delay = DELAY + Duration::from_millis(size as u64);
        self.queue.add_after(group, Priority::Live, delay.min(LONGEST_DELAY));
    }

    /// Queues the groups in `namespace`, or all if that is empty.
    pub(super) fn queue_within(&self, namespace: &str) {
        let within =
            self.members.keys().filter(|own| namespace.is_empty() || own.namespace() == namespace);
        within.for_each(|group| self.queue_soon(group.clone()));
    }
}

impl Store {
    /// The groups whose objects may be out of date.
    pub fn group_queue(&self) -> Arc<Queue<Group>> {
        Arc::clone(&self.state.lock().groups.queue)
    }

    /// Records why the object of `group` cannot be written, for the followers that wait for it.
    pub fn set_group_error(&self, group: &Group, error: Option<String>) {
        let (state, is_failing) = (&mut *self.state.lock(), error.is_some());
        let old = match error {
            Some(error) => state.groups.errors.insert(group.clone(), error),
            None => state.groups.errors.remove(group),
        };
        if old.is_some() != is_failing {
            state.wake_members(group, |_, own| !own.interests.is_empty());
        }
    }
}

impl State {
    /// Puts a follower into the groups that its labels and images call for.
    pub(super) fn enrol(&mut self, object: &Outline<'_>, policies: &Policies, history: &History) {
        let (key, namespace) = (object.key(), &*object.key().namespace);
        let has_waves = policies.matching().any(|policy| policy.spec.rollout.is_some());
        let needs_images = has_waves || self.is_looked_at(namespace);
        let running = if needs_images { history.running_in(object) } else { Vec::new() };

        let mut groups: Vec<_> =
            policies.matching().map(|own| Group::Policy(Arc::clone(&own.key))).collect();
        for Running { image, .. } in &running {
            groups.extend(
                policies.rollout_of(image).map(|(policy, _)| Group::series(&policy.key, image)),
            );
            groups.extend(
                self.wanted_proofs(namespace, image)
                    .next()
                    .map(|_| Group::record(namespace, image)),
            );
        }
        let submissions = if has_waves { Submissions::of(object) } else { Submissions::default() };
        let policy_version = Some(self.policy_index.version(namespace));
        self.groups.change(key, |own| {
            own.policy_version = policy_version;
            (own.groups, own.running, own.fitness) = (groups, running, None);
            own.submitted = submissions.updates().map(str::to_owned).collect();
        });
    }

    /// Has the members of `group` that `concerns` accepts reconciled.
    pub(super) fn wake_members(&self, group: &Group, concerns: impl Fn(&Key, &Membership) -> bool) {
        for (key, _) in self.groups.members(group).filter(|(key, own)| concerns(key, own)) {
            self.wake_object(key);
        }
    }

    pub(super) fn wake_object(&self, key: &Key) {
        for plugin_state in self.plugins.values().filter(|own| own.followers.keeps(key)) {
            plugin_state.queue.add(Arc::clone(key), Priority::Live);
        }
    }
}
