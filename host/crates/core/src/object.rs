//! Kubernetes objects of any kind, kept as JSON text.

mod json;
mod key_mistakes;
mod kind;
mod managed_fields;
mod members;
mod newest;
mod outline;
mod packed;
mod page;

use std::{fmt, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};

use self::json::Json;
use crate::text::shell_word;

pub use self::{
    key_mistakes::{KeyMistake, matches_pattern},
    kind::{InvalidKind, Kind, Resource, is_name, segment},
    managed_fields::FieldManager,
    members::Text,
    newest::Newest,
    outline::{Malformed, Outline},
    packed::{Packed, Packer},
    page::Page,
};

/// An [`ObjectKey`], reference-counted because queues and indexes all hold it.
pub type Key = Arc<ObjectKey>;

/// The kind, namespace and name of an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectKey {
    /// Its kind.
    #[serde(flatten)]
    pub kind: Kind,
    /// Empty for a cluster-scoped object.
    pub namespace: Box<str>,
    /// Its name.
    pub name: Box<str>,
}

impl ObjectKey {
    /// The arguments that name the object on a command line, such as `-n shop deployment/web`.
    pub fn to_arguments(&self) -> String {
        let object = format!("{}/{}", self.kind.name().to_ascii_lowercase(), self.name);
        let object = shell_word(&object);
        match &*self.namespace {
            "" => object.into_owned(),
            namespace => format!("-n {} {object}", shell_word(namespace)),
        }
    }

    /// An owner reference to the object with this key and `uid`. Dependents are deleted with it.
    pub fn as_owner(&self, uid: &str) -> OwnerReference {
        OwnerReference {
            api_version: self.kind.api_version().to_owned(),
            kind: self.kind.name().to_owned(),
            name: self.name.to_string(),
            uid: uid.to_owned(),
            ..OwnerReference::default()
        }
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => write!(f, "{} {}", self.kind.name(), self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind.name(), self.name),
        }
    }
}

/// Whether an [`Object`]'s JSON includes its `status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// The status is included, if the object has one.
    Shown,
    /// The object has a status, which is left out.
    Hidden,
    /// The status is not wanted, and the object has none.
    Missing,
}

/// One version of an object, as a plugin sees it.
#[derive(Debug)]
pub struct Object {
    key: Key,
    resource: Arc<Resource>,
    uid: Box<str>,
    json: Json,
    status: Status,
    fingerprint: u64,
    may_have_undo: bool,
}

impl Object {
    /// Reads an object, dropping its `managedFields`, and its `status` unless that is wanted.
    pub fn parse(
        resource: &Arc<Resource>,
        json: &str,
        with_status: bool,
    ) -> Result<Self, Malformed> {
        Ok(Outline::parse(resource, json)?.to_object(with_status))
    }

    /// Parses another version of this object, keeping or dropping `status` as for this one.
    pub fn parse_version(&self, json: &str) -> Result<Self, Malformed> {
        Self::parse(&self.resource, json, self.status == Status::Shown)
    }

    /// Its kind, namespace and name.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// How the API server serves it.
    pub fn resource(&self) -> &Arc<Resource> {
        &self.resource
    }

    /// Its uid, which distinguishes it from an earlier object of the same name.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// Its JSON, with `apiVersion` and `kind`.
    pub fn json(&self) -> &str {
        self.json.text()
    }

    /// This version, with the JSON of a `status` if it was stored without one.
    pub fn with_status(&self, status: &str) -> Result<Self, Malformed> {
        match self.json().strip_suffix('}').filter(|_| self.status != Status::Shown) {
            Some(rest) => {
                Self::parse(&self.resource, &format!(r#"{rest},"status":{status}}}"#), true)
            }
            None => Self::parse(&self.resource, self.json(), true),
        }
    }

    /// Whether the JSON includes `status`.
    pub fn status(&self) -> Status {
        self.status
    }

    /// A hash of its content. It ignores `resourceVersion`, `generation`, `managedFields`, and a
    /// status that is left out.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    /// Whether `kubectl rollout undo` may have been the last to write some field.
    pub fn may_have_undo(&self) -> bool {
        self.may_have_undo
    }

    /// Splits its JSON into top-level members.
    pub fn outline(&self) -> Result<Outline<'_>, Malformed> {
        Outline::of(self)
    }

    /// Its URL path.
    pub fn path(&self) -> String {
        self.resource.path(&self.key.namespace, &self.key.name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{deployment, object, resource};

    #[test]
    fn parsing_adds_the_kind_and_drops_managed_fields_and_status() {
        let object = object(&json!({"a<b": "\u{1}"}));
        let expected = json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "a<b": "\u{1}",
            "metadata": {
                "namespace": "shop", "name": "web", "uid": "u1", "generation": 1, "resourceVersion": "7",
            },
            "spec": {"containers": [{"name": "app", "image": "app:1"}]},
        });
        assert_eq!(serde_json::from_str::<Value>(object.json()).unwrap(), expected);
    }

    #[test]
    fn the_fingerprint_moves_only_with_what_the_plugin_reads() {
        let busy = json!({
            "kind": "Deployment",
            "metadata": {"resourceVersion": "8", "generation": 2, "managedFields": []},
            "status": {"replicas": 2},
        });
        let fingerprint = |patch: &Value, with_status| {
            Object::parse(&resource(true), &deployment(patch), with_status).unwrap().fingerprint()
        };
        assert_eq!(fingerprint(&busy, false), fingerprint(&json!({}), false));
        assert_ne!(fingerprint(&busy, true), fingerprint(&json!({}), true));
        for change in
            [json!({"metadata": {"labels": {"a": "b"}}}), json!({"spec": {"paused": true}})]
        {
            assert_ne!(fingerprint(&change, false), fingerprint(&json!({}), false));
        }
    }

    #[test]
    fn a_name_stays_one_segment_of_the_url() {
        let path = resource(true).path("shop", "a/b?c#d e:f");
        assert_eq!(path, "/apis/apps/v1/namespaces/shop/deployments/a%2Fb%3Fc%23d%20e%3Af");
    }

    #[test]
    fn a_kind_with_url_syntax_is_invalid() {
        for version in ["", "v1/", "/v1", "../v1", "apps/v1/secrets", "v1?watch=1", "apps/.."] {
            assert!(Kind::new(version, "Pod").is_err(), "{version}");
        }
        assert!(Kind::new("v1", "Pod\"").is_err());
    }
}
