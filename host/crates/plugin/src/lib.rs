//! What a plugin is to the host: its description, its `NAME.yaml`, its grants and its calls.
//!
//! Nothing here does I/O or runs WebAssembly. That is `tagwire-plugin-host`, behind [`Guest`].

#![warn(unreachable_pub)]

#[cfg(any(test, feature = "testing"))]
pub mod testing;

mod authorize;
mod config;
mod description;
mod endpoint;
mod grants;
mod guest;
mod limits;
mod plugin_set;
mod rbac;
mod reads;
mod review;

use std::sync::Arc;

use tagwire_core::{
    Digest,
    event::Event,
    health::{Question, Verdict},
    input::{HttpEndpoint, Inputs},
    object::{Object, Outline},
    plan::{Diff, Notification, Request, Step},
};

pub use self::{
    config::Config,
    description::{Description, Handles, Starts},
    endpoint::{Endpoint, Format},
    grants::{Grants, MissingGrants},
    guest::{CallContext, CallError, CallOutput, Guest, PlanCall, Reaction},
    limits::{Exceeded, Limits},
    plugin_set::{Gates, LoadStatus, Loading, PluginSet},
    rbac::PolicyRules,
    reads::{Readable, Reads, Unreadable},
    review::Review,
};

/// Where a plugin comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Built into the host. It has the grants that it asks for.
    Bundled,
    /// The plugins directory. It has the grants in its `NAME.yaml`.
    Directory,
}

/// Why a component does not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// Its `describe` failed.
    #[error("its `describe` failed: {0}")]
    Describe(#[from] CallError),
    /// Its description is invalid.
    #[error("its description is invalid: {0}")]
    Description(String),
    /// It is a gate, although the operator has said that it is none.
    #[error("it is a gate, but its .yaml file says `gate: false`")]
    UnexpectedGate,
    /// It needs more than it is granted.
    #[error(transparent)]
    Grants(#[from] MissingGrants),
}

/// Why a call of `react` or `gate` gave no plan to apply.
#[derive(Debug, thiserror::Error)]
pub enum ReactError {
    /// The call failed.
    #[error(transparent)]
    Call(#[from] CallError),
    /// The plan exceeds the plugin's grants, or does not fit the object.
    #[error("its plan was refused: {0}")]
    Refused(String),
}

/// The result of a call of `react` or `gate`.
#[derive(Debug)]
pub struct Decision {
    /// The authorized plan, without the edits that the object already satisfies.
    pub diff: Diff,
    /// Conditions to report to the object's owner.
    pub reports: Vec<Event>,
    /// Conditions to send to endpoints.
    pub notices: Vec<Notification>,
    /// From a gate: why the proposal must wait, if it must.
    pub objection: Option<String>,
    /// From a gate: the images that it refuses, each with the reason.
    pub refusals: Vec<(String, String)>,
    /// The longest delay before the next reconcile.
    pub run_again_after: Option<std::time::Duration>,
}

/// The result of a call of `health`.
#[derive(Debug)]
pub struct Judgement {
    /// The verdict.
    pub verdict: Verdict,
    /// The authorized deletions.
    pub diff: Diff,
    /// The longest delay before the next call.
    pub run_again_after: Option<std::time::Duration>,
}

/// One version of a plugin, under one configuration.
#[derive(Clone)]
pub struct Plugin {
    /// The result of its `describe`.
    pub description: Description,
    /// The digest of its component.
    pub digest: Digest,
    /// Where it comes from.
    pub origin: Origin,
    /// The operator's configuration of it.
    pub config: Config,
    guest: Arc<dyn Guest>,
}

impl Plugin {
    /// Calls `describe`, and checks what it asks for against `config`.
    pub async fn start(
        guest: Arc<dyn Guest>,
        digest: Digest,
        origin: Origin,
        config: Config,
    ) -> Result<Self, StartError> {
        let description = Self::describe(&*guest).await?;
        if config.gate == Some(false) && !description.gates.is_empty() {
            return Err(StartError::UnexpectedGate);
        }
        if description.reuses_instances {
            guest.reuse_instances();
        }
        Ok(Self { description, digest, origin, config, guest }.if_permitted()?)
    }

    /// Calls `describe` and validates the result, without checking any grants.
    pub async fn describe(guest: &dyn Guest) -> Result<Description, StartError> {
        let description =
            Description::parse(&guest.describe().await?).map_err(StartError::Description)?;
        if !description.gates.is_empty() && !guest.has_gate() {
            return Err(StartError::Description("it has `gates`, but exports no `gate`".into()));
        }
        if description.is_a_judge() && !guest.has_health() {
            return Err(StartError::Description("it judges kinds, but exports no `health`".into()));
        }
        Ok(description)
    }

    /// A copy with the permissions of `config`. It keeps what it was started with: its settings, its
    /// limits, and whether it may be a gate.
    pub fn with_permissions(&self, config: Config) -> Result<Self, MissingGrants> {
        let Config { settings, limits, gate, .. } = self.config.clone();
        let config = Config { gate, settings, limits, ..config };
        Self { config, ..self.clone() }.if_permitted()
    }

    /// Its name.
    pub fn name(&self) -> &Arc<str> {
        &self.description.name
    }

    /// How it handles this object, if the object is within its namespaces and passes its filter. An
    /// object that was probably meant to pass counts too, so that its owner can be told.
    pub fn handling(&self, object: &Outline<'_>) -> Option<&Handles> {
        let handles = self.description.handling(&object.key().kind)?;
        let is_meant_for_it = || handles.passes(object) || !handles.key_mistakes(object).is_empty();
        (self.config.allows(&object.key().namespace) && is_meant_for_it()).then_some(handles)
    }

    /// Whether it is a gate for this object. The version of the object's kind is ignored.
    pub fn gates(&self, object: &Outline<'_>) -> bool {
        let key = object.key();
        let is_for_it =
            |gates: &Handles| gates.kind.is_version_of(&key.kind) && gates.passes(object);
        self.config.allows(&key.namespace) && self.description.gates.iter().any(is_for_it)
    }

    /// Whether it judges the health of this object. The version of the object's kind is ignored.
    pub fn judges(&self, object: &Outline<'_>) -> bool {
        let (key, description) = (object.key(), &self.description);
        let listed = description.judges.iter().find(|own| own.kind.is_version_of(&key.kind));
        self.config.allows(&key.namespace)
            && listed.map_or(description.judges_any_kind, |judges| judges.passes(object))
    }

    /// The endpoint of this name, if the plugin has asked to read it and the operator allows that.
    pub fn endpoint(&self, name: &str) -> Option<Arc<HttpEndpoint>> {
        let is_asked_for = self.description.queries.iter().any(|own| own == name);
        self.config.endpoints.get(name).filter(|_| is_asked_for)?.readable.clone()
    }

    /// Whether it can have work under way for an image, such as a Job.
    pub fn may_start_work(&self) -> bool {
        self.grants().allow_requests()
    }

    /// Asks what `object` follows. Given `inputs`, a plugin that reuses instances is also asked
    /// for its plan, as by [`Self::decide`].
    pub async fn index(
        &self,
        (object, view): (&Object, &Object),
        inputs: Option<Arc<dyn Inputs>>,
        context: CallContext,
    ) -> Result<(CallOutput, Option<Reaction<Decision, ReactError>>), CallError> {
        let inputs = inputs.filter(|_| self.description.reuses_instances);
        let then_react = inputs.map(|inputs| (inputs, self.readable()));
        let (output, reaction) = self.guest.index(view, then_react, context).await?;
        let reaction = reaction.map(|Reaction { result, duration }| Reaction {
            result: result.map_err(ReactError::from).and_then(|own| self.decision(own, object)),
            duration,
        });
        Ok((output, reaction))
    }

    /// Calls the plugin for a plan, authorizes the plan, and compares it with the object. The plugin
    /// is given `view`, which may have annotations that the object lacks.
    pub async fn decide(
        &self,
        call: PlanCall,
        (object, view): (&Object, &Object),
        inputs: Arc<dyn Inputs>,
        context: CallContext,
    ) -> Result<Decision, ReactError> {
        self.decision(self.guest.plan(call, view, inputs, self.readable(), context).await?, object)
    }

    fn decision(&self, output: CallOutput, object: &Object) -> Result<Decision, ReactError> {
        let CallOutput { plan, reports, notices, objection, refusals, .. } = output;
        authorize::check(&plan.steps, object, &self.description, self.grants())
            .map_err(ReactError::Refused)?;
        notices
            .iter()
            .try_for_each(|own| authorize::check_endpoint(own, &self.description.notifies))
            .map_err(ReactError::Refused)?;
        let mut diff = Diff::new(plan.steps, object).map_err(ReactError::Refused)?;
        diff.needs_approval = plan.needs_approval;
        Ok(Decision {
            diff,
            reports,
            notices,
            objection,
            refusals,
            run_again_after: plan.run_again_after,
        })
    }

    /// Asks about the health of `object`.
    pub async fn health(
        &self,
        object: &Object,
        question: &Question,
        inputs: Arc<dyn Inputs>,
        context: CallContext,
    ) -> Result<Judgement, ReactError> {
        let call = PlanCall::Health(question.to_json().into());
        let CallOutput { plan, verdict, .. } =
            self.guest.plan(call, object, inputs, self.readable(), context).await?;
        let is_allowed = |step: &Step| {
            question.may_delete && matches!(step, Step::Request(Request::Delete { .. }, _))
        };
        if !plan.steps.iter().all(is_allowed) {
            let cause = "`health` may only delete, and only if `mayDelete` is true";
            return Err(ReactError::Refused(cause.into()));
        }
        authorize::check(&plan.steps, object, &self.description, self.grants())
            .map_err(ReactError::Refused)?;
        Ok(Judgement {
            verdict: verdict.ok_or_else(|| CallError::Misuse("it gave no verdict".into()))?,
            diff: Diff::new(plan.steps, object).map_err(ReactError::Refused)?,
            run_again_after: plan.run_again_after,
        })
    }

    fn readable(&self) -> Readable {
        Readable::new(&self.description.reads, self.grants())
    }

    fn if_permitted(self) -> Result<Self, MissingGrants> {
        self.grants().cover(&self.description)?;
        if let Some(name) = self.description.queries.iter().find(|own| self.endpoint(own).is_none())
        {
            return Err(MissingGrants::ReadableEndpoint(name.clone()));
        }
        let is_missing = |name: &&String| !self.config.endpoints.contains_key(*name);
        match self.description.notifies.iter().find(is_missing) {
            Some(name) => Err(MissingGrants::Endpoint(name.clone())),
            None => Ok(self),
        }
    }

    fn grants(&self) -> &Grants {
        match self.origin {
            Origin::Bundled => &self.description.grants,
            Origin::Directory => &self.config.grants,
        }
    }
}
