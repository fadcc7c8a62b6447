//! The inputs that a plugin can read, and the triggers that requeue an object.

mod collection;
mod http;
mod image;
mod json;
mod registry;
mod source;

use std::{collections::BTreeMap, fmt, sync::Arc};

use schemars::JsonSchema;

pub use self::{
    collection::Collection,
    http::{Confidential, HttpEndpoint, HttpOptions, HttpQuery, HttpRequest},
    image::{ImageFacts, ImagePlatform},
    json::{Json, SharedJson},
    registry::{
        RegistryOptions, RegistryQuery, Repository, ShortlistOption, Subject, read_by_digest,
    },
    source::{RefreshRule, SourceKey, SourceValue},
};
use crate::{
    event::Event,
    object::{Kind, Object},
    signature::Signers,
};

/// Answers a plugin's reads. It must not block, because the plugin is suspended during a read.
pub trait Inputs: Send + Sync {
    /// The answer to `query`, limited to what the object being reconciled may see.
    fn read(&self, query: &Query) -> Reading;

    /// What a check has said against `image` earlier in this reconcile. By asking, a plugin declares
    /// that it can do without the image, so it is called again if a check objects to it later.
    fn objection(&self, image: &str) -> Option<Objection>;

    /// The endpoint of this name, if the plugin may read it.
    fn endpoint(&self, _name: &str) -> Option<Arc<HttpEndpoint>> {
        None
    }

    /// Whose attestations of `image` count for the object, if its policies name anybody.
    fn attesters(&self, _image: &str) -> Option<Signers> {
        None
    }
}

/// What a check says against one image of a plan. The plan's other images may go in without it.
#[derive(Clone, Debug, PartialEq)]
pub struct Objection {
    /// The image.
    pub image: String,
    /// The reason, the cause and any remedy.
    pub event: Event,
    /// What that means for the image, and for the next best one.
    pub kind: ObjectionKind,
}

/// How a check objects to an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectionKind {
    /// The image must not be used. The next best one may pass.
    Refused,
    /// The image may pass later. Meanwhile the next best one may.
    Waiting,
    /// The image may pass later, and no other one should take its place meanwhile.
    Pending,
}

/// A request to read one input.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Query {
    /// A tag of an ImageStream.
    Tag(StreamTag),
    /// One object, by name.
    Object(Collection, String),
    /// The objects with all of these labels.
    Objects(Collection, BTreeMap<String, String>),
    /// Something outside the cluster.
    Source(SourceKey),
}

/// A tag of an ImageStream.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StreamTag {
    /// The stream.
    pub stream: StreamName,
    /// The tag.
    pub tag: String,
}

/// The two ways to name an ImageStream.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum StreamName {
    /// By its namespace and name.
    Object(String, String),
    /// By its `status.dockerImageRepository`.
    Repository(String),
}

/// The answer to a read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reading {
    /// The input's JSON.
    Present(Json),
    /// It does not exist; the text says what is missing.
    Absent(String),
    /// The host cannot tell.
    Unknown(Problem),
}

/// Why an input cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, JsonSchema)]
pub struct Problem {
    /// One CamelCase word.
    pub reason: &'static str,
    /// The cause, for the object's owner.
    pub message: String,
}

impl Reading {
    /// The reading for an input that the host cannot read.
    pub fn unavailable(message: String) -> Self {
        Self::Unknown(Problem { reason: "Unavailable", message })
    }

    /// The reading for a list of objects.
    pub fn list(objects: &[Object]) -> Self {
        let items: Vec<_> = objects.iter().map(Object::json).collect();
        Self::Present(format!(r#"{{"items":[{}]}}"#, items.join(",")).into())
    }

    /// The reading for an object that does not exist.
    pub fn missing(kind: &Kind, name: &str) -> Self {
        Self::Absent(format!("{} {name} does not exist", kind.name()))
    }

    /// The reading for a list of a kind that is not watched. Such objects can only be read by name.
    pub fn unlisted(kind: &Kind) -> Self {
        Self::unavailable(format!("{kind} is not watched, so it cannot be listed"))
    }

    /// The reading for an input that is not loaded yet. The host loads it and calls the plugin
    /// again.
    pub fn pending() -> Self {
        Self::unavailable("it is not loaded yet".into())
    }
}

/// A key of the trigger index. When the thing that it names changes, its followers are queued.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Trigger {
    /// A tag of an ImageStream.
    Tag(StreamTag),
    /// Something outside the cluster.
    Source(SourceKey),
    /// The inputs of the checks: the directives that can match the follower, the set of gates, and
    /// whether the checks' own watches have synced.
    Checks,
    /// Every directive of the namespace and of the cluster, whichever objects it names.
    AnyDirective,
    /// Some objects of one kind in one namespace.
    Objects {
        /// Their kind.
        kind: Kind,
        /// Their namespace; empty for a cluster-scoped kind.
        namespace: String,
        /// Which of them.
        which: ObjectSelector,
    },
}

/// Selects objects in a namespace. The selections that match a changed object can be derived from
/// its name and labels, so they can be looked up in the index.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ObjectSelector {
    /// The one with this name.
    Named(String),
    /// Those with this label and value.
    Labelled(String, String),
    /// All of them.
    All,
}

impl fmt::Display for StreamTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.stream {
            StreamName::Object(namespace, name) => write!(f, "{namespace}/{name}:{}", self.tag),
            StreamName::Repository(repository) => write!(f, "{repository}:{}", self.tag),
        }
    }
}

impl Query {
    /// The trigger that fires when the answer may have changed.
    pub fn trigger(&self) -> Trigger {
        let (collection, which) = match self {
            Self::Tag(tag) => return Trigger::Tag(tag.clone()),
            Self::Source(key) => return Trigger::Source(key.clone()),
            Self::Object(within, name) => (within, ObjectSelector::Named(name.clone())),
            // Every match has the first label, and an extra reconcile is harmless.
            Self::Objects(within, labels) => match labels.first_key_value() {
                Some((key, value)) => {
                    (within, ObjectSelector::Labelled(key.clone(), value.clone()))
                }
                None => (within, ObjectSelector::All),
            },
        };
        let Collection { kind, namespace } = collection.clone();
        Trigger::Objects { kind, namespace, which }
    }
}
