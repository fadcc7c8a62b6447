//! Policies as the API server stores them. The chart's CRDs are generated from these types.
//!
//! The schema keeps unknown keys. If the API server dropped a misspelt requirement, tagwire could not
//! know that it was meant.

#![expect(clippy::duplicated_attributes, reason = "each printer column states its type")]

use kube_derive::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    LabelSelector, Labels, PolicyStatus, RepositoryPattern, Span, Subscription, Wave, WriteBack,
};
use crate::{
    schema::keep_unknown_fields,
    signature::{SignerSpec, Signers},
};

/// Which objects a policy is for, and what it asks of their updates. Every key is optional.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "tagwire.dev",
    version = "v1",
    kind = "UpdatePolicy",
    namespaced,
    status = "PolicyStatus",
    category = "tagwire",
    doc = "What the workloads of its namespace follow, what their images must pass, and how those roll out.",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(name = "Matched", type_ = "integer", json_path = ".status.matched"),
    printcolumn(name = "Follow", type_ = "string", json_path = ".spec.follow"),
    printcolumn(name = "Waves", type_ = "string", json_path = ".spec.rollout.waves"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message",
        priority = 1
    ),
    crates(kube_core = "::kube_core")
)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = keep_unknown_fields)]
pub struct PolicySpec {
    /// Only the objects with these labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "LabelSelector")]
    pub selector: Option<LabelSelector>,
    /// In a ClusterUpdatePolicy: only the namespaces with these labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub namespace_selector: Option<LabelSelector>,
    /// Only these repositories. A `*` stands for any text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub images: Vec<RepositoryPattern>,
    /// The rule for the containers that `images` matches, as in the annotation `tagwire.dev/follow`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String")]
    pub follow: Option<String>,
    /// Annotations that tagwire and its plugins see on each object that lacks them.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub annotations: Labels,
    /// What a new image must pass. The requirements of all matching policies add up.
    #[serde(skip_serializing_if = "Requirements::is_empty")]
    pub require: Requirements,
    /// How a new image goes to the objects, and what happens if it fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "RolloutSettings")]
    pub rollout: Option<RolloutSettings>,
    /// In an UpdatePolicy: the Git repository to commit new images to. The objects are then not patched.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "WriteBack")]
    pub write_back: Option<WriteBack>,
    /// The namespaces whose policies may name this one in `healthyIn`, or `*` for all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub share_health_with: Vec<String>,
    /// Who is told about the objects, in place of the operator's default. Those of all matching
    /// policies add up.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Vec<Subscription>")]
    pub notify: Option<Vec<Subscription>>,
    /// Whether updates set the annotation `kubernetes.io/change-cause`. The default is the operator's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "bool")]
    pub change_cause: Option<bool>,
}

/// Which objects a policy is for, and what it asks of their updates. Every key is optional.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "tagwire.dev",
    version = "v1",
    kind = "ClusterUpdatePolicy",
    status = "PolicyStatus",
    category = "tagwire",
    doc = "What the workloads of many namespaces follow, what their images must pass, and how those roll out.",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(name = "Matched", type_ = "integer", json_path = ".status.matched"),
    printcolumn(name = "Follow", type_ = "string", json_path = ".spec.follow"),
    printcolumn(name = "Waves", type_ = "string", json_path = ".spec.rollout.waves"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message",
        priority = 1
    ),
    crates(kube_core = "::kube_core")
)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = keep_unknown_fields)]
pub struct ClusterPolicySpec {
    /// Only the namespaces with these labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "LabelSelector")]
    namespace_selector: Option<LabelSelector>,
    #[serde(flatten)]
    rest: PolicySpec,
}

/// What a new image must pass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = keep_unknown_fields)]
pub struct Requirements {
    /// It waits for `tagwire approve`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub approval: bool,
    /// It is pulled onto the nodes first.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub prepull: bool,
    /// It waits until this long after tagwire first saw it, such as `2h`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Span")]
    pub min_age: Option<Span>,
    /// It has been healthy in another namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "HealthyIn")]
    pub healthy_in: Option<HealthyIn>,
    /// One of these has signed it with cosign.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Vec<SignerSpec>")]
    pub signed_by: Option<Signers>,
    /// It also has an attestation of each of these predicate types, by one of those signers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attestations: Vec<String>,
}

impl Requirements {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Where an image must have been healthy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = keep_unknown_fields)]
pub struct HealthyIn {
    /// The namespace.
    pub namespace: String,
    /// For how long without a break, such as `30m`. The default is a minute.
    #[serde(rename = "for", default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Span")]
    pub duration: Option<Span>,
}

impl HealthyIn {
    /// For how long.
    pub fn duration(&self) -> std::time::Duration {
        self.duration.map_or(crate::health::Timing::DEFAULT_SOAK, Into::into)
    }
}

/// How a new image goes to the objects of a policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = keep_unknown_fields)]
pub struct RolloutSettings {
    /// How many objects have the image after each wave, such as `[1, "25%", "100%"]`. The default is
    /// all at once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waves: Vec<Wave>,
    /// How long each object must be healthy before the next wave. The default is a minute.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Span")]
    pub soak: Option<Span>,
    /// How long one object has to become healthy. The default is ten minutes without progress.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Span")]
    pub deadline: Option<Span>,
    /// Both values halt the rollout and block the image. Rollback also takes the image back. The
    /// default is Halt.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "OnFailure")]
    pub on_failure: Option<OnFailure>,
    /// Whether pods that keep a rollback stuck are deleted, if the plugin that judges health names any.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replace_stuck_pods: bool,
}

/// What happens when an update fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    /// The objects that have the image keep it.
    Halt,
    /// They go back to the image before.
    Rollback,
}
