//! A plugin's description: what it handles, reads and needs.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use tagwire_core::{
    inquiry::RuleSource,
    object::{KeyMistake, Kind, Outline, matches_pattern},
    queue::Retry,
    text::{is_dns_label, is_token, printable},
};

use crate::{
    Reads,
    grants::{Grants, Written, is_off_limits},
};

/// Each kind costs a watch, and so a connection.
const MAX_KINDS: usize = 64;

// How much of an object's rules is shown.
const MAX_RULES: usize = 32;
const MAX_RULE_BYTES: usize = 1024;

/// What a plugin is, and what it needs.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Description {
    /// A DNS label.
    pub name: Arc<str>,
    /// Its version, in any scheme.
    pub version: String,
    /// The kinds that it reacts to.
    #[serde(default)]
    pub handles: Vec<Handles>,
    /// The kinds whose new images it judges.
    #[serde(default)]
    pub gates: Vec<Handles>,
    /// The kinds whose health it judges.
    #[serde(default)]
    pub judges: Vec<Handles>,
    /// Whether it judges the health of every other kind too.
    #[serde(default)]
    pub judges_any_kind: bool,
    /// The kinds that it reads as inputs.
    #[serde(default)]
    pub reads: Vec<Reads>,
    /// What it needs beyond the defaults, its reads included.
    #[serde(default)]
    #[schemars(with = "Vec<Written>")]
    pub grants: Grants,
    /// The endpoints that it notifies.
    #[serde(default)]
    pub notifies: Vec<String>,
    /// The endpoints that it reads.
    #[serde(default)]
    pub queries: Vec<String>,
    /// When it runs if the operator has not said.
    #[serde(default)]
    pub starts: Starts,
    /// Why it cannot run with its present settings.
    pub off_because: Option<String>,
    /// Whether the object is always up to date after its plan has been applied. If so, the plugin
    /// is not called again for its own write.
    #[serde(default)]
    pub converges: bool,
    /// Whether a call may run in an instance that has served the same namespace.
    #[serde(default)]
    pub reuses_instances: bool,
    /// The back-off after its failures.
    #[serde(default)]
    pub retry: Retry,
    /// The `source.component` of its Events.
    #[serde(default = "tagwire")]
    pub event_source: Arc<str>,
}

fn tagwire() -> Arc<str> {
    "tagwire".into()
}

/// When a plugin runs by default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Starts {
    /// On every cluster.
    #[default]
    Always,
    /// Except where OpenShift's own controllers do the same job.
    UnlessOpenshift,
    /// Except on OpenShift, whatever the operator says.
    NeverOnOpenshift,
    /// On no cluster.
    WhenEnabled,
}

/// A kind that a plugin reconciles or gates, with a filter that avoids calls for other objects.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Handles {
    /// The kind.
    #[serde(flatten)]
    pub kind: Kind,
    /// Whether the plugin looks at `status`.
    #[serde(default)]
    pub status: bool,
    /// Whether it changes nothing but `status`.
    #[serde(default)]
    pub read_only: bool,
    /// An object needs one of these keys, or of `labels`, if there are any. A final `*` makes a prefix.
    #[serde(default)]
    annotations: Vec<String>,
    /// As `annotations`.
    #[serde(default)]
    labels: Vec<String>,
    /// Whether objects that a controller owns are skipped.
    #[serde(default)]
    skip_controlled: bool,
}

impl Description {
    /// Reads and checks the JSON from `describe`.
    pub fn parse(json: &str) -> Result<Self, String> {
        let mut description: Self =
            serde_json::from_str(json).map_err(|error| error.to_string())?;
        description.validate()?;
        for reads in &description.reads {
            let mut handled = description.handles.iter().map(|handles| &handles.kind);
            let is_handled = handled.any(|kind| kind.is_version_of(&reads.kind));
            description.grants.add_reads(reads, is_handled);
        }
        Ok(description)
    }

    /// How the plugin handles `kind`, if it does.
    pub fn handling(&self, kind: &Kind) -> Option<&Handles> {
        self.handles.iter().find(|handles| handles.kind == *kind)
    }

    /// How the plugin reads `kind`, if it does.
    pub fn reading(&self, kind: &Kind) -> Option<&Reads> {
        self.reads.iter().find(|reads| reads.kind == *kind)
    }

    /// Whether it judges the health of any objects.
    pub fn is_a_judge(&self) -> bool {
        self.judges_any_kind || !self.judges.is_empty()
    }

    fn validate(&self) -> Result<(), String> {
        if !is_dns_label(&self.name) {
            return Err(format!(
                "the name {:?} is not up to 63 lower-case letters, digits and dashes",
                self.name
            ));
        }
        if let Some(text) =
            [&self.version, &*self.event_source].into_iter().find(|text| !is_token(text))
        {
            return Err(format!("{text:?} is not up to 128 letters, digits and `._+-/`"));
        }
        if let Some(name) =
            self.notifies.iter().chain(&self.queries).find(|name| !is_dns_label(name))
        {
            return Err(format!("the endpoint {name:?} is not a DNS label"));
        }
        let has_a_job = !self.handles.is_empty() || !self.gates.is_empty() || self.is_a_judge();
        if !has_a_job && self.off_because.is_none() {
            return Err("it handles no kind, and gates and judges none".into());
        }
        if let Some(gates) = self.gates.iter().find(|gates| gates.status) {
            return Err(format!("it gates {} with `status`, which no gate sees", gates.kind));
        }
        validate_kinds("handles", self.handles.iter().map(|handles| &handles.kind))?;
        validate_kinds("gates", self.gates.iter().map(|gates| &gates.kind))?;
        validate_kinds("judges", self.judges.iter().map(|judges| &judges.kind))?;
        validate_kinds("reads", self.reads.iter().map(|reads| &reads.kind))?;
        self.reads.iter().try_for_each(Reads::validate)
    }
}

fn validate_kinds<'a>(list: &str, kinds: impl Iterator<Item = &'a Kind>) -> Result<(), String> {
    let kinds: Vec<_> = kinds.collect();
    if kinds.len() > MAX_KINDS {
        return Err(format!("it {list} more than {MAX_KINDS} kinds"));
    }
    for (index, kind) in kinds.iter().enumerate() {
        if is_off_limits(kind) {
            return Err(format!("it {list} {kind}, which no grant covers"));
        }
        if kinds[..index].iter().any(|earlier| earlier.is_version_of(kind)) {
            return Err(format!("it {list} {kind} twice"));
        }
    }
    Ok(())
}

impl Handles {
    /// Describes the annotation and label keys of which an object needs one. `None` if there are
    /// none.
    pub fn filter(&self) -> Option<String> {
        let keys = [("annotation", &self.annotations), ("label", &self.labels)];
        let keys = keys
            .iter()
            .flat_map(|(map, keys)| keys.iter().map(move |key| format!("the {map} {key}")));
        Some(keys.collect::<Vec<_>>().join(" or ")).filter(|text| !text.is_empty())
    }

    /// Whether `object` passes the filter.
    pub fn passes(&self, object: &Outline<'_>) -> bool {
        let is_wanted = (self.annotations.is_empty() && self.labels.is_empty())
            || object.annotation_keys().any(|key| matches_any(&self.annotations, key))
            || object.label_keys().any(|key| matches_any(&self.labels, key));
        is_wanted && !self.skips(object)
    }

    /// The annotations and the labels by which `object` passes the filter.
    pub fn rule_sources(&self, object: &Outline<'_>) -> Vec<RuleSource> {
        let source = |origin: &str, key: &str, value: &str| RuleSource {
            key: key.to_owned(),
            value: printable(value, MAX_RULE_BYTES),
            origin: origin.to_owned(),
        };
        let annotations =
            object.annotation_keys().filter(|key| matches_any(&self.annotations, key));
        let annotations =
            annotations.map(|key| source("the annotation", key, &object.annotation(key)));
        let labels = object.labels().into_iter().filter(|(key, _)| matches_any(&self.labels, key));
        let labels = labels.map(|(key, value)| source("the label", &key, &value));
        annotations.chain(labels).take(MAX_RULES).collect()
    }

    /// The keys in `object` that were probably meant to pass the filter.
    pub fn key_mistakes(&self, object: &Outline<'_>) -> Vec<KeyMistake> {
        // A key with no domain, such as `app`, is too common to mean anything elsewhere.
        let patterns = self.annotations.iter().filter(|pattern| pattern.contains('/'));
        let mut found: Vec<_> =
            patterns.flat_map(|pattern| KeyMistake::find(object, pattern)).collect();
        let is_a_wanted_label =
            |key: &str| matches_any(&self.labels, key) && object.label_keys().any(|own| own == key);
        found.retain(|mistake| !is_a_wanted_label(mistake.key()) && !self.skips(object));
        found
    }

    fn skips(&self, object: &Outline<'_>) -> bool {
        self.skip_controlled && object.is_controlled()
    }
}

fn matches_any(patterns: &[String], key: &str) -> bool {
    patterns.iter().any(|pattern| matches_pattern(pattern, key))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tagwire_core::testing::{deployment, resource};

    use super::*;

    fn parse(patch: &Value) -> Result<Description, String> {
        let mut description =
            json!({"name": "a", "version": "1", "handles": [{"apiVersion": "v1", "kind": "Pod"}]});
        json_patch::merge(&mut description, patch);
        Description::parse(&description.to_string())
    }

    #[test]
    fn an_invalid_description_is_refused() {
        let rollout =
            |version| json!({"apiVersion": format!("argoproj.io/{version}"), "kind": "Rollout"});
        let secret = json!({"apiVersion": "v1", "kind": "Secret"});
        let reads_in = |kind, name| json!({"reads": [{"apiVersion": "v1", "kind": kind, "namespaces": [name]}]});
        for (patch, expected) in [
            (json!({"name": "A b"}), "the name \"A b\""),
            (json!({"version": "1\"}"}), "letters, digits"),
            (json!({"handles": []}), "handles no kind"),
            (json!({"handles": [rollout("v1"), rollout("v2")]}), "Rollout twice"),
            (json!({"handles": [secret]}), "handles v1 Secret, which no grant covers"),
            (json!({"reads": [secret]}), "reads v1 Secret, which no grant covers"),
            (reads_in("Secret", "vault"), "reads v1 Secret, which no grant covers"),
            (reads_in("Pod", "*"), "\"*\", which is not the name of a namespace"),
            (reads_in("Node", "shop"), "cluster-scoped, and so in no `namespaces`"),
            (json!({"grants": [secret]}), "no grant covers v1 Secret"),
            (
                json!({"handles": [{"apiVersion": "v1", "kind": "Pod", "label": []}]}),
                "unknown field `label`",
            ),
            (
                json!({"reads": [{"apiVersion": "v1", "kind": "Pod", "selector": {"a": "b"}}]}),
                "unknown field `a`",
            ),
        ] {
            let error = parse(&patch).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn the_filter_takes_keys_and_prefixes_and_can_skip_controlled_objects() {
        let handles = json!({
            "apiVersion": "v1", "kind": "Pod", "annotations": ["a/b"], "labels": ["c/*"], "skipControlled": true,
        });
        let handles = &parse(&json!({"handles": [handles]})).unwrap().handles[0];
        for (metadata, passes) in [
            (json!({}), false),
            (json!({"annotations": {"a/b": ""}}), true),
            (json!({"annotations": {"a/bc": "", "c/d": ""}}), false),
            (json!({"labels": {"c/d": ""}, "ownerReferences": [{"controller": false}]}), true),
            (json!({"labels": {"c/d": ""}, "ownerReferences": [{}, {"controller": true}]}), false),
        ] {
            let (resource, json) = (resource(true), deployment(&json!({"metadata": metadata})));
            assert_eq!(
                handles.passes(&Outline::parse(&resource, &json).unwrap()),
                passes,
                "{metadata}"
            );
        }
    }
}
