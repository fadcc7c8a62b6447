//! The controllers under test. All are measured from outside their process, so the figures are
//! comparable.

use std::{process::Command, time::Instant};

use anyhow::Result;
use tagwire_cluster::Process;

use super::{
    fleet::{Fleet, SINGLE},
    usage::Usage,
};

pub enum Contender {
    Tagwire,
    WithoutNormalEvents,
    /// A shell command.
    Peer(String),
}

/// A running controller. Its process is killed when this is dropped.
pub struct Running {
    pub started: Instant,
    pub usage: Usage,
    pub process: Process,
}

impl Contender {
    pub fn spawn(&self, fleet: &Fleet) -> Result<Running> {
        let tagwire = |flags| {
            let mut command = fleet.rig.command(flags);
            command.args(fleet.sources.flags());
            command
        };
        let command = match self {
            Self::Tagwire => tagwire(&[]),
            Self::WithoutNormalEvents => tagwire(&["--no-normal-events"]),
            Self::Peer(line) => {
                let mut shell = Command::new("sh");
                shell
                    .args(["-c", &format!("exec {line}")])
                    .env("KUBECONFIG", &fleet.rig.kubeconfig);
                shell
            }
        };
        let started = Instant::now();
        let process = Process::spawn(command, &fleet.plane.dir().join("contender.log"))?;
        Ok(Running { started, usage: Usage::of(process.pid()), process })
    }

    /// Starts the controller, and waits until it has made an update and become idle. Also returns
    /// the time at which it became idle.
    pub fn start(&self, fleet: &Fleet) -> Result<(Running, Instant)> {
        let (watch, moved) = (fleet.watch_deployments()?, fleet.move_tag(SINGLE)?);
        let running = self.spawn(fleet)?;
        watch.wait_for_image(&moved.image, 1)?;
        let quiet = running.usage.settle()?;
        Ok((running, quiet))
    }
}
