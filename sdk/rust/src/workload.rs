//! The kinds that have a pod template.

use std::borrow::Cow;

use serde::Deserialize;

use crate::{Error, Handles, Kind, Object, Path, PodSpec, Result};

/// A kind that holds a pod spec. In a plugin's settings it reads as
/// `{apiVersion, kind, podSpec}`, where `podSpec` is a dotted path that may be left out.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WorkloadKind {
    api_version: Cow<'static, str>,
    kind: Cow<'static, str>,
    pod_spec: Option<String>,
}

impl WorkloadKind {
    /// A kind with its pod spec in the usual place.
    pub fn new(kind: Kind) -> Self {
        Self { api_version: kind.api_version, kind: kind.kind, pod_spec: None }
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
        Kind { api_version: self.api_version.clone(), kind: self.kind.clone() }
    }

    /// Where its pod spec is, as keys joined by dots.
    pub fn pod_spec(&self) -> &str {
        match (&self.pod_spec, &*self.api_version, &*self.kind) {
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

    /// Handles this kind, except for objects that a controller creates from a template. Those
    /// inherit their owner's annotations, and changing one would rewrite rollout history.
    pub fn handles(&self) -> Handles {
        let kind = self.kind();
        let created_by_controllers =
            [Kind::REPLICA_SET, Kind::REPLICATION_CONTROLLER, Kind::JOB, Kind::POD];
        if created_by_controllers.contains(&kind) {
            Handles::new(kind).skip_controlled()
        } else {
            Handles::new(kind)
        }
    }
}

/// The kinds that a plugin handles: its own, and more from its settings.
#[derive(Clone, Debug)]
pub struct Workloads(Vec<WorkloadKind>);

impl Workloads {
    /// Combines the two lists. A kind in `extra` replaces the same kind in `own`. A Job in `extra`
    /// is an error, because its pod template cannot be changed.
    pub fn new(
        own: impl IntoIterator<Item = WorkloadKind>,
        extra: &[WorkloadKind],
    ) -> Result<Self> {
        let is_listed = |kind: Kind| extra.iter().any(|extra| extra.kind() == kind);
        if is_listed(Kind::JOB) {
            return Err(Error::permanent(
                "the settings list Job, whose pod template is immutable; remove it",
            ));
        }
        Ok(Self(
            extra
                .iter()
                .cloned()
                .chain(own.into_iter().filter(|own| !is_listed(own.kind())))
                .collect(),
        ))
    }

    /// [`WorkloadKind::handles`] for each.
    pub fn handles(&self) -> impl Iterator<Item = Handles> {
        self.0.iter().map(WorkloadKind::handles)
    }

    /// All the kinds.
    pub fn kinds(&self) -> &[WorkloadKind] {
        &self.0
    }

    /// The entry for the kind of `object`.
    pub fn kind_of(&self, object: &Object) -> Option<&WorkloadKind> {
        let wanted = object.type_meta();
        self.0.iter().find(|own| (&*own.api_version, &*own.kind) == wanted)
    }

    /// The pod spec of `object`, wherever its kind keeps that.
    pub fn pod_spec<'a>(&self, object: &'a Object) -> Option<PodSpec<'a>> {
        object.pod_spec_at(self.kind_of(object)?.pod_spec_path())
    }
}
