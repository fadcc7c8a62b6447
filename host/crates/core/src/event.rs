//! The content of Kubernetes Events.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    object::{Kind, ObjectKey},
    text,
};

/// The longest message that the API server accepts in an Event.
const MAX_MESSAGE_BYTES: usize = 1024;

/// Separates the cause from the remedy in a message.
const REMEDY_SEPARATOR: &str = "; ";

/// The type of an Event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Severity {
    /// Nothing is wrong.
    Normal,
    /// Something needs attention.
    Warning,
}

/// A Kubernetes Event for an object's owner.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    /// Whether it is a Warning.
    pub severity: Severity,
    /// One CamelCase word.
    pub reason: Reason,
    /// One printable line: the cause, and then any remedy.
    pub message: String,
    /// The remedy by itself, for `tagwire explain`.
    pub remedy: Option<Box<str>>,
    /// The object that it is about, if that is not the one being reconciled.
    pub regarding: Option<Regarding>,
}

impl Event {
    /// An Event about the object being reconciled. `message` may be any text.
    pub fn new(severity: Severity, reason: Reason, message: &str) -> Self {
        let message = text::printable(message, MAX_MESSAGE_BYTES);
        Self { severity, reason, message, remedy: None, regarding: None }
    }

    /// An Event whose text comes from a plugin. The plugin API has no field for a remedy, so by
    /// convention the remedy follows the last semicolon.
    pub fn from_text(severity: Severity, reason: Reason, text: &str) -> Self {
        let event = Self::new(severity, reason, text);
        let remedy = event.message.rsplit_once(REMEDY_SEPARATOR).map(|(_, remedy)| remedy.into());
        Self { remedy, ..event }
    }

    /// One of the host's own Normal Events.
    pub fn normal(reason: &'static str, message: &str) -> Self {
        Self::new(Severity::Normal, Reason::of(reason), message)
    }

    /// One of the host's own Warnings.
    pub fn warning(reason: &'static str, message: &str) -> Self {
        Self::new(Severity::Warning, Reason::of(reason), message)
    }

    /// A Normal Event in which a plugin explains why the object cannot be updated yet.
    pub fn waiting(text: &str) -> Self {
        Self::from_text(Severity::Normal, Reason::of("Waiting"), text)
    }

    /// The message without its remedy.
    pub fn cause(&self) -> &str {
        let rest = self.remedy.as_deref().and_then(|remedy| self.message.strip_suffix(remedy));
        rest.and_then(|rest| rest.strip_suffix(REMEDY_SEPARATOR)).unwrap_or(&self.message)
    }

    /// Begins the message with the object that it is about.
    #[must_use]
    pub fn about(self, object: &ObjectKey) -> Self {
        let message = text::printable(&format!("{object}: {}", self.message), MAX_MESSAGE_BYTES);
        Self { message, ..self }
    }

    /// Adds what the owner can do about it.
    #[must_use]
    pub fn with_remedy(self, remedy: &str) -> Self {
        let message = [&self.message, remedy].join(REMEDY_SEPARATOR);
        Self {
            message: text::printable(&message, MAX_MESSAGE_BYTES),
            remedy: Some(text::printable(remedy, MAX_MESSAGE_BYTES).into()),
            ..self
        }
    }
}

/// The reason of an Event.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Reason(Cow<'static, str>);

impl Reason {
    /// One of the host's own reasons.
    pub const fn of(word: &'static str) -> Self {
        Self(Cow::Borrowed(word))
    }

    /// The reason as a string.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Reason {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        if text::is_token(&word) {
            Ok(Self(word.into()))
        } else {
            Err(format!("the reason {word:?} is not one CamelCase word"))
        }
    }
}

/// Another object in the namespace of the one being reconciled.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Regarding {
    /// Its kind.
    #[serde(flatten)]
    pub kind: Kind,
    /// Its name.
    pub name: String,
    /// Its uid. `kubectl describe` finds an object's Events by this.
    #[serde(default)]
    pub uid: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remedy_stays_whole_when_the_message_is_cut() {
        let event = Event::warning("Broken", &"cause; ".repeat(200)).with_remedy("run a; then b");
        assert!(event.message.len() <= MAX_MESSAGE_BYTES);
        assert_eq!(event.remedy.as_deref(), Some("run a; then b"));
    }

    #[test]
    fn only_a_plugin_s_text_is_split_into_cause_and_remedy() {
        assert_eq!(Event::waiting("a; b; do c").remedy.as_deref(), Some("do c"));
        assert_eq!(Event::warning("Failed", "a; b").remedy, None);
    }
}
