//! etcd and kube-apiserver, run together.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::credentials::{self, ADMIN, Credentials};
use crate::etcd::Etcd;
use crate::port::Port;
use crate::scratch::Scratch;
use crate::{Api, Process, Program, Programs};

const API_SERVER_FLAGS: [&str; 6] = [
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    // The endpoints of the `kubernetes` service cannot be on loopback.
    "--endpoint-reconciler-type=none",
    "--authorization-mode=RBAC",
    "--service-cluster-ip-range=10.96.0.0/16",
    "--service-account-issuer=https://kubernetes.default.svc",
];

/// Gives pods their service account's token. It is off by default, or pods would wait for a
/// `default` account, which only the controller manager creates.
pub(crate) const WITH_TOKENS: &str = "--enable-admission-plugins=ServiceAccount";

/// A real API server on 127.0.0.1, with RBAC and its own etcd.
///
/// No controllers run: a Deployment gets no pods, nothing collects garbage, and a deleted namespace
/// stays. Any number of control planes can run at once, and one can be shared from a `static`.
pub struct ControlPlane {
    // Fields drop in this order: the server before its store, and the folder last.
    api_server: Mutex<Option<Process>>,
    etcd: Etcd,
    api_server_program: PathBuf,
    extra_flags: Vec<String>,
    port: Port,
    credentials: Credentials,
    api: Api,
    kubeconfig: PathBuf,
    scratch: Scratch,
}

impl ControlPlane {
    /// Starts a control plane and waits until it is ready.
    pub fn start() -> Result<Self> {
        Self::start_with(&[])
    }

    /// Starts the real controllers of Deployments, ReplicaSets and StatefulSets, which run until the
    /// result is dropped. Their pods stay pending, since there is no node.
    pub fn start_workload_controllers(&self) -> Result<Process> {
        let controllers = "--controllers=deployment,replicaset,statefulset";
        let pace = ["--kube-api-qps=1000", "--kube-api-burst=1000"];
        self.start_component(Program::ControllerManager, &[controllers, pace[0], pace[1]])
    }

    pub(crate) fn start_component(&self, program: Program, flags: &[&str]) -> Result<Process> {
        let mut command = Command::new(program.provide()?);
        command.arg("--kubeconfig").arg(self.kubeconfig());
        command.args(["--secure-port=0", "--leader-elect=false"]).args(flags);
        self.scratch().spawn(program.name(), command)
    }

    /// Starts a control plane with more flags for kube-apiserver, such as `--watch-cache=false`.
    /// They come after the usual ones. The server's working directory is [`dir`](Self::dir).
    pub fn start_with(extra_apiserver_flags: &[&str]) -> Result<Self> {
        let programs = Programs::provide()?;
        let scratch = Scratch::new()?;
        let credentials = Credentials::create(&scratch)?;
        let port = Port::reserve()?;
        let api = credentials.admin_api(port.number())?;
        let kubeconfig = write_kubeconfig(&scratch, &credentials, ADMIN, port.number())?;
        let etcd = Etcd::start(&programs.etcd, &scratch)?;
        let control_plane = Self {
            api_server: Mutex::default(),
            etcd,
            api_server_program: programs.kube_apiserver,
            extra_flags: extra_apiserver_flags.iter().map(|&f| f.into()).collect(),
            port,
            credentials,
            api,
            kubeconfig,
            scratch,
        };
        control_plane.start_api_server()?;
        Ok(control_plane)
    }

    /// A client with every right.
    pub fn api(&self) -> Api {
        self.api.clone()
    }

    /// The API server's port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// The temporary folder with the data and the logs. Callers may keep their own files in it.
    pub fn dir(&self) -> &Path {
        self.scratch.path()
    }

    /// A kubeconfig with every right.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// A kubeconfig for `admin`, or for `tagwire`, who has only the rights that RBAC grants.
    ///
    /// # Panics
    ///
    /// For any other user, or if the file cannot be written.
    pub fn kubeconfig_for(&self, user: &str) -> PathBuf {
        write_kubeconfig(&self.scratch, &self.credentials, user, self.port()).unwrap()
    }

    /// A kubeconfig with every right that connects to 127.0.0.1:`port`, where the caller runs a TCP
    /// proxy to [`port`](Self::port).
    ///
    /// # Panics
    ///
    /// If the file cannot be written.
    pub fn kubeconfig_via(&self, port: u16) -> PathBuf {
        write_kubeconfig(&self.scratch, &self.credentials, ADMIN, port).unwrap()
    }

    /// The process id of the API server, if it is running.
    pub fn api_server_pid(&self) -> Option<u32> {
        self.api_server().as_ref().map(Process::pid)
    }

    /// Kills the API server without warning, as a crash would. etcd keeps running.
    pub fn kill_api_server(&self) {
        *self.api_server() = None;
    }

    /// Starts the API server again on the same port, data and certificates, and waits until it is
    /// ready.
    pub fn start_api_server(&self) -> Result<()> {
        let mut running = self.api_server();
        ensure!(running.is_none(), "the API server is already running");

        let mut command = Command::new(&self.api_server_program);
        command
            .arg(format!("--etcd-servers={}", self.etcd.url()))
            .arg(format!("--secure-port={}", self.port()))
            .args(credentials::API_SERVER_FLAGS)
            .args(API_SERVER_FLAGS)
            .args(&self.extra_flags);
        if !self.extra_flags.iter().any(|flag| flag == WITH_TOKENS) {
            command.arg("--disable-admission-plugins=ServiceAccount");
        }
        let mut process = self.scratch.spawn("kube-apiserver", command)?;
        process.wait_until_ready(|| {
            self.api.text("/readyz")?;
            // Readiness does not wait for the built-in namespaces.
            self.api.get("/api/v1/namespaces/default").map(drop)
        })?;
        *running = Some(process);
        Ok(())
    }

    /// Discards etcd's history. With `--watch-cache=false`, a watch that resumes from any resource
    /// version seen before this call gets `410 Gone`.
    pub fn compact_etcd(&self) -> Result<()> {
        self.etcd.compact()
    }

    pub(crate) fn scratch(&self) -> &Scratch {
        &self.scratch
    }

    fn api_server(&self) -> MutexGuard<'_, Option<Process>> {
        let locked = self.api_server.lock();
        locked.unwrap_or_else(PoisonError::into_inner)
    }
}

fn write_kubeconfig(
    scratch: &Scratch,
    credentials: &Credentials,
    user: &str,
    port: u16,
) -> Result<PathBuf> {
    let text = credentials
        .kubeconfig(user, port)
        .with_context(|| format!("the control plane has no user `{user}`"))?;
    // Another test's program may be reading this file, so it is replaced in one step.
    let path = scratch.path().join(format!("{user}-{port}.kubeconfig"));
    let draft = NamedTempFile::new_in(scratch.path())?;
    fs::write(&draft, text)?;
    draft.persist(&path)?;
    Ok(path)
}
