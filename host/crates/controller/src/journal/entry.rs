//! A transition as plain data, for the audit log, CloudEvents and notifications.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use tagwire_core::{
    event::Event,
    object::{Key, Object, ObjectKey},
    plan::NewImage,
    policy::Topic,
    rollout::{Phase, Rollout, RolloutStatus},
};
use tagwire_engine::journal::{Effect, Transition};
use tagwire_plugin::Plugin;

/// One thing that has happened to one object or rollout.
#[derive(Serialize)]
pub(crate) struct Entry {
    pub transition: &'static str,
    pub time: Timestamp,
    pub object: Key,
    /// A plugin, a user, a field manager, or `tagwire`.
    pub actor: String,
    pub images: Vec<ImageEntry>,
    /// That of its Event, if it has one.
    pub reason: String,
    /// The cause, without the remedy.
    pub message: String,
    pub remedy: Option<Box<str>>,
    #[serde(skip)]
    pub topic: Option<Topic>,
    /// Where a Warning goes if a notification of it fails.
    #[serde(skip)]
    pub source: Option<(Arc<Object>, Arc<Plugin>)>,
}

#[derive(Default, Serialize)]
pub(crate) struct ImageEntry {
    pub place: String,
    pub from: String,
    pub to: String,
    pub cause: String,
    pub signer: String,
}

impl Entry {
    /// `event` is the first of its Events.
    pub(crate) fn of(transition: &Transition, event: Option<&Event>) -> Option<Self> {
        let Transition { object, actor, time, images, effect, .. } = transition;
        let regarding = event.and_then(|event| event.regarding.as_ref()).map(|other| ObjectKey {
            kind: other.kind.clone(),
            namespace: object.key().namespace.clone(),
            name: other.name.as_str().into(),
        });
        let (name, message) = match effect {
            Effect::RolledBackBy(person) => {
                let reason = images.first().map(|own| &own.because).filter(|own| !own.is_empty());
                let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
                (person.clone(), format!("{person} has taken the update back{reason}"))
            }
            Effect::Healthy => (actor.name().to_string(), "it is healthy".to_owned()),
            _ => (actor.name().to_string(), event.map(Event::cause).unwrap_or_default().to_owned()),
        };
        Some(Self {
            transition: transition.name()?,
            time: Timestamp::try_from(*time).unwrap_or(Timestamp::MAX),
            object: regarding.map_or_else(|| Arc::clone(object.key()), Arc::new),
            actor: name,
            images: images.iter().map(ImageEntry::of).collect(),
            reason: event.map(|event| event.reason.as_str().to_owned()).unwrap_or_default(),
            message,
            remedy: event.and_then(|event| event.remedy.clone()),
            topic: transition.topic(),
            source: Some((Arc::clone(object), Arc::clone(actor))),
        })
    }

    /// For a rollout that has just reached the phase and the wave of `status`.
    pub(crate) fn of_rollout(rollout: &Rollout, status: &RolloutStatus) -> Self {
        let RolloutStatus { phase, wave, waves, updated, total, failed_on, message, .. } = status;
        let (transition, topic, message) = match phase {
            Phase::Pending | Phase::Progressing => {
                ("RolloutProgressing", None, format!("it is in wave {wave} of {waves}"))
            }
            Phase::Complete => {
                let message = format!("{updated} of {total} followers have the image");
                ("RolloutComplete", Some(Topic::Finished), message)
            }
            Phase::Failed => {
                let message =
                    format!("it stopped in wave {wave} of {waves}, on {failed_on}: {message}");
                ("RolloutFailed", Some(Topic::Failed), message)
            }
            Phase::Aborted => ("RolloutAborted", Some(Topic::Failed), message.clone()),
            Phase::Superseded => ("RolloutSuperseded", None, message.clone()),
        };
        let resume =
            || format!("push a fix, or run `tagwire rollout resume {}`", rollout.to_arguments());
        Self {
            transition,
            time: Timestamp::now(),
            object: Arc::clone(&rollout.key),
            actor: "tagwire".into(),
            images: vec![ImageEntry { to: rollout.spec.image.clone(), ..ImageEntry::default() }],
            reason: String::new(),
            message,
            remedy: phase.is_halted().then(|| resume().into()),
            topic,
            source: None,
        }
    }

    pub(crate) fn source(&self) -> Option<(&Object, &Plugin)> {
        self.source.as_ref().map(|(object, plugin)| (&**object, &**plugin))
    }

    /// One part of each image, in one text. `None` if there is nothing to say.
    pub(crate) fn joined(&self, part: fn(&ImageEntry) -> &str) -> Option<String> {
        let parts: Vec<_> = self.images.iter().map(part).collect();
        parts.iter().any(|own| !own.is_empty()).then(|| parts.join(", "))
    }
}

impl ImageEntry {
    fn of(new: &NewImage) -> Self {
        Self {
            place: new.field.as_ref().map(|field| field.place().to_owned()).unwrap_or_default(),
            from: new.previous().unwrap_or_default().to_owned(),
            to: new.used.image.clone(),
            cause: new.because.clone(),
            signer: new.signer.clone().unwrap_or_default(),
        }
    }
}
