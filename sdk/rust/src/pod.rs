//! Pod templates, and the kinds that have them.

use serde::Deserialize;
use serde_json::Value;

use crate::{Handles, Kind, Path};

/// A pod spec inside an object.
#[derive(Clone, Debug)]
pub struct PodSpec<'a> {
    path: Path,
    value: &'a Value,
}

impl<'a> PodSpec<'a> {
    pub(crate) fn new(path: Path, value: &'a Value) -> Self {
        Self { path, value }
    }

    /// Its JSON.
    pub fn value(&self) -> &'a Value {
        self.value
    }

    /// All of its containers, init containers first.
    pub fn containers(&self) -> Vec<Container<'a>> {
        let lists = [("initContainers", true), ("containers", false)];
        let containers = lists.into_iter().flat_map(|(list, is_init)| {
            let entries = self.value[list].as_array().into_iter().flatten().enumerate();
            entries.filter(|(_, entry)| entry.is_object()).map(move |(index, entry)| Container {
                name: entry["name"].as_str().unwrap_or_default(),
                image: entry["image"].as_str().unwrap_or_default(),
                is_init,
                index,
                image_path: self.path.join(list).join(index).join("image"),
            })
        });
        containers.collect()
    }

    /// The container or init container with this name.
    pub fn container(&self, name: &str) -> Option<Container<'a>> {
        self.containers().into_iter().find(|container| container.name == name)
    }
}

/// A container or an init container.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Container<'a> {
    /// Its name. Some custom kinds allow an empty one.
    pub name: &'a str,
    /// Its image, which may be a blank placeholder.
    pub image: &'a str,
    /// Whether it is an init container.
    pub is_init: bool,
    /// Its position in its own list.
    pub index: usize,
    /// Where its image is, for [`Plan::set_image`](crate::Plan::set_image).
    pub image_path: Path,
}

/// A kind that holds a pod spec. In a plugin's settings it reads as
/// `{apiVersion, kind, podSpec}`, where `podSpec` is a dotted path that may be left out.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WorkloadKind {
    api_version: String,
    kind: String,
    pod_spec: Option<String>,
}

impl WorkloadKind {
    /// A kind with its pod spec in the usual place.
    #[expect(clippy::needless_pass_by_value, reason = "most kinds are constants")]
    pub fn new(kind: Kind) -> Self {
        Self {
            api_version: kind.api_version().to_owned(),
            kind: kind.name().to_owned(),
            pod_spec: None,
        }
    }

    /// Kubernetes' own workloads whose pod template can be changed.
    pub fn built_in() -> Vec<Self> {
        let kinds = [
            Kind::DEPLOYMENT,
            Kind::STATEFUL_SET,
            Kind::DAEMON_SET,
            Kind::CRON_JOB,
            Kind::REPLICA_SET,
            Kind::REPLICATION_CONTROLLER,
        ];
        kinds.into_iter().map(Self::new).collect()
    }

    /// The kind.
    pub fn kind(&self) -> Kind {
        Kind::owned(self.api_version.clone(), self.kind.clone())
    }

    /// Where its pod spec is, as keys joined by dots.
    pub fn pod_spec(&self) -> &str {
        match (&self.pod_spec, self.api_version.as_str(), self.kind.as_str()) {
            (Some(path), ..) => path,
            (None, "batch/v1", "CronJob") => "spec.jobTemplate.spec.template.spec",
            (None, "v1", "Pod") => "spec",
            (None, "v1", "PodTemplate") => "template.spec",
            _ => "spec.template.spec",
        }
    }

    /// Where its pod spec is.
    pub fn pod_spec_path(&self) -> Path {
        Path::dotted(self.pod_spec())
    }

    /// Handles this kind, apart from the copies that a controller stamps out from a template.
    /// Those inherit their owner's annotations, and changing one would rewrite rollout history.
    pub fn handles(&self) -> Handles {
        let kind = self.kind();
        let stamped = [Kind::REPLICA_SET, Kind::REPLICATION_CONTROLLER, Kind::JOB, Kind::POD];
        if stamped.contains(&kind) {
            Handles::new(kind).skip_controlled()
        } else {
            Handles::new(kind)
        }
    }
}
