//! Sends each transition as a CloudEvent, in the structured JSON form of version 1.0.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{METRIC_LABEL, NotifyConfig, config::NamedEndpoint};
use crate::journal::{Courier, Entry};

const MEDIA_TYPE: &str = "application/cloudevents+json";
const NAME: &str = "cloudEvents";

/// How many may wait. Further ones are dropped, and that is logged.
const BACKLOG: usize = 20_000;

pub(super) struct CloudEvents {
    endpoint: NamedEndpoint,
    source: String,
    /// They wait as text, since an entry holds its whole object.
    queue: mpsc::Sender<String>,
    dropped: Arc<AtomicUsize>,
}

impl CloudEvents {
    /// `None` unless the operator has named a receiver.
    pub(super) fn start(
        config: &NotifyConfig,
        courier: &Arc<Courier>,
        closed: &CancellationToken,
        tasks: &TaskTracker,
    ) -> Option<Self> {
        let (endpoint, (queue, mut waiting)) =
            (config.cloud_events.clone()?, mpsc::channel::<String>(BACKLOG));
        let source =
            config.cluster.as_ref().map_or("tagwire".into(), |name| format!("tagwire/{name}"));
        let (address, courier, closed) =
            (endpoint.address.clone(), Arc::clone(courier), closed.clone());
        let own = Self { endpoint, source, queue, dropped: Arc::default() };
        let dropped = Arc::clone(&own.dropped);
        tasks.spawn(async move {
            loop {
                let event = tokio::select! {
                    biased;
                    Some(event) = waiting.recv() => event,
                    () = closed.cancelled() => return,
                };
                let sent = courier.notifier.post(&address, MEDIA_TYPE, &event).await;
                courier.metrics.notification(METRIC_LABEL, sent.is_ok());
                if let Err(error) = sent {
                    courier.report_failure(NAME, &error, None);
                }
                if let count @ 1.. = dropped.swap(0, Ordering::Relaxed) {
                    (0..count).for_each(|_| courier.metrics.notification(METRIC_LABEL, false));
                    let cause =
                        format!("{count} events were dropped, since {BACKLOG} were waiting");
                    courier.report_failure(NAME, &cause, None);
                }
            }
        });
        Some(own)
    }

    pub(super) fn add(&self, entry: &Entry) {
        if self.endpoint.is_for(&entry.object.namespace)
            && self.queue.try_send(self.event(entry).to_string()).is_err()
        {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn event(&self, entry: &Entry) -> Value {
        let object = &entry.object;
        json!({
            "specversion": "1.0",
            "id": format!("{:032x}", fastrand::u128(..)),
            "source": self.source,
            "type": format!("dev.tagwire.{}", entry.transition),
            "subject": format!("{}/{}/{}", object.namespace, object.kind.name(), object.name),
            "time": entry.time,
            "datacontenttype": "application/json",
            "data": entry,
        })
    }
}
