//! Images that a plan brings into use, and where they will run.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use json_patch::jsonptr::{Pointer, PointerBuf};
use k8s_openapi::api::core::v1::{Affinity, LocalObjectReference, Toleration};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tagwire_reference::Reference;

use super::{ExtendedResources, excerpt::excerpt};
use crate::{image_field, object::Object};

/// The members beside an image, or beside one of its ancestors, that say how it is used: its
/// container's name, its pull policy, and the fields of [`Placement`].
pub(super) const CONTEXT_KEYS: [&str; 12] = [
    "name",
    "imagePullPolicy",
    "pullPolicy",
    "nodeName",
    "nodeSelector",
    "affinity",
    "tolerations",
    "runtimeClassName",
    "serviceAccountName",
    "imagePullSecrets",
    "labels",
    "resources",
];

/// The members that have [`CONTEXT_KEYS`] of their own, even if the image is not inside them.
pub(super) const CONTEXT_PARENTS: [&str; 3] = ["metadata", "containers", "initContainers"];

/// When a runtime pulls an image.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum, JsonSchema,
)]
#[value(rename_all = "PascalCase")]
pub enum PullPolicy {
    /// Even if the node has it
    Always,
    /// If the node lacks it
    IfNotPresent,
    /// Never; it must be there
    Never,
}

impl PullPolicy {
    /// What the API server gives a container that names none.
    pub fn default_for(image: &str) -> Self {
        let is_latest =
            image.parse::<Reference>().is_ok_and(|image| image.effective_tag() == Some("latest"));
        if is_latest { Self::Always } else { Self::IfNotPresent }
    }
}

/// An image, with the pod that is to run it.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ImageUse {
    /// The reference.
    pub image: String,
    pull_policy: Option<PullPolicy>,
    /// The pod's spec, which says where it can run, and which credentials it pulls with.
    #[serde(default)]
    #[schemars(with = "serde_json::Map<String, Value>")]
    pub pod: Placement,
}

/// An image that a plan brings into use.
#[derive(Clone, Debug, PartialEq)]
pub struct NewImage {
    /// The image, and its pod.
    pub used: ImageUse,
    /// The field that changes, unless the image goes into a request.
    pub field: Option<Replacement>,
    /// The plugin's reason for it.
    pub because: String,
    /// The index of the operation that sets it.
    pub operation: usize,
    /// Whether the host only saw the reference in some other text. It is checked, but not pulled.
    pub is_inferred: bool,
    /// Whether the field has had this image before.
    pub novelty: Novelty,
    /// Who has signed it, once a check has verified that.
    pub signer: Option<String>,
}

/// Whether an image is new to a field, or is put back after another writer replaced it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Novelty {
    /// It is not known to have been there.
    New,
    /// It was there, but tagwire has no record of admitting it.
    WasInPlace,
    /// It is the image that tagwire last admitted, so it need not be judged again.
    Admitted,
}

/// A field that holds an image, or a part of one such as its tag, and is about to change.
#[derive(Clone, Debug, PartialEq)]
pub struct Replacement {
    /// The field's path.
    pub path: PointerBuf,
    /// The name of its container, if it is in one.
    pub container: Option<String>,
    /// Its current value.
    pub before: Value,
    /// Its new value.
    pub after: Value,
    /// Whether the field is a longer text, in which `before` and `after` are references.
    pub is_embedded: bool,
}

impl NewImage {
    /// The image that it replaces, if the field holds whole images.
    pub fn previous(&self) -> Option<&str> {
        self.field.as_ref().filter(|field| field.after == self.used.image)?.before.as_str()
    }

    /// Reads the pod spec around its field in `object`, unless the plugin has given a pod.
    pub fn find_its_pod(&mut self, object: &Value) {
        let has_no_pod = self.used.pull_policy.is_none() && self.used.pod == Placement::default();
        if let Some(field) = self.field.as_ref().filter(|_| has_no_pod) {
            self.used = ImageUse::at(&field.path, &self.used.image, object);
        }
    }

    /// Whether its field has it already.
    pub fn is_in_place(&self) -> bool {
        self.field.as_ref().is_some_and(|field| field.before == field.after)
    }
}

impl Replacement {
    /// A change of the whole field at `path`.
    pub fn new(path: PointerBuf, container: Option<&str>, before: &Value, after: &Value) -> Self {
        let (container, before, after) =
            (container.map(str::to_owned), before.clone(), after.clone());
        Self { path, container, before, after, is_embedded: false }
    }

    /// The same change, with only the reference to `image` from a longer value.
    pub(super) fn narrowed_to(self, image: &str) -> Self {
        let before = self.before.as_str().and_then(|text| image_field::version_in(text, image));
        Self { before: before.into(), after: image.into(), is_embedded: true, ..self }
    }

    /// What the field holds in `object`, which may be another version. It is null if it is missing.
    pub fn value_in(&self, object: &Object) -> Value {
        self.value_at(&excerpt(object.json(), vec![&self.path]).unwrap_or_default())
    }

    pub(super) fn value_at(&self, document: &Value) -> Value {
        let value = image_field::locate(&self.path, self.container.as_deref(), document);
        match value.map(|(_, value)| value) {
            Some(Value::String(text)) if self.is_embedded => {
                self.after.as_str().and_then(|image| image_field::version_in(text, image)).into()
            }
            value => value.filter(|_| !self.is_embedded).cloned().unwrap_or_default(),
        }
    }

    /// The image that the field stands for when it holds `value`, given that `after` stands for `image`.
    pub fn image_for(&self, value: &Value, image: &str) -> Option<String> {
        let (start, end) = image.rsplit_once(self.after.as_str()?)?;
        Some(format!("{start}{}{end}", value.as_str()?))
    }

    /// Whether both are for one field. In a longer text, each repository counts as a field.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        let names = self.container.as_ref().zip(other.container.as_ref());
        let images = self.after.as_str().zip(other.after.as_str());
        let is_one_image =
            || images.is_some_and(|(own, other)| image_field::is_same_repository(own, other));
        names.map_or_else(|| self.path == other.path, |(own, other)| own == other)
            && self.is_embedded == other.is_embedded
            && (!self.is_embedded || is_one_image())
    }

    /// A hash of the field's path and `value`, to remember the pair in little memory.
    pub fn hash_with(&self, value: &Value) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one((self.path.as_str(), value))
    }

    /// Its container's name, or else its path.
    pub fn place(&self) -> &str {
        self.container.as_deref().unwrap_or(self.path.as_str())
    }

    /// Whether the field was missing, null or blank before.
    pub fn was_blank(&self) -> bool {
        image_field::is_blank(&self.before)
    }
}

/// The parts of a pod spec that matter for a pull. The rest is ignored.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "they are the fields of a pod spec")]
pub struct Placement {
    pub node_name: Option<String>,
    pub node_selector: Option<BTreeMap<String, String>>,
    pub affinity: Option<Box<Affinity>>,
    pub tolerations: Option<Vec<Toleration>>,
    pub runtime_class_name: Option<String>,
    pub service_account_name: Option<String>,
    pub image_pull_secrets: Option<Vec<LocalObjectReference>>,
    /// Admission may add tolerations for these.
    #[serde(flatten)]
    pub extended_resources: ExtendedResources,
    /// The labels of the pod itself, by which admission may select it.
    #[serde(skip)]
    pub labels: BTreeMap<String, String>,
}

impl ImageUse {
    /// `image` in a pod that can run anywhere.
    pub fn new(image: String, pull_policy: Option<PullPolicy>) -> Self {
        Self { image, pull_policy, pod: Placement::default() }
    }

    /// The use of the image at `path` in `document`. Pod specs have the same shape in every kind,
    /// so the path shows whether the image is inside one.
    pub fn at(path: &Pointer, image: &str, document: &Value) -> Self {
        let keys: Vec<_> = path.as_str().split('/').collect();
        let (pod, policy) = match keys[..] {
            [.., "containers" | "initContainers", _, "image"] => {
                (keys.len() - 3, "imagePullPolicy")
            }
            [.., "volumes", _, "image", "reference"] => (keys.len() - 4, "pullPolicy"),
            _ => return Self::new(image.to_owned(), None),
        };
        let within = |length: usize| {
            let ancestor = path.get(..length - 1);
            ancestor.and_then(|own| own.resolve(document).ok()).unwrap_or(&Value::Null)
        };
        let template = if keys[pod - 1] == "spec" { within(pod - 1) } else { &Value::Null };
        Self {
            image: image.to_owned(),
            pull_policy: PullPolicy::deserialize(&within(keys.len() - 1)[policy]).ok(),
            pod: Placement {
                labels: BTreeMap::deserialize(&template["metadata"]["labels"]).unwrap_or_default(),
                ..Placement::deserialize(within(pod)).unwrap_or_default()
            },
        }
    }

    /// The policy that the pod will have.
    pub fn policy(&self) -> PullPolicy {
        self.pull_policy.unwrap_or_else(|| PullPolicy::default_for(&self.image))
    }
}

impl Placement {
    /// The names of its own pull secrets.
    pub fn pull_secrets(&self) -> Vec<String> {
        self.image_pull_secrets.iter().flatten().map(|secret| secret.name.clone()).collect()
    }

    /// The service account that it runs as.
    pub fn service_account(&self) -> &str {
        self.service_account_name.as_deref().filter(|name| !name.is_empty()).unwrap_or("default")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{PullPolicy::*, *};

    #[test]
    fn the_pod_is_found_around_the_image_in_any_kind() {
        let pod = json!({
            "serviceAccountName": "robot",
            "containers": [{"imagePullPolicy": "Never"}],
            "initContainers": [{}],
            "volumes": [{"image": {"pullPolicy": "Always"}}],
        });
        let document = json!({"spec": {"deep": {"pod": pod}}});
        for (path, image, policy, account) in [
            ("/spec/deep/pod/containers/0/image", "app:1", Never, "robot"),
            ("/spec/deep/pod/initContainers/0/image", "app:1", IfNotPresent, "robot"),
            ("/spec/deep/pod/initContainers/0/image", "app", Always, "robot"),
            ("/spec/deep/pod/volumes/0/image/reference", "app:1", Always, "robot"),
            ("/spec/image", "app:latest", Always, "default"),
        ] {
            let found = ImageUse::at(Pointer::parse(path).unwrap(), image, &document);
            assert_eq!((found.policy(), found.pod.service_account()), (policy, account), "{path}");
        }
    }

    #[test]
    fn an_excerpt_shows_the_pods_labels_and_the_extended_resources_of_all_its_containers() {
        let pod = json!({
            "containers": [
                {"image": "app:1", "resources": {"requests": {"cpu": 1, "hugepages-2Mi": "4Mi"}}},
                {"resources": {"limits": {"example.com/gpu": 1, "kubernetes.io/native": 1}}},
            ],
            "initContainers": [{"resources": {"requests": {"example.com/fpga": "1"}}}, "odd"],
        });
        let template = json!({"metadata": {"labels": {"pool": "spot"}}, "spec": pod});
        let object =
            json!({"metadata": {"labels": {"of": "owner"}}, "spec": {"template": template}});
        let path = Pointer::from_static("/spec/template/spec/containers/0/image");
        let found = ImageUse::at(path, "app:2", &excerpt(&object.to_string(), vec![path]).unwrap());
        assert_eq!(json!(found.pod.labels), json!({"pool": "spot"}));
        assert_eq!(
            json!(found.pod.extended_resources.0),
            json!(["example.com/fpga", "example.com/gpu"])
        );
    }
}
