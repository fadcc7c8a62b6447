//! A running `tagwire ui`.

use std::{path::Path, process::Command};

use anyhow::{Context, Result};
use tagwire_cluster::{Process, wait_for};

/// The server of the page. It is killed when this is dropped.
#[derive(Debug)]
pub struct Page {
    /// The process.
    pub process: Process,
    /// The address that it has printed, with the token.
    pub url: String,
}

impl Page {
    pub(crate) fn start(mut command: Command, log_dir: &Path) -> Result<Self> {
        let port = tagwire_cluster::free_port()?;
        command.args(["--no-open", &format!("--port={port}")]);
        let process = Process::spawn(command, &log_dir.join(format!("ui-{port}.log")))?;
        let printed =
            || Some(process.log().split_once(" is at ")?.1.split_once('\n')?.0.to_owned());
        let url = wait_for("the page's address", printed).with_context(|| process.log())?;
        Ok(Self { process, url })
    }

    /// Such as `http://127.0.0.1:7465`.
    pub fn origin(&self) -> &str {
        self.url.split_once("/#").unwrap_or_default().0
    }

    /// The token.
    pub fn token(&self) -> &str {
        self.url.split_once("token=").unwrap_or_default().1
    }
}
