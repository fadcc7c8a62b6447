//! What the controller knows about one object.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{InputStatus, PlaceStatus};
use crate::{event::Event, health::Health, object::ObjectKey};

/// The status of one object under one plugin.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ObjectStatus {
    /// The object.
    pub object: ObjectKey,
    /// The plugin's name.
    pub plugin: String,
    /// `up to date`, `pending`, `waiting`, `warning`, `conflict`, `failed`, `stale`, `unhealthy`,
    /// `not followed` or `not watched`. It is `unknown` if no controller could be asked.
    pub state: String,
    /// When it entered this state, if that is known.
    pub since: Option<Timestamp>,
    /// The Events that explain the state. The last one says what stands in the way.
    #[serde(default)]
    pub reasons: Vec<EventSummary>,
    /// The new images that the plugin wants.
    #[serde(default)]
    pub proposed: Vec<String>,
    /// For the one object that was asked about: what it follows.
    #[serde(default)]
    pub triggers: Vec<InputStatus>,
    /// What the owner can do to let the update proceed.
    pub unblock: Option<String>,
    /// How its last update is going, if that is recent or has failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub health: Option<HealthStatus>,
    /// The policies that match it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<String>,
    /// What runs in each container that the plugin follows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub places: Vec<PlaceStatus>,
    /// The images that a check has stopped, best first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Candidate>,
    /// For the one object that was asked about: the keys that make the plugin follow it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<RuleSource>,
}

impl ObjectStatus {
    /// A status with nothing but a state.
    pub fn new(object: &ObjectKey, plugin: &str, state: &str) -> Self {
        Self {
            object: object.clone(),
            plugin: plugin.to_owned(),
            state: state.to_owned(),
            since: None,
            reasons: Vec::new(),
            proposed: Vec::new(),
            triggers: Vec::new(),
            unblock: None,
            health: None,
            policies: Vec::new(),
            places: Vec::new(),
            candidates: Vec::new(),
            rules: Vec::new(),
        }
    }

    /// Whether the plugin follows the object.
    pub fn is_followed(&self) -> bool {
        !matches!(self.state.as_str(), "not followed" | "not watched")
    }

    /// The image that is nearest to going into `place`: the last that waits, or else the best.
    pub fn next_for(&self, place: &PlaceStatus) -> Option<&Candidate> {
        let own = || self.candidates.iter().filter(|own| own.place == place.name);
        own().rfind(|own| !own.is_refused).or_else(|| own().next())
    }
}

/// An annotation or a label that makes a plugin follow an object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RuleSource {
    /// Its key.
    pub key: String,
    /// Its value.
    pub value: String,
    /// `the annotation`, `the label`, or the policy that gives it as a default.
    pub origin: String,
}

/// A new image that has not gone in.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Candidate {
    /// The image.
    pub image: String,
    /// The container or the field that it is for; empty if it goes into a request.
    pub place: String,
    /// Whether a check has refused it. If not, it waits.
    pub is_refused: bool,
    /// Why.
    pub why: EventSummary,
    /// The checks that concern it, in order.
    pub checks: Vec<CheckStatus>,
}

/// One check's verdict on a candidate.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckStatus {
    /// The check.
    pub name: std::borrow::Cow<'static, str>,
    /// Its verdict.
    pub result: CheckResult,
}

/// What a check has said.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckResult {
    /// It lets the image through.
    Passed,
    /// It keeps the image out.
    Stopped,
    /// An earlier check has stopped the image.
    #[serde(other)]
    NotReached,
}

/// How an update is going.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HealthStatus {
    /// The state.
    pub state: Health,
    /// Why.
    pub reason: String,
    /// The images that the update brought.
    pub images: Vec<String>,
    /// When the update was written.
    pub updated: Timestamp,
    /// Whether the update is a rollback.
    pub is_rollback: bool,
}

/// The reason and the message of an Event.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EventSummary {
    /// One CamelCase word.
    pub reason: String,
    /// The cause, and then any remedy.
    pub message: String,
    /// The cause alone.
    #[serde(default)]
    pub cause: String,
}

impl From<&Event> for EventSummary {
    fn from(event: &Event) -> Self {
        Self {
            reason: event.reason.as_str().to_owned(),
            message: event.message.clone(),
            cause: event.cause().to_owned(),
        }
    }
}
