//! Runs the `tagwire` binary against a local cluster, as an operator would.

mod browser;
mod crowded_registry;
mod guests;
mod host;
mod namespace;
mod page;
mod pod_statuses;

pub mod manifests;

use std::{fs, net::TcpListener, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tagwire_cluster::{Api, ControlPlane, wait_for};

pub use crate::{
    browser::Browser,
    crowded_registry::CrowdedRegistry,
    guests::{build_guest, workspace},
    host::{Host, sum_of},
    namespace::Namespace,
    page::Page,
    pod_statuses::{PodState, PodStatuses},
};

/// A cluster, a plugins directory and the binary to run.
#[derive(Debug)]
pub struct Rig {
    /// The cluster, as its administrator.
    pub api: Api,
    /// How [`Self::command`] reaches the cluster.
    pub kubeconfig: PathBuf,
    /// The directory for `--plugins`.
    pub plugins: PathBuf,
    /// The directory for `--cache-dir`.
    pub cache: PathBuf,
    binary: PathBuf,
    scratch: PathBuf,
}

impl Rig {
    /// Sets up an empty plugins directory, which is removed with the control plane.
    pub fn new(plane: &ControlPlane, binary: impl Into<PathBuf>) -> Result<Self> {
        let scratch = plane.dir().to_owned();
        let (plugins, cache) = (scratch.join("plugins"), scratch.join("cache"));
        fs::create_dir(&plugins)?;
        let kubeconfig = plane.kubeconfig().to_owned();
        Ok(Self { api: plane.api(), kubeconfig, plugins, cache, binary: binary.into(), scratch })
    }

    /// Creates a namespace.
    pub fn namespace(&self, name: &str) -> Result<Namespace> {
        self.api.create("/api/v1/namespaces", &json!({"metadata": {"name": name}}))?;
        Ok(Namespace::new(self.api.clone(), name))
    }

    /// Installs what `tagwire crds` prints.
    pub fn install_own_crds(&self) -> Result<()> {
        let output = Command::new(&self.binary).arg("crds").output()?;
        ensure!(
            output.status.success(),
            "tagwire crds: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        let crds: Vec<Value> = serde_saphyr::from_slice_multiple(&output.stdout)?;
        let (crds, policies): (Vec<_>, Vec<_>) =
            crds.iter().partition(|object| object["kind"] == "CustomResourceDefinition");
        for policy in policies {
            let is_binding = policy["kind"] == "ValidatingAdmissionPolicyBinding";
            let plural = if is_binding {
                "validatingadmissionpolicybindings"
            } else {
                "validatingadmissionpolicies"
            };
            self.api.create(&format!("/apis/admissionregistration.k8s.io/v1/{plural}"), policy)?;
        }
        crds.into_iter().try_for_each(|crd| self.install_crd(crd))
    }

    /// Installs a CRD and waits until discovery lists it.
    pub fn install_crd(&self, crd: &Value) -> Result<()> {
        self.api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)?;
        let text =
            |pointer| crd.pointer(pointer).and_then(Value::as_str).context("an incomplete CRD");
        let group = format!("/apis/{}/{}", text("/spec/group")?, text("/spec/versions/0/name")?);
        let plural = text("/spec/names/plural")?;
        wait_for("a CRD to be served", || {
            self.api.get(&format!("{group}/{plural}")).ok()?;
            self.api.get(&group).ok()?["resources"]
                .as_array()?
                .iter()
                .any(|entry| entry["name"] == plural)
                .then_some(())
        })
    }

    /// Makes every update of a Deployment in `namespace` wait 10 s for an admission webhook, and fail.
    /// The webhook is the returned socket, which accepts nothing.
    pub fn hang_updates_in(&self, namespace: &str) -> Result<TcpListener> {
        let socket = TcpListener::bind("127.0.0.1:0")?;
        let webhook = json!({
            "name": "hanging.example.com",
            "clientConfig": {"url": format!("https://{}/", socket.local_addr()?)},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{"operations": ["UPDATE"], "apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"]}],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        });
        let configuration = json!({"metadata": {"name": "hanging"}, "webhooks": [webhook]});
        self.api.create(
            "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
            &configuration,
        )?;
        Ok(socket)
    }

    /// Puts a file into the plugins directory, by a rename.
    pub fn drop_in(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let staged = self.scratch.join("staged");
        fs::write(&staged, content)?;
        Ok(fs::rename(staged, self.plugins.join(name))?)
    }

    /// `tagwire` with `arguments`, for this rig's cluster.
    pub fn tagwire(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command
            .args(arguments)
            .arg("--kubeconfig")
            .arg(&self.kubeconfig)
            .current_dir(&self.scratch);
        command
    }

    /// `tagwire run` for this rig, with `flags` added.
    pub fn command(&self, flags: &[&str]) -> Command {
        let mut command = self.tagwire(&["run", "--listen=127.0.0.1:0", "--log-format=json"]);
        command.args(flags).arg("--plugins").arg(&self.plugins).arg("--cache-dir").arg(&self.cache);
        command
    }

    /// Starts a host, without waiting for it to be ready.
    pub fn spawn(&self, flags: &[&str]) -> Result<Host> {
        self.launch(self.command(flags))
    }

    /// The same, from a [`Self::command`] that has been adjusted.
    pub fn launch(&self, command: Command) -> Result<Host> {
        Host::spawn(command, &self.scratch)
    }

    /// Starts the `tagwire ui` in `command`, on a port of its own and with no browser.
    pub fn serve_page(&self, command: Command) -> Result<Page> {
        Page::start(command, &self.scratch)
    }

    /// Starts a host and waits until it is ready.
    pub fn start(&self, flags: &[&str]) -> Result<Host> {
        let host = self.spawn(flags)?;
        host.wait_until_ready()?;
        Ok(host)
    }
}
