//! One plugin's work on one object: ask for its plan, check the plan, and apply it.

mod call;
mod candidates;
mod directives;
mod inputs;
mod outcome;
mod policies;
mod substitutes;

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tagwire_core::{
    ApiError,
    event::{Event, Severity},
    history::{Author, History},
    inquiry::Candidate,
    object::{Key, Object, Outline},
    plan::{NewImage, Operation},
    policy::Policies,
    submission::Change,
};
use tagwire_plugin::{Decision, PlanCall, Plugin, ReactError};

use tokio::sync::OnceCell;

pub use self::{
    call::Indexed,
    outcome::{Failure, Outcome},
};
use self::{
    candidates::Objections, directives::KnownDirectives, inputs::ReconcileInputs,
    substitutes::Substitutes,
};
pub(crate) use self::{outcome::MAX_ROUNDS, substitutes::EarlierImage};
use crate::{
    Engine,
    checks::{self, Interruption},
    failed_updates,
    journal::{Effect, Transition},
    overwrites::{self, Drift},
    store::{Follower, Interest, LastResult, Snapshot},
    write_back,
};

/// A plan that is stale this many times in a row is reported.
const MAX_QUIET_STALE_PLANS: u32 = 5;

/// How many of an object's stopped images are kept for `tagwire explain`.
const MAX_CANDIDATES: usize = 16;

/// One plugin's reconcile of one version of an object.
pub struct Reconcile<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) follower: Follower,
    pub(crate) snapshot: Snapshot,
    pub(crate) inputs: Arc<ReconcileInputs>,
    /// The policies that select the object.
    pub(crate) policies: Arc<Policies>,
    failed_attempts: u32,
    progress: Mutex<Progress>,
    /// Those that can concern the object, and all of them once a plan is for other objects too.
    directives: [OnceCell<KnownDirectives>; 2],
    live_object: OnceCell<Value>,
    history: OnceLock<Arc<History>>,
}

/// What a reconcile has collected so far.
#[derive(Default)]
struct Progress {
    /// From a call of `react` that was made together with `index`.
    first_decision: Option<Result<Decision, ReactError>>,
    conditions: Option<Vec<Transition>>,
    run_again_after: Option<Duration>,
    /// The new images that the plugin wants.
    proposed: Vec<String>,
    /// The images that a check has stopped.
    candidates: Vec<Candidate>,
    /// The hashes of the image fields as the plugin wants them.
    field_hashes: Vec<u64>,
    /// The Warnings from its calls and its operations.
    failures: Vec<Event>,
    objections: Objections,
    substitutes: Substitutes,
    /// What the checks have read of rollouts and image records.
    interests: Vec<Interest>,
    /// What has been asked of Git.
    submitted: Vec<Change>,
    /// Whether the object is unhealthy before the plan is applied.
    is_unhealthy: bool,
    /// Each image whose signature has been verified, with its signer under the first policy.
    signers: BTreeMap<String, String>,
}

/// The result of a reconcile.
pub struct Reconciled {
    /// How it ended.
    pub outcome: Outcome,
    /// The object's conditions, such as why it waits, which last until a later reconcile replaces
    /// them. They are not in the journal yet, since most are repeats. `None` if the reconcile ended
    /// too early to know.
    pub conditions: Option<Vec<Transition>>,
    /// The shortest delay after which the plugin or a gate has asked to be called again.
    pub run_again_after: Option<Duration>,
    /// How many reconciles in a row have ended with a stale plan.
    pub stale_plans: u32,
}

impl<'a> Reconcile<'a> {
    /// Starts a reconcile of the newest version of an object by the live version of `plugin`.
    /// Returns `None` if the plugin is not running or does not follow the object.
    pub fn begin(
        engine: &'a Engine,
        plugin: &str,
        key: &Key,
        failed_attempts: u32,
    ) -> Option<Self> {
        let (follower, snapshot) = engine.store.follower(plugin, key)?;
        let scope = Some(follower.policy_scope()).filter(|scope| !scope.is_empty());
        let policies =
            scope.and_then(|scope| Some(scope.resolve(&snapshot.object.outline().ok()?)));
        let policies = Arc::new(policies.unwrap_or_default());
        let inputs = ReconcileInputs::new(follower.clone(), Arc::clone(&policies));
        Some(Self {
            policies,
            engine,
            follower,
            snapshot,
            inputs,
            failed_attempts,
            progress: Mutex::default(),
            directives: Default::default(),
            live_object: OnceCell::new(),
            history: OnceLock::new(),
        })
    }

    /// Calls `react`, and applies its plan if every check allows that.
    pub async fn react(&self) -> Reconciled {
        let before_the_plugin = async {
            write_back::handle(self).await?;
            failed_updates::handle(self).await
        };
        let outcome = match before_the_plugin.await {
            Ok(()) => self.apply_the_best_plan().await,
            Err(outcome) => outcome,
        };
        self.report_policy_problems();
        let stale_plans = self.follower.count_stale_plans(outcome);
        let is_stuck = outcome == Outcome::Stale && stale_plans >= MAX_QUIET_STALE_PLANS;
        if is_stuck {
            self.progress.lock().conditions = None;
            self.report(Outcome::stale_event());
        }
        let has_ended_early = matches!(outcome, Outcome::Loading | Outcome::Stale) && !is_stuck;
        for warning in self.inputs.warnings() {
            if self.progress.lock().conditions.is_some() {
                self.report(warning);
            }
        }
        self.inputs.finish(outcome != Outcome::Loading);
        self.keep_submissions(has_ended_early);

        let (conditions, run_again_after) = {
            let mut progress = self.progress.lock();
            (progress.conditions.take().filter(|_| !has_ended_early), progress.run_again_after)
        };
        if !has_ended_early {
            let interests = std::mem::take(&mut self.progress.lock().interests);
            self.follower.keep_interests(&interests);
            self.store_result(outcome);
        }
        self.engine.metrics.reconcile(self.plugin().name(), outcome.name());
        Reconciled { outcome, conditions, run_again_after, stale_plans }
    }

    /// Asks for plans until one passes the checks, or the plugin has no other candidates.
    async fn apply_the_best_plan(&self) -> Outcome {
        loop {
            let (Ok(outcome) | Err(outcome)) = self.plan_check_and_apply().await;
            if outcome == Outcome::Waiting && self.pass_over_objected_images() {
                continue;
            }
            // A plugin that converges is not called for its own write, but it has more to do.
            let has_written = outcome == Outcome::Changed && !self.engine.settings.dry_run;
            if has_written && self.plugin().description.converges && self.has_passed_over_any() {
                self.follower.requeue_after(Duration::ZERO);
            }
            return self.with_passed_over_images(outcome);
        }
    }

    /// An `Err` is the outcome of a reconcile that ended before the plan was applied.
    async fn plan_check_and_apply(&self) -> Result<Outcome, Outcome> {
        let (plugin, object) = (self.plugin(), self.object());
        let mut diff = self.plan(plugin, PlanCall::React, object).await?.diff;
        self.follower.set_plan(&diff);
        self.note_sightings(&diff);
        self.progress.lock().substitutes.apply_to(&mut diff);
        let drift = overwrites::review(self, &mut diff).await;
        let drift = drift.map_err(|error| error.into_outcome(self, plugin))?;
        self.add_proposed(diff.uses.iter());
        self.progress.lock().field_hashes =
            diff.fields().map(|(_, field)| field.hash_with(&field.after)).collect();

        match checks::run(self, plugin, object, &mut diff).await {
            Ok(()) => Ok(Drift::apply(self, &drift, diff).await),
            Err(outcome @ (Outcome::Waiting | Outcome::Failed { .. })) if !drift.is_empty() => {
                // Other candidates must be compared with the admitted image, and not with the drift.
                if Drift::restore(self, &drift).await {
                    self.progress.lock().objections.forget_latest();
                }
                Err(outcome)
            }
            Err(outcome) => Err(outcome),
        }
    }

    /// Stores the result, for `tagwire status` and for detecting drift later.
    fn store_result(&self, outcome: Outcome) {
        let Progress { proposed, candidates, field_hashes, failures, .. } =
            std::mem::take(&mut *self.progress.lock());
        match outcome {
            Outcome::Loading => {}
            Outcome::Unchanged | Outcome::Changed => {
                let has_new_images = !proposed.is_empty();
                // In a dry run the new images are not in place, whatever the outcome.
                let in_place = if has_new_images && self.engine.settings.dry_run {
                    &[][..]
                } else {
                    &field_hashes
                };
                self.follower.set_up_to_date(in_place, has_new_images);
            }
            Outcome::Waiting | Outcome::Conflict | Outcome::Stale | Outcome::Failed { .. } => {
                let since = self.engine.now();
                self.follower.set_unfinished(LastResult {
                    outcome,
                    since,
                    proposed,
                    candidates,
                    failures,
                });
            }
        }
    }

    pub(crate) fn plugin(&self) -> &Arc<Plugin> {
        self.follower.plugin()
    }

    pub(crate) fn object(&self) -> &Arc<Object> {
        &self.snapshot.object
    }

    /// The object as the API server has it, with the `managedFields` that the store leaves out. It
    /// ends the reconcile if the object has changed, since those would describe another version.
    pub(crate) async fn live_object(&self) -> Result<&Value, Interruption> {
        let get = async || {
            let (object, key) = (self.object(), self.object().key());
            let json =
                self.engine.cluster.get(object.resource(), &key.namespace, &key.name).await?;
            let json = json.ok_or(Outcome::Stale)?;
            let live = object.parse_version(&json).map_err(ApiError::decode)?;
            if live.fingerprint() != object.fingerprint() {
                return Err(Outcome::Stale.into());
            }
            Ok(serde_json::from_str(&json).map_err(ApiError::decode)?)
        };
        self.live_object.get_or_try_init(get).await
    }

    /// The history of `object`, whose outline is given.
    pub(crate) fn history_of(&self, object: &Arc<Object>, outline: &Outline<'_>) -> Arc<History> {
        let parse = || Arc::new(History::of(outline));
        if Arc::ptr_eq(object, self.object()) {
            Arc::clone(self.history.get_or_init(parse))
        } else {
            parse()
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.engine.timestamp()
    }

    /// `name` as the author of a change that is made now.
    pub(crate) fn author<'n>(&self, name: &'n str) -> Author<'n> {
        Author { name, time: self.now() }
    }

    /// Adds to the images that `tagwire explain` shows and `tagwire approve` approves.
    pub(crate) fn add_proposed<'n>(&self, images: impl Iterator<Item = &'n NewImage>) {
        let proposed = &mut self.progress.lock().proposed;
        for new in images {
            if !proposed.contains(&new.used.image) {
                proposed.push(new.used.image.clone());
            }
        }
    }

    pub(crate) fn add_candidate(&self, new: Candidate) {
        let candidates = &mut self.progress.lock().candidates;
        candidates.retain(|own| (&own.image, &own.place) != (&new.image, &new.place));
        // The best ones stay, and so does the last, which is the nearest to going in.
        candidates.truncate(MAX_CANDIDATES - 1);
        candidates.push(new);
    }

    pub(crate) fn has_proposed(&self, image: &str) -> bool {
        self.progress.lock().proposed.iter().any(|own| own == image)
    }

    /// A transition of the object, at this moment.
    pub(crate) fn transition(
        &self,
        actor: &Arc<Plugin>,
        images: Vec<NewImage>,
        effect: Effect,
    ) -> Transition {
        let (object, actor) = (Arc::clone(self.object()), Arc::clone(actor));
        let policies = Arc::clone(&self.policies);
        Transition { object, actor, policies, time: self.engine.now(), images, effect }
    }

    /// Records a transition in the journal.
    pub(crate) fn record(&self, transition: Transition) {
        if let Effect::CallFailed(_)
        | Effect::ApplyFailed(..)
        | Effect::Applied(Operation::Event(_)) = transition.effect
        {
            let warnings =
                transition.events().into_iter().filter(|event| event.severity == Severity::Warning);
            self.progress.lock().failures.extend(warnings);
        }
        self.engine.journal.record(transition);
    }

    /// Records an Event that is no condition, since it would not be repeated.
    pub(crate) fn record_once(&self, event: Event) {
        self.record(self.transition(self.plugin(), Vec::new(), Effect::Reported(event)));
    }

    /// Adds to the conditions that the reconcile ends with.
    pub(crate) fn add_condition(&self, images: Vec<NewImage>, effect: Effect) {
        self.push_condition(self.transition(self.plugin(), images, effect));
    }

    fn push_condition(&self, condition: Transition) {
        if !condition.events().iter().any(|event| self.has_reported(event)) {
            self.progress.lock().conditions.get_or_insert_default().push(condition);
        }
    }

    /// Adds a condition before the others. The last one says what ended the reconcile.
    pub(crate) fn report_first(&self, event: Event) {
        let condition = self.transition(self.plugin(), Vec::new(), Effect::Reported(event));
        self.progress.lock().conditions.get_or_insert_default().insert(0, condition);
    }

    /// The last condition so far, which says what has stopped a plan.
    pub(crate) fn last_condition(&self) -> Option<Event> {
        self.progress.lock().conditions.as_ref()?.last()?.events().pop()
    }

    pub(crate) fn has_reported_reason(&self, reason: &str) -> bool {
        let progress = self.progress.lock();
        let mut events = progress.conditions.iter().flatten().flat_map(Transition::events);
        events.any(|event| event.reason.as_str() == reason)
    }

    /// Whether a Warning has been reported, or an image has been passed over.
    pub(crate) fn has_a_complaint(&self) -> bool {
        let progress = self.progress.lock();
        let mut events = progress.conditions.iter().flatten().flat_map(Transition::events);
        progress.objections.count() > 0 || events.any(|event| event.severity == Severity::Warning)
    }

    /// Adds an informational condition, which does not stop the plan.
    pub(crate) fn report(&self, event: Event) {
        self.add_condition(Vec::new(), Effect::Reported(event));
    }

    /// Whether the conditions have `event` already.
    pub(crate) fn has_reported(&self, event: &Event) -> bool {
        let progress = self.progress.lock();
        progress.conditions.iter().flatten().any(|condition| condition.events().contains(event))
    }
}

#[cfg(test)]
mod tests;
