//! What a machine needs in order to be a node.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::process::geteuid;

use crate::programs::{find_in, find_on_path};

/// The Debian packages that a [`NodeCluster`](crate::NodeCluster) needs. Their system services are
/// not used.
pub const DEBIAN_PACKAGES: [&str; 5] =
    ["busybox-static", "containerd", "containernetworking-plugins", "docker-registry", "runc"];

/// Debian's folder, then the one that the CNI project documents.
const CNI_FOLDERS: [&str; 2] = ["/usr/lib/cni", "/opt/cni/bin"];

/// The programs from those packages.
pub(super) struct Tools {
    pub(super) busybox: PathBuf,
    pub(super) containerd: PathBuf,
    pub(super) cni_folder: PathBuf,
}

impl Tools {
    /// Fails with what the machine lacks.
    pub(super) fn find() -> Result<Self> {
        ensure!(cfg!(target_os = "linux"), "running pods needs Linux");
        ensure!(geteuid().is_root(), "running pods needs root");

        // In the order of `DEBIAN_PACKAGES`.
        let found = [
            find_on_path("busybox").filter(|path| is_static(path)),
            find_on_path("containerd"),
            CNI_FOLDERS
                .into_iter()
                .find(|folder| find_in([folder], "host-local").is_some())
                .map(PathBuf::from),
            find_on_path("docker-registry"),
            find_on_path("runc"),
        ];
        let missing: Vec<_> = DEBIAN_PACKAGES
            .into_iter()
            .zip(&found)
            .filter_map(|(package, path)| path.is_none().then_some(package))
            .collect();
        ensure!(
            missing.is_empty(),
            "running pods needs these Debian packages: {}",
            missing.join(" ")
        );
        ensure_namespaces()?;

        let [busybox, containerd, cni_folder, ..] = found.map(Option::unwrap_or_default);
        Ok(Self { busybox, containerd, cni_folder })
    }
}

/// A command that runs its arguments as the first process of new PID and mount namespaces.
pub(super) fn unshare() -> Command {
    let mut command = Command::new("unshare");
    command.args(["--pid", "--fork", "--mount-proc", "--propagation=private"]);
    command
}

/// Root in an unprivileged container may not create namespaces.
fn ensure_namespaces() -> Result<()> {
    let trial = unshare().arg("true").output();
    let trial = trial.context("running pods needs util-linux's unshare")?;
    ensure!(
        trial.status.success(),
        "running pods needs the right to create namespaces: {}",
        String::from_utf8_lossy(&trial.stderr).trim()
    );
    Ok(())
}

/// The `busybox` package has the same file name, but would need libraries in the image.
fn is_static(program: &Path) -> bool {
    let libraries = Command::new("ldd").arg(program).output();
    !libraries.is_ok_and(|output| output.status.success())
}
