//! One instance of a component, and the calls of its exports.

use tagwire_core::{health::Verdict, text::printable};
use tagwire_plugin::{CallError, CallOutput, Exceeded, Limits, PlanCall};
use tokio::time::Instant;
use wasmtime::{
    Store, Trap,
    component::{self, InstancePre},
};

use super::{
    bindings::{
        exports::tagwire::plugin::{gate, health, reactor},
        tagwire::plugin::types::Failure,
    },
    call::{Call, Crash, Export, Misuse},
    trace::trace,
};

/// The reason of a verdict on health is stored and shown, and may quote what a pod has written.
const MAX_REASON_BYTES: usize = 1024;

/// An instance serves no more calls once it has had this many, or has grown by this fraction of its
/// memory limit. So a plugin that leaks memory or WASI handles does not fail for it.
const MAX_CALLS: u32 = 256;
const MAX_GROWTH_DIVISOR: u64 = 16;

/// A component whose imports are resolved, and whose exports are found.
pub(super) struct Prepared {
    instance: InstancePre<Call>,
    reactor: reactor::GuestIndices,
    pub gate: Option<gate::GuestIndices>,
    pub health: Option<health::GuestIndices>,
}

/// What the calls for one object have produced so far. It outlasts a call that runs out of time.
#[derive(Default)]
pub(super) struct Produced {
    pub description: String,
    /// The output of `index`, and when `react` began, if the instance has gone on to that.
    pub indexed: Option<(CallOutput, Instant)>,
}

pub(super) struct Instance {
    store: Store<Call>,
    handle: component::Instance,
    /// Each is loaded at its first use.
    reactor: Option<reactor::Guest>,
    gate: Option<gate::Guest>,
    health: Option<health::Guest>,
    calls: u32,
    memory_left_at_first: u64,
}

impl Prepared {
    pub(super) fn new(instance: InstancePre<Call>) -> wasmtime::Result<Self> {
        let reactor = reactor::GuestIndices::new(&instance)?;
        let gate = gate::GuestIndices::new(&instance).ok();
        let health = health::GuestIndices::new(&instance).ok();
        Ok(Self { instance, reactor, gate, health })
    }

    pub(super) async fn instantiate(&self, call: Call) -> Result<Instance, CallError> {
        let (limits, mut store) = (call.limits, Store::new(self.instance.engine(), call));
        store.limiter(|call| &mut call.memory);
        store.set_hostcall_fuel(limits.plan_size.as_u64().try_into().unwrap_or(usize::MAX));
        store.epoch_deadline_async_yield_and_update(1);
        start_clock(&mut store);
        let instance = self.instance.instantiate_async(&mut store).await;
        Ok(Instance {
            handle: instance.map_err(|error| call_error(&error, limits))?,
            reactor: None,
            gate: None,
            health: None,
            calls: 0,
            memory_left_at_first: store.data().memory.left(),
            store,
        })
    }
}

impl Instance {
    pub(super) fn state(&mut self) -> &mut Call {
        self.store.data_mut()
    }

    fn may_be_reused(&self) -> bool {
        let Call { memory, limits, .. } = self.store.data();
        let growth = self.memory_left_at_first - memory.left();
        self.calls < MAX_CALLS && growth <= limits.memory.as_u64() / MAX_GROWTH_DIVISOR
    }

    /// Calls the export that its state names. Also returns the instance, if it may serve again.
    pub(super) async fn call(
        mut self,
        prepared: &Prepared,
        object: String,
        produced: &mut Produced,
    ) -> (Result<CallOutput, CallError>, Option<Self>) {
        self.calls += 1;
        start_clock(&mut self.store);
        match self.call_export(prepared, object, produced).await {
            Ok(result) => {
                let output = self.state().end();
                (result.map(|()| output), Some(self).filter(Self::may_be_reused))
            }
            Err(trap) => (Err(call_error(&trap, self.state().limits)), None),
        }
    }

    /// The outer error is a trap, and the inner one is the plugin's own.
    async fn call_export(
        &mut self,
        prepared: &Prepared,
        object: String,
        produced: &mut Produced,
    ) -> wasmtime::Result<Result<(), CallError>> {
        let Self { store, handle, reactor, gate, health, .. } = self;
        let missing = |name| Misuse(format!("it exports no `{name}`"));

        Ok(match &store.data().export {
            Export::Describe => {
                let reactor = prepared.reactor.load(&mut *store, handle)?;
                prepared.gate.as_ref().map(|own| own.load(&mut *store, handle)).transpose()?;
                prepared.health.as_ref().map(|own| own.load(&mut *store, handle)).transpose()?;
                let described = reactor.call_describe(store).await?;
                described.map(|json| produced.description = json).map_err(CallError::Permanent)
            }
            Export::Index { .. } => {
                let reactor = loaded(reactor, || prepared.reactor.load(&mut *store, handle))?;
                trace!(store.data(), "reactor.index"; object);
                let mut result = reactor.call_index(&mut *store, &object).await?;
                if result.is_ok()
                    && let Some(output) = store.data_mut().go_on_to_react()
                {
                    produced.indexed = Some((output, Instant::now()));
                    trace!(store.data(), "reactor.react"; object);
                    result = reactor.call_react(store, &object).await?;
                }
                result.map_err(CallError::from)
            }
            Export::Plan { plan_call: PlanCall::React, .. } => {
                let reactor = loaded(reactor, || prepared.reactor.load(&mut *store, handle))?;
                trace!(store.data(), "reactor.react"; object);
                reactor.call_react(store, &object).await?.map_err(CallError::from)
            }
            Export::Plan { plan_call: PlanCall::Gate(proposal), .. } => {
                let proposal = proposal.to_string();
                let indices = prepared.gate.as_ref().ok_or_else(|| missing("gate"))?;
                let gate = loaded(gate, || indices.load(&mut *store, handle))?;
                trace!(store.data(), "gate.gate"; object, proposal);
                let verdict = gate.call_gate(&mut *store, &object, &proposal).await?;
                let collected = &mut store.data_mut().collected;
                verdict.map(|own| collected.objection = own.into()).map_err(CallError::from)
            }
            Export::Plan { plan_call: PlanCall::Health(update), .. } => {
                let update = update.to_string();
                let indices = prepared.health.as_ref().ok_or_else(|| missing("health"))?;
                let health = loaded(health, || indices.load(&mut *store, handle))?;
                trace!(store.data(), "health.health"; object, update);
                let verdict = health.call_health(&mut *store, &object, &update).await?;
                let collected = &mut store.data_mut().collected;
                verdict.map(|own| collected.verdict = Some(own.into())).map_err(CallError::from)
            }
        })
    }
}

/// The call yields after two ticks, since the first may come at once.
fn start_clock(store: &mut Store<Call>) {
    store.set_epoch_deadline(2);
}

fn loaded<T>(
    export: &mut Option<T>,
    load: impl FnOnce() -> wasmtime::Result<T>,
) -> wasmtime::Result<&T> {
    match export {
        Some(export) => Ok(export),
        None => Ok(export.insert(load()?)),
    }
}

impl From<Failure> for CallError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Retryable(message) => Self::Retryable(message),
            Failure::Permanent(message) => Self::Permanent(message),
        }
    }
}

/// Why the proposal must wait, if it must.
impl From<gate::Verdict> for Option<String> {
    fn from(verdict: gate::Verdict) -> Self {
        match verdict {
            gate::Verdict::Allow => None,
            gate::Verdict::Wait(reason) => Some(reason),
        }
    }
}

impl From<health::Verdict> for Verdict {
    fn from(verdict: health::Verdict) -> Self {
        let shown = |reason: String| printable(&reason, MAX_REASON_BYTES);
        match verdict {
            health::Verdict::Progressing(reason) => Self::Progressing(shown(reason)),
            health::Verdict::Healthy(reason) => Self::Healthy(shown(reason)),
            health::Verdict::Failed(reason) => Self::Failed(shown(reason)),
            health::Verdict::NoEvidence(reason) => Self::NoEvidence(shown(reason)),
        }
    }
}

fn call_error(error: &wasmtime::Error, limits: Limits) -> CallError {
    let message = format!("{error:#}");
    if let Some(exceeded) = error.downcast_ref::<Exceeded>() {
        CallError::Limit(*exceeded)
    } else if let Some(Misuse(message)) = error.downcast_ref() {
        CallError::Misuse(message.clone())
    } else if let Some(crash) = error.downcast_ref::<Crash>() {
        CallError::Trap(crash.to_string())
    } else if error.downcast_ref() == Some(&Trap::UnreachableCodeReached) {
        CallError::Trap("it panicked or aborted; the host's log has what it printed".into())
    } else if message.contains("fuel allocated for hostcalls") {
        // wasmtime keeps the type of this error private.
        CallError::Limit(Exceeded::PlanSize(limits.plan_size))
    } else {
        CallError::Trap(message)
    }
}
