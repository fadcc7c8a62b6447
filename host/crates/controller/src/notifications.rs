//! The notifications that need no plugin, and CloudEvents.
//!
//! Each endpoint has a task of its own, so one that hangs delays neither another nor any update.

mod batch;
mod cloud_events;
mod config;
mod message;

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use futures::future::OptionFuture;
use parking_lot::Mutex;
use quick_cache::unsync::Cache;
use tagwire_core::policy::{Policy, Topic};
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::config::NotifyConfig;
use self::{batch::Batch, cloud_events::CloudEvents, config::NamedEndpoint};
use crate::{
    journal::{Courier, Entry},
    notifier::JSON,
};

/// The label of these notifications in the metrics. No plugin can have such a name.
const METRIC_LABEL: &str = "(built-in)";

/// A condition that comes and goes, or a write that is refused at each retry, is told once in this time.
const REPEAT_AFTER: Duration = Duration::from_hours(1);
const MAX_REMEMBERED: usize = 20_000;

pub(crate) struct Notifications {
    config: Arc<NotifyConfig>,
    outboxes: BTreeMap<String, Arc<Outbox>>,
    cloud_events: Option<CloudEvents>,
    /// When each entry was last told, by its hash.
    told: Mutex<Cache<u64, Instant>>,
    hasher: RandomState,
    /// `None` in a dry run.
    courier: Option<Arc<Courier>>,
    closed: CancellationToken,
}

/// What has yet to be sent to one endpoint.
struct Outbox {
    name: String,
    endpoint: NamedEndpoint,
    batch: Mutex<Batch>,
    changed: Notify,
}

impl Notifications {
    /// Without a `config`, nothing is sent.
    pub(crate) fn start(
        config: Option<NotifyConfig>,
        courier: &Arc<Courier>,
        tasks: &TaskTracker,
    ) -> Self {
        let (is_live, config, closed) =
            (config.is_some(), Arc::new(config.unwrap_or_default()), CancellationToken::new());
        let mut outboxes = BTreeMap::new();
        for (name, endpoint) in config.endpoints.clone() {
            let outbox = Arc::new(Outbox {
                name,
                endpoint,
                batch: Mutex::default(),
                changed: Notify::new(),
            });
            tasks.spawn(Arc::clone(&outbox).run(
                Arc::clone(&config),
                Arc::clone(courier),
                closed.clone(),
            ));
            outboxes.insert(outbox.name.clone(), outbox);
        }
        Self {
            cloud_events: CloudEvents::start(&config, courier, &closed, tasks),
            told: Mutex::new(Cache::new(MAX_REMEMBERED)),
            hasher: RandomState::new(),
            courier: is_live.then(|| Arc::clone(courier)),
            config,
            outboxes,
            closed,
        }
    }

    /// Queues `entry` for whoever these `policies`, or else the operator, have asked to be told.
    pub(crate) fn publish<'a>(&self, entry: Entry, policies: impl Iterator<Item = &'a Policy>) {
        let Some(courier) = &self.courier else { return };
        let endpoints =
            entry.topic.map(|topic| self.endpoints_for(topic, &entry.object.namespace, policies));
        let entry = Arc::new(entry);
        if let Some(cloud_events) = &self.cloud_events {
            cloud_events.add(&entry);
        }
        for endpoint in
            endpoints.filter(|all| !all.is_empty() && self.is_news(&entry)).into_iter().flatten()
        {
            match endpoint {
                Ok(name) => self.outboxes[&name].add(&entry),
                Err((name, cause)) => {
                    courier.metrics.notification(METRIC_LABEL, false);
                    courier.report_failure(&name, &cause, entry.source());
                }
            }
        }
    }

    /// Why an endpoint that `policy` names will get nothing, if one will.
    pub(crate) fn unusable_in(&self, policy: &Policy) -> Option<String> {
        policy.spec.notify.iter().flatten().find_map(|own| {
            let cause = self.config.check(&own.endpoint, &policy.key.namespace).err()?;
            Some(format!("the endpoint {:?} in spec.notify gets nothing: {cause}", own.endpoint))
        })
    }

    /// Has everything sent at once that is still being gathered.
    pub(crate) fn close(&self) {
        self.closed.cancel();
    }

    /// Each endpoint's name, with the cause if it cannot be used.
    fn endpoints_for<'a>(
        &self,
        topic: Topic,
        namespace: &str,
        policies: impl Iterator<Item = &'a Policy>,
    ) -> BTreeSet<Result<String, (String, &'static str)>> {
        let (mut endpoints, mut has_any) = (BTreeSet::new(), false);
        for policy in policies {
            has_any |= policy.spec.notify.is_some();
            for wanted in policy.spec.notify.iter().flatten().filter(|own| own.covers(topic)) {
                let name = || wanted.endpoint.clone();
                let checked = self.config.check(&wanted.endpoint, &policy.key.namespace);
                endpoints.insert(checked.map(|()| name()).map_err(|cause| (name(), cause)));
            }
        }
        let defaults = self.config.default.iter().filter(|own| !has_any && own.covers(topic));
        let defaults = defaults.filter(|own| self.config.check(&own.endpoint, namespace).is_ok());
        endpoints.extend(defaults.map(|own| Ok(own.endpoint.clone())));
        endpoints
    }

    fn is_news(&self, entry: &Entry) -> bool {
        if matches!(entry.transition, "Waiting" | "Refused" | "Reported" | "ApplyFailed") {
            let images = entry.joined(|own| &own.to);
            let hash = self.hasher.hash_one((&entry.object, &entry.reason, images));
            let mut told = self.told.lock();
            if told.get(&hash).is_some_and(|at| at.elapsed() < REPEAT_AFTER) {
                return false;
            }
            told.insert(hash, Instant::now());
        }
        true
    }
}

impl Outbox {
    fn add(&self, entry: &Arc<Entry>) {
        self.batch.lock().add(entry, Instant::now());
        self.changed.notify_one();
    }

    async fn run(
        self: Arc<Self>,
        config: Arc<NotifyConfig>,
        courier: Arc<Courier>,
        closed: CancellationToken,
    ) {
        while !closed.is_cancelled() {
            let due = self.batch.lock().due();
            tokio::select! {
                biased;
                () = closed.cancelled() => {}
                Some(()) = OptionFuture::from(due.map(sleep_until)) => self.send(&config, &courier).await,
                () = self.changed.notified() => {}
            }
        }
        self.send(&config, &courier).await;
    }

    async fn send(&self, config: &NotifyConfig, courier: &Courier) {
        let (groups, omitted) = self.batch.lock().take(Instant::now());
        let NamedEndpoint { format, address, .. } = &self.endpoint;
        for (body, first) in message::bodies(*format, config.cluster.as_deref(), &groups, omitted) {
            let sent = courier.notifier.post(address, JSON, &body.to_string()).await;
            courier.metrics.notification(METRIC_LABEL, sent.is_ok());
            if let Err(error) = sent {
                courier.report_failure(&self.name, &error, first.source());
            }
        }
    }
}
