//! The writes, requests, Events and notifications that a plan results in.

use std::fmt;

use json_patch::{AddOperation, PatchOperation, jsonptr::PointerBuf};
use serde_json::json;

use super::{NewImage, Notification, Options, Request};
use crate::{event::Event, object::Outline};

/// One thing for the host to do.
#[derive(Debug)]
pub enum Operation {
    /// A patch of the object.
    Write(Write, Options),
    /// Any other request.
    Request(Request, Options),
    /// An Event.
    Event(Event),
    /// A message to an endpoint.
    Notify(Notification),
}

/// One patch of the object, without its guard.
#[derive(Debug)]
pub struct Write {
    /// Whether it goes to the object or to its `status` subresource.
    pub part: Part,
    /// What it changes.
    pub patch: Vec<PatchOperation>,
    /// The images among those changes.
    pub images: Vec<ImageChange>,
    /// The host's own annotations. They are sent in the same patch, and left out of messages.
    annotations: Vec<PatchOperation>,
}

/// Which endpoint a patch goes to. The API server accepts the status at a separate URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The object itself.
    Main,
    /// Its `status` subresource.
    Status,
}

/// An image that a plan wants in a field.
#[derive(Debug)]
pub struct ImageChange {
    /// The `name` next to the field, which is usually the container's. Otherwise the field's path.
    pub place: String,
    /// The new image.
    pub image: String,
    /// The plugin's reason.
    pub because: String,
    /// Who has signed the image, if that was verified.
    pub signer: Option<String>,
}

impl ImageChange {
    /// The change of the field that `new` goes into, if it goes into one.
    pub fn of(new: &NewImage) -> Option<Self> {
        let place = new.field.as_ref()?.place().to_owned();
        let NewImage { used, because, signer, .. } = new;
        Some(Self {
            place,
            image: used.image.clone(),
            because: because.clone(),
            signer: signer.clone(),
        })
    }

    /// Formats the change as `PLACE VERB IMAGE (REASON)`.
    pub fn describe(&self, verb: &str) -> String {
        let signed = self.signer.as_ref().map(|signer| format!(", signed by {signer}"));
        let text = match self.because.as_str() {
            "" => format!("{} {verb} {}", self.place, self.image),
            because => format!("{} {verb} {} ({because})", self.place, self.image),
        };
        text + &signed.unwrap_or_default()
    }
}

impl Write {
    /// A write of `patch`, which sets no image.
    pub fn of(patch: Vec<PatchOperation>) -> Self {
        Self { part: Part::Main, patch, images: Vec::new(), annotations: Vec::new() }
    }

    /// The whole patch: the changes, and then the host's own annotations.
    pub fn operations(&self) -> Vec<PatchOperation> {
        [&self.patch[..], &self.annotations].concat()
    }

    /// Makes this write also set an annotation of `object`.
    pub fn annotate(&mut self, object: &Outline<'_>, key: &str, value: String) {
        let map = PointerBuf::from_tokens(["metadata", "annotations"]);
        let has_map = object.metadata("annotations").is_some_and(|map| map != "null")
            || self.patch.iter().chain(&self.annotations).any(|other| other.path() == map);
        let (path, value) = if has_map {
            (map.with_trailing_token(key), value.into())
        } else {
            (map, json!({key: value}))
        };
        self.annotations.push(PatchOperation::Add(AddOperation { path, value }));
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let changes: Vec<_> = if self.images.is_empty() {
            self.patch.iter().map(|operation| operation.path().to_string()).collect()
        } else {
            self.images.iter().map(|change| change.describe("to")).collect()
        };
        f.write_str(&changes.join(", "))
    }
}

impl Operation {
    /// The options of its step, if it is a write or a request.
    pub fn options(&self) -> Option<&Options> {
        match self {
            Self::Write(_, options) | Self::Request(_, options) => Some(options),
            Self::Event(_) | Self::Notify(_) => None,
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Write(write, _) => write!(f, "set {write}"),
            Self::Request(request, _) => request.fmt(f),
            Self::Notify(message) => write!(f, "notify {}: {}", message.endpoint, message.text),
            Self::Event(event) => {
                write!(f, "emit the Event {}: {}", event.reason.as_str(), event.message)
            }
        }
    }
}
