//! A temporary folder that is removed however its owner ends.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::Process;
use crate::watchdog::Watchdog;

/// The retries are for programs that write here but were not started by [`Scratch::spawn`].
const REMOVE: &str = r#"for _ in 1 2 3 4 5; do rm -rf -- "$1" && break; sleep 1; done"#;

/// A private temporary folder, and the home of the programs that work in it.
///
/// Dropping it waits for those programs to end, so a struct must declare it after them.
#[derive(Debug)]
pub(crate) struct Scratch {
    path: PathBuf,
    remover: Watchdog,
}

impl Scratch {
    pub(crate) fn new() -> Result<Self> {
        Self::with_cleanup("")
    }

    /// Also runs `script`, with the folder as `$1`, between the programs' end and the removal.
    pub(crate) fn with_cleanup(script: &str) -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("tagwire-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .context("creating a temporary folder")?;
        let script = format!("{script}\n{REMOVE}");
        let remover = Watchdog::spawn(&script, &[folder.path().as_os_str()])?;
        Ok(Self { path: folder.keep(), remover })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path.join(name);
        fs::write(&path, contents).with_context(|| format!("writing {}", path.display()))?;
        Ok(path)
    }

    /// Runs a program in this folder, logging to `<name>.log`.
    ///
    /// The remover's lifeline is the program's standard input, which a server never reads. That
    /// delays the removal until the program is dead and cannot create any more files.
    pub(crate) fn spawn(&self, name: &str, mut command: Command) -> Result<Process> {
        command.current_dir(&self.path);
        let log = self.path.join(format!("{name}.log"));
        Process::spawn_with_stdin(command, &log, self.remover.lifeline()?.into())
    }
}
