//! What a stream asks for.

use serde::Deserialize;
use tagwire_sdk::{Object, Result, decode};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// A repository whose tags are imported, once.
    pub docker_image_repository: String,
    tags: Vec<Tag>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tag {
    pub name: String,
    pub from: Source,
    /// Record the name as it is, and never ask the registry.
    pub reference: bool,
    /// Any change of it has the tag imported again.
    pub generation: Option<i64>,
    pub import_policy: ImportPolicy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Source {
    pub kind: String,
    pub name: String,
    pub namespace: String,
}

/// `insecure` is not among these: only the operator says which registries are.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ImportPolicy {
    pub scheduled: bool,
    pub import_mode: String,
}

impl Spec {
    pub fn of(stream: &Object) -> Result<Self> {
        decode(&stream["spec"], "spec")
    }

    pub fn has_sources(&self) -> bool {
        !self.docker_image_repository.is_empty() || self.tags().next().is_some()
    }

    /// The tags that have a source. Of two with one name, which would undo each other, the first.
    pub fn tags(&self) -> impl Iterator<Item = &Tag> {
        self.tags
            .iter()
            .filter(|tag| self.tag(&tag.name).is_some_and(|first| std::ptr::eq(first, *tag)))
    }

    pub fn tag(&self, name: &str) -> Option<&Tag> {
        self.tags.iter().find(|tag| tag.name == name && !tag.from.name.is_empty())
    }
}

impl Tag {
    /// The tag of the same stream that this one follows, if it is an alias.
    pub fn alias_target<'a>(&'a self, stream: &Object) -> Option<&'a str> {
        let (name, tag) =
            self.from.name.split_once(':').unwrap_or((stream.name(), &self.from.name));
        (self.from.kind == "ImageStreamTag" && name == stream.name() && self.from.is_beside(stream))
            .then_some(tag)
    }
}

impl Source {
    /// Whether it is in the namespace of `stream`.
    pub fn is_beside(&self, stream: &Object) -> bool {
        self.namespace.is_empty() || self.namespace == stream.namespace()
    }
}
