//! Kinds, and where the API server serves them.

use std::{borrow::Cow, fmt, sync::Arc};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ApiError, text::is_dns_label};

const NOT_IN_A_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Kubernetes' own cluster-scoped kinds, by group.
const CLUSTER_SCOPED: [(&str, &[&str]); 12] = [
    ("", &["Namespace", "Node", "PersistentVolume"]),
    (
        "admissionregistration.k8s.io",
        &[
            "MutatingWebhookConfiguration",
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding",
            "ValidatingWebhookConfiguration",
        ],
    ),
    ("apiextensions.k8s.io", &["CustomResourceDefinition"]),
    ("apiregistration.k8s.io", &["APIService"]),
    ("certificates.k8s.io", &["CertificateSigningRequest"]),
    ("flowcontrol.apiserver.k8s.io", &["FlowSchema", "PriorityLevelConfiguration"]),
    ("networking.k8s.io", &["IPAddress", "IngressClass", "ServiceCIDR"]),
    ("node.k8s.io", &["RuntimeClass"]),
    ("rbac.authorization.k8s.io", &["ClusterRole", "ClusterRoleBinding"]),
    ("resource.k8s.io", &["DeviceClass", "ResourceSlice"]),
    ("scheduling.k8s.io", &["PriorityClass"]),
    (
        "storage.k8s.io",
        &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"],
    ),
];

/// An `apiVersion` and a `kind`, both safe in a URL, in JSON and in a metric's label.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "TypeMeta")]
pub struct Kind(Arc<TypeMeta>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct TypeMeta {
    api_version: Cow<'static, str>,
    kind: Cow<'static, str>,
}

/// An `apiVersion` or a `kind` that no API server could serve.
#[derive(Debug, thiserror::Error)]
pub enum InvalidKind {
    /// The `apiVersion` is invalid.
    #[error("{0:?} is not an apiVersion, such as `v1` or `apps/v1`")]
    ApiVersion(String),
    /// The `kind` is invalid.
    #[error("{0:?} is not a kind, such as `ConfigMap`")]
    Name(String),
}

impl Kind {
    /// Validates both parts.
    pub fn new(api_version: &str, kind: &str) -> Result<Self, InvalidKind> {
        TypeMeta { api_version: api_version.to_owned().into(), kind: kind.to_owned().into() }
            .try_into()
    }

    /// OpenShift's ImageStream, the one kind whose content the host understands.
    pub fn image_stream() -> Self {
        Self::known("image.openshift.io/v1", "ImageStream")
    }

    /// A Namespace.
    pub fn namespace() -> Self {
        Self::known("v1", "Namespace")
    }

    /// One of tagwire's own kinds.
    pub fn own(kind: &'static str) -> Self {
        Self::known("tagwire.dev/v1", kind)
    }

    /// Its name, if it is one of tagwire's own.
    pub fn own_name(&self) -> Option<&str> {
        (self.group() == "tagwire.dev").then(|| self.name())
    }

    fn known(api_version: &'static str, kind: &'static str) -> Self {
        Self(Arc::new(TypeMeta { api_version: api_version.into(), kind: kind.into() }))
    }

    /// Such as `apps/v1`.
    pub fn api_version(&self) -> &str {
        &self.0.api_version
    }

    /// Such as `apps`; empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    /// Such as `ConfigMap`.
    pub fn name(&self) -> &str {
        &self.0.kind
    }

    /// Whether both name the same objects, perhaps in different versions.
    pub fn is_version_of(&self, other: &Self) -> bool {
        self.group() == other.group() && self.name() == other.name()
    }

    /// Whether it is one of Kubernetes' own cluster-scoped kinds. For the rest, only discovery knows.
    pub fn is_known_to_be_cluster_scoped(&self) -> bool {
        let mut groups = CLUSTER_SCOPED.iter();
        groups.any(|(group, names)| *group == self.group() && names.contains(&self.name()))
    }

    /// Guesses the plural resource name by English spelling rules. Only discovery knows for sure.
    pub fn guess_plural(&self) -> String {
        let name = self.name().to_ascii_lowercase();
        match name.strip_suffix('y') {
            Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
            _ if name == "endpoints" => name,
            _ if ["s", "x", "ch", "sh"].iter().any(|end| name.ends_with(end)) => {
                format!("{name}es")
            }
            _ => format!("{name}s"),
        }
    }

    /// The URL path of its group and version.
    pub fn group_path(&self) -> String {
        let root = if self.group().is_empty() { "api" } else { "apis" };
        format!("/{root}/{}", self.api_version())
    }
}

impl TryFrom<TypeMeta> for Kind {
    type Error = InvalidKind;

    fn try_from(meta: TypeMeta) -> Result<Self, InvalidKind> {
        let is_api_version = match meta.api_version.split_once('/') {
            Some((group, version)) => group.split('.').all(is_dns_label) && is_dns_label(version),
            None => is_dns_label(&meta.api_version),
        };
        if !is_api_version {
            Err(InvalidKind::ApiVersion(meta.api_version.into()))
        } else if !is_dns_label(&meta.kind.to_ascii_lowercase()) {
            Err(InvalidKind::Name(meta.kind.into()))
        } else {
            Ok(Self(Arc::new(meta)))
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.api_version(), self.name())
    }
}

/// How the API server serves a kind.
#[derive(Debug, PartialEq, Eq)]
pub struct Resource {
    /// The kind.
    pub kind: Kind,
    /// Its name in URLs.
    pub plural: String,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
    /// Whether it has a `status` subresource.
    pub has_status: bool,
}

impl Resource {
    /// Guesses how a kind is served, for when there is no cluster to ask.
    pub fn guess(kind: Kind) -> Arc<Self> {
        Arc::new(Self { plural: kind.guess_plural(), kind, namespaced: true, has_status: true })
    }

    /// This resource, for a request that must stay within a namespace.
    pub fn if_namespaced(self: Arc<Self>) -> Result<Arc<Self>, ApiError> {
        if self.namespaced { Ok(self) } else { Err(ApiError::ClusterScoped(self.kind.clone())) }
    }

    /// The URL path of its objects in `namespace`, or everywhere if that is empty.
    pub fn collection_path(&self, namespace: &str) -> String {
        let (group, plural) = (self.kind.group_path(), segment(&self.plural));
        if self.namespaced && !namespace.is_empty() {
            format!("{group}/namespaces/{}/{plural}", segment(namespace))
        } else {
            format!("{group}/{plural}")
        }
    }

    /// The URL path of one object.
    pub fn path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection_path(namespace), segment(name))
    }
}

/// Whether `text` can name one object. An empty name, or one of dots, would address the
/// collection or something above it.
pub fn is_name(text: &str) -> bool {
    !matches!(text, "" | "." | "..") && !text.contains(['/', '%'])
}

/// Percent-encodes `text` as one segment of a URL's path.
pub fn segment(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, NOT_IN_A_SEGMENT)
}
