//! The workers that process a plugin's queue: which calls each key needs, and when it is requeued.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use jiff::Timestamp;
use tagwire_core::{
    event::Event,
    object::Key,
    queue::{Job, Priority, Queue},
    rate_limit::Backoff,
};
use tracing::Instrument;

use crate::{Engine, Indexed, Outcome, Reconcile, Reconciled, journal::Transition};

const LOG: &str = "tagwire::controller::reaction";

/// The retry delay for a stale plan. Usually the watch event for the newer object requeues it
/// anyway. The retry covers changes that the plugin cannot see, which queue nothing.
const STALE_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));
const CONFLICT_RECHECK: Duration = Duration::from_secs(5);

/// Whether this replica is the leader. Standbys only watch and index, to be ready to take over.
#[derive(Clone, Debug, Default)]
pub struct Leadership(Arc<OnceLock<Timestamp>>);

impl Leadership {
    /// Makes this replica the leader for the rest of the process's life.
    pub fn set_leading(&self) {
        self.0.get_or_init(Timestamp::now);
    }

    /// Whether this replica is the leader.
    pub fn is_leading(&self) -> bool {
        self.0.get().is_some()
    }

    /// Whether it was the leader already in the second of `time`.
    pub(crate) fn has_led_since(&self, time: Timestamp) -> bool {
        self.0.get().is_some_and(|since| since.as_second() <= time.as_second())
    }
}

/// Reconciles the objects that the store queues.
pub struct Workers {
    /// The engine that they reconcile with.
    pub engine: Engine,
    /// Whether this replica is the leader. Only the leader calls `react`.
    pub leadership: Leadership,
    /// How many objects of each plugin may be in progress at once, besides those that have stalled.
    pub per_plugin: usize,
}

impl Workers {
    /// Processes one plugin's `queue` until it is closed, with workers that no other plugin shares.
    pub async fn run(self: Arc<Self>, plugin: Arc<str>, queue: Arc<Queue<Key>>) {
        queue.limit_to(self.per_plugin);
        while let Some(job) = queue.next().await {
            let (workers, plugin) = (Arc::clone(&self), Arc::clone(&plugin));
            tokio::spawn(async move { workers.process(&plugin, &job).await });
        }
    }

    pub(crate) async fn process(&self, plugin: &str, job: &Job<Key>) {
        let Some(reconcile) = Reconcile::begin(&self.engine, plugin, &job.key, job.failures) else {
            return job.reset_backoff();
        };
        let work = async {
            // The object is requeued when this replica becomes leader, and when its inputs sync.
            let is_indexed = reconcile.snapshot.is_indexed || self.index(&reconcile, job).await;
            if is_indexed && self.may_react(&reconcile) {
                self.react(&reconcile, job).await;
            } else if !self.leadership.is_leading() {
                // The leader compares the two versions.
                reconcile.follower.forget_previous(reconcile.object());
            }
        };
        work.instrument(
            tracing::error_span!(target: LOG, "reaction", %plugin, object = job.key.to_string()),
        )
        .await;
    }

    fn may_react(&self, reconcile: &Reconcile<'_>) -> bool {
        self.leadership.is_leading() && self.engine.store.has_inputs_for(reconcile.plugin())
    }

    /// Calls `index` and stores the result. Returns whether to go on and call `react`.
    async fn index(&self, reconcile: &Reconcile<'_>, job: &Job<Key>) -> bool {
        let Indexed { triggers, conditions } =
            match reconcile.index(self.may_react(reconcile)).await {
                Ok(indexed) => indexed,
                Err(outcome) => {
                    requeue(reconcile, job, outcome);
                    return false;
                }
            };
        // A standby cannot report conditions. It leaves the object unindexed, so that they are
        // reported when it becomes the leader and indexes the object again.
        if !conditions.is_empty() && !self.leadership.is_leading() {
            return false;
        }
        let (is_followed, events) =
            (triggers.is_some(), conditions.iter().flat_map(Transition::events));
        let Some(new) =
            reconcile.follower.set_indexed(reconcile.object(), triggers, events.collect())
        else {
            return false;
        };
        self.record_if_new(conditions, &new);

        if !is_followed {
            job.reset_backoff();
        } else if job.priority == Priority::Indexing && !reconcile.has_an_empty_plan() {
            // Index every listed object before writing any, so that a tag that moves can queue
            // its followers early.
            job.requeue_after(Priority::Backlog, Duration::ZERO);
            return false;
        }
        is_followed
    }

    async fn react(&self, reconcile: &Reconcile<'_>, job: &Job<Key>) {
        let Reconciled { outcome, conditions, run_again_after, stale_plans } =
            reconcile.react().await;
        if let Some(conditions) = conditions {
            let events = conditions.iter().flat_map(Transition::events).collect();
            let new = reconcile.follower.set_conditions(reconcile.object(), events);
            self.record_if_new(conditions, &new);
        }
        if let Some(delay) = run_again_after {
            job.requeue_after(Priority::Live, delay);
        }
        match outcome {
            Outcome::Stale => job.retry_after(STALE_BACKOFF.delay(stale_plans.saturating_sub(2))),
            outcome => requeue(reconcile, job, outcome),
        }
    }

    /// Records only the conditions that are `new`, so that each enters the journal once.
    fn record_if_new(&self, conditions: Vec<Transition>, new: &[Event]) {
        for condition in conditions {
            if condition.events().iter().any(|event| new.contains(event)) {
                self.engine.journal.record(condition);
            }
        }
    }
}

fn requeue(reconcile: &Reconcile<'_>, job: &Job<Key>, outcome: Outcome) {
    match outcome {
        Outcome::Loading => {}
        Outcome::Conflict => job.requeue_after(Priority::Backlog, CONFLICT_RECHECK),
        Outcome::Stale => job.retry_after(STALE_BACKOFF.delay(0)),
        Outcome::Failed { permanent: false } => job.retry(reconcile.plugin().description.retry),
        Outcome::Unchanged | Outcome::Changed | Outcome::Waiting | Outcome::Failed { .. } => {
            job.reset_backoff();
        }
    }
}
