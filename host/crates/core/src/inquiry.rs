//! The questions of `tagwire get`, `status` and `explain`, and the controller's answers.
//!
//! Both are carried by a short-lived object. The API server thus authenticates the caller, and the
//! controller exposes none of this on a port. Unknown keys must be ignored, because the command and
//! the controller may differ in version.

mod object_status;
mod page;
mod places;

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::UserInfo;
use kube_derive::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    object_status::{
        Candidate, CheckResult, CheckStatus, EventSummary, HealthStatus, ObjectStatus, RuleSource,
    },
    page::{Page, PageWriter},
    places::{FollowedPlace, PlaceStatus},
};
use crate::{
    directive::Target,
    object::{Kind, ObjectKey},
    schema::{any_object, keep_unknown_fields},
    selector::Selector,
};

/// The kind `Inquiry`, or `ClusterInquiry` if `namespace` is empty.
pub fn kind(namespace: &str) -> Kind {
    Kind::own(if namespace.is_empty() { "ClusterInquiry" } else { "Inquiry" })
}

/// What is asked, and by whom.
// The schema lists little and keeps the rest, so that a newer command can ask an older CRD.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "tagwire.dev",
    version = "v1",
    kind = "Inquiry",
    namespaced,
    status = "InquiryStatus",
    doc = "A question from the tagwire command about one namespace. It lasts for seconds.",
    crates(kube_core = "::kube_core")
)]
#[schemars(transform = keep_unknown_fields)]
pub struct InquirySpec {
    /// The `userInfo` of whoever asks. An admission policy makes sure of it.
    #[schemars(schema_with = "any_object")]
    pub asker: UserInfo,
    /// The one object to explain.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub target: Option<Target>,
    /// Only objects with these labels.
    #[serde(default)]
    #[schemars(skip)]
    pub selector: Selector,
    /// If this is set, the objects come in a [`Page`].
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub list: Option<ListRequest>,
}

/// Which page of objects is wanted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListRequest {
    /// Whether those that are up to date are wanted too, in place of the tags.
    pub all: bool,
    /// The last object of the page before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<ObjectKey>,
}

/// What is asked, and by whom.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "tagwire.dev",
    version = "v1",
    kind = "ClusterInquiry",
    status = "InquiryStatus",
    doc = "A question from the tagwire command about all namespaces. It lasts for seconds.",
    crates(kube_core = "::kube_core")
)]
pub struct ClusterInquirySpec(pub InquirySpec);

/// The answers so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = keep_unknown_fields)]
pub struct InquiryStatus {
    /// By the name of the shard.
    #[serde(default)]
    #[schemars(skip)]
    pub answers: BTreeMap<String, Answer>,
    /// When each shard said that its answer would take a while.
    #[serde(default)]
    #[schemars(skip)]
    pub accepted: BTreeMap<String, Timestamp>,
}

/// One shard's answer, limited to what the asker is allowed to see.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Answer {
    /// The host's version.
    pub version: String,
    /// The namespaces that it is confined to, if it is and the question was about all.
    pub namespaces: Vec<String>,
    /// The labels of its shard, if it is one.
    pub selector: String,
    /// Why the controller refused to answer, if it did.
    pub refusal: Option<String>,
    /// Whether every namespace may read every ImageStream.
    pub shares_all_streams: bool,
    /// Its plugins.
    pub plugins: Vec<PluginStatus>,
    /// What the objects follow.
    pub tags: Vec<InputStatus>,
    /// The objects that are not up to date, or the one that was asked about.
    pub objects: Vec<ObjectStatus>,
    /// How many tags and objects did not fit.
    pub omitted: usize,
    /// The kinds that the asker may not read.
    pub withheld: Vec<String>,
    /// Whether those are all the kinds.
    pub withholds_all: bool,
    /// Whether it has yet to load its plugins or list its objects.
    pub is_starting: bool,
    /// The objects, if the inquiry has `list`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page: Option<Page>,
}

impl Answer {
    /// Its tags, and then the triggers of its objects.
    pub fn inputs_mut(&mut self) -> impl Iterator<Item = &mut InputStatus> {
        self.tags.iter_mut().chain(self.objects.iter_mut().flat_map(|object| &mut object.triggers))
    }
}

/// The status of a plugin, or of a plugin file that was not loaded.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PluginStatus {
    /// Its name.
    pub name: String,
    /// Empty unless it is running.
    pub version: String,
    /// Empty unless it is running.
    pub digest: String,
    /// `running`, `fetching`, `compiling`, `off` or `refused`.
    pub state: String,
    /// The kinds that it handles.
    pub kinds: Vec<Kind>,
    /// The kinds whose new images it judges.
    pub gates: Vec<Kind>,
    /// Whether it judges health.
    pub judges_health: bool,
    /// What it may do beyond the defaults, as `tagwire plugin inspect -o json` shows that.
    pub grants: Vec<serde_json::Value>,
    /// Why it is off, why its file was refused, or why its last call failed.
    pub last_error: Option<String>,
    /// If that is a failed call: the version that made it, which may have been replaced since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_error_version: Option<String>,
    /// If that is a failed call: when it was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_error_time: Option<Timestamp>,
}

impl PluginStatus {
    /// Replaces the last error with one that holds now, and is not about a call.
    pub fn set_error(&mut self, error: String) {
        (self.last_error, self.last_error_version, self.last_error_time) =
            (Some(error), None, None);
    }
}

/// The status of an input that objects follow.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct InputStatus {
    /// The input's name.
    pub input: String,
    /// What it resolves to, or why it does not; `None` if the asker may not know.
    pub value: Option<String>,
    /// When it got this value, if that is known.
    pub since: Option<Timestamp>,
    /// How many of the objects that were asked about follow it.
    pub followers: usize,
}
