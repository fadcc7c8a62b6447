//! The watches that feed the store: one task each, started and stopped as the plugins change.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tagwire_core::{
    ApiError, inquiry,
    object::{Key, Outline},
    queue::{Priority, Queue},
    rate_limit::Backoff,
};
use tagwire_engine::store::{ListError, ListId, Scope, Selection, Store, WatchKey};
use tagwire_k8s::{Api, Change};
use tagwire_metrics::Metrics;
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

const LOG: &str = "tagwire::controller::watches";

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(10));

/// The back-off resets after this long without a failure. A successful list does not reset it,
/// because the watch that follows the list may be refused every time.
const BACKOFF_RESET_AFTER: Duration = Duration::from_secs(30);

/// The pause between two lists that policies call for. It starts again after a quiet time.
const POLICY_BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
const POLICY_QUIET_TIME: Duration = Duration::from_secs(10);

/// After this many transient errors, such as a 503, the store is told that the list has failed, and
/// reconciles stop waiting for it.
const ERRORS_BEFORE_GIVING_UP: u32 = 5;

/// What every watch needs.
pub(crate) struct WatchContext {
    pub api: Api,
    pub store: Arc<Store>,
    pub scope: Scope,
    /// Where inquiries are queued. `None` if they are not to be answered.
    pub inquiries: Option<Arc<Queue<Key>>>,
    /// How long a watch's connection lasts before it reconnects.
    pub timeout: Duration,
    pub metrics: Arc<Metrics>,
}

/// All running watches.
pub(crate) struct Watches {
    context: Arc<WatchContext>,
    running: Mutex<HashMap<WatchKey, Handle>>,
}

struct Handle {
    relist: Arc<Notify>,
    settled: CancellationToken,
    _task: AbortOnDropHandle<()>,
}

impl Watches {
    pub(crate) fn new(context: WatchContext) -> Self {
        Self { context: Arc::new(context), running: Mutex::default() }
    }

    /// Starts the watches that the store needs and stops the others. Each running watch whose
    /// selection is in `stale` lists again.
    pub(crate) fn align(&self, stale: &HashSet<Selection>) {
        let WatchContext { store, scope, inquiries, .. } = &*self.context;
        let mut wanted = store.watches();
        wanted.extend(scope.own_watches(inquiry::kind).filter(|_| inquiries.is_some()));
        let mut running = self.running.lock();
        running.retain(|key, _| wanted.contains(key));
        for key in wanted {
            match running.get(&key) {
                Some(handle) if stale.contains(&key.selection) => handle.relist.notify_one(),
                Some(_) => {}
                None => _ = running.insert(key.clone(), Watch::spawn(&self.context, key)),
            }
        }
    }

    /// Starts the watches and the lists that changes of the policies call for. Any tenant can make
    /// such a change, and a list covers all namespaces, so the lists slow down while changes keep coming.
    pub(crate) async fn follow_policies(&self) -> Infallible {
        let (store, mut streak, mut last) = (&self.context.store, 0, Instant::now());
        loop {
            let next = last + POLICY_BACKOFF.delay(streak);
            tokio::select! {
                // A new watch must not wait, since no object is reconciled until it has listed.
                () = store.watches_changed() => self.align(&HashSet::new()),
                () = sleep_until(next), if store.needs_relists() => {
                    streak = if next.elapsed() > POLICY_QUIET_TIME { 0 } else { streak + 1 };
                    last = Instant::now();
                    self.align(&store.take_needed_relists());
                }
            }
        }
    }

    /// Waits until each watch has listed once, or is known to be refused.
    pub(crate) async fn settled(&self) {
        let tokens: Vec<_> =
            self.running.lock().values().map(|handle| handle.settled.clone()).collect();
        for token in tokens {
            token.cancelled().await;
        }
    }
}

struct Watch {
    context: Arc<WatchContext>,
    key: WatchKey,
    relist: Arc<Notify>,
    settled: CancellationToken,
    failures: u32,
    /// How many errors the API server has returned. Connection errors and 401s are not counted.
    server_errors: u32,
    last_failure: Instant,
    failing: Option<Failing>,
}

/// A watch's current error. The metric for failing watches counts it until it is dropped.
struct Failing {
    logged: String,
    gauge: Gauge,
}

impl Watch {
    fn spawn(context: &Arc<WatchContext>, key: WatchKey) -> Handle {
        let (relist, settled) = (Arc::new(Notify::new()), CancellationToken::new());
        let watch = Self {
            context: Arc::clone(context),
            relist: Arc::clone(&relist),
            settled: settled.clone(),
            failures: 0,
            server_errors: 0,
            last_failure: Instant::now(),
            failing: None,
            key,
        };
        Handle { relist, settled, _task: AbortOnDropHandle::new(tokio::spawn(watch.run())) }
    }

    async fn run(mut self) {
        loop {
            if let Err(error) = self.list_and_watch().await {
                self.report(&error);
                self.back_off().await;
            }
        }
    }

    /// Lists the objects and then watches them. Returns `Ok` when a relist is requested.
    async fn list_and_watch(&mut self) -> Result<(), ApiError> {
        let context = Arc::clone(&self.context);
        let WatchKey { selection: Selection { kind, selector }, namespace } = self.key.clone();
        let resource = context.api.discover(&kind).await?;
        context.store.discovered(&self.key, &resource);
        if !resource.namespaced && !namespace.is_empty() {
            return Err(ApiError::ClusterScoped(kind));
        }
        let mut watcher = context.api.watcher(&resource, &namespace, &selector, context.timeout);

        // A relist request never interrupts a list. Otherwise a series of plugin reloads could keep
        // every list from finishing.
        self.relist.notified().now_or_never();
        let list = context.store.begin_list();
        let observe = |object: Outline<'_>| {
            self.observe(object, list, Priority::Indexing);
            Ok(())
        };
        watcher.list(observe).await?;
        self.end_list(list);

        loop {
            let observe = |change, object: Outline<'_>| {
                match change {
                    Change::Applied => self.observe(object, list, Priority::Live),
                    Change::Deleted => context.store.remove(&self.key, object.key()),
                }
                Ok(())
            };
            let error = tokio::select! {
                error = watcher.watch(observe) => error,
                () = self.relist.notified() => return Ok(()),
            };
            // After a single dropped connection, the watch resumes. After any more failures it
            // lists again, because only a list shows that it has recovered.
            if !matches!(error, ApiError::Unreachable(_)) || !self.has_recovered() {
                return Err(error);
            }
            self.back_off().await;
        }
    }

    fn observe(&self, object: Outline<'_>, list: ListId, priority_if_new: Priority) {
        let key = object.key();
        if let Some(inquiries) = &self.context.inquiries
            && key.kind == inquiry::kind(&key.namespace)
        {
            inquiries.add(Arc::clone(key), Priority::Live);
        } else {
            self.context.store.observe(&self.key, object, list, priority_if_new);
        }
    }

    fn end_list(&mut self, list: ListId) {
        self.context.store.end_list(&self.key, list);
        self.context.metrics.list(&self.key.selection.kind);
        self.settled.cancel();
        if self.failing.take().is_some() {
            tracing::info!(target: LOG, kind = %self.key.selection.kind, "a watch is working");
        }
    }

    fn report(&mut self, error: &ApiError) {
        let kind = &self.key.selection.kind;
        let is_known_empty = matches!(error, ApiError::NotServed(_))
            || self.context.scope.is_expected_denial(kind, error);
        let list_error = ListError::new(kind, error, is_known_empty);
        self.context.store.watch_failed(&self.key, list_error.clone());
        // An expired watch is routine.
        if error.code() == Some(410) {
            return;
        }
        // If the API server is unreachable or rejects the credentials, no other work can proceed
        // either, so reconciles keep waiting.
        if !matches!(error, ApiError::Unreachable(_)) && error.code() != Some(401) {
            self.server_errors = self.server_errors.saturating_add(1);
            if error.is_permanent() || self.server_errors >= ERRORS_BEFORE_GIVING_UP {
                self.context.store.list_failed(&self.key, &list_error);
                self.settled.cancel();
            }
        }

        let logged = error.to_string();
        if self.failing.as_ref().is_some_and(|failing| failing.logged == logged) {
            return;
        }
        let cause = match error.code() {
            _ if is_known_empty => "unserved",
            Some(403) => "forbidden",
            _ => "error",
        };
        let gauge = self.context.metrics.failing_watches(kind, cause);
        gauge.inc();
        self.failing = Some(Failing { logged, gauge });
        if is_known_empty {
            tracing::info!(target: LOG, %kind, "a kind is not served; it will be picked up if it appears");
        } else {
            tracing::warn!(target: LOG, %kind, %error, "a watch is failing; it will be retried");
        }
    }

    fn has_recovered(&self) -> bool {
        self.failures == 0 || self.last_failure.elapsed() > BACKOFF_RESET_AFTER
    }

    async fn back_off(&mut self) {
        if self.has_recovered() {
            self.failures = 0;
        }
        self.last_failure = Instant::now();
        tokio::time::sleep(BACKOFF.jittered(self.failures)).await;
        self.failures = self.failures.saturating_add(1);
    }
}

impl Drop for Failing {
    fn drop(&mut self) {
        self.gauge.dec();
    }
}
