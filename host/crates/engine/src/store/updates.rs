//! The updates whose health is being watched, and those that have lately been judged.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use tagwire_core::{
    health::{Health, Observation, Timing},
    history::{History, Update},
    image_field::is_same_image,
    input::{Query, Reading, Trigger},
    inquiry::HealthStatus,
    object::{Key, Object, Outline},
    policy::PolicyScope,
    queue::{Priority, Queue},
};
use tagwire_plugin::Plugin;
use tokio::time::Instant;

use super::{Follower, Group, State, Store, index::TriggerIndex};

/// A controller that starts judges the updates that are younger than this. Nothing records that one
/// has gone well, since that would cost a write for each.
const RECENT: SignedDuration = SignedDuration::from_hours(1);

/// A workload's status changes several times in a row, and one call can judge them all. Updates are
/// judged in batches, at multiples of this interval, which costs less than waking for each.
const INTERVAL: Duration = Duration::from_millis(350);

/// What is known about the health of one object's last update.
#[derive(Clone, Debug)]
pub(crate) struct Tracker {
    pub update: Update,
    pub observation: Observation,
    /// The images that the observation is about.
    pub images: Vec<String>,
    pub soak: Duration,
    /// When the watch began, if the update is long past and is watched only for a rollout or a proof.
    pub resumed: Option<Timestamp>,
    /// How many times in a row it could not be judged.
    pub unknown_streak: u32,
    /// Whether any verdict on it has been stored, even one that has been forgotten since.
    pub has_been_judged: bool,
    /// Whether the history has it as failed.
    has_failed: bool,
    /// Tells it from an earlier tracker of the same object.
    serial: u64,
}

impl Tracker {
    pub(crate) fn health(&self) -> Health {
        self.observation.health(self.soak)
    }
}

/// All that one judgement of an update needs.
pub(crate) struct Watched {
    pub tracker: Tracker,
    /// The object as a plugin follows it, and that plugin.
    pub object: Object,
    pub follower: Arc<str>,
    /// The JSON of its status, if the watch has shown one since it began.
    pub status: Option<Box<str>>,
    pub policies: PolicyScope,
    /// For how long other namespaces want its images to be healthy.
    pub proofs: Vec<Duration>,
    /// Whether a rollout or a proof needs this object and others to be healthy at the same time.
    pub is_awaited: bool,
    /// Why the object may be out of date.
    pub watch_error: Option<String>,
    /// How many updates are being watched.
    pub count: usize,
}

#[derive(Clone)]
struct UnderWay {
    tracker: Tracker,
    status: Option<Box<str>>,
}

pub(super) struct Updates {
    under_way: HashMap<Key, Box<UnderWay>>,
    finished: HashMap<Key, Box<Tracker>>,
    /// The inputs that `health` has read.
    pub index: TriggerIndex,
    pub queue: Arc<Queue<Key>>,
    last_serial: u64,
    /// When the first interval began.
    origin: Instant,
}

impl Default for Updates {
    fn default() -> Self {
        Self {
            under_way: HashMap::new(),
            finished: HashMap::new(),
            index: TriggerIndex::default(),
            queue: Queue::round_robin_by(|key| &key.namespace),
            last_serial: 0,
            origin: Instant::now(),
        }
    }
}

impl Updates {
    /// Handles a watch event for an object that a plugin follows.
    pub(super) fn observe(&mut self, object: &Outline<'_>, history: &History) {
        let (key, update) = (object.key(), history.last_update().unwrap_or_default());
        if self.tracker(key).is_none_or(|own| own.update != update) {
            self.remove(key);
            if Timestamp::now().duration_since(update.at) < RECENT || history.has_failed() {
                self.start(key, update, None);
            }
        }
        if let Some(entry) = self.under_way.get_mut(key) {
            entry.tracker.has_failed = history.has_failed();
            let status = object.body().find(|(name, _)| *name == "status");
            entry.status = Some(status.map_or("null", |(_, json)| json).into());
            self.queue_soon(key);
        }
    }

    pub(super) fn remove(&mut self, key: &Key) {
        self.finished.remove(key);
        if self.under_way.remove(key).is_some() {
            self.index.retain(key, |_| false);
            self.queue.forget(key);
        }
    }

    /// Forgets the verdicts about an update, so that its deadline and its soak begin again.
    pub(super) fn restart(&mut self, key: &Key) {
        if let Some(Tracker { update, resumed, .. }) = self.tracker(key).cloned() {
            self.start(key, update, resumed);
        }
    }

    /// Forgets the updates that need no more attention, and those of objects that are not `kept`.
    pub(super) fn sweep(&mut self, is_kept: impl Fn(&Key) -> bool) {
        let is_old = |own: &Tracker| Timestamp::now().duration_since(own.update.at) > RECENT;
        let is_spent = |key: &Key, own: &Tracker| {
            // A standby judges nothing, and must not start on old updates when it takes over.
            let is_unjudged = own.images.is_empty() && own.resumed.is_none() && !own.has_failed;
            let is_settled = self.finished.contains_key(key) || own.health() == Health::NoEvidence;
            !is_kept(key) || is_old(own) && (is_settled || is_unjudged)
        };
        let spent =
            self.trackers().filter(|(key, own)| is_spent(key, own)).map(|(key, _)| Arc::clone(key));
        spent.collect::<Vec<_>>().iter().for_each(|key| self.remove(key));
    }

    pub(super) fn queue_soon(&self, key: &Key) {
        if self.is_under_way(key) {
            let past = self.origin.elapsed().as_secs_f64() % INTERVAL.as_secs_f64();
            let delay = (2 * INTERVAL).saturating_sub(Duration::from_secs_f64(past));
            self.queue.add_after(Arc::clone(key), Priority::Live, delay);
        }
    }

    /// Queues the updates in `namespace`, or all if that is empty.
    pub(super) fn queue_within(&self, namespace: &str) {
        let within = self
            .under_way
            .keys()
            .filter(|key| namespace.is_empty() || *key.namespace == *namespace);
        within.for_each(|key| self.queue.add(Arc::clone(key), Priority::Backlog));
    }

    pub(super) fn is_under_way(&self, key: &Key) -> bool {
        self.under_way.contains_key(key)
    }

    pub(super) fn tracker(&self, key: &Key) -> Option<&Tracker> {
        self.under_way
            .get(key)
            .map(|entry| &entry.tracker)
            .or_else(|| self.finished.get(key).map(|own| &**own))
    }

    pub(super) fn trackers(&self) -> impl Iterator<Item = (&Key, &Tracker)> {
        let under_way = self.under_way.iter().map(|(key, entry)| (key, &entry.tracker));
        under_way.chain(self.finished.iter().map(|(key, own)| (key, &**own)))
    }

    /// What the object says about `image`, and why. A failure that is not its fault is no evidence.
    pub(super) fn health_of(
        &self,
        key: &Key,
        image: &str,
        soak: Duration,
    ) -> Option<(Health, &str)> {
        let Tracker { update, observation, images, .. } = self.tracker(key)?;
        let is_about_it = images.iter().any(|own| is_same_image(image, own));
        let health = match observation.health(soak) {
            _ if !is_about_it => Health::Progressing,
            Health::Failed if !update.answers_for(image) => Health::NoEvidence,
            health => health,
        };
        Some((health, observation.reason()))
    }

    pub(super) fn healthy_for(&self, key: &Key) -> Duration {
        self.tracker(key).map(|own| own.observation.healthy_for()).unwrap_or_default()
    }

    pub(super) fn status_of(&self, key: &Key) -> Option<HealthStatus> {
        let tracker = self.tracker(key).filter(|own| !own.update.changes.is_empty())?;
        Some(HealthStatus {
            state: tracker.health(),
            reason: tracker.observation.reason().to_owned(),
            images: tracker.update.changes.iter().map(|own| own.field.image.clone()).collect(),
            updated: tracker.update.at,
            is_rollback: tracker.update.is_rollback,
        })
    }

    fn start(&mut self, key: &Key, update: Update, resumed: Option<Timestamp>) {
        self.last_serial += 1;
        let tracker = Tracker {
            update,
            observation: Observation::default(),
            images: Vec::new(),
            soak: Timing::DEFAULT_SOAK,
            resumed,
            unknown_streak: 0,
            has_been_judged: self.tracker(key).is_some_and(|own| own.has_been_judged),
            has_failed: false,
            serial: self.last_serial,
        };
        self.finished.remove(key);
        self.under_way.insert(Arc::clone(key), Box::new(UnderWay { tracker, status: None }));
        self.queue_soon(key);
    }
}

impl Store {
    pub(crate) fn update_queue(&self) -> Arc<Queue<Key>> {
        Arc::clone(&self.state.lock().updates.queue)
    }

    /// `None` unless the object's health is being watched.
    pub(crate) fn watched(&self, key: &Key) -> Option<Watched> {
        let state = self.state.lock();
        let UnderWay { tracker, status } = (**state.updates.under_way.get(key)?).clone();
        let mut followers = state.plugins.iter();
        let (follower, object) = followers
            .find_map(|(name, own)| Some((Arc::clone(name), own.followers.object(key)?)))?;
        let running = state.groups.of(key).into_iter().flat_map(|own| &own.running);
        Some(Watched {
            tracker,
            object,
            follower,
            status,
            policies: state.policy_scope(&key.namespace),
            is_awaited: state.is_in_a_rollout(key)
                || running.clone().any(|own| state.lacks_a_proof(&key.namespace, &own.image)),
            proofs: running
                .flat_map(|own| state.wanted_proofs(&key.namespace, &own.image))
                .collect(),
            watch_error: state.handled_watch_error(&key.kind, &key.namespace).map(str::to_owned),
            count: state.updates.under_way.len(),
        })
    }

    /// Stores a judgement. Returns false if the update has been replaced meanwhile.
    pub(crate) fn set_tracker(&self, key: &Key, new: Tracker, is_finished: bool) -> bool {
        let state = &mut *self.state.lock();
        let Some(entry) =
            state.updates.under_way.get_mut(key).filter(|own| own.tracker.serial == new.serial)
        else {
            return false;
        };
        let old = std::mem::replace(&mut entry.tracker, new.clone());
        let has_just_failed =
            old.observation.failure().is_none() && new.observation.failure().is_some();
        let groups = state.groups.of(key).into_iter().flat_map(|own| &own.groups);
        for group in groups
            .filter(|own| !matches!(own, Group::Policy(_)) && old.observation != new.observation)
        {
            if has_just_failed {
                state.groups.queue.add(group.clone(), Priority::Live);
            } else {
                state.groups.queue_soon(group.clone());
            }
        }
        if old.observation.failure().is_some() != new.observation.failure().is_some() {
            state.wake_object(key);
        }
        if is_finished {
            state.updates.remove(key);
            state.updates.finished.insert(Arc::clone(key), Box::new(new));
        }
        true
    }

    /// The live plugins that judge the health of any objects.
    pub(crate) fn judges(&self) -> Vec<Arc<Plugin>> {
        let state = self.state.lock();
        state
            .plugin_set
            .plugins
            .iter()
            .filter(|own| own.description.is_a_judge())
            .cloned()
            .collect()
    }

    /// Like [`Self::read`]. If the object's health is being watched, a change of the input wakes that.
    pub(crate) fn read_for_health(
        &self,
        plugin: &Plugin,
        key: &Key,
        query: &Query,
    ) -> Option<Reading> {
        let mut state = self.state.lock();
        if state.updates.is_under_way(key) {
            state.updates.index.add(key, query.trigger());
        } else if let Query::Source(source) = query {
            state.source_values.keep_for_a_while(source);
        }
        state.read(plugin, &key.namespace, query)
    }

    /// Ends the subscriptions of earlier judgements that the last one has not `read`.
    pub(crate) fn keep_health_reads(&self, key: &Key, read: &HashSet<Trigger>) {
        self.state.lock().updates.index.retain(key, |trigger| read.contains(trigger));
    }
}

impl Follower {
    /// What is known about the health of the object's last update, unless that is long past.
    pub(crate) fn tracker(&self) -> Option<Tracker> {
        self.store()
            .state
            .lock()
            .updates
            .tracker(self.key())
            .filter(|own| own.resumed.is_none())
            .cloned()
    }
}

impl State {
    /// Watches the health of an object as it is, although its last update may be long past.
    pub(super) fn watch_health(&mut self, key: &Key) {
        let object = self.plugins.values().find_map(|own| own.followers.object(key));
        if let Some(outline) = object.as_ref().and_then(|object| object.outline().ok()) {
            let update = History::of(&outline).last_update().unwrap_or_default();
            self.updates.start(key, update, Some(Timestamp::now()));
        }
    }
}
