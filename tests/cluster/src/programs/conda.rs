//! Installs from conda-forge.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::{KUBERNETES_VERSION, Program, find_on_path};
use crate::Process;

const ETCD_VERSION: &str = "3.4.16";

/// A guess that leaves room for a slow link.
const TIME_LIMIT: Duration = Duration::from_mins(15);

/// The path of `micromamba` or `conda`, which take the same arguments.
pub(super) struct Conda(pub(super) PathBuf);

impl Conda {
    pub(super) fn find() -> Option<Self> {
        let installers = ["micromamba", "conda"];
        installers.into_iter().find_map(find_on_path).map(Self)
    }

    /// Creates an environment under `staging` and returns its `bin` folder. These are Go programs,
    /// so they still run when moved out of the environment.
    pub(super) fn install(&self, program: Program, staging: &Path) -> Result<PathBuf> {
        let package = match program {
            Program::Etcd => format!("etcd={ETCD_VERSION}"),
            _ => format!("kubernetes-server={KUBERNETES_VERSION}"),
        };
        let prefix = staging.join("environment");
        let mut command = Command::new(&self.0);
        command
            .args(["create", "--yes", "--quiet"])
            .args(["--override-channels", "--channel", "conda-forge"])
            .arg("--prefix")
            .arg(&prefix)
            .arg(package);

        let mut installer = Process::spawn(command, &staging.join("conda.log"))?;
        let status = installer.wait_within(TIME_LIMIT)?;
        if !status.success() {
            return Err(installer.explain(&anyhow!("failed with {status}")));
        }
        Ok(prefix.join("bin"))
    }
}
