//! Cleanup that happens even when this process is killed.

use std::ffi::OsStr;
use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use rustix::process::Pid;

/// A shell that runs a script once its *lifeline* is closed.
///
/// The lifeline is the write end of a pipe on which the shell waits, and the kernel closes it
/// however this process ends. Dropping the watchdog closes it too, and waits for the script.
#[derive(Debug)]
pub(crate) struct Watchdog {
    shell: Child,
    lifeline: Option<PipeWriter>,
}

impl Watchdog {
    /// Starts the shell as the leader of a new process group, where Ctrl-C does not reach it.
    pub(crate) fn spawn(script: &str, arguments: &[&OsStr]) -> Result<Self> {
        let (reader, lifeline) = io::pipe().context("creating a watchdog's pipe")?;
        let shell = Command::new("/bin/sh")
            .arg("-c")
            .arg(format!("trap '' HUP INT TERM; read -r _\n{script}"))
            .arg("watchdog")
            .args(arguments)
            .stdin(reader)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context("starting a watchdog shell")?;
        Ok(Self { shell, lifeline: Some(lifeline) })
    }

    pub(crate) fn process_group(&self) -> Pid {
        Pid::from_child(&self.shell)
    }

    /// A copy of the lifeline. The script waits until every copy is closed.
    pub(crate) fn lifeline(&self) -> Result<PipeWriter> {
        let lifeline = self.lifeline.as_ref().expect("only `drop` takes it");
        lifeline.try_clone().context("copying a watchdog's pipe")
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.lifeline = None;
        let _ = self.shell.wait();
    }
}
