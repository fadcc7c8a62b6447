//! Calling a plugin until it has all of its inputs.

use std::{collections::HashSet, convert::Infallible, sync::Arc};

use tagwire_core::{
    input::{
        Query, Reading, RegistryOptions, RegistryQuery, Repository, Subject, Trigger,
        read_by_digest,
    },
    object::Object,
    plan::Diff,
};
use tagwire_plugin::{CallContext, Decision, PlanCall, Plugin, ReactError, Reaction};
use tagwire_reference::Reference;
use tokio::time::Instant;

use super::{Failure, Outcome, Reconcile, outcome::MAX_ROUNDS};
use crate::{
    annotations,
    journal::{Effect, Transition},
};

/// The result of calling `index` on an object.
pub struct Indexed {
    /// What the object follows; `None` if the plugin has no interest in it.
    pub triggers: Option<HashSet<Trigger>>,
    /// Conditions for its owner, such as that a trigger is invalid. They are not in the journal
    /// yet.
    pub conditions: Vec<Transition>,
}

impl Reconcile<'_> {
    /// Calls `index`. An `Err` is the outcome of a failure, which has been recorded.
    ///
    /// If the caller `may_react`, a plugin that reuses its instance also makes the plan that
    /// [`Self::react`] starts from.
    pub async fn index(&self, may_react: bool) -> Result<Indexed, Outcome> {
        let plugin = self.plugin();
        let report = |event| self.transition(plugin, Vec::new(), Effect::Reported(event));
        let outline = self.object().outline().map_err(|_| Outcome::Stale)?;
        let outline = outline.with_defaults(self.policies.defaults());
        let handles = plugin.description.handling(&outline.key().kind).ok_or(Outcome::Stale)?;
        let mut warnings = annotations::warnings(&outline, handles);
        // The plugin is promised only objects that pass its filter.
        if !handles.passes(&outline) {
            return Ok(Indexed {
                triggers: None,
                conditions: warnings.into_iter().map(report).collect(),
            });
        }
        let view = self.view_of(self.object());
        let versions = (&**self.object(), view.as_ref().unwrap_or(self.object()));
        let (inputs, start) = (may_react.then(|| self.inputs.seen_by(plugin)), Instant::now());
        let result = plugin.index(versions, inputs, self.context()).await;
        let reacting = result.as_ref().ok().and_then(|(_, own)| Some(own.as_ref()?.duration));
        let indexing = start.elapsed().saturating_sub(reacting.unwrap_or_default());
        self.engine.metrics.call(plugin.name(), "index", indexing);
        match result {
            Ok((output, reaction)) => {
                if let Some(Reaction { result, duration }) = reaction {
                    self.engine.metrics.call(plugin.name(), "react", duration);
                    self.progress.lock().first_decision = Some(result);
                }
                warnings.retain(|_| output.triggers.is_some());
                let conditions = output.reports.into_iter().chain(warnings).map(report).collect();
                Ok(Indexed { triggers: output.triggers, conditions })
            }
            Err(error) => {
                let outcome = self.fail(plugin, ReactError::from(error).into());
                self.store_result(outcome);
                Err(outcome)
            }
        }
    }

    /// Whether [`Self::index`] has got a plan, and that leaves the cluster as it is.
    pub(crate) fn has_an_empty_plan(&self) -> bool {
        let progress = self.progress.lock();
        let diff = progress.first_decision.iter().flatten().map(|decision| &decision.diff).next();
        diff.is_some_and(|diff| !diff.changes_anything() && diff.pulls.is_empty())
    }

    /// The decision of `plugin`, which may be a gate. Its reports become conditions.
    pub(crate) async fn plan(
        &self,
        plugin: &Arc<Plugin>,
        call: PlanCall,
        object: &Object,
    ) -> Result<Decision, Outcome> {
        let decided = self.call_until_loaded(plugin, call, object).await;
        let mut decision =
            decided.map_err(|failure| self.fail(plugin, failure))?.ok_or(Outcome::Loading)?;
        {
            let mut progress = self.progress.lock();
            progress.conditions.get_or_insert_default();
            progress.run_again_after =
                progress.run_again_after.into_iter().chain(decision.run_again_after).min();
        }
        for event in decision.reports.drain(..) {
            self.report(event);
        }
        for message in decision.notices.drain(..).filter(|_| !self.engine.settings.dry_run) {
            self.push_condition(self.transition(plugin, Vec::new(), Effect::Notified(message)));
        }
        Ok(decision)
    }

    /// Reads from a registry for a check. Call [`Self::wait_for_sources`] before using the answer.
    pub(crate) fn read_registry(
        &self,
        repository: Repository,
        subject: Subject,
        options: &RegistryOptions,
    ) -> Reading {
        let key = RegistryQuery::key(&self.object().key().namespace, repository, subject, options);
        self.inputs.seen_by(self.plugin()).read(&Query::Source(key))
    }

    /// Reads the facts of an image in the same way.
    pub(crate) fn image_facts(&self, image: &Reference, options: &RegistryOptions) -> Reading {
        let read =
            |subject| Ok::<_, Infallible>(self.read_registry(image.into(), subject, options));
        let Ok(reading) = read_by_digest(image, Subject::Image, read);
        reading
    }

    /// Ends the reconcile if a check has read a source that has no value yet. The object is queued
    /// again when that arrives.
    pub(crate) fn wait_for_sources(&self) -> Result<(), Outcome> {
        let pending = self.inputs.pending_sources();
        for key in &pending {
            self.engine.sources.start(key);
        }
        if pending.is_empty() { Ok(()) } else { Err(Outcome::Loading) }
    }

    /// Records that a call gave no plan, and returns the resulting outcome.
    pub(crate) fn fail(&self, plugin: &Arc<Plugin>, failure: Failure) -> Outcome {
        let outcome = Outcome::Failed { permanent: failure.is_permanent() };
        self.follower.set_last_failure(plugin, &failure);
        self.record(self.transition(plugin, Vec::new(), Effect::CallFailed(failure)));
        outcome
    }

    /// Calls the plugin until every input that it reads is loaded. Returns `None` while an input is
    /// still loading. The object is queued again when that input arrives.
    async fn call_until_loaded(
        &self,
        plugin: &Arc<Plugin>,
        call: PlanCall,
        object: &Object,
    ) -> Result<Option<Decision>, Failure> {
        if !self.engine.store.has_inputs_for(plugin) {
            return Ok(None);
        }
        let view = self.view_of(object);
        let versions = (object, view.as_ref().unwrap_or(object));
        for _ in 0..MAX_ROUNDS {
            let first =
                self.progress.lock().first_decision.take_if(|_| matches!(call, PlanCall::React));
            let result = match first {
                Some(result) => result,
                None => self.decide(plugin, &call, versions).await,
            };
            if self.start_sources()? {
                return Ok(None);
            }
            if !self.inputs.load_objects(&*self.engine.cluster).await? {
                let decision = result?;
                let since = self.images_since(&decision.diff);
                let must_wait =
                    decision.diff.changes_anything() && self.refresh_sources_before(since);
                return Ok((!must_wait).then_some(decision));
            }
        }
        Err(Failure::Rounds)
    }

    /// Starts the sources that were read and have no value yet. Returns whether there are any.
    fn start_sources(&self) -> Result<bool, Failure> {
        let (sources, pending) = (&self.engine.sources, self.inputs.pending_sources());
        if pending.is_empty() {
            return Ok(false);
        }
        // Answers come one by one, and each may lead to a new question. A round ends with the last.
        let is_new_round = pending.iter().all(|key| !sources.is_started(key));
        let allowed = MAX_ROUNDS + self.progress.lock().objections.count();
        if self.follower.add_rounds(is_new_round.into()) > allowed {
            return Err(Failure::Rounds);
        }
        for key in &pending {
            sources.start(key);
        }
        Ok(true)
    }

    /// When the object got the images that the plan sets. If it sets none, any change may matter.
    fn images_since(&self, diff: &Diff) -> Instant {
        let hashes = diff.fields().map(|(_, field)| field.hash_with(&field.before));
        match hashes.reduce(u64::wrapping_add).filter(|_| self.inputs.has_read_a_source()) {
            Some(hash) => self.follower.images_since(hash, self.snapshot.changed_at),
            None => self.snapshot.changed_at,
        }
    }

    /// Refreshes each source that was last polled before `time`, and returns whether there was one.
    /// Somebody may have deployed an image that is newer than the last poll, and the plan would
    /// revert it.
    fn refresh_sources_before(&self, time: Instant) -> bool {
        let older = self.inputs.sources_fetched_before(time);
        for key in &older {
            self.follower.wake_at_next_value(key);
            self.engine.sources.refresh(key);
        }
        !older.is_empty()
    }

    fn context(&self) -> CallContext {
        CallContext { now: self.engine.now(), failed_attempts: self.failed_attempts }
    }

    async fn decide(
        &self,
        plugin: &Arc<Plugin>,
        call: &PlanCall,
        versions: (&Object, &Object),
    ) -> Result<Decision, ReactError> {
        let (inputs, start) = (self.inputs.seen_by(plugin), Instant::now());
        let result = plugin.decide(call.clone(), versions, inputs, self.context()).await;
        self.engine.metrics.call(plugin.name(), call.export(), start.elapsed());
        result
    }
}
