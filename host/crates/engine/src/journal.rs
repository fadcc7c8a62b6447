//! The typed record of what happens to objects. Events, history, the log, metrics, notifications
//! and the output of `tagwire plan` are all derived from it, and never from each other's text.

use std::{sync::Arc, time::SystemTime};

use jiff::Timestamp;
use tagwire_core::{
    ApiError,
    directive::AWAITING_APPROVAL,
    event::{Event, Reason, Severity},
    history::{Author, History},
    object::Object,
    plan::{ImageUse, NewImage, Notification, Novelty, Operation},
    policy::{Policies, Topic},
};
use tagwire_plugin::Plugin;

use crate::Failure;

/// The reason of the Event for an update.
pub(crate) const IMAGE_UPDATED: Reason = Reason::of("ImageUpdated");

/// Receives each transition.
pub trait Journal: Send + Sync {
    /// Records a transition. It must not block.
    fn record(&self, transition: Transition);
}

/// One thing that has happened to one object.
pub struct Transition {
    /// The object, as it was before.
    pub object: Arc<Object>,
    /// The plugin whose call or plan it comes from.
    pub actor: Arc<Plugin>,
    /// The policies that select the object.
    pub policies: Arc<Policies>,
    /// When it happened.
    pub time: SystemTime,
    /// The new images involved, each with its field, the image that it replaces, and its cause.
    pub images: Vec<NewImage>,
    /// What happened.
    pub effect: Effect,
}

/// What happened in a transition.
#[derive(Debug)]
pub enum Effect {
    /// A plugin or a check reports a condition to the object's owner.
    Reported(Event),
    /// A plugin reports a condition to an endpoint.
    Notified(Notification),
    /// A check holds the plan back for now.
    Waiting(Event),
    /// A check refuses an image.
    Refused(Event),
    /// The plan has passed every check.
    Admitted {
        /// The planned images that the object already has.
        in_place: Vec<NewImage>,
        /// The images that it asked to have pulled.
        pulls: Vec<ImageUse>,
    },
    /// One operation of the plan has been carried out.
    Applied(Operation),
    /// One operation was skipped, because this is a dry run.
    Skipped(Operation),
    /// One operation has failed.
    ApplyFailed(Operation, ApiError),
    /// A call of the plugin gave no plan.
    CallFailed(Failure),
    /// An update has turned out not to work.
    UpdateFailed(Event),
    /// The host has taken an update back.
    RolledBack(Event),
    /// This user or field manager has taken an update back.
    RolledBackBy(String),
    /// An update has been healthy for its whole soak.
    Healthy,
}

impl Transition {
    /// The Events that report it to the object's owner.
    pub fn events(&self) -> Vec<Event> {
        match &self.effect {
            Effect::Reported(event)
            | Effect::Waiting(event)
            | Effect::Refused(event)
            | Effect::UpdateFailed(event)
            | Effect::RolledBack(event)
            | Effect::Applied(Operation::Event(event)) => vec![event.clone()],
            Effect::Applied(Operation::Write(write, _)) if !write.images.is_empty() => {
                vec![Event::new(Severity::Normal, IMAGE_UPDATED, &format!("Set {write}"))]
            }
            Effect::ApplyFailed(operation, error) => {
                let chosen =
                    operation.options().map(|options| options.failure_events(&error.to_string()));
                chosen
                    .filter(|events| !events.is_empty())
                    .unwrap_or_else(|| vec![update_failed(operation, error)])
            }
            // The Event is what makes it a condition, and so what keeps it from being sent again.
            Effect::Notified(Notification { endpoint, text, .. }) => {
                vec![Event::normal("Notified", &format!("to {endpoint}: {text}"))]
            }
            Effect::CallFailed(failure) => vec![failure.event(self.actor.name())],
            Effect::Admitted { .. }
            | Effect::Applied(_)
            | Effect::Skipped(_)
            | Effect::RolledBackBy(_)
            | Effect::Healthy => Vec::new(),
        }
    }

    /// Its name in the audit log. `None` for one that is only a step on the way to another.
    pub fn name(&self) -> Option<&'static str> {
        Some(match &self.effect {
            Effect::Admitted { .. } | Effect::Applied(Operation::Notify(_)) => return None,
            Effect::Applied(Operation::Write(write, _)) if !write.images.is_empty() => "Updated",
            // This is how an update of another object is announced.
            Effect::Applied(Operation::Event(event))
                if event.regarding.is_some() && event.reason == IMAGE_UPDATED =>
            {
                "Updated"
            }
            Effect::Reported(_) | Effect::Applied(Operation::Event(_)) => "Reported",
            Effect::Applied(_) => "Applied",
            Effect::Notified(_) => "Notified",
            Effect::Waiting(_) => "Waiting",
            Effect::Refused(_) => "Refused",
            Effect::Skipped(_) => "Skipped",
            Effect::ApplyFailed(..) => "ApplyFailed",
            Effect::CallFailed(_) => "CallFailed",
            Effect::UpdateFailed(_) => "UpdateFailed",
            Effect::RolledBack(_) | Effect::RolledBackBy(_) => "RolledBack",
            Effect::Healthy => "Healthy",
        })
    }

    /// What people are notified of it as, if they are.
    pub fn topic(&self) -> Option<Topic> {
        let mut images = self.images.iter();
        match &self.effect {
            // To put drift right is no news.
            Effect::Applied(Operation::Write(write, _)) => {
                let is_new =
                    !write.images.is_empty() && images.any(|new| new.novelty == Novelty::New);
                is_new.then_some(Topic::Updated)
            }
            Effect::Applied(_) => (self.name() == Some("Updated")).then_some(Topic::Updated),
            Effect::Waiting(event) | Effect::Reported(event) => match event.reason.as_str() {
                _ if event.reason == AWAITING_APPROVAL => Some(Topic::AwaitingApproval),
                "PullRequestOpened" => Some(Topic::PullRequestOpened),
                "RollbackFailed" | "WriteBackFailed" => Some(Topic::Failed),
                _ => None,
            },
            Effect::Refused(_) => Some(Topic::Refused),
            // Any other error is likely to pass with the next attempt.
            Effect::ApplyFailed(_, error) => {
                (error.is_permanent() || error.code() == Some(422)).then_some(Topic::Failed)
            }
            Effect::UpdateFailed(_) => Some(Topic::Failed),
            Effect::RolledBack(_) | Effect::RolledBackBy(_) => Some(Topic::RolledBack),
            // A rollout reports for all of its members, and a rollback has been reported as one.
            Effect::Healthy => {
                let is_alone = |new: &NewImage| {
                    new.novelty == Novelty::New
                        && self.policies.rollout_of(&new.used.image).is_none()
                };
                images.any(is_alone).then_some(Topic::Finished)
            }
            Effect::Admitted { .. }
            | Effect::Notified(_)
            | Effect::Skipped(_)
            | Effect::CallFailed(_) => None,
        }
    }

    /// The `history` of the object with this transition added, unless that changes nothing.
    pub(crate) fn add_to(&self, history: &History) -> Option<History> {
        let time = self.time.try_into().unwrap_or(Timestamp::MAX);
        let mut added = history.clone();
        added.record(&self.images, &Author { name: self.actor.name(), time });
        (added != *history).then_some(added)
    }
}

/// The Warning for a failed operation whose plugin has not chosen its own.
pub fn update_failed(operation: &Operation, error: &ApiError) -> Event {
    // The cause goes first, since a long list of changes would push it past the size limit.
    Event::warning("UpdateFailed", &format!("{error}, when trying to {operation}"))
}
