//! What a plugin tells the host about itself.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use crate::Path;

/// An `apiVersion` and a `kind`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Kind {
    pub(crate) api_version: Cow<'static, str>,
    pub(crate) kind: Cow<'static, str>,
}

#[expect(missing_docs, reason = "the names say it all")]
impl Kind {
    pub const CONFIG_MAP: Self = Self::new("v1", "ConfigMap");
    pub const CRON_JOB: Self = Self::new("batch/v1", "CronJob");
    pub const DAEMON_SET: Self = Self::new("apps/v1", "DaemonSet");
    pub const DEPLOYMENT: Self = Self::new("apps/v1", "Deployment");
    pub const JOB: Self = Self::new("batch/v1", "Job");
    pub const NAMESPACE: Self = Self::new("v1", "Namespace");
    pub const POD: Self = Self::new("v1", "Pod");
    pub const REPLICA_SET: Self = Self::new("apps/v1", "ReplicaSet");
    pub const REPLICATION_CONTROLLER: Self = Self::new("v1", "ReplicationController");
    pub const STATEFUL_SET: Self = Self::new("apps/v1", "StatefulSet");
}

impl Kind {
    /// A kind that is known when the plugin is written.
    pub const fn new(api_version: &'static str, kind: &'static str) -> Self {
        Self { api_version: Cow::Borrowed(api_version), kind: Cow::Borrowed(kind) }
    }

    /// A kind that is known only at run time, such as one from the settings or from an object.
    pub fn owned(api_version: String, kind: String) -> Self {
        Self { api_version: api_version.into(), kind: kind.into() }
    }

    /// Such as `apps/v1`.
    pub fn api_version(&self) -> &str {
        &self.api_version
    }

    /// Such as `Deployment`.
    pub fn name(&self) -> &str {
        &self.kind
    }
}

/// What a plugin is, and what it needs from the host.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct Description {
    name: String,
    version: String,
    handles: Vec<Handles>,
    gates: Vec<Handles>,
    // A host from before `health` refuses these two keys.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    judges: Vec<Handles>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    judges_any_kind: bool,
    reads: Vec<Reads>,
    grants: Vec<Grant>,
    notifies: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    queries: Vec<String>,
    starts: Starts,
    converges: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    reuses_instances: bool,
    retry: Retry,
    #[serde(skip_serializing_if = "Option::is_none")]
    off_because: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event_source: Option<String>,
}

impl Description {
    /// `name` is a DNS label, unique among the host's plugins.
    pub fn new(name: &str, version: &str) -> Self {
        Self { name: name.to_owned(), version: version.to_owned(), ..Self::default() }
    }

    /// Adds a kind whose objects the plugin indexes and reacts to.
    pub fn handles(mut self, handles: Handles) -> Self {
        self.handles.push(handles);
        self
    }

    /// Adds a kind whose new images must pass [`Reactor::gate`](crate::Reactor::gate).
    pub fn gates(mut self, gates: Handles) -> Self {
        self.gates.push(gates);
        self
    }

    /// Adds a kind whose updates [`Reactor::health`](crate::Reactor::health) judges.
    pub fn judges(mut self, judges: Handles) -> Self {
        self.judges.push(judges);
        self
    }

    /// Judges the updates of every kind that [`Self::judges`] does not name, too.
    pub fn judges_any_kind(self) -> Self {
        Self { judges_any_kind: true, ..self }
    }

    /// Adds a kind that the plugin reads as an input.
    pub fn reads(mut self, reads: Reads) -> Self {
        self.reads.push(reads);
        self
    }

    /// Adds a grant that the plugin cannot start without.
    pub fn needs(mut self, grant: Grant) -> Self {
        self.grants.push(grant);
        self
    }

    /// Adds an endpoint that the operator must name, for [`Plan::notify`](crate::Plan::notify).
    pub fn notifies(mut self, endpoint: &str) -> Self {
        self.notifies.push(endpoint.to_owned());
        self
    }

    /// Adds an endpoint that the operator must name and let it read, for
    /// [`Inputs::http_get`](crate::Inputs::http_get).
    pub fn queries(mut self, endpoint: &str) -> Self {
        self.queries.push(endpoint.to_owned());
        self
    }

    /// Adds what [`OncePerImage`](crate::OncePerImage) needs.
    pub fn runs_jobs(self) -> Self {
        let own_jobs = Reads::labelled(Kind::JOB, &crate::job::label(&self.name));
        self.reads(own_jobs).needs(Grant::on(Kind::JOB).verbs([Verb::Create]))
    }

    /// Sets when the plugin runs, unless the operator enables or disables it.
    pub fn starts(self, starts: Starts) -> Self {
        Self { starts, ..self }
    }

    /// Keeps the plugin from starting, for a reason that the host logs.
    pub fn off_because(self, reason: &str) -> Self {
        Self { off_because: Some(reason.to_owned()), ..self }
    }

    /// Promises that nothing is left to do once a plan has been applied. The host then does not
    /// call the plugin again for the plugin's own write.
    pub fn converges(self) -> Self {
        Self { converges: true, ..self }
    }

    /// Lets a call run in an instance that has served the same namespace, which is much cheaper.
    /// Whatever an earlier call has left in a `static` may then be there.
    pub fn reuses_instances(self) -> Self {
        Self { reuses_instances: true, ..self }
    }

    /// Chooses the back-off after failures.
    pub fn retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    /// Sets the `source.component` of the plugin's Events, which is otherwise `tagwire`.
    pub fn event_source(self, component: &str) -> Self {
        Self { event_source: Some(component.to_owned()), ..self }
    }
}

/// When a plugin runs, unless `enabled` in its `NAME.yaml` says otherwise.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Starts {
    /// On every cluster.
    #[default]
    Always,
    /// Except on OpenShift, whose own controllers do the same job.
    UnlessOpenshift,
    /// Except on OpenShift, even if it is enabled there.
    NeverOnOpenshift,
    /// Only if the operator enables it.
    WhenEnabled,
}

/// The back-off after retryable failures.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Retry {
    /// 1 s, doubling to 30 s.
    #[default]
    Steady,
    /// 5 ms, doubling to 1000 s, with a limit of 10 retries a second for the whole plugin.
    Eager,
}

/// A kind that a plugin reacts to, gates or judges, with a filter that the host applies before
/// any call.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct Handles {
    #[serde(flatten)]
    kind: Kind,
    annotations: Vec<String>,
    labels: Vec<String>,
    skip_controlled: bool,
    status: bool,
    read_only: bool,
}

impl Handles {
    /// Every object of this kind, without its `status`.
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            annotations: vec![],
            labels: vec![],
            skip_controlled: false,
            status: false,
            read_only: false,
        }
    }

    /// Selects only objects that have this annotation, or any other annotation or label in the
    /// filter. A final `*` makes the key a prefix.
    pub fn annotated(mut self, key: &str) -> Self {
        self.annotations.push(key.to_owned());
        self
    }

    /// Selects only objects that have this label, or any other label or annotation in the filter. A
    /// final `*` makes the key a prefix.
    pub fn labelled(mut self, key: &str) -> Self {
        self.labels.push(key.to_owned());
        self
    }

    /// Skips the objects that have a controller among their owner references.
    pub fn skip_controlled(self) -> Self {
        Self { skip_controlled: true, ..self }
    }

    /// Includes each object's `status`. The plugin is then called for each change to the status,
    /// and a write succeeds only if the status has not changed either.
    pub fn with_status(self) -> Self {
        Self { status: true, ..self }
    }

    /// Declares that the plugin changes at most the objects' `status`, so the host needs no
    /// permission to write the rest.
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }
}

/// A kind that a plugin reads through [`Inputs`](crate::Inputs).
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct Reads {
    #[serde(flatten)]
    kind: Kind,
    selector: Value,
    watch: bool,
    // Earlier hosts refuse these two keys.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    namespaces: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    cluster_scoped: bool,
}

impl Reads {
    /// The host watches and caches every object that matches a Kubernetes label selector, so make
    /// the selector narrow.
    pub fn matching(kind: Kind, selector: Value) -> Self {
        Self { kind, selector, watch: true, namespaces: vec![], cluster_scoped: false }
    }

    /// The host watches and caches the objects that have this label, whatever its value.
    pub fn labelled(kind: Kind, key: &str) -> Self {
        Self::matching(kind, json!({"matchExpressions": [{"key": key, "operator": "Exists"}]}))
    }

    /// The host caches nothing, and gets the object from the API server at each read by name. A
    /// change to the object causes no reconcile. Only [`Reactor::health`](crate::Reactor::health)
    /// can list such objects, and it gets the 100 newest.
    pub fn on_demand(kind: Kind) -> Self {
        Self { watch: false, ..Self::matching(kind, json!({})) }
    }

    /// Adds a namespace for [`Inputs::object_in`](crate::Inputs::object_in) and
    /// [`Inputs::objects_in`](crate::Inputs::objects_in). The operator must grant it.
    pub fn also_in(mut self, namespace: &str) -> Self {
        self.namespaces.push(namespace.to_owned());
        self
    }

    /// Says that the kind is cluster-scoped. Kubernetes' own kinds do not need this.
    pub fn cluster_scoped(self) -> Self {
        Self { cluster_scoped: true, ..self }
    }
}

/// A permission, beyond the defaults, that a plugin's plans need for one kind.
#[derive(Clone, Debug, Serialize)]
#[must_use]
pub struct Grant {
    #[serde(flatten)]
    kind: Kind,
    verbs: Vec<Verb>,
    fields: Vec<Path>,
    post: Vec<String>,
}

impl Grant {
    /// A grant on `kind` that allows nothing yet.
    pub fn on(kind: Kind) -> Self {
        Self { kind, verbs: vec![], fields: vec![], post: vec![] }
    }

    /// Allows these verbs on other objects of this kind.
    pub fn verbs(mut self, verbs: impl IntoIterator<Item = Verb>) -> Self {
        self.verbs.extend(verbs);
        self
    }

    /// Allows changing a field of the reconciled object, and everything below that field. A key of
    /// `*` matches any one key.
    pub fn field(mut self, path: Path) -> Self {
        self.fields.push(path);
        self
    }

    /// Allows posting to a subresource of the reconciled object.
    pub fn post(mut self, subresource: &str) -> Self {
        self.post.push(subresource.to_owned());
        self
    }
}

/// What a plan does to another object.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verb {
    /// [`Plan::create`](crate::Plan::create).
    Create,
    /// [`Plan::patch`](crate::Plan::patch).
    Patch,
    /// [`Plan::delete`](crate::Plan::delete).
    Delete,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_judge_has_the_keys_that_earlier_hosts_refuse() {
        let plain = Description::new("plain", "1");
        let keys = |description: Description| {
            ["judges", "judgesAnyKind"].map(|key| json!(description).get(key).is_some())
        };
        assert_eq!(keys(plain.clone().judges(Handles::new(Kind::POD))), [true, false]);
        assert_eq!(keys(plain.clone().judges_any_kind()), [false, true]);
        assert_eq!(keys(plain), [false, false]);
    }
}
