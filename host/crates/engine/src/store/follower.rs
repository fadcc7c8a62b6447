//! The store's operations for one reconcile.

use std::{
    collections::HashSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::Duration,
};

use tagwire_core::{
    event::Event,
    history::History,
    input::{Query, Reading, SourceKey, Trigger},
    inquiry::FollowedPlace,
    object::{Key, Object},
    plan::{Claim, Diff},
    policy::PolicyScope,
    queue::{Priority, Queue, Waker},
    text::printable,
};
use tagwire_plugin::{Gates, Plugin};
use tokio::time::Instant;

use super::{
    DirectiveLookup, DriftAction, LastResult, Snapshot, State, Store,
    followers::{Followers, Phase},
    plugin_state::FailedCall,
};
use crate::{Failure, Outcome, overwrites::Rewrite};

const MAX_FAILURE_BYTES: usize = 1024;

/// A handle to the store for one object and one version of a plugin. Once that version has been
/// replaced, updates through the handle are ignored.
#[derive(Clone)]
pub(crate) struct Follower {
    store: Arc<Store>,
    plugin: Arc<Plugin>,
    queue: Arc<Queue<Key>>,
    key: Key,
    /// The policies when the reconcile began, and their version.
    policies: Arc<(PolicyScope, u64)>,
}

/// Where a reading comes from.
pub(crate) enum Provenance {
    /// This ImageStream.
    Stream(Key),
    /// A source.
    Source(SourceStatus),
}

/// The metadata of a source's value.
pub(crate) struct SourceStatus {
    pub fetched_at: Option<Instant>,
    pub warnings: Vec<String>,
}

/// How one plugin's claims on an object compare with those of the others.
#[derive(Default)]
pub(crate) struct OtherClaims {
    /// A claim that another plugin contradicts, and that plugin.
    pub conflict: Option<(Claim, Arc<str>)>,
    /// Whether another plugin is about to reconcile the object, which may start or end a conflict.
    pub may_change: bool,
}

impl Store {
    /// A handle for the live version of `plugin` and a snapshot of the object, if it is followed.
    pub(crate) fn follower(
        self: &Arc<Self>,
        plugin: &str,
        key: &Key,
    ) -> Option<(Follower, Snapshot)> {
        let state = self.state.lock();
        let plugin_state = state.plugins.get(plugin)?;
        let follower = Follower {
            store: Arc::clone(self),
            plugin: Arc::clone(&plugin_state.plugin),
            queue: Arc::clone(&plugin_state.queue),
            key: Arc::clone(key),
            policies: Arc::new((
                state.policy_scope(&key.namespace),
                state.policy_index.version(&key.namespace),
            )),
        };
        Some((follower, plugin_state.followers.snapshot(key)?))
    }
}

impl Follower {
    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    pub(crate) fn plugin(&self) -> &Arc<Plugin> {
        &self.plugin
    }

    pub(crate) fn key(&self) -> &Key {
        &self.key
    }

    pub(crate) fn policy_scope(&self) -> &PolicyScope {
        &self.policies.0
    }

    /// Whether no policy of the object's namespace has changed since the reconcile began.
    pub(crate) fn has_current_policies(&self) -> bool {
        self.store.policy_version(&self.key.namespace) == self.policies.1
    }

    /// Requeues the object after `delay`.
    pub(crate) fn requeue_after(&self, delay: Duration) {
        self.queue.add_after(Arc::clone(&self.key), Priority::Live, delay);
    }

    /// The same, for work that is unfinished meanwhile.
    pub(crate) fn retry_after(&self, delay: Duration) {
        self.queue.retry_after(Arc::clone(&self.key), Priority::Live, delay);
    }

    /// A waker that requeues the object after `delay`.
    pub(crate) fn waker(&self, delay: Duration) -> Waker {
        let id =
            BuildHasherDefault::<DefaultHasher>::new().hash_one((self.plugin.name(), &self.key));
        let (queue, key) = (Arc::clone(&self.queue), Arc::clone(&self.key));
        Waker::new(id, move || queue.add_after(Arc::clone(&key), Priority::Live, delay))
    }

    /// Subscribes to an input and reads it for `reader`, atomically, so that no change is missed.
    pub(crate) fn read(
        &self,
        reader: &Plugin,
        query: &Query,
    ) -> (Option<Reading>, Option<Provenance>) {
        let namespace = &*self.key.namespace;
        self.subscribed(query.trigger(), |state| {
            let provenance = match query {
                Query::Tag(tag) => state.streams.stream_key(tag, namespace).map(Provenance::Stream),
                Query::Source(key) => state.source_values.get(key).map(|value| {
                    Provenance::Source(SourceStatus {
                        fetched_at: value.fetched_at,
                        warnings: value.warnings.clone(),
                    })
                }),
                Query::Object(..) | Query::Objects(..) => None,
            };
            (state.read(reader, namespace, query), provenance)
        })
    }

    /// Subscribes to and reads the gates of the object's namespace. Also returns the version of the
    /// checks' inputs.
    pub(crate) fn gates(&self) -> (Gates, u64) {
        self.subscribed(Trigger::Checks, |state| {
            (state.plugin_set.gates(&self.key.namespace), state.checks_version(&self.key.namespace))
        })
    }

    /// Like [`Self::gates`], for the directives of `scope`. They must have been listed since both
    /// `since` and the last change of something in `read`.
    pub(crate) fn directives(
        &self,
        scope: &str,
        since: Instant,
        read: &HashSet<Trigger>,
    ) -> (DirectiveLookup, u64) {
        self.subscribed(Trigger::Checks, |state| {
            let since =
                state.input_changes.latest(read).map_or(since, |changed| changed.max(since));
            let name = Some(&*self.key.name).filter(|_| !read.contains(&Trigger::AnyDirective));
            (
                state.directives.look_up(scope, since, name),
                state.checks_version(&self.key.namespace),
            )
        })
    }

    pub(crate) fn subscribe(&self, trigger: Trigger) {
        self.subscribed(trigger, |_| ());
    }

    /// When the host first saw the images with this `hash`, given that it saw them at `seen_at`.
    pub(crate) fn images_since(&self, hash: u64, seen_at: Instant) -> Instant {
        self.with_followers(|followers| followers.images_since(&self.key, hash, seen_at))
            .unwrap_or(seen_at)
    }

    /// Like [`Self::gates`], for the error of a watch that is down and supplies something in `read`.
    pub(crate) fn watch_error(&self, read: &HashSet<Trigger>) -> (Option<String>, u64) {
        self.subscribed(Trigger::Checks, |state| {
            let error = read.iter().find_map(|input| state.watch_error(input, &self.key.namespace));
            (error.map(str::to_owned), state.checks_version(&self.key.namespace))
        })
    }

    /// Requeues the object when the source is next fetched, even if its value has not changed.
    pub(crate) fn wake_at_next_value(&self, source: &SourceKey) {
        let waiter = (Arc::clone(self.plugin.name()), Arc::clone(&self.key));
        self.store.state.lock().source_values.add_waiter(source, waiter);
    }

    /// Adds to the count of consecutive reconciles that ended by starting a new source, and returns
    /// the total.
    pub(crate) fn add_rounds(&self, count: usize) -> usize {
        self.with_followers(|followers| {
            followers.rounds(&self.key).map_or(0, |rounds| {
                *rounds += count;
                *rounds
            })
        })
    }

    /// Ends the subscriptions that neither `index` named nor this reconcile has `read`.
    pub(crate) fn end_reads(&self, read: &HashSet<Trigger>, resets_rounds: bool) {
        self.with_followers(|followers| {
            followers.keep_subscriptions(&self.key, read);
            if let Some(rounds) = followers.rounds(&self.key).filter(|_| resets_rounds) {
                *rounds = 0;
            }
        });
    }

    /// Stores the result of `index` for `object`, and returns the conditions that are new. `None`
    /// means that the object has changed since, and is queued again.
    pub(crate) fn set_indexed(
        &self,
        object: &Object,
        triggers: Option<HashSet<Trigger>>,
        conditions: Vec<Event>,
    ) -> Option<Vec<Event>> {
        let state = &mut *self.store.state.lock();
        if state.policy_index.version(&self.key.namespace) != self.policies.1 {
            self.queue.add(Arc::clone(&self.key), Priority::Live);
            return None;
        }
        let new = state.live(&self.plugin)?.followers.indexed(object, triggers, conditions)?;
        // The policies may have changed since the watch showed the object.
        let groups_may_differ = match state.groups.of(&self.key) {
            Some(membership) => membership.policy_version != Some(self.policies.1),
            None => !self.policy_scope().is_empty() || state.is_looked_at(&self.key.namespace),
        };
        if !state.forget_unless_kept(&self.key)
            && groups_may_differ
            && let Ok(outline) = object.outline()
        {
            state.enrol(&outline, &self.policy_scope().resolve(&outline), &History::of(&outline));
        }
        Some(new)
    }

    /// Replaces the conditions from the last `react`, and returns those that are new.
    pub(crate) fn set_conditions(&self, object: &Object, conditions: Vec<Event>) -> Vec<Event> {
        self.with_followers(|followers| followers.set_conditions(object, Phase::React, conditions))
    }

    /// Stores the claims of the plugin's plan, and the places that it sets.
    pub(crate) fn set_plan(&self, diff: &Diff) {
        let places = FollowedPlace::of(diff);
        self.with_followers(|followers| {
            followers.set_claims(&self.key, &diff.claims);
            followers.set_places(&self.key, places);
        });
    }

    /// Compares `claims` with those of the other plugins. If `prioritize` is set, the object is
    /// raised to live priority for each plugin whose pending reconcile could change the answer.
    pub(crate) fn compare_claims(&self, claims: &[Claim], prioritize: bool) -> OtherClaims {
        let (state, mut found) = (self.store.state.lock(), OtherClaims::default());
        for (name, other) in state.plugins.iter().filter(|(name, _)| *name != self.plugin.name()) {
            let theirs = other.followers.claims(&self.key);
            let is_contradicted =
                |claim: &&Claim| theirs.into_iter().flatten().any(|their| their.contradicts(claim));
            let conflict = claims.iter().find(is_contradicted);
            if (theirs.is_none() || conflict.is_some()) && other.queue.is_busy_with(&self.key) {
                found.may_change = true;
                if prioritize {
                    other.queue.add(Arc::clone(&self.key), Priority::Live);
                }
            }
            found.conflict =
                found.conflict.or(conflict.map(|claim| (claim.clone(), Arc::clone(name))));
        }
        found
    }

    /// The hashes of the image fields when they were last as the plugin wanted them.
    pub(crate) fn last_in_place(&self) -> Vec<u64> {
        self.with_followers(|followers| followers.last_in_place(&self.key).to_vec())
    }

    /// Records that the image fields with these hashes have drifted, and returns what to do.
    pub(crate) fn count_drift(&self, field_hashes: &[u64]) -> DriftAction {
        self.store.state.lock().drift.record_drift(&self.key, field_hashes, Instant::now())
    }

    /// Records that tagwire has corrected the object's drift.
    pub(crate) fn record_write(&self) {
        self.store.state.lock().drift.record_write(&self.key, Instant::now());
    }

    /// Records that `object` has been compared with the version before it.
    pub(crate) fn forget_previous(&self, object: &Object) {
        self.with_followers(|followers| followers.forget_previous(object));
    }

    /// What admission made of the last images that were written.
    pub(crate) fn rewrites(&self) -> Vec<Rewrite> {
        self.with_followers(|followers| {
            followers.rewrites(&self.key).cloned().map(Vec::from).unwrap_or_default()
        })
    }

    pub(crate) fn set_rewrites(&self, rewrites: Vec<Rewrite>) {
        self.with_followers(|followers| {
            if let Some(own) = followers.rewrites(&self.key) {
                *own = rewrites.into();
            }
        });
    }

    /// Counts a reconcile, and returns how many in a row have ended with a stale plan.
    pub(crate) fn count_stale_plans(&self, outcome: Outcome) -> u32 {
        self.with_followers(|followers| {
            let Some(count) = followers.stale_plans(&self.key) else { return 0 };
            *count = match outcome {
                Outcome::Stale => count.saturating_add(1),
                Outcome::Loading => *count,
                _ => 0,
            };
            *count
        })
    }

    /// Until [`Self::end_write`], a change of the object does not queue it.
    pub(crate) fn begin_write(&self) {
        self.with_followers(|followers| followers.begin_write(&self.key));
    }

    /// Stores the `written` version of `object`, if there is one, so that it causes no reconcile.
    /// Returns whether anything else has changed the object meanwhile.
    pub(crate) fn end_write(&self, object: &Object, written: Option<&Object>) -> bool {
        self.with_followers(|followers| followers.end_write(object, written))
    }

    /// Records that the object is up to date. `in_place` holds the hashes of its image fields.
    pub(crate) fn set_up_to_date(&self, in_place: &[u64], has_set_images: bool) {
        let mut state = self.store.state.lock();
        if let Some(plugin_state) = state.live(&self.plugin) {
            plugin_state.followers.set_last_result(&self.key, None);
            if !in_place.is_empty() {
                plugin_state.followers.set_in_place(&self.key, in_place);
            }
        }
        if has_set_images {
            state.drift.record_write(&self.key, Instant::now());
        }
    }

    /// Records that the reconcile ended waiting, in conflict or with a failure.
    pub(crate) fn set_unfinished(&self, result: LastResult) {
        self.with_followers(|followers| followers.set_last_result(&self.key, Some(result)));
    }

    /// Keeps the last error of `plugin`, which may be a gate, for `tagwire status`.
    pub(crate) fn set_last_failure(&self, plugin: &Arc<Plugin>, failure: &Failure) {
        if let Some(plugin_state) = self.store.state.lock().live(plugin) {
            plugin_state.last_failure = Some(FailedCall {
                object: Arc::clone(&self.key),
                cause: printable(&failure.to_string(), MAX_FAILURE_BYTES),
                version: plugin.description.version.clone(),
                time: jiff::Timestamp::now(),
            });
        }
    }

    fn subscribed<T>(&self, trigger: Trigger, read: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.store.state.lock();
        if let Some(plugin_state) = state.live(&self.plugin) {
            plugin_state.followers.subscribe(&self.key, trigger);
        }
        read(&mut state)
    }

    fn with_followers<T: Default>(&self, work: impl FnOnce(&mut Followers) -> T) -> T {
        self.store
            .state
            .lock()
            .live(&self.plugin)
            .map(|plugin_state| work(&mut plugin_state.followers))
            .unwrap_or_default()
    }
}
