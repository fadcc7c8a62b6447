//! A config's automatic triggers, in today's form and in the one from 2015.
//!
//! OpenShift's API server fills in defaults and refuses bad triggers. A CRD does neither, so both
//! happen here.

use std::fmt::Display;

use serde::Deserialize;
use tagwire_sdk::{Object, Path, StreamTag, Value, decode};

/// An automatic image change trigger.
pub struct Trigger {
    /// Its position in `spec.triggers`.
    pub index: usize,
    pub source: StreamTag,
    pub containers: Vec<String>,
    /// Empty until it first fires.
    pub last_image: String,
    pub form: Form,
}

pub enum Form {
    Current,
    /// It has a `tag` of its own, or a `repositoryName`, which may be empty.
    Legacy {
        repository_name: String,
    },
}

/// What a config's `spec.triggers` amount to.
#[derive(Default)]
pub struct Reading {
    /// Empty if the config is to be left alone.
    pub triggers: Vec<Trigger>,
    pub faults: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Params {
    automatic: bool,
    container_names: Vec<String>,
    from: Source,
    last_triggered_image: String,
    tag: String,
    repository_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Source {
    kind: String,
    name: String,
    namespace: String,
}

pub fn last_image_path(index: impl Display) -> Path {
    Path::dotted("spec.triggers").join(index).join("imageChangeParams").join("lastTriggeredImage")
}

impl Reading {
    pub fn of(config: &Object) -> Self {
        Self::try_of(config).unwrap_or_else(|fault| Self {
            triggers: Vec::new(),
            // It might be one that the first firing has to wait for.
            faults: vec![format!("{fault}; no trigger fires until this is mended")],
        })
    }

    fn try_of(config: &Object) -> Result<Self, String> {
        let entries: Vec<Value> = decode(&config["spec"]["triggers"], "spec.triggers")?;
        let containers = config.pod_spec().map(|pod| pod.containers()).unwrap_or_default();
        let existing: Vec<_> = containers.iter().map(|container| container.name).collect();
        let exists = |name: &String| existing.contains(&name.as_str());

        let mut reading = Self::default();
        for (index, entry) in entries.iter().enumerate() {
            let place = format!("spec.triggers[{index}].imageChangeParams");
            let params: Params = decode(&entry["imageChangeParams"], &place)?;
            if !params.automatic {
                continue;
            }
            let names = &params.container_names;
            if names.is_empty() || !names.iter().all(exists) {
                reading.faults.push(format!(
                    "{place}: containerNames is {names:?}; choose from {existing:?}"
                ));
            }
            match Trigger::new(index, params) {
                Ok(trigger) => reading.triggers.push(trigger),
                Err(fault) => reading.faults.push(format!("{place}: {fault}")),
            }
        }
        if !reading.triggers.iter().flat_map(|trigger| &trigger.containers).any(exists) {
            reading.triggers.clear();
        }
        Ok(reading)
    }
}

impl Trigger {
    fn new(index: usize, params: Params) -> Result<Self, String> {
        let Params { from, tag, repository_name, .. } = params;
        let source = match (from.kind.as_str(), from.name.as_str()) {
            (_, "") if repository_name.is_empty() => {
                return Err("it follows nothing; set from.name to STREAM:TAG".into());
            }
            (_, "") => StreamTag::in_repository(&repository_name, &tag),
            ("" | "ImageStreamTag" | "ImageStream" | "ImageRepository", name) => {
                let name =
                    if name.contains(':') { name.to_owned() } else { format!("{name}:{tag}") };
                StreamTag::new(&name).in_namespace(&from.namespace)
            }
            (kind, _) => {
                return Err(format!(
                    "from.kind is {kind:?}; only \"ImageStreamTag\" can be followed"
                ));
            }
        };
        let is_current = from.name.contains(':') || (tag.is_empty() && repository_name.is_empty());
        Ok(Self {
            index,
            source,
            containers: params.container_names,
            last_image: params.last_triggered_image,
            form: if is_current { Form::Current } else { Form::Legacy { repository_name } },
        })
    }
}
