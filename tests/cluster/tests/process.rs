//! Supervision of ordinary programs.
#![cfg(target_os = "linux")]

mod common;

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use rustix::process::{Pid, Signal, getpgid, getpgrp};
use serde_json::json;
use tagwire_cluster::{Process, wait_for};
use tempfile::tempdir;

use crate::common::{Owner, descendants, wait_until_dead};

/// Starts a script and waits for it to print `ready`.
fn shell(script: &str, folder: &Path) -> Result<Process> {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    let process = Process::spawn(command, &folder.join("log"))?;
    wait_for("the script", || process.log().contains("ready").then_some(()))?;
    Ok(process)
}

const WITH_A_CHILD: &str = "sleep 600 & echo ready; wait";

#[test]
fn both_streams_and_the_exit_status_are_kept() -> Result<()> {
    let folder = tempdir()?;
    let mut process = shell("echo trouble >&2; echo ready; exit 3", folder.path())?;
    assert_eq!(process.wait()?.code(), Some(3));
    assert_eq!(process.log(), "trouble\nready\n");
    assert_eq!(process.terminate()?.code(), Some(3));
    Ok(())
}

#[test]
fn terminate_lets_the_program_choose_its_exit() -> Result<()> {
    let folder = tempdir()?;
    let mut process = shell(&format!("trap 'exit 7' TERM; {WITH_A_CHILD}"), folder.path())?;
    assert_eq!(process.try_wait()?, None);
    assert_eq!(process.terminate()?.code(), Some(7));
    Ok(())
}

#[test]
fn kill_reaps_the_program() -> Result<()> {
    let folder = tempdir()?;
    let mut process = shell(WITH_A_CHILD, folder.path())?;
    process.kill();
    let signal = process.try_wait()?.and_then(|status| status.signal());
    assert_eq!(signal, Some(Signal::KILL.as_raw()));
    Ok(())
}

#[test]
fn a_missing_program_is_named() -> Result<()> {
    let folder = tempdir()?;
    let command = Command::new(folder.path().join("absent"));
    let error = Process::spawn(command, &folder.path().join("log")).unwrap_err();
    assert!(error.to_string().ends_with("/absent"), "{error}");
    Ok(())
}

#[test]
fn the_program_is_outside_the_group_that_ctrl_c_reaches() -> Result<()> {
    let folder = tempdir()?;
    let process = shell(WITH_A_CHILD, folder.path())?;
    let group = getpgid(Pid::from_raw(process.pid().try_into()?))?;
    assert_ne!(group, getpgrp());
    Ok(())
}

#[test]
fn dropping_kills_descendants_too() -> Result<()> {
    let folder = tempdir()?;
    let process = shell(WITH_A_CHILD, folder.path())?;
    let mut pids = descendants(process.pid());
    assert_eq!(pids.len(), 1);
    pids.push(process.pid());
    drop(process);
    wait_until_dead(&pids)
}

#[test]
fn nothing_survives_a_killed_owner() -> Result<()> {
    Owner::act(|folder| {
        let process = shell(WITH_A_CHILD, folder)?;
        let pid = json!(process.pid());
        Ok((process, pid))
    })?;
    let mut owner = Owner::spawn()?;
    let pids = descendants(owner.process.pid());
    assert_eq!(pids.len(), 3, "the watchdog, the shell and its child");
    assert!(pids.iter().any(|&pid| owner.report == pid));
    owner.process.kill();
    wait_until_dead(&pids)
}
