//! Calling a prepared component.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering},
    },
    task::Poll,
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use tagwire_core::{
    WeakMap, input::Inputs, object::Object, rate_limit::TokenBucket, text::printable,
};
use tagwire_plugin::{
    CallContext, CallError, CallOutput, Exceeded, Guest, Limits, PlanCall, Reaction, Readable,
};
use tokio::{
    runtime::Handle,
    sync::Semaphore,
    task::JoinError,
    time::{Instant, timeout},
};

use super::{
    Sandbox,
    call::{Call, Export},
    instance::{Instance, Prepared, Produced},
    output::Output,
    slots::Owner,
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

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// A component with its settings and limits, ready to be called.
pub(super) struct SandboxedGuest(Arc<Inner>);

struct Inner {
    id: u64,
    reuses_instances: AtomicBool,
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
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            reuses_instances: AtomicBool::new(false),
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
        let (shared, slots) = (Arc::clone(&self.0), &self.0.sandbox.slots);
        let share = || Semaphore::new(CONCURRENT_CALLS_PER_NAMESPACE);
        let share = shared.namespace_permits.get(export.namespace().into(), share);
        let share = share.acquire_owned().await;
        let permit = Arc::clone(&shared.permits).acquire_owned().await;
        let owner = shared.owner(export.namespace());
        let mut slot = slots.take(owner.as_ref()).await;

        let output = slot.instance.as_mut().map(|own| own.state().output.clone());
        let output = output.unwrap_or_else(|| Output::new(shared.limits.output));
        let (streak, printed) = (shared.slow_streak.load(Ordering::Relaxed), output.clone());
        let finished = offload_if_slow(streak >= SLOW_STREAK, async move {
            let _held = (share, permit, shared.sandbox.ticker.ticking());
            let (start, mut produced) = (Instant::now(), Produced::default());
            let running = async {
                let instance = shared.start(slot.instance.take(), export, context, printed).await?;
                let result;
                (result, slot.instance) =
                    instance.call(&shared.prepared, object, &mut produced).await;
                result
            };
            let result = timeout(shared.limits.time, running).await;
            let result =
                result.unwrap_or(Err(CallError::Limit(Exceeded::Time(shared.limits.time))));
            let streak = if start.elapsed() > SLOW { streak.saturating_add(1) } else { 0 };
            shared.slow_streak.store(streak, Ordering::Relaxed);
            (result, produced, Some(slot))
        });
        let (result, produced, slot) = finished.await.unwrap_or_else(|error| {
            (Err(CallError::Trap(error.to_string())), Produced::default(), None)
        });

        self.keep_or_log(&output);
        if let Some((owner, slot)) = owner.zip(slot) {
            slots.keep(owner, slot);
        }
        if let (Some(trace), Err(CallError::Limit(Exceeded::Time(_)))) = (&self.0.trace, &result) {
            trace.add_timeout();
        }
        (result, produced)
    }

    fn keep_or_log(&self, output: &Output) {
        let (printed, trace) = output.take();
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

/// An idle instance would keep the code of a replaced plugin in memory.
impl Drop for SandboxedGuest {
    fn drop(&mut self) {
        self.0.sandbox.slots.drop_instances_of(self.0.id);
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

    fn reuse_instances(&self) {
        self.0.reuses_instances.store(true, Ordering::Relaxed);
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
    /// `None` if the call must have an instance to itself. Objects outside any namespace may
    /// belong to different tenants.
    fn owner(&self, namespace: &str) -> Option<Owner> {
        (self.reuses_instances.load(Ordering::Relaxed) && !namespace.is_empty())
            .then(|| Owner { guest: self.id, namespace: namespace.into() })
    }

    /// Makes the `idle` instance, or else a fresh one, ready for a call of `export`.
    async fn start(
        &self,
        idle: Option<Instance>,
        export: Export,
        context: CallContext,
        output: Output,
    ) -> Result<Instance, CallError> {
        if let Some(mut instance) = idle {
            instance.state().begin(export, context);
            return Ok(instance);
        }
        let (settings, trace) = (Arc::clone(&self.settings), self.trace.clone());
        let call = Call::new(export, settings, context, self.limits, output, trace);
        // Boxed, since its state is large and would be moved for every call.
        Box::pin(self.prepared.instantiate(call)).await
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
