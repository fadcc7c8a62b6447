//! The interface for calling a plugin's code, independent of how that code is run.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use tagwire_core::{
    event::Event,
    health::Verdict,
    input::{Inputs, Trigger},
    object::Object,
    plan::{Notification, Plan},
};

use crate::{Exceeded, Readable};

/// A plugin's code with its settings, ready to be called. The sandbox implements this, and so the
/// crates that only call plugins do not depend on wasmtime.
#[async_trait]
pub trait Guest: Send + Sync {
    /// Whether it exports `gate`.
    fn has_gate(&self) -> bool;

    /// Whether it exports `health`.
    fn has_health(&self) -> bool;

    /// From now on, a call may run in an instance that has served the same namespace.
    fn reuse_instances(&self) {}

    /// Calls `describe`, and returns its JSON.
    async fn describe(&self) -> Result<String, CallError>;

    /// Calls `index`. If that keeps the object and `then_react` is given, it may also call `react`
    /// with those inputs, in the same instance.
    async fn index(
        &self,
        object: &Object,
        then_react: Option<(Arc<dyn Inputs>, Readable)>,
        context: CallContext,
    ) -> Result<(CallOutput, Option<Reaction<CallOutput, CallError>>), CallError>;

    /// Calls `react`, `gate` or `health`, which may read the `readable` objects.
    async fn plan(
        &self,
        call: PlanCall,
        object: &Object,
        inputs: Arc<dyn Inputs>,
        readable: Readable,
        context: CallContext,
    ) -> Result<CallOutput, CallError>;
}

/// What is passed to a call besides the object.
#[derive(Clone, Copy, Debug)]
pub struct CallContext {
    /// The time.
    pub now: SystemTime,
    /// How many times in a row the work on the object has failed.
    pub failed_attempts: u32,
}

impl CallContext {
    /// A context with the current time.
    pub fn now(failed_attempts: u32) -> Self {
        Self { now: SystemTime::now(), failed_attempts }
    }
}

/// What a plugin produced during a call.
#[derive(Debug, Default)]
pub struct CallOutput {
    /// From `index`: what the object follows. `None` if it need not be kept.
    pub triggers: Option<HashSet<Trigger>>,
    /// Conditions to report to the object's owner.
    pub reports: Vec<Event>,
    /// Conditions to send to endpoints.
    pub notices: Vec<Notification>,
    /// From `react` or `gate`.
    pub plan: Plan,
    /// From `gate`: why the proposal must wait, if it must.
    pub objection: Option<String>,
    /// From `gate`: the images that it refuses, each with the reason.
    pub refusals: Vec<(String, String)>,
    /// From `health`.
    pub verdict: Option<Verdict>,
}

/// A call of `react` that was made together with `index`.
#[derive(Debug)]
pub struct Reaction<T, E> {
    /// What it gave.
    pub result: Result<T, E>,
    /// How long it took.
    pub duration: Duration,
}

/// The calls that read inputs and make a plan.
#[derive(Clone, Debug)]
pub enum PlanCall {
    /// `react`.
    React,
    /// `gate`, with the JSON of the proposal.
    Gate(Arc<str>),
    /// `health`, with the JSON of the update.
    Health(Arc<str>),
}

impl PlanCall {
    /// The export's name.
    pub fn export(&self) -> &'static str {
        match self {
            Self::React => "react",
            Self::Gate(_) => "gate",
            Self::Health(_) => "health",
        }
    }
}

/// Why a call gave no result.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The plugin returned an error, and wants a retry.
    #[error("{0}")]
    Retryable(String),
    /// The plugin returned an error, and wants no retry until something changes.
    #[error("{0}")]
    Permanent(String),
    /// The plugin exceeded a limit.
    #[error(transparent)]
    Limit(Exceeded),
    /// The plugin called an import wrongly.
    #[error("it broke the contract: {0}")]
    Misuse(String),
    /// The plugin crashed.
    #[error("it crashed: {0}")]
    Trap(String),
}
