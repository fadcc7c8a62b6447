//! An object split into its top-level members. The host parses watched objects no further.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, Hash, Hasher, RandomState},
    sync::{Arc, LazyLock},
};

use jiff::Timestamp;
use serde::Deserialize;

use super::{
    FieldManager, Key, Object, ObjectKey, Resource, Status,
    members::{Members, Parts, append, member},
};

/// Seeded randomly in each process, so that nobody can craft a change with the same fingerprint.
static FINGERPRINTS: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// The two quotes, the colon and the comma of a member.
const PUNCTUATION: usize = 4;

/// JSON that is not a Kubernetes object.
#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    /// It is not a JSON object, or its metadata has the wrong shape.
    #[error("malformed object: {0}")]
    Json(#[from] serde_json::Error),
    /// It has no name.
    #[error("malformed object: it has no metadata.name")]
    Nameless,
}

/// The members of an object and of its metadata, still as the server's own text.
#[derive(Debug)]
pub struct Outline<'a> {
    resource: &'a Arc<Resource>,
    key: Key,
    parts: Arc<Parts<'a>>,
    /// Annotations that a policy gives it, and that it lacks.
    defaults: BTreeMap<String, String>,
}

impl<'a> Outline<'a> {
    /// Splits `json`, without building a tree.
    pub fn parse(resource: &'a Arc<Resource>, json: &'a str) -> Result<Self, Malformed> {
        Self::new(resource, Parts::parse(json)?)
    }

    pub(super) fn new(resource: &'a Arc<Resource>, parts: Parts<'a>) -> Result<Self, Malformed> {
        let parts = Arc::new(parts);
        let key = ObjectKey {
            kind: resource.kind.clone(),
            namespace: member(&parts.metadata, "namespace")?,
            name: member(&parts.metadata, "name")?,
        };
        if key.name.is_empty() {
            return Err(Malformed::Nameless);
        }
        Ok(Self { resource, key: Arc::new(key), parts, defaults: BTreeMap::new() })
    }

    pub(super) fn of(object: &'a Object) -> Result<Self, Malformed> {
        let Object { resource, key, json, .. } = object;
        Ok(Self { resource, key: Arc::clone(key), parts: json.parts()?, defaults: BTreeMap::new() })
    }

    /// Makes [`Self::annotation`], [`Self::annotation_keys`] and [`Self::to_view`] behave as if the
    /// object had these annotations, which it must lack.
    #[must_use]
    pub fn with_defaults(self, defaults: &BTreeMap<String, String>) -> Self {
        Self { defaults: defaults.clone(), ..self }
    }

    /// The object's kind, namespace and name.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// Its uid, which distinguishes it from an earlier object of the same name.
    pub fn uid(&self) -> &str {
        &self.parts.uid.0
    }

    /// The JSON of each member other than `apiVersion`, `kind` and `metadata`.
    pub fn body(&self) -> impl Iterator<Item = (&str, &'a str)> {
        entries(&self.parts.body)
    }

    /// One member of the body, decoded; its default if it is missing or null.
    pub fn decode<T: Default + Deserialize<'a>>(&self, name: &str) -> serde_json::Result<T> {
        member(&self.parts.body, name)
    }

    /// The JSON of one member of the metadata.
    pub fn metadata(&self, name: &str) -> Option<&'a str> {
        self.parts.metadata.get(name).copied()
    }

    /// Its `resourceVersion`.
    pub fn resource_version(&self) -> String {
        member(&self.parts.metadata, "resourceVersion").unwrap_or_default()
    }

    /// When it was created.
    pub fn created(&self) -> Option<Timestamp> {
        member(&self.parts.metadata, "creationTimestamp").ok().flatten()
    }

    /// The keys of the object's labels.
    pub fn label_keys(&self) -> impl Iterator<Item = &str> {
        entries(&self.parts.labels).map(|(key, _)| key)
    }

    /// The object's labels.
    pub fn labels(&self) -> BTreeMap<String, String> {
        let label = |key: &str| Some((key.to_owned(), member(&self.parts.labels, key).ok()?));
        self.label_keys().filter_map(label).collect()
    }

    /// The keys of the object's annotations.
    pub fn annotation_keys(&self) -> impl Iterator<Item = &str> {
        entries(&self.parts.annotations)
            .map(|(key, _)| key)
            .chain(self.defaults.keys().map(|key| &**key))
    }

    /// One annotation; empty if it is missing.
    pub fn annotation(&self, key: &str) -> String {
        let own = || member(&self.parts.annotations, key).unwrap_or_default();
        self.defaults.get(key).cloned().unwrap_or_else(own)
    }

    /// An upper bound for the size of its annotations, other than the one with this `key`.
    pub fn annotation_bytes_without(&self, key: &str) -> usize {
        let others = entries(&self.parts.annotations).filter(|(own, _)| *own != key);
        others.map(|(key, value)| key.len() + value.len()).sum()
    }

    /// Whether one of its owners is its controller.
    pub fn is_controlled(&self) -> bool {
        #[derive(Deserialize)]
        struct Owner {
            controller: Option<bool>,
        }

        let owners: Vec<Owner> =
            member(&self.parts.metadata, "ownerReferences").unwrap_or_default();
        owners.iter().any(|owner| owner.controller == Some(true))
    }

    /// Like [`Self::to_object`], with the defaults among the annotations. It is only for a plugin to
    /// read, since a guard that is made from it would fail.
    pub fn to_view(&self, with_status: bool) -> Object {
        let mut object = self.to_object(with_status);
        if !self.defaults.is_empty()
            && let Ok(mut json) = serde_json::from_str(object.json())
        {
            let patch = serde_json::json!({"metadata": {"annotations": self.defaults}});
            json_patch::merge(&mut json, &patch);
            object.json = json.to_string().into();
        }
        object
    }

    /// Builds the [`Object`] that the store keeps.
    pub fn to_object(&self, with_status: bool) -> Object {
        let is_shown = |name: &str| with_status || name != "status";

        let mut hasher = FINGERPRINTS.build_hasher();
        // Without a status subresource, the generation moves with the status.
        let is_content = |name: &str| !matches!(name, "resourceVersion" | "generation");
        let metadata = entries(&self.parts.metadata).filter(|(name, _)| is_content(name));
        for (name, value) in metadata.chain(self.body().filter(|(name, _)| is_shown(name))) {
            (name, value).hash(&mut hasher);
        }

        let kind = &self.resource.kind;
        let head = [
            r#"{"apiVersion":""#,
            kind.api_version(),
            r#"","kind":""#,
            kind.name(),
            r#"","metadata":{"#,
        ];
        let body = || self.parts.body.iter().filter(|(name, _)| is_shown(&name.0));
        let members = self.parts.metadata.iter().chain(body());
        let lengths = members.map(|(name, value)| name.0.len() + value.len() + PUNCTUATION);
        let mut json = String::with_capacity(lengths.chain(head.map(str::len)).sum::<usize>() + 1);
        json.extend(head);
        append(&mut json, self.parts.metadata.iter());
        json.push('}');
        append(&mut json, body());
        json.push('}');

        Object {
            key: Arc::clone(&self.key),
            resource: Arc::clone(self.resource),
            uid: self.parts.uid.0.as_ref().into(),
            json: json.into(),
            status: match (with_status, self.parts.body.contains_key("status")) {
                (true, _) => Status::Shown,
                (false, true) => Status::Hidden,
                (false, false) => Status::Missing,
            },
            fingerprint: hasher.finish(),
            may_have_undo: self.parts.managed_fields.is_some_and(FieldManager::may_list_an_undo),
        }
    }
}

fn entries<'m, 'a>(members: &'m Members<'a>) -> impl Iterator<Item = (&'m str, &'a str)> {
    members.iter().map(|(name, value)| (&*name.0, *value))
}
