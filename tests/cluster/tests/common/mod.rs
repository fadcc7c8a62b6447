//! Lets a test watch what happens when the owner of some programs is killed.

use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use anyhow::{Result, bail};
use serde_json::Value;
use tagwire_cluster::{Process, wait_for};
use tempfile::{TempDir, tempdir};

const REPORT_VARIABLE: &str = "TAGWIRE_OWNER_REPORT";

/// A second copy of the running test, which owns what it has started and never drops it.
pub struct Owner {
    pub process: Process,
    pub report: Value,
    _folder: TempDir,
}

impl Owner {
    /// In the copy, calls `start`, reports the JSON and never returns. Elsewhere, does nothing.
    pub fn act<T>(start: impl FnOnce(&Path) -> Result<(T, Value)>) -> Result<()> {
        let Some(folder) = env::var_os(REPORT_VARIABLE) else {
            return Ok(());
        };
        let folder = Path::new(&folder);
        let (_owned, report) = start(folder)?;
        fs::write(folder.join("report"), report.to_string())?;
        loop {
            thread::park();
        }
    }

    /// Starts the copy of a test that begins with [`act`](Self::act), and waits for its report.
    pub fn spawn() -> Result<Self> {
        let folder = tempdir()?;
        let mut command = Command::new(env::current_exe()?);
        // The test harness names each thread after its test.
        command
            .args(["--exact", thread::current().name().unwrap()])
            .env(REPORT_VARIABLE, folder.path());
        let mut process = Process::spawn(command, &folder.path().join("owner.log"))?;
        let report = wait_for("the owner's report", || {
            if process.try_wait().unwrap().is_some() {
                return Some(None);
            }
            let report = fs::read(folder.path().join("report")).ok()?;
            serde_json::from_slice(&report).ok().map(Some)
        })?;
        let Some(report) = report else {
            bail!("the owner ended early:\n{}", process.log());
        };
        Ok(Self { process, report, _folder: folder })
    }
}

/// The state letter and the parent of a process.
fn status(pid: u32) -> Option<(char, u32)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}

/// Every process below `root`.
pub fn descendants(root: u32) -> Vec<u32> {
    fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter(|&pid| status(pid).is_some_and(|(_, parent)| parent == root))
        .flat_map(|child| [vec![child], descendants(child)].concat())
        .collect()
}

/// Waits for the processes to end. Zombies count, since not every init process reaps orphans.
pub fn wait_until_dead(pids: &[u32]) -> Result<()> {
    let is_dead = |&pid| status(pid).is_none_or(|(state, _)| state == 'Z');
    wait_for(&format!("the end of {pids:?}"), || pids.iter().all(is_dead).then_some(()))
}
