//! Update policies: what workloads follow, what their images must pass, and how those roll out.

mod in_force;
mod notify;
mod resource;
mod status;
mod values;
mod write_back;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::{Map, Value};

pub use self::{
    in_force::{Policies, PolicyScope},
    notify::{Subscription, Topic},
    resource::{
        ClusterUpdatePolicy, HealthyIn, OnFailure, PolicySpec, Requirements, RolloutSettings,
        UpdatePolicy,
    },
    status::PolicyStatus,
    values::{LabelSelector, RepositoryPattern, Span, Wave},
    write_back::{GitUrl, WriteBack},
};
use crate::{
    event::Event,
    health::Timing,
    history,
    object::{Key, Kind, ObjectKey, Outline},
    signature::check_predicate_type,
    submission,
    text::{is_dns_label, printable},
};

/// The labels or the annotations of an object.
pub type Labels = BTreeMap<String, String>;

/// The annotation that the key `follow` stands for.
const FOLLOW: &str = "tagwire.dev/follow";

const MAX_WAVES: usize = 20;
const MAX_ATTESTATIONS: usize = 16;
const MAX_PATTERNS: usize = 256;
const MAX_SUBSCRIPTIONS: usize = 16;

/// Each plugin is given the defaults with each object.
const MAX_ANNOTATION_BYTES: usize = 16 << 10;

/// An UpdatePolicy or a ClusterUpdatePolicy as it was found in the cluster, valid or not.
#[derive(Clone, Debug)]
pub struct Policy {
    /// Its kind, namespace and name.
    pub key: Key,
    /// Its `uid` and its `generation`, one of which changes with its spec.
    pub version: (String, i64),
    /// The keys of its spec that can be understood. One that cannot restricts nothing, so an invalid
    /// policy matches every object that it may be meant for.
    pub spec: PolicySpec,
    /// Why the rest cannot be understood.
    pub error: Option<String>,
    /// Its status.
    pub status: PolicyStatus,
}

impl Policy {
    /// Reads an UpdatePolicy or a ClusterUpdatePolicy.
    pub fn of(object: &Outline<'_>) -> Self {
        let key = object.key();
        // A manifest that is read from a file has a namespace, whatever its kind.
        let is_cluster_wide = key.kind == Self::kind("");
        let namespace = if is_cluster_wide { "".into() } else { key.namespace.clone() };
        let (spec, error) = match object.decode::<Map<String, Value>>("spec") {
            Ok(keys) => parse(keys),
            Err(_) => (PolicySpec::default(), Some("`spec` is not a map".into())),
        };
        Self {
            key: Arc::new(ObjectKey { namespace, ..ObjectKey::clone(key) }),
            version: Self::version_of(object),
            error: error
                .or_else(|| spec.error(is_cluster_wide))
                .map(|error| printable(&error, 512)),
            status: object.decode("status").unwrap_or_default(),
            spec,
        }
    }

    /// The [`Self::version`] of `object`.
    pub fn version_of(object: &Outline<'_>) -> (String, i64) {
        let generation = object.metadata("generation").and_then(|own| own.parse().ok());
        (object.uid().to_owned(), generation.unwrap_or_default())
    }

    /// The kind `UpdatePolicy`, or `ClusterUpdatePolicy` if `namespace` is empty.
    pub fn kind(namespace: &str) -> Kind {
        Kind::own(if namespace.is_empty() { "ClusterUpdatePolicy" } else { "UpdatePolicy" })
    }

    /// Whether it is a ClusterUpdatePolicy.
    pub fn is_cluster_wide(&self) -> bool {
        self.key.namespace.is_empty()
    }

    /// Whether its `images` match `image`.
    pub fn covers(&self, image: &str) -> bool {
        self.spec.images.is_empty() || self.spec.images.iter().any(|own| own.matches(image))
    }

    /// Whether it can make a plugin follow an object that the plugin would not follow otherwise.
    pub fn has_defaults(&self) -> bool {
        self.spec.follow.is_some() || !self.spec.annotations.is_empty()
    }

    /// Whether it may make a plugin follow an object that its `earlier` version did not.
    pub fn may_match_more_than(&self, earlier: Option<&Self>) -> bool {
        let reach = |policy: &Self| PolicySpec {
            require: Requirements::default(),
            rollout: None,
            write_back: None,
            notify: None,
            change_cause: None,
            ..policy.spec.clone()
        };
        self.has_defaults() && earlier.is_none_or(|earlier| reach(earlier) != reach(self))
    }

    /// Whether it lets the policies of `namespace` see how `image` does in its own namespace.
    pub fn shares_health(&self, namespace: &str, image: &str) -> bool {
        let is_named = |own: &String| own == namespace || own == "*";
        self.error.is_none()
            && self.covers(image)
            && self.spec.share_health_with.iter().any(is_named)
    }

    fn invalid_event(&self) -> Option<Event> {
        let cause = format!(
            "nothing moves, since {} cannot be understood: {}",
            self.key,
            self.error.as_ref()?
        );
        Some(Event::warning("InvalidPolicy", &cause).with_remedy("fix or delete that policy"))
    }
}

/// Parses each key by itself, and returns those that are valid with the first error.
fn parse(mut keys: Map<String, Value>) -> (PolicySpec, Option<String>) {
    let mut first_error = None;
    keys.retain(|key, value| {
        drop_nulls(value);
        let alone = Value::from_iter([(key.clone(), value.clone())]);
        let error = serde_path_to_error::deserialize::<_, PolicySpec>(&alone).err();
        let error = error.filter(|_| !value.is_null());
        let is_valid = error.is_none() && !value.is_null();
        first_error = first_error.take().or(error.map(|error| format!("spec.{error}")));
        is_valid
    });
    (PolicySpec::deserialize(keys).unwrap_or_default(), first_error)
}

/// The API server drops a key that has no value, and a file must mean the same.
fn drop_nulls(value: &mut Value) {
    if let Value::Object(members) = value {
        members.retain(|_, member| !member.is_null());
        members.values_mut().for_each(drop_nulls);
    }
}

impl PolicySpec {
    fn error(&self, is_cluster_wide: bool) -> Option<String> {
        let Self { namespace_selector, images, follow, annotations, require, rollout, .. } = self;
        let rule = follow.as_deref().map(str::trim).filter(|rule| *rule != "off");
        let shared = self.share_health_with.iter().filter(|name| *name != "*");
        let mut namespaces = shared.chain(require.healthy_in.as_ref().map(|own| &own.namespace));
        let is_reserved = |key: &&String| {
            [history::ANNOTATION, submission::ANNOTATION, "tagwire.dev/undone"].contains(&&***key)
        };
        let bytes: usize = annotations.iter().map(|(key, value)| key.len() + value.len()).sum();

        if namespace_selector.is_some() && !is_cluster_wide {
            Some("spec.namespaceSelector: only a ClusterUpdatePolicy has this".into())
        } else if !self.share_health_with.is_empty() && is_cluster_wide {
            Some("spec.shareHealthWith: only an UpdatePolicy has this".into())
        } else if self.write_back.is_some() && is_cluster_wide {
            Some("spec.writeBack: only an UpdatePolicy has this, since it needs a Secret".into())
        } else if let Some(error) = self.write_back.as_ref().and_then(WriteBack::error) {
            Some(format!("spec.writeBack.{error}"))
        } else if let Some(Err(error)) = rule.map(tagwire_rules::Rule::parse) {
            Some(format!("spec.follow: {error}"))
        } else if let Some(name) = namespaces.find(|name| !is_dns_label(name)) {
            Some(format!("{name:?} is not the name of a namespace"))
        } else if let Some(key) = annotations.keys().find(is_reserved) {
            Some(format!("spec.annotations: {key} is written by tagwire"))
        } else if bytes > MAX_ANNOTATION_BYTES {
            Some(format!("spec.annotations: they have over {MAX_ANNOTATION_BYTES} bytes"))
        } else if images.len() > MAX_PATTERNS {
            Some(format!("spec.images: there are over {MAX_PATTERNS}"))
        } else if self.notify.as_ref().is_some_and(|all| all.len() > MAX_SUBSCRIPTIONS) {
            Some(format!("spec.notify: there are over {MAX_SUBSCRIPTIONS}"))
        } else if let Some(error) = require.error() {
            Some(format!("spec.require.{error}"))
        } else {
            rollout.as_ref()?.error().map(|error| format!("spec.rollout.{error}"))
        }
    }
}

impl Requirements {
    fn error(&self) -> Option<String> {
        let types = &self.attestations;
        let error = if self.signed_by.is_none() && !types.is_empty() {
            Some("they need `signedBy`, which says who may attest".into())
        } else if types.len() > MAX_ATTESTATIONS {
            Some(format!("there are over {MAX_ATTESTATIONS}"))
        } else {
            types.iter().find_map(|own| check_predicate_type(own).err())
        };
        error.map(|error| format!("attestations: {error}"))
    }
}

impl RolloutSettings {
    /// The soak and the deadline.
    pub fn timing(&self) -> Timing {
        Timing {
            soak: self.soak.map_or(Timing::DEFAULT_SOAK, Duration::from),
            deadline: self.deadline.map(Duration::from),
        }
    }

    /// How many waves there are. The last always takes all that are left.
    pub fn wave_count(&self) -> usize {
        self.waves.iter().take_while(|wave| **wave != Wave::ALL).count() + 1
    }

    /// How many of `total` followers may have the image by the end of `wave`, which counts from 1.
    pub fn limit(&self, wave: usize, total: usize) -> usize {
        self.waves.iter().take(wave).map(|wave| wave.of(total)).max().unwrap_or(total)
    }

    fn error(&self) -> Option<String> {
        let grows = |(index, wave): (usize, &Wave)| {
            self.waves[..index].iter().all(|earlier| earlier.can_come_before(*wave))
        };
        if self.waves.len() > MAX_WAVES {
            Some(format!("waves: there are over {MAX_WAVES}"))
        } else if !self.waves.iter().enumerate().all(grows) {
            Some("waves: each counts the earlier ones too, so it must be larger than those".into())
        } else if self.timing().deadline().is_zero() {
            Some("deadline: nothing is healthy in no time".into())
        } else {
            None
        }
    }
}

#[cfg(test)]
pub(crate) mod tests;
