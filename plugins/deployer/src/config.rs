//! The DeploymentConfig that a rollout carries in an annotation.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use tagwire_sdk::{Kind, Value, decode, serde_json};

use crate::{keys::ENCODED_CONFIG, pod::Variable};

pub const DEPLOYMENT_CONFIG: Kind = Kind::new("apps.openshift.io/v1", "DeploymentConfig");
const DEFAULT_TIMEOUT_SECONDS: i64 = 600;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Config {
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub name: String,
    pub uid: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    /// A test rollout is scaled to zero when it ends.
    pub test: bool,
    pub strategy: Strategy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    r#type: String,
    rolling_params: Timeout,
    recreate_params: Timeout,
    pub custom_params: Custom,
    pub active_deadline_seconds: Option<i64>,
    pub resources: Value,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Timeout {
    timeout_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Custom {
    pub image: String,
    pub command: Vec<String>,
    pub environment: Vec<Variable>,
}

impl Config {
    pub fn decode(encoded: Option<&str>) -> Result<Self, String> {
        let encoded =
            encoded.ok_or_else(|| format!("the annotation {ENCODED_CONFIG} is missing"))?;
        let config: Value = serde_json::from_str(encoded)
            .map_err(|error| format!("{ENCODED_CONFIG} is not valid JSON: {error}"))?;
        if config["kind"] != DEPLOYMENT_CONFIG.name() {
            return Err(format!("{ENCODED_CONFIG} does not hold a DeploymentConfig"));
        }
        Ok(decode(&config, ENCODED_CONFIG)?)
    }
}

impl Strategy {
    /// How long a rollout may go without a deployer pod, if there is a limit.
    pub fn timeout(&self) -> Option<Duration> {
        let seconds = match self.r#type.as_str() {
            "Rolling" | "" => self.rolling_params.timeout_seconds,
            "Recreate" => self.recreate_params.timeout_seconds,
            _ => None,
        };
        let seconds = u64::try_from(seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS)).ok()?;
        (seconds > 0).then(|| Duration::from_secs(seconds))
    }
}
