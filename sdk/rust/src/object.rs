//! A Kubernetes object of any kind.

mod excerpt;

use std::{fmt, ops::Deref, sync::OnceLock};

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::{Kind, Path, PodSpec, Result, WorkloadKind};

/// A Kubernetes object. It derefs to its JSON, so `object["spec"]["replicas"]` works.
#[derive(Clone)]
pub struct Object {
    /// All of it, or an excerpt if there is a `deferred`.
    parsed: Value,
    deferred: Option<Box<Deferred>>,
}

/// The JSON of a whole object, which is parsed when it is first read.
#[derive(Clone)]
struct Deferred {
    json: String,
    whole: OnceLock<Result<Value>>,
}

impl Object {
    /// Reads an object from JSON text.
    pub fn parse(json: &str) -> Result<Self> {
        Ok(serde_json::from_str(json)?)
    }

    /// Like [`Self::parse`], but it leaves most of the work until it is needed. Call
    /// [`Self::check_readable`] before using anything that was made from the object.
    pub(crate) fn parse_lazily(json: &str) -> Result<Self> {
        let (parsed, json) = (excerpt::parse(json)?, json.to_owned());
        Ok(Self { parsed, deferred: Some(Box::new(Deferred { json, whole: OnceLock::new() })) })
    }

    /// Fails if the whole object was needed and could not be parsed, so that it has read as null.
    pub(crate) fn check_readable(&self) -> Result<()> {
        match self.deferred.as_ref().and_then(|deferred| deferred.whole.get()) {
            Some(Err(error)) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// Its `apiVersion` and `kind`.
    pub fn kind(&self) -> Kind {
        let (api_version, kind) = self.type_meta();
        Kind::owned(api_version.to_owned(), kind.to_owned())
    }

    pub(crate) fn type_meta(&self) -> (&str, &str) {
        let text = |key| self.parsed[key].as_str().unwrap_or_default();
        (text("apiVersion"), text("kind"))
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.metadata("name")
    }

    /// Its namespace; empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        self.metadata("namespace")
    }

    /// Its uid, which distinguishes it from an earlier object of the same name.
    pub fn uid(&self) -> &str {
        self.metadata("uid")
    }

    /// The value of one of its own annotations.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.parsed["metadata"]["annotations"][key].as_str()
    }

    /// Its own annotations.
    pub fn annotations(&self) -> impl Iterator<Item = (&str, &str)> {
        entries(&self.parsed["metadata"]["annotations"])
    }

    /// Its own labels.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        entries(&self["metadata"]["labels"])
    }

    /// The value of one of its own labels.
    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    /// Its pod spec, if it is one of the [built-in kinds](WorkloadKind::built_in) or keeps a pod
    /// template at `spec.template`, as most custom workloads do.
    pub fn pod_spec(&self) -> Option<PodSpec<'_>> {
        self.pod_spec_at(WorkloadKind::new(self.kind()).pod_spec_path())
    }

    /// The pod spec at `path`, if there is one.
    pub fn pod_spec_at(&self, path: Path) -> Option<PodSpec<'_>> {
        let mut keys = path.as_str().split('/').skip(1);
        let excerpt = if excerpt::has_pod_spec_at(keys.clone()) {
            keys.try_fold(&self.parsed, |value, key| value.get(key))
        } else {
            self.pointer(path.as_str())
        };
        Some(PodSpec::new(self, path, excerpt.filter(|value| value.is_object())?))
    }

    fn metadata(&self, key: &str) -> &str {
        self.parsed["metadata"][key].as_str().unwrap_or_default()
    }
}

fn entries(map: &Value) -> impl Iterator<Item = (&str, &str)> {
    let entries = map.as_object().into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        let Some(deferred) = &self.deferred else { return &self.parsed };
        let parse = || Ok(serde_json::from_str(&deferred.json)?);
        deferred.whole.get_or_init(parse).as_ref().unwrap_or(&Value::Null)
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        Ok(Self { parsed: Value::deserialize(deserializer)?, deferred: None })
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Object").field(&**self).finish()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Access;

    /// All that can be read without asking for the JSON.
    fn summary(object: &Object, path: &str) -> String {
        let pod = object.pod_spec_at(Path::dotted(path));
        let pod = pod.map(|pod| (pod.containers(), Access::of(&pod)));
        let annotations: Vec<_> = object.annotations().collect();
        let identity = (object.kind(), object.namespace(), object.name(), object.uid());
        format!("{identity:?} {annotations:?} {:?} {pod:?}", object.annotation("a"))
    }

    #[test]
    fn an_object_that_is_parsed_lazily_reads_the_same() {
        let pods = [
            json!({
                "initContainers": [{"name": "a\"b", "image": "a:1", "env": []}],
                "containers": [7, {"image": "b:1"}, {"name": 1.5, "image": null}, [{"name": "c"}]],
                "imagePullSecrets": [{"name": "pull"}], "serviceAccountName": "", "serviceAccount": "old",
            }),
            json!({"containers": {"name": "a"}, "initContainers": "none", "serviceAccountName": "new"}),
            json!([{"containers": []}]),
            json!(true),
            json!(-1),
        ];
        for pod in pods {
            let json = json!({
                "apiVersion": "v1", "kind": "Thing",
                "metadata": {"namespace": "n", "name": "w", "uid": "u", "annotations": {"a": "\n", "b": 1}, "labels": {"c": "d"}},
                "spec": {"template": {"spec": pod}, "jobTemplate": {"spec": {"template": {"spec": pod}}}, "worker": pod},
            });
            let whole = Object::parse(&json.to_string()).unwrap();
            let lazy = Object::parse_lazily(&json.to_string()).unwrap();
            for path in ["spec.template.spec", "spec.jobTemplate.spec.template.spec", "template"] {
                assert_eq!(summary(&lazy, path), summary(&whole, path), "{path} in {json}");
            }
            assert!(lazy.deferred.as_ref().unwrap().whole.get().is_none());

            assert_eq!(summary(&lazy, "spec.worker"), summary(&whole, "spec.worker"));
            assert_eq!(
                lazy.pod_spec().map(|own| own.value()),
                Some(&pod).filter(|own| own.is_object())
            );
            assert_eq!((lazy.label("c"), &lazy), (Some("d"), &whole));
        }
    }

    #[test]
    fn json_that_is_too_deep_is_an_error_once_it_is_read() {
        let json = format!(r#"{{"deep": {}{}}}"#, "[".repeat(200), "]".repeat(200));
        let object = Object::parse_lazily(&json).unwrap();
        assert!(object.check_readable().is_ok());
        assert!(object["deep"].is_null());
        assert!(object.check_readable().unwrap_err().to_string().contains("recursion limit"));
    }
}
