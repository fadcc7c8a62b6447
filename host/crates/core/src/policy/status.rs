//! The status of a policy, which each shard adds its count to.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Policy;

/// Whether tagwire understands a policy, and how many objects it matches.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    /// The generation of the spec that this describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// How many of the objects that a plugin follows it matches.
    #[serde(default)]
    pub matched: u32,
    /// That number for each shard.
    #[serde(default)]
    pub shards: BTreeMap<String, u32>,
    /// The condition `Ready`, which is false if the policy cannot be understood.
    #[serde(default)]
    pub conditions: Vec<Condition>,
}

/// A condition, in Kubernetes' usual form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    reason: String,
    message: String,
    observed_generation: i64,
    #[schemars(with = "String", extend("format" = "date-time"))]
    last_transition_time: Timestamp,
}

impl Policy {
    /// Its status, given that it matches `count` objects of `shard`. `unusable` says why an endpoint in
    /// its `notify` will get nothing, if one will.
    pub fn status_with(
        &self,
        shard: &str,
        count: usize,
        unusable: Option<String>,
        now: Timestamp,
    ) -> PolicyStatus {
        let (old, observed_generation) = (&self.status, self.version.1);
        let mut shards = old.shards.clone();
        // A shard that no longer exists is thus dropped at the next change of the spec.
        shards.retain(|_, _| old.observed_generation == observed_generation);
        shards.insert(shard.to_owned(), count.try_into().unwrap_or(u32::MAX));
        let matched = shards.values().fold(0_u32, |sum, count| sum.saturating_add(*count));

        let (status, reason, message) = match &self.error {
            Some(error) => {
                ("False", "Invalid", format!("{error}; the objects that it may match are held"))
            }
            None if let Some(cause) = unusable => ("True", "UnknownEndpoint", cause),
            None if matched == 0 => {
                ("True", "NothingMatched", "it matches no object that a plugin follows".into())
            }
            None => ("True", "Valid", String::new()),
        };
        let unchanged = old.conditions.first().filter(|old| old.status == status);
        let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
        let ready = Condition {
            kind: "Ready".into(),
            status: status.into(),
            reason: reason.into(),
            message,
            observed_generation,
            last_transition_time: unchanged.map_or(now, |old| old.last_transition_time),
        };
        PolicyStatus { observed_generation, matched, shards, conditions: vec![ready] }
    }
}
