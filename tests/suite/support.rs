//! What the tests share.

mod cosign;
mod desk;
mod fleet;
mod front;
mod instantiate;
mod offline;
mod probe;
mod repository;
mod sigstore;
mod stand_in;

pub mod conformance;
pub mod nodes;
pub mod openshift;

use std::{
    ops::Deref,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use axum::Router;
use serde_json::{Value, json};
use tagwire_cluster::{ControlPlane, wait_for};
use tagwire_rig::{Namespace, Rig, sum_of};

pub use self::{
    cosign::{Layout, Signing, signature_tag},
    desk::{Desk, Ran, has_programs},
    fleet::{Fleet, holders, pinned, wait_for_all, wait_for_phase, wait_until_available},
    front::Front,
    instantiate::{Fault, Instantiate},
    offline::{Offline, Outcome, digest_of},
    probe::{PROBE, numbered, probe_config, scripted},
    repository::{Repository, Tool},
    sigstore::Sigstore,
    stand_in::{Reply, Seen, StandIn},
};

pub const TAGWIRE: &str = env!("CARGO_BIN_EXE_tagwire");

/// Shared by all tests, so that each component is compiled once.
pub fn compile_cache() -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("cache")
}

/// Runs a command of `tagwire` with this kubeconfig.
pub fn run_as(kubeconfig: &Path, arguments: &[&str]) -> Ran {
    Ran::of(&mut command_as(kubeconfig, arguments))
}

/// The command for that. It does not take a controller on an overloaded machine for one that is down.
pub fn command_as(kubeconfig: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(TAGWIRE);
    command
        .args(arguments)
        .arg("--kubeconfig")
        .arg(kubeconfig)
        .env("TAGWIRE_ANSWER_TIMEOUT", "24s");
    command
}

/// A control plane of the test's own, with the namespace `shop`.
pub struct World {
    pub rig: Rig,
    pub shop: Namespace,
    pub plane: ControlPlane,
}

impl World {
    /// With the ImageStream CRD.
    pub fn new() -> Result<Self> {
        let world = Self::bare(&[])?;
        world.install_own_crds()?;
        Ok(world)
    }

    pub fn bare(api_server_flags: &[&str]) -> Result<Self> {
        let plane = ControlPlane::start_with(api_server_flags)?;
        let mut rig = Rig::new(&plane, TAGWIRE)?;
        rig.cache = compile_cache();
        Ok(Self { shop: rig.namespace("shop")?, rig, plane })
    }

    /// Makes the hosts that start from now on reach the API server through a [`Front`].
    pub fn behind_a_front(&mut self) -> Result<Front> {
        self.behind_a_front_with(Router::new())
    }

    /// The same, with `stand_ins` served in place of the API server's own routes.
    pub fn behind_a_front_with(&mut self, stand_ins: Router) -> Result<Front> {
        let front = Front::start(&self.plane, stand_ins)?;
        front.kubeconfig.clone_into(&mut self.rig.kubeconfig);
        Ok(front)
    }

    /// Binds this ClusterRole to the one user who has no other rights, and returns their kubeconfig.
    pub fn user_with(&self, role: &Value) -> Result<PathBuf> {
        let (rbac, name) = ("/apis/rbac.authorization.k8s.io/v1", &role["metadata"]["name"]);
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "User", "name": "tagwire"}],
        });
        self.api.create(&format!("{rbac}/clusterroles"), role)?;
        self.api.create(&format!("{rbac}/clusterrolebindings"), &binding)?;
        Ok(self.plane.kubeconfig_for("tagwire"))
    }

    /// The kubeconfig of a user who may see the Deployments of `namespace`, and nothing else.
    pub fn tenant_of(&self, namespace: &str) -> Result<PathBuf> {
        let rule = |group, resources: &[&str], verbs: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
        let rules = [
            rule("apps", &["deployments"], &["get", "list"]),
            rule("", &["events"], &["list"]),
            rule("tagwire.dev", &["inquiries"], &["create", "get", "delete"]),
            rule("tagwire.dev", &["imagerollouts", "directives"], &["list"]),
        ];
        let rbac = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}");
        let binding = json!({
            "metadata": {"name": "tenant"},
            "roleRef": {"kind": "Role", "name": "tenant"},
            "subjects": [{"kind": "User", "name": "tagwire"}],
        });
        self.api.create(
            &format!("{rbac}/roles"),
            &json!({"metadata": {"name": "tenant"}, "rules": rules}),
        )?;
        self.api.create(&format!("{rbac}/rolebindings"), &binding)?;
        let kubeconfig = self.plane.kubeconfig_for("tagwire");
        let has_rights =
            || run_as(&kubeconfig, &["rollout", "status", "-n", namespace, "-ojson"]).code == 0;
        wait_for("the tenant's rights", || has_rights().then_some(()))?;
        Ok(kubeconfig)
    }

    /// Runs a command of `tagwire` as the cluster's administrator.
    pub fn run(&self, arguments: &[&str]) -> Ran {
        run_as(self.plane.kubeconfig(), arguments)
    }

    /// How many requests of this verb the API server itself has counted for a resource.
    pub fn served(&self, verb: &str, resource: &str) -> Result<u64> {
        let labels = [format!("verb=\"{verb}\""), format!(",resource=\"{resource}\"")];
        Ok(sum_of(
            &self.api.text("/metrics")?,
            "apiserver_request_total",
            &[&labels[0], &labels[1]],
        ))
    }
}

impl Deref for World {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}
