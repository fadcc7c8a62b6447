//! The engine's journal: each transition becomes a log line, metrics, Events and notifications.

mod audit;
mod entry;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tagwire_core::{
    event::{Event, Severity},
    object::Object,
    plan::{Notification, Operation},
    policy::Policy,
    rollout::{Rollout, RolloutStatus},
};
use tagwire_engine::{
    Leadership,
    journal::{Effect, Journal, Transition},
};
use tagwire_k8s::{
    Api,
    events::{self, Recorder},
};
use tagwire_metrics::Metrics;
use tagwire_plugin::Plugin;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

pub(crate) use self::entry::Entry;
#[cfg(test)]
pub(crate) use self::entry::ImageEntry;
use crate::{Notifier, Settings, notifications::Notifications};

const LOG_OPERATIONS: &str = "tagwire::controller::reaction::enactment";

/// How long shutdown waits for the Events that have not been sent yet.
const FLUSH_TIME: Duration = Duration::from_secs(1);

pub(crate) struct LiveJournal {
    pub notifications: Notifications,
    courier: Arc<Courier>,
    event_sender: TaskTracker,
    posts: TaskTracker,
}

/// Sends Events and notifications.
pub(crate) struct Courier {
    pub notifier: Arc<Notifier>,
    pub metrics: Arc<Metrics>,
    /// `None` in a dry run, and once the controller has stopped.
    recorder: Mutex<Option<Recorder>>,
    records_normal_events: bool,
    leadership: Leadership,
}

impl Journal for LiveJournal {
    fn record(&self, transition: Transition) {
        let (events, metrics) = (transition.events(), &self.courier.metrics);
        if let Some(entry) = Entry::of(&transition, events.first()) {
            audit::log(&entry, &transition.effect, events.first());
            let Transition { policies, images, .. } = &transition;
            let by_image = images.iter().flat_map(|new| policies.covering(&new.used.image));
            let by_object = policies.matching().filter(|_| images.is_empty());
            self.notifications.publish(entry, by_image.chain(by_object).map(|own| &**own));
        }

        let Transition { object, actor, effect, .. } = transition;
        for event in events {
            self.courier.record(&object, &actor, event);
        }
        match effect {
            Effect::Applied(Operation::Write(..) | Operation::Request(..)) => {
                metrics.write(actor.name());
            }
            Effect::Applied(Operation::Notify(message)) | Effect::Notified(message) => {
                self.notify(object, actor, message);
            }
            Effect::CallFailed(failure) => metrics.call_failure(actor.name(), failure.cause()),
            Effect::UpdateFailed(_) => metrics.update_failure(),
            Effect::RolledBack(_) => {
                metrics.write(actor.name());
                metrics.rollback();
            }
            _ => {}
        }
    }
}

impl LiveJournal {
    /// Starts sending Events and notifications, unless this is a dry run.
    pub(crate) fn start(
        settings: &Settings,
        api: &Api,
        leadership: Leadership,
        notifier: Arc<Notifier>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let (event_sender, posts, is_live) =
            (TaskTracker::new(), TaskTracker::new(), !settings.engine.dry_run);
        let recorder = is_live.then(|| {
            let (recorder, sender) = events::channel(api.clone(), Arc::clone(&metrics));
            event_sender.spawn(sender.run());
            recorder
        });
        let courier = Arc::new(Courier {
            notifier,
            metrics,
            recorder: Mutex::new(recorder),
            records_normal_events: settings.records_normal_events,
            leadership,
        });
        let config = is_live.then(|| settings.notifications.clone());
        Self {
            notifications: Notifications::start(config, &courier, &posts),
            courier,
            event_sender,
            posts,
        }
    }

    /// Records that a rollout of `policy` has reached another phase or wave.
    pub(crate) fn record_rollout(
        &self,
        rollout: &Rollout,
        status: &RolloutStatus,
        policy: Option<&Policy>,
    ) {
        let entry = Entry::of_rollout(rollout, status);
        audit::log_rollout(&entry, status);
        self.notifications.publish(entry, policy.into_iter());
    }

    /// Stops accepting Events, and sends those that are queued. Waits up to `limit` for notifications.
    pub(crate) async fn flush(&self, limit: Duration) {
        self.courier.recorder.lock().take();
        self.notifications.close();
        self.event_sender.close();
        self.posts.close();
        _ = tokio::join!(
            timeout(FLUSH_TIME, self.event_sender.wait()),
            timeout(limit, self.posts.wait())
        );
    }

    fn notify(&self, object: Arc<Object>, plugin: Arc<Plugin>, message: Notification) {
        let courier = Arc::clone(&self.courier);
        self.posts.spawn(async move {
            let sent = courier.notifier.send(&plugin, &object, &message).await;
            courier.metrics.notification(plugin.name(), sent.is_ok());
            if let Err(error) = sent {
                courier.report_failure(&message.endpoint, &error, Some((&object, &plugin)));
            }
        });
    }
}

impl Courier {
    /// Says in the log, and on the object if there is one, that `endpoint` has missed a notification.
    pub(crate) fn report_failure(
        &self,
        endpoint: &str,
        cause: &dyn std::fmt::Display,
        source: Option<(&Object, &Plugin)>,
    ) {
        let event = Event::warning(
            "NotifyFailed",
            &format!("the endpoint {endpoint} was not notified: {cause}"),
        );
        let (object, plugin) =
            source.map(|(object, plugin)| (object.key().to_string(), &**plugin.name())).unzip();
        tracing::warn!(target: LOG_OPERATIONS, plugin, object, "{}", event.message);
        if let Some((object, plugin)) = source {
            self.record(object, plugin, event);
        }
    }

    /// Records an Event on `object`, with `plugin` as its source. Only the leader records Events.
    fn record(&self, object: &Object, plugin: &Plugin, event: Event) {
        let is_wanted = self.leadership.is_leading()
            && (self.records_normal_events || event.severity == Severity::Warning);
        if let Some(recorder) = self.recorder.lock().as_ref().filter(|_| is_wanted) {
            recorder.record(object, plugin.name(), &plugin.description.event_source, event);
        }
    }
}
