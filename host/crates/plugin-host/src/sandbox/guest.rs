//! Calling a prepared component.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering},
    },
    task::Poll,
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use tagwire_core::{
    WeakMap, health::Verdict, input::Inputs, object::Object, rate_limit::TokenBucket,
    text::printable,
};
use tagwire_plugin::{
    CallContext, CallError, CallOutput, Exceeded, Guest, Limits, PlanCall, Reaction, Readable,
};
use tokio::{runtime::Handle, sync::Semaphore, task::JoinError, time::Instant};
use wasmtime::{Store, Trap, component::InstancePre};

use super::{
    Sandbox,
    bindings::{
        exports::tagwire::plugin::{gate, health, reactor},
        tagwire::plugin::types::Failure,
    },
    call::{Call, Crash, Export, Misuse},
    output::Output,
    trace::{Trace, trace},
};

const LOG: &str = "tagwire::sandbox::guest";

/// How many calls of one plugin run at once. A plugin whose calls all hang occupies only this many
/// slots.
const CONCURRENT_CALLS: usize = 3;

/// Calls are short and do no I/O, so two keep up with the API server. A namespace whose objects make
/// them slow leaves the third to the others.
const CONCURRENT_CALLS_PER_NAMESPACE: usize = 2;

/// After `SLOW_STREAK` calls in a row that each took longer than `SLOW`, a plugin's calls start on
/// a blocking thread.
const SLOW_STREAK: u8 = 3;
const SLOW: Duration = Duration::from_millis(1);

/// How many calls of one plugin get their output logged: 10 a second, after a burst of 100.
const LOGGED_OUTPUTS: TokenBucket = TokenBucket::new(Duration::from_millis(100), 100);
const MAX_LOGGED_BYTES: usize = 4096;

/// The reason of a verdict on health is stored and shown, and may quote what a pod has written.
const MAX_REASON_BYTES: usize = 1024;

/// A component with its settings and limits, ready to be called.
pub(super) struct SandboxedGuest(Arc<Inner>);

/// A component whose imports are resolved, and whose exports are found.
pub(super) struct Prepared {
    instance: InstancePre<Call>,
    reactor: reactor::GuestIndices,
    gate: Option<gate::GuestIndices>,
    health: Option<health::GuestIndices>,
}

impl Prepared {
    pub(super) fn new(instance: InstancePre<Call>) -> wasmtime::Result<Self> {
        let reactor = reactor::GuestIndices::new(&instance)?;
        let gate = gate::GuestIndices::new(&instance).ok();
        let health = health::GuestIndices::new(&instance).ok();
        Ok(Self { instance, reactor, gate, health })
    }
}

/// What one instance has produced so far. It outlasts a call that runs out of time.
#[derive(Default)]
struct Produced {
    description: String,
    /// The output of `index`, and when `react` began, if the instance has gone on to that.
    indexed: Option<(CallOutput, Instant)>,
}

struct Inner {
    sandbox: Arc<Sandbox>,
    prepared: Prepared,
    settings: Arc<str>,
    limits: Limits,
    trace: Option<Arc<Trace>>,
    permits: Arc<Semaphore>,
    namespace_permits: WeakMap<Box<str>, Semaphore>,
    slow_streak: AtomicU8,
    logged_outputs: Mutex<TokenBucket>,
}

impl SandboxedGuest {
    pub(super) fn new(
        sandbox: Arc<Sandbox>,
        prepared: Prepared,
        settings: &serde_json::Value,
        limits: Limits,
        trace: Option<Arc<Trace>>,
    ) -> Self {
        Self(Arc::new(Inner {
            sandbox,
            prepared,
            settings: settings.to_string().into(),
            limits,
            trace,
            permits: Arc::new(Semaphore::new(CONCURRENT_CALLS)),
            namespace_permits: WeakMap::default(),
            slow_streak: AtomicU8::new(0),
            logged_outputs: Mutex::new(LOGGED_OUTPUTS),
        }))
    }

    async fn call(
        &self,
        export: Export,
        object: String,
        context: CallContext,
    ) -> (Result<CallOutput, CallError>, Produced) {
        let shared = Arc::clone(&self.0);
        let share = || Semaphore::new(CONCURRENT_CALLS_PER_NAMESPACE);
        let share =
            shared.namespace_permits.get(export.namespace().into(), share).acquire_owned().await;
        let permit = Arc::clone(&shared.permits).acquire_owned().await;
        let slot = Arc::clone(&shared.sandbox.slots).acquire_owned().await;

        let output = Output::new(shared.limits.output);
        let (settings, trace) = (Arc::clone(&shared.settings), shared.trace.clone());
        let call = Call::new(export, settings, context, shared.limits, &output, trace);
        let streak = shared.slow_streak.load(Ordering::Relaxed);
        let finished = offload_if_slow(streak >= SLOW_STREAK, async move {
            let _held = (share, permit, slot, shared.sandbox.ticker.ticking());
            let (start, mut produced) = (Instant::now(), Produced::default());
            let running = shared.run(call, object, &mut produced);
            let result = tokio::time::timeout(shared.limits.time, running).await;
            let streak = if start.elapsed() > SLOW { streak.saturating_add(1) } else { 0 };
            shared.slow_streak.store(streak, Ordering::Relaxed);
            (result.unwrap_or(Err(CallError::Limit(Exceeded::Time(shared.limits.time)))), produced)
        });
        let (result, produced) = finished
            .await
            .unwrap_or_else(|error| (Err(CallError::Trap(error.to_string())), Produced::default()));

        self.keep_or_log(&output);
        if let (Some(trace), Err(CallError::Limit(Exceeded::Time(_)))) = (&self.0.trace, &result) {
            trace.add_timeout();
        }
        (result, produced)
    }

    fn keep_or_log(&self, output: &Output) {
        let (printed, trace) = (output.text(), output.trace());
        if printed.is_empty() && trace.is_empty() {
            return;
        }
        if let Some(kept) = &mut *self.0.sandbox.printed.lock() {
            return kept.extend([printed, trace].into_iter().filter(|text| !text.is_empty()));
        }
        if !self.0.logged_outputs.lock().try_take(Instant::now()) {
            return;
        }
        if !printed.is_empty() {
            tracing::info!(target: LOG, output = %printable(&printed, MAX_LOGGED_BYTES), "the plugin printed");
        }
        if !trace.is_empty() {
            // Its lines are indented, so that none can pass for a line of the log.
            let trace = format!("\n{trace}").replace('\n', "\n    ");
            tracing::warn!(target: LOG, %trace, "the plugin crashed");
        }
    }
}

#[async_trait]
impl Guest for SandboxedGuest {
    fn has_gate(&self) -> bool {
        self.0.prepared.gate.is_some()
    }

    fn has_health(&self) -> bool {
        self.0.prepared.health.is_some()
    }

    /// This also proves that the exports have the right types.
    async fn describe(&self) -> Result<String, CallError> {
        let (ended, produced) =
            self.call(Export::Describe, String::new(), CallContext::now(0)).await;
        let result = ended.map(|_| produced.description)?;
        trace!(self.0, "reactor.describe"; result);
        Ok(result)
    }

    async fn index(
        &self,
        object: &Object,
        then_react: Option<(Arc<dyn Inputs>, Readable)>,
        context: CallContext,
    ) -> Result<(CallOutput, Option<Reaction<CallOutput, CallError>>), CallError> {
        let export = Export::Index { object: Arc::clone(object.key()), then_react };
        let (result, produced) = self.call(export, object.json().to_owned(), context).await;
        Ok(match produced.indexed {
            Some((output, start)) => (output, Some(Reaction { result, duration: start.elapsed() })),
            None => (result?, None),
        })
    }

    async fn plan(
        &self,
        plan_call: PlanCall,
        object: &Object,
        inputs: Arc<dyn Inputs>,
        readable: Readable,
        context: CallContext,
    ) -> Result<CallOutput, CallError> {
        let export = Export::Plan { plan_call, object: Arc::clone(object.key()), inputs, readable };
        self.call(export, object.json().to_owned(), context).await.0
    }
}

impl Inner {
    async fn run(
        &self,
        call: Call,
        object: String,
        produced: &mut Produced,
    ) -> Result<CallOutput, CallError> {
        let mut store = Store::new(&self.sandbox.engine, call);
        store.limiter(|call| &mut call.memory);
        store.set_hostcall_fuel(self.limits.plan_size.as_u64().try_into().unwrap_or(usize::MAX));
        // Two ticks, since the first may come at once.
        store.set_epoch_deadline(2);
        store.epoch_deadline_async_yield_and_update(1);

        let explain = |error| call_error(&error, self.limits);
        let Prepared { instance, reactor, gate, health } = &self.prepared;
        let instance = instance.instantiate_async(&mut store).await.map_err(explain)?;
        let missing = |name| CallError::Misuse(format!("it exports no `{name}`"));

        match &store.data().export {
            Export::Describe => {
                gate.as_ref()
                    .map(|own| own.load(&mut store, &instance))
                    .transpose()
                    .map_err(explain)?;
                health
                    .as_ref()
                    .map(|own| own.load(&mut store, &instance))
                    .transpose()
                    .map_err(explain)?;
                let reactor = reactor.load(&mut store, &instance).map_err(explain)?;
                let described = reactor.call_describe(&mut store).await.map_err(explain)?;
                produced.description = described.map_err(CallError::Permanent)?;
            }
            Export::Index { .. } => {
                trace!(self, "reactor.index"; object);
                let reactor = reactor.load(&mut store, &instance).map_err(explain)?;
                reactor.call_index(&mut store, &object).await.map_err(explain)??;
                if let Some(output) = store.data_mut().go_on_to_react() {
                    produced.indexed = Some((output, Instant::now()));
                    trace!(self, "reactor.react"; object);
                    reactor.call_react(&mut store, &object).await.map_err(explain)??;
                }
            }
            Export::Plan { plan_call: PlanCall::React, .. } => {
                trace!(self, "reactor.react"; object);
                let reactor = reactor.load(&mut store, &instance).map_err(explain)?;
                reactor.call_react(&mut store, &object).await.map_err(explain)??;
            }
            Export::Plan { plan_call: PlanCall::Gate(proposal), .. } => {
                let (gate, proposal) =
                    (gate.as_ref().ok_or_else(|| missing("gate"))?, proposal.to_string());
                let gate = gate.load(&mut store, &instance).map_err(explain)?;
                trace!(self, "gate.gate"; object, proposal);
                let verdict =
                    gate.call_gate(&mut store, &object, &proposal).await.map_err(explain)??;
                if let gate::Verdict::Wait(reason) = verdict {
                    store.data_mut().collected.objection = Some(reason);
                }
            }
            Export::Plan { plan_call: PlanCall::Health(update), .. } => {
                let (health, update) =
                    (health.as_ref().ok_or_else(|| missing("health"))?, update.to_string());
                let health = health.load(&mut store, &instance).map_err(explain)?;
                trace!(self, "health.health"; object, update);
                let verdict =
                    health.call_health(&mut store, &object, &update).await.map_err(explain)??;
                store.data_mut().collected.verdict = Some(verdict.into());
            }
        }
        Ok(store.into_data().collected)
    }
}

/// Polls the future once on this thread, which completes nearly every call. A call that is still
/// computing or sleeping then moves to a blocking thread, where it cannot delay the tasks of the
/// host or of other plugins.
async fn offload_if_slow<T: Send + 'static>(
    is_known_to_be_slow: bool,
    call: impl Future<Output = T> + Send + 'static,
) -> Result<T, JoinError> {
    let mut call = Box::pin(call);
    if !is_known_to_be_slow && let Poll::Ready(result) = futures::poll!(&mut call) {
        return Ok(result);
    }
    tokio::task::spawn_blocking(move || Handle::current().block_on(call)).await
}

impl From<Failure> for CallError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Retryable(message) => Self::Retryable(message),
            Failure::Permanent(message) => Self::Permanent(message),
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
