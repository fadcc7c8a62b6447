//! Asking for a rollout by raising `status.latestVersion`, exactly once for each firing.
//!
//! The images and the status are two writes, and the host can die between them. So the first also
//! records the version that the second is to set. The rollout is owed for as long as the status is
//! behind that record, whoever comes to read it.

use serde::{Deserialize, Serialize};
use tagwire_sdk::{Object, Path, Plan, Result, Value, decode, json, report, serde_json};

use crate::firing::Firing;

pub const VERSION: &str = "status.latestVersion";
pub const DETAILS: &str = "status.details";
const RECORD: &str = "deployment-config.plugin.tagwire.dev/rollout";

/// A config can stay paused through any number of firings, and an annotation cannot grow for ever.
const MAX_CAUSES: usize = 32;

#[derive(Serialize, Deserialize)]
struct Record {
    /// An exported config takes the record along, and its copy owes nothing.
    uid: String,
    version: u64,
    causes: Vec<Value>,
}

pub fn is_owed(config: &Object) -> bool {
    latest_version(config).is_ok_and(|latest| owed(config, latest).is_some())
}

pub fn request(config: &Object, firing: Firing, plan: &mut Plan) -> Result<()> {
    let latest = latest_version(config)?;
    let mut record = owed(config, latest);
    if firing.has_fired {
        let next = || Record {
            uid: config.uid().to_owned(),
            version: latest.saturating_add(1),
            causes: Vec::new(),
        };
        let record = record.get_or_insert_with(next);
        for cause in firing.causes {
            if !record.causes.contains(&cause) {
                record.causes.push(cause);
            }
        }
        record.causes.drain(..record.causes.len().saturating_sub(MAX_CAUSES));
        plan.set_field(&Path::annotation(RECORD), serde_json::to_string(record)?);
    }

    let Some(Record { version, causes, .. }) = record else { return Ok(()) };
    if config["spec"]["paused"] == true {
        report::waiting("the rollout waits until spec.paused is lifted");
    } else if firing.leaves_a_blank {
        report::waiting("the rollout waits until every container has an image");
    } else {
        plan.set_field(&Path::dotted(VERSION), version);
        plan.set_field(
            &Path::dotted(DETAILS),
            json!({"message": "image change", "causes": causes}),
        );
    }
    Ok(())
}

fn latest_version(config: &Object) -> Result<u64> {
    decode(&config["status"]["latestVersion"], VERSION)
}

fn owed(config: &Object, latest: u64) -> Option<Record> {
    let record: Record = serde_json::from_str(config.annotation(RECORD)?).ok()?;
    (record.uid == config.uid() && record.version > latest).then_some(record)
}
