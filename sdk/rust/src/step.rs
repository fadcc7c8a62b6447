//! The options of one step.

use std::ops::Not;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{Event, bindings::to_json};

/// A step of the plan. It is added to the plan when it is dropped, usually at the end of the
/// statement, so options can be chained.
pub struct Step<'plan> {
    submit: Box<dyn Fn(&str) + 'plan>,
    options: Options,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    because: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    answers: Vec<Answer>,
    #[serde(skip_serializing_if = "Not::not")]
    independent: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    failure_events: Vec<Event>,
    #[serde(skip_serializing_if = "Not::not")]
    permanent: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    uses: Vec<Value>,
}

impl<'plan> Step<'plan> {
    pub(crate) fn new(submit: impl Fn(&str) + 'plan) -> Self {
        Self { submit: Box::new(submit), options: Options::default() }
    }

    /// Says why the step is taken, for the log and for the Event that announces a new image.
    pub fn because(&mut self, reason: impl Into<String>) -> &mut Self {
        self.options.because = reason.into();
        self
    }

    /// Says what a refusal by the API server means. The first answer that matches decides.
    pub fn answer(&mut self, answer: Answer) -> &mut Self {
        self.options.answers.push(answer);
        self
    }

    /// Runs the step even if the one before it failed, provided that one was independent too.
    pub fn independent(&mut self) -> &mut Self {
        self.options.independent = true;
        self
    }

    /// Reports a failure with this Warning instead of the host's own. The error is appended to its
    /// message.
    pub fn on_failure(&mut self, event: Event) -> &mut Self {
        self.options.failure_events.push(event);
        self
    }

    /// Declares that the step starts using `image` in a pod with this spec, so that the checks see
    /// the image. This is not needed for an image that is set inside a pod spec.
    pub fn uses(&mut self, image: &str, pod_spec: &Value) -> &mut Self {
        self.options.uses.push(image_use(image, pod_spec));
        self
    }

    /// Does not retry a failure until the object or an input changes.
    pub fn permanent(&mut self) -> &mut Self {
        self.options.permanent = true;
        self
    }
}

pub(crate) fn image_use(image: &str, pod_spec: &Value) -> Value {
    let mut containers = pod_spec["containers"].as_array().into_iter().flatten();
    let policy = containers
        .find(|container| container["image"] == image)
        .map(|container| &container["imagePullPolicy"]);
    json!({"image": image, "pullPolicy": policy, "pod": pod_spec.as_object().cloned().unwrap_or_default()})
}

impl Drop for Step<'_> {
    fn drop(&mut self) {
        (self.submit)(&to_json(&self.options));
    }
}

/// The meaning of a refusal by the API server.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct Answer {
    code: u16,
    message_contains: String,
    means: &'static str,
    because: String,
}

impl Answer {
    /// This HTTP status code counts as success, because the step's goal is already met.
    pub fn success(code: u16) -> Self {
        Self::new(code, "success", "")
    }

    /// This code ends the plan until the object or an input changes, for the reason given.
    pub fn wait(code: u16, because: &str) -> Self {
        Self::new(code, "wait", because)
    }

    /// This code is a failure, even if a later answer would match too.
    pub fn failure(code: u16) -> Self {
        Self::new(code, "failure", "")
    }

    /// Matches only if the API server's message contains `text`.
    pub fn containing(self, text: &str) -> Self {
        Self { message_contains: text.to_owned(), ..self }
    }

    fn new(code: u16, means: &'static str, because: &str) -> Self {
        Self { code, message_contains: String::new(), means, because: because.to_owned() }
    }
}
