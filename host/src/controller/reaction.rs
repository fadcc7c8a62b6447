//! The work on one object: index it if it has changed, react, and apply the plan.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tracing::Instrument;

use super::{Controller, inputs::LiveInputs, prepull};
use crate::{
    api::ApiError,
    apply::{Applied, Witness, apply},
    object::{Key, Object},
    plan::{Claim, Diff, Note, Severity},
    plugin::{Decision, Plugin, ReactError},
    puller::Waker,
    queue::{Job, Priority},
    sandbox::{CallError, Circumstances},
    store::{Followers, Phase},
    text::printable,
};

/// How many times `react` may find that what it read was not loaded.
const MAX_ROUNDS: usize = 8;

/// The watch brings the newer object and with it a reaction. This is for a change that left no
/// trace but the generation.
const STALE_RECHECK: Duration = Duration::from_secs(1);

/// How long a write waits for another plugin to say what it wants of the same object.
const RIVAL_PATIENCE: Duration = Duration::from_millis(500);
const RIVAL_POLL: Duration = Duration::from_millis(5);
const CONFLICT_RECHECK: Duration = Duration::from_secs(5);

/// Nodes tend to finish together, and one reaction can take in the news of many.
const PULL_NEWS_DELAY: Duration = Duration::from_millis(100);

/// Why a reaction came to no decision.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Plugin(#[from] ReactError),
    #[error("an input cannot be read: {0}")]
    Input(#[from] ApiError),
    #[error("it still asked for new inputs after {MAX_ROUNDS} rounds")]
    Rounds,
}

/// Does the work that `job` stands for, with whichever version of `plugin` is live.
pub async fn run(controller: &Arc<Controller>, plugin: &str, job: &Job<Key>) {
    let taken = {
        let store = controller.store.lock();
        store
            .lane(plugin)
            .and_then(|lane| Some((Arc::clone(&lane.plugin), lane.followers.work(&job.key)?)))
    };
    let Some((plugin, work)) = taken else { return job.settle() };

    let span =
        tracing::error_span!("reaction", plugin = %plugin.name(), object = job.key.to_string());
    let inputs = LiveInputs::new(controller, &plugin, &job.key);
    let reaction = Reaction {
        controller,
        plugin,
        object: work.object,
        changed_at: work.changed_at,
        inputs,
        job,
    };
    async {
        if (work.is_indexed || reaction.index().await) && reaction.has_inputs() {
            let outcome = reaction.react().await;
            controller.metrics.reaction(reaction.plugin.name(), outcome);
        }
    }
    .instrument(span)
    .await;
}

struct Reaction<'a> {
    controller: &'a Arc<Controller>,
    plugin: Arc<Plugin>,
    object: Arc<Object>,
    changed_at: Instant,
    inputs: Arc<LiveInputs>,
    job: &'a Job<Key>,
}

impl Reaction<'_> {
    /// Says whether to go on and react.
    async fn index(&self) -> bool {
        let call = self.plugin.index(&self.object, Circumstances::now(self.job.failures));
        let collected = match self.timed(Phase::Index, call).await {
            Ok(collected) => collected,
            Err(error) => {
                self.fail(&ReactError::from(error).into());
                return false;
            }
        };
        let is_kept = collected.triggers.is_some();
        let recorded = self.followers(|followers| {
            followers.indexed(&self.object, collected.triggers, collected.reports)
        });
        let Some(reports) = recorded.flatten() else { return false };
        self.report(reports);

        if !is_kept {
            self.job.settle();
        } else if self.job.priority == Priority::Indexing {
            // Every listed object is indexed first, so that a tag that moves can wake it early.
            self.job.again(Priority::Backlog, Duration::ZERO);
            return false;
        }
        is_kept
    }

    /// If not, the store queues the object again when they have come.
    fn has_inputs(&self) -> bool {
        self.controller.store.lock().has_inputs_for(&self.plugin)
    }

    /// Returns the outcome, as the metrics name it.
    async fn react(&self) -> &'static str {
        let Decision { diff, mut reports, run_again_after } = match self.decide().await {
            Ok(Some(decision)) => decision,
            Ok(None) => return "loading",
            Err(failure) => {
                self.fail(&failure);
                return "failed";
            }
        };
        // Somebody may have deployed an image that is newer than our last look at the registry.
        if diff.changes_anything() && self.inputs.doubt_answers_before(self.changed_at) {
            return "loading";
        }
        reports.extend(self.inputs.remarks());
        if let Some(delay) = run_again_after {
            self.job.again(Priority::Live, delay);
        }
        self.followers(|followers| followers.claim(&self.job.key, &diff.claims));

        let outcome = if diff.changes_anything()
            && let Some(conflict) = self.conflict(&diff.claims).await
        {
            reports.push(conflict);
            self.job.again(Priority::Backlog, CONFLICT_RECHECK);
            "conflict"
        } else if self.awaits_pulls(&diff, &mut reports).await {
            self.job.again(Priority::Live, prepull::RECHECK);
            "waiting"
        } else {
            self.carry_out(diff, &mut reports).await
        };
        if outcome != "stale" {
            let new = self
                .followers(|followers| followers.new_reports(&self.object, Phase::React, reports));
            self.report(new.unwrap_or_default());
        }
        outcome
    }

    /// `None` while a registry has yet to give its first answer.
    async fn decide(&self) -> Result<Option<Decision>, Failure> {
        let inputs = &self.inputs;
        let rounds = async {
            for _ in 0..MAX_ROUNDS {
                let call = self.plugin.react(
                    &self.object,
                    inputs.clone(),
                    Circumstances::now(self.job.failures),
                );
                let result = self.timed(Phase::React, call).await;
                if self.await_registries()? {
                    return Ok(None);
                }
                if !inputs.load_objects().await? {
                    return Ok(Some(result?));
                }
            }
            Err(Failure::Rounds)
        };
        let decision = rounds.await;
        inputs.finish();
        decision
    }

    /// Starts polling what has no answer yet, and says whether there is any such thing.
    fn await_registries(&self) -> Result<bool, Failure> {
        let (polls, unanswered) = (&self.controller.polls, self.inputs.unanswered());
        let is_new_round = unanswered.iter().any(|query| !polls.has(query));
        let is_endless = self.followers(|followers| {
            let rounds = followers.rounds(&self.job.key)?;
            *rounds = if unanswered.is_empty() { 0 } else { *rounds + usize::from(is_new_round) };
            Some(*rounds > MAX_ROUNDS)
        });
        if is_endless.flatten() == Some(true) {
            return Err(Failure::Rounds);
        }
        for query in &unanswered {
            polls.start(self.controller, query);
        }
        Ok(!unanswered.is_empty())
    }

    /// A Warning, if another plugin wants something else in one of these fields. Whoever got
    /// there first has no difference to write, so the field stays as it is.
    async fn conflict(&self, claims: &[Claim]) -> Option<Note> {
        let (key, patience) = (&self.job.key, Instant::now() + RIVAL_PATIENCE);
        let mut is_first_look = true;
        loop {
            let (mut conflict, mut is_open) = (None, false);
            for lane in self
                .controller
                .store
                .lock()
                .lanes()
                .filter(|lane| lane.plugin.name() != self.plugin.name())
            {
                let rivalry = lane.rivalry(key, claims);
                if rivalry.is_open && is_first_look {
                    lane.queue.add(Arc::clone(key), Priority::Live);
                }
                is_open |= rivalry.is_open;
                conflict = conflict
                    .or(rivalry.contested.map(|path| (path, Arc::clone(lane.plugin.name()))));
            }
            if !is_open || Instant::now() >= patience {
                let ((path, rival), own) = (conflict?, self.plugin.name());
                let message = format!(
                    "the plugins {own} and {rival} want different values in {path}, so {own} changes \
                     nothing; remove the trigger of one of them"
                );
                return Some(Note::warning("PluginConflict", &message));
            }
            is_first_look = false;
            sleep(RIVAL_POLL).await;
        }
    }

    /// Says whether the plan is held until its images are on the nodes. It is then thrown away,
    /// so if a tag moves meanwhile, it is the newer image that is pulled and applied.
    async fn awaits_pulls(&self, diff: &Diff, reports: &mut Vec<Note>) -> bool {
        let gate = &self.controller.prepull;
        let images = gate.images(&self.object, diff, reports);
        if images.is_empty() || self.controller.settings.dry_run {
            for used in images {
                tracing::info!(image = %used.image, "dry run: not pulled");
            }
            return false;
        }
        let id = BuildHasherDefault::<DefaultHasher>::new()
            .hash_one((self.plugin.name(), &self.job.key));
        let waker = Waker::new(id, self.job.reminder(Priority::Live, PULL_NEWS_DELAY));
        let verdict = gate.judge(&self.object, &images, &waker).await;
        for note in verdict.reports {
            if !reports.contains(&note) {
                reports.push(note);
            }
        }
        verdict.is_held
    }

    async fn carry_out(&self, diff: Diff, reports: &mut Vec<Note>) -> &'static str {
        let outcome = if diff.changes_anything() { "changed" } else { "unchanged" };
        let applied = if self.controller.settings.dry_run {
            for operation in &diff.operations {
                tracing::info!(change = %printable(&operation.to_string(), 2048), "dry run: not applied");
            }
            Applied::Done
        } else {
            apply(&self.controller.api, &self.object, diff.operations, self).await
        };
        match applied {
            Applied::Done => {
                self.job.settle();
                outcome
            }
            Applied::Waiting(reason) => {
                reports.push(Note::waiting(&reason));
                self.job.settle();
                "waiting"
            }
            Applied::Stale => {
                self.job.again(self.job.priority, STALE_RECHECK);
                "stale"
            }
            Applied::Failed { permanent } => {
                self.retry_unless(permanent);
                "failed"
            }
        }
    }

    fn fail(&self, failure: &Failure) {
        let (cause, reason) = match failure {
            Failure::Plugin(ReactError::Call(
                CallError::Retryable(_) | CallError::Permanent(_),
            )) => ("error", "ReactionFailed"),
            Failure::Plugin(ReactError::Call(CallError::Limit(_))) | Failure::Rounds => {
                ("limit", "PluginFailed")
            }
            Failure::Plugin(ReactError::Call(CallError::Misuse(_))) => ("contract", "PluginFailed"),
            Failure::Plugin(ReactError::Call(CallError::Trap(_))) => ("trap", "PluginFailed"),
            Failure::Plugin(ReactError::Refused(_)) => ("refused", "PlanRefused"),
            Failure::Input(_) => ("input", "ReactionFailed"),
        };
        self.controller.metrics.call_failure(self.plugin.name(), cause);
        self.report(vec![Note::warning(
            reason,
            &format!("plugin {}: {failure}", self.plugin.name()),
        )]);
        self.retry_unless(matches!(
            failure,
            Failure::Plugin(ReactError::Call(CallError::Permanent(_)))
        ));
    }

    fn retry_unless(&self, permanent: bool) {
        if permanent { self.job.settle() } else { self.job.retry(self.plugin.description.retry) }
    }

    fn report(&self, notes: Vec<Note>) {
        for note in notes {
            match note.severity {
                Severity::Normal => {
                    tracing::info!(reason = %note.reason.as_str(), "{}", note.message);
                }
                Severity::Warning => {
                    tracing::warn!(reason = %note.reason.as_str(), "{}", note.message);
                }
            }
            self.note(note);
        }
    }

    /// Works on the plugin's followers, unless this version has been replaced.
    fn followers<T>(&self, work: impl FnOnce(&mut Followers) -> T) -> Option<T> {
        self.controller.store.lock().lane_of(&self.plugin).map(|lane| work(&mut lane.followers))
    }

    async fn timed<T>(&self, phase: Phase, call: impl Future<Output = T>) -> T {
        let start = Instant::now();
        let result = call.await;
        self.controller.metrics.call(self.plugin.name(), phase.name(), start.elapsed());
        result
    }
}

impl Witness for Reaction<'_> {
    fn is_current(&self) -> bool {
        self.followers(|_| ()).is_some()
    }

    async fn confirm_inputs(&self) -> Result<bool, ApiError> {
        self.inputs.confirm_tags().await
    }

    fn wrote(&self) {
        self.controller.metrics.write(self.plugin.name());
    }

    fn note(&self, note: Note) {
        if let Some(events) = &*self.controller.events.lock() {
            events.record(
                &self.object,
                self.plugin.name(),
                &self.plugin.description.event_source,
                note,
            );
        }
    }
}
