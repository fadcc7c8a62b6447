//! Watches each update until it has been healthy for long enough, and reports what it finds.

use std::{sync::Arc, time::Duration};

use tagwire_core::{
    event::Event,
    health::{Health, Observation, Question, Timing, UpdatedImage, Verdict},
    history::{Change, History},
    object::{Key, Object},
    plan::Diff,
    policy::Policies,
    queue::{Job, Priority},
};
use tagwire_plugin::Plugin;
use tracing::Instrument;

use super::{Opinion, unjudged};
use crate::{
    Engine, Leadership, Reconcile, Workers, annotations, apply, checks,
    failed_updates::AUTHOR,
    journal::{Effect, Transition},
    store::{Tracker, Watched},
};

const LOG: &str = "tagwire::controller::health";

/// No watch shows the pods, so an update that is not healthy is asked about this often. Each time
/// costs a list, so the interval grows by this much for each update that is under way.
const POLL: Duration = Duration::from_secs(2);
const POLL_PER_UPDATE: Duration = Duration::from_millis(50);
const SLOWEST_POLL: Duration = Duration::from_mins(1);

/// The slowest poll for an update that others wait for, or that may have to be taken back.
const SLOWEST_URGENT_POLL: Duration = Duration::from_secs(10);

/// An update that cannot be judged this many times in a row is reported.
const MAX_QUIET_UNKNOWNS: u32 = 3;

/// What the policies and the annotations ask of one update.
struct Demands {
    timing: Timing,
    /// Whether anything but a report depends on the verdict.
    is_urgent: bool,
    may_delete: bool,
}

impl Workers {
    /// Judges the updates that the store queues, until it is closed.
    pub async fn watch_health(self: Arc<Self>) {
        let queue = self.engine.store.update_queue();
        queue.limit_to(self.per_plugin);
        while let Some(job) = queue.next().await {
            let workers = Arc::clone(&self);
            let span = tracing::error_span!(target: LOG, "health", object = job.key.to_string());
            tokio::spawn(
                async move { workers.engine.judge_update(&job, &workers.leadership).await }
                    .instrument(span),
            );
        }
    }
}

impl Engine {
    pub(crate) async fn judge_update(&self, job: &Job<Key>, leadership: &Leadership) {
        let Some(watched) = self.store.watched(&job.key) else { return };
        let Ok(outline) = watched.object.outline() else { return };
        let (policies, mut tracker) = (watched.policies.resolve(&outline), watched.tracker.clone());
        let running = History::of(&outline).running_in(&outline);
        let images: Vec<_> = running.into_iter().map(|own| own.image).collect();
        if std::mem::replace(&mut tracker.images, images) != tracker.images {
            tracker.observation = Observation::default();
        }
        let has_a_choice =
            annotations::on_failure(&outline.with_defaults(policies.defaults())) != Ok(None);
        let demands = demands(&watched, &tracker, &policies, has_a_choice);
        tracker.soak = demands.timing.soak;

        let is_finished =
            |tracker: &Tracker| tracker.health() == Health::Healthy && !watched.is_awaited;
        if is_finished(&tracker) {
            self.store.set_tracker(&job.key, tracker, true);
            return;
        }

        let mut opinion = self.opinion_of(&watched, &tracker, &policies, demands.may_delete).await;
        let (mut verdict, judge) = match opinion.verdict.take() {
            Some((verdict, judge)) => (verdict, Some(judge)),
            None if demands.is_urgent => (unjudged(&job.key), None),
            None => (Verdict::NoEvidence("no running plugin judges its health".into()), None),
        };
        for (plugin, diff) in std::mem::take(&mut opinion.repairs) {
            if let Some(obstacle) = self.repair(&watched, &plugin, diff).await {
                *verdict.reason_mut() =
                    format!("{}; that waits, since {obstacle}", verdict.reason());
            }
        }
        let (now, is_unknown) = (self.timestamp(), matches!(verdict, Verdict::Unknown(_)));
        tracker.unknown_streak =
            if is_unknown { tracker.unknown_streak.saturating_add(1) } else { 0 };
        tracker.observation.add(verdict, demands.timing, now);

        // An earlier leader has told of the updates that it made.
        let is_own = tracker.resumed.is_none() && leadership.has_led_since(tracker.update.at);
        let mut effects = Vec::from_iter(rollback_by_hand(&tracker).filter(|_| is_own));
        effects.extend(news(&watched.tracker, &tracker, is_own));
        tracker.has_been_judged = true;
        let images: Vec<_> = tracker.update.changes.iter().map(Change::to_new_image).collect();
        let next = self.next_call(&watched, &tracker, &demands, &opinion);
        self.store.keep_health_reads(&job.key, &opinion.reads.triggers);
        let is_finished = is_finished(&tracker);
        if !self.store.set_tracker(&job.key, tracker, is_finished) {
            return;
        }
        if let Some(delay) = next.filter(|_| !is_finished) {
            job.requeue_after(
                if demands.is_urgent { Priority::Live } else { Priority::Backlog },
                delay,
            );
        }
        let Some(actor) = judge.or_else(|| self.store.plugin(&watched.follower)) else { return };
        let (object, policies) = (Arc::new(watched.object), Arc::new(policies));
        for effect in effects {
            let (object, actor, policies) = (object.clone(), actor.clone(), policies.clone());
            let (time, images) = (self.now(), images.clone());
            self.journal.record(Transition { object, actor, policies, time, images, effect });
        }
    }

    async fn opinion_of(
        &self,
        watched: &Watched,
        tracker: &Tracker,
        policies: &Policies,
        may_delete: bool,
    ) -> Opinion {
        let Tracker { update, observation, images, resumed, .. } = tracker;
        let brought = update.changes.iter().map(|own| own.field.clone());
        let mut brought: Vec<_> = brought.filter(|own| images.contains(&own.image)).collect();
        if resumed.is_some() && brought.is_empty() {
            brought.extend(
                images
                    .iter()
                    .map(|image| UpdatedImage { image: image.clone(), ..UpdatedImage::default() }),
            );
        }
        let verdict = match (&watched.watch_error, self.with_status(watched).await) {
            _ if brought.is_empty() => {
                Verdict::NoEvidence("another writer has replaced the image".into())
            }
            (Some(error), _) => Verdict::Unknown(error.clone()),
            (None, Err(error)) => Verdict::Unknown(error),
            (None, Ok(object)) => {
                let question = Question {
                    images: brought,
                    since: resumed.unwrap_or(update.at),
                    healthy_since: observation.healthy_since(),
                    is_rollback: update.is_rollback,
                    may_delete,
                };
                return self.ask_the_judges(&object, policies, &question).await;
            }
        };
        Opinion {
            verdict: self.store.plugin(&watched.follower).map(|actor| (verdict, actor)),
            ..Opinion::default()
        }
    }

    async fn with_status(
        &self,
        Watched { object, status, .. }: &Watched,
    ) -> Result<Object, String> {
        if let Some(status) = status {
            return object.with_status(status).map_err(|error| error.to_string());
        }
        let object = self.get_with_status(object.key()).await.map_err(|error| error.to_string())?;
        object.ok_or_else(|| "it has been deleted".into())
    }

    /// Applies the deletions that a judge has asked for. Returns why they must wait, if they must.
    async fn repair(
        &self,
        watched: &Watched,
        judge: &Arc<Plugin>,
        mut diff: Diff,
    ) -> Option<String> {
        let reconcile = Reconcile::begin(self, &watched.follower, watched.object.key(), 0)?;
        if reconcile.object().fingerprint() == watched.object.fingerprint()
            && checks::run(&reconcile, judge, reconcile.object(), &mut diff).await.is_ok()
        {
            apply::apply(&reconcile, judge, reconcile.object(), diff).await;
        }
        reconcile.last_condition().map(|event| event.message)
    }

    /// When to ask again, even if nothing changes.
    fn next_call(
        &self,
        watched: &Watched,
        tracker: &Tracker,
        demands: &Demands,
        opinion: &Opinion,
    ) -> Option<Duration> {
        let (observation, count) =
            (&tracker.observation, u32::try_from(watched.count).unwrap_or(u32::MAX));
        let slowest = if demands.is_urgent { SLOWEST_URGENT_POLL } else { SLOWEST_POLL };
        let poll = POLL_PER_UPDATE.saturating_mul(count).clamp(POLL, slowest);
        let goals = watched.proofs.iter().chain([&demands.timing.soak]);
        let until_a_goal = goals
            .filter_map(|goal| goal.checked_sub(observation.healthy_for()))
            .filter(|rest| !rest.is_zero())
            .min();

        let own = match tracker.health() {
            _ if tracker.unknown_streak > 0 => {
                Some(poll.saturating_mul(tracker.unknown_streak).min(slowest))
            }
            _ if observation.healthy_since().is_some() => until_a_goal,
            Health::Progressing => {
                let until_deadline = observation.until_deadline(demands.timing, self.timestamp());
                Some(if opinion.reads.has_fetched {
                    poll.min(until_deadline)
                } else {
                    until_deadline
                })
            }
            Health::Failed => Some(SLOWEST_POLL),
            _ => None,
        };
        own.into_iter().chain(opinion.run_again_after).min()
    }
}

fn demands(
    watched: &Watched,
    tracker: &Tracker,
    policies: &Policies,
    has_a_choice: bool,
) -> Demands {
    let updated = tracker.update.changes.iter().map(|own| &own.field.image);
    let images: Vec<_> =
        if tracker.resumed.is_some() { tracker.images.iter().collect() } else { updated.collect() };
    let settings = || images.iter().filter_map(|image| Some(policies.rollout_of(image)?.1));
    let timing = Timing {
        soak: settings().map(|own| own.timing().soak).max().unwrap_or(Timing::DEFAULT_SOAK),
        deadline: settings().filter_map(|own| own.timing().deadline).min(),
    };
    Demands {
        timing,
        is_urgent: has_a_choice || settings().next().is_some() || !watched.proofs.is_empty(),
        may_delete: tracker.update.is_rollback && settings().any(|own| own.replace_stuck_pods),
    }
}

/// A person's rollback shows only in the history. The host records its own as it makes them, and those
/// through Git as they arrive.
fn rollback_by_hand(tracker: &Tracker) -> Option<Effect> {
    let change = tracker.update.changes.first().filter(|_| !tracker.has_been_judged)?;
    (change.is_rollback && !change.is_from_git && change.actor != AUTHOR)
        .then(|| Effect::RolledBackBy(change.actor.clone()))
}

/// What the object's owner is to be told about the step from `old` to `new`.
fn news(old: &Tracker, new: &Tracker, is_own: bool) -> Option<Effect> {
    let (update, reason) = (&new.update, new.observation.reason());
    let images: Vec<_> = update.changes.iter().map(|own| &*own.field.image).collect();
    let what = format!(
        "the {} to {}",
        if update.is_rollback { "rollback" } else { "update" },
        images.join(" and ")
    );
    match (old.health(), new.health()) {
        _ if new.resumed.is_some() => None,
        (Health::Failed, Health::Healthy) => Some(Effect::Reported(Event::normal(
            "RolloutRecovered",
            &format!("{what} is healthy after all"),
        ))),
        (Health::Failed, _) | (Health::Healthy, Health::Healthy) => None,
        (_, Health::Healthy) => is_own.then_some(Effect::Healthy),
        (_, Health::Failed) => {
            let is_excused = update.changes.iter().all(|own| own.was_unhealthy);
            let excuse = if is_excused { ", on an object that was unhealthy before" } else { "" };
            Some(Effect::UpdateFailed(Event::warning(
                "RolloutFailed",
                &format!("{what} has failed{excuse}: {reason}"),
            )))
        }
        (_, Health::Unknown) if new.unknown_streak == MAX_QUIET_UNKNOWNS => Some(Effect::Reported(
            Event::warning("HealthUnknown", &format!("{what} cannot be judged: {reason}")),
        )),
        _ => None,
    }
}
