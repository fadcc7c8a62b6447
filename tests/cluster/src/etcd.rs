//! A single etcd member on loopback.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::port::Port;
use crate::scratch::Scratch;
use crate::{Process, http};

/// The data is disposable, and syncing it is most of the cost of a write.
const NO_FSYNC: &str = "--unsafe-no-fsync";

/// `tagwire` in base64: a key outside the API server's `/registry`.
const SPARE_KEY: &str = "dGFnd2lyZQ==";

pub(crate) struct Etcd {
    url: String,
    _process: Process,
    _ports: [Port; 2],
}

impl Etcd {
    pub(crate) fn start(program: &Path, scratch: &Scratch) -> Result<Self> {
        let ports = [Port::reserve()?, Port::reserve()?];
        let [url, peer_url] =
            ports.each_ref().map(|port| format!("http://127.0.0.1:{}", port.number()));

        let mut command = etcd(program);
        command.args([
            "--data-dir=etcd",
            &format!("--listen-client-urls={url}"),
            &format!("--advertise-client-urls={url}"),
            &format!("--listen-peer-urls={peer_url}"),
            &format!("--initial-advertise-peer-urls={peer_url}"),
            &format!("--initial-cluster=default={peer_url}"),
        ]);
        if accepts(program, NO_FSYNC) {
            command.arg(NO_FSYNC);
        }

        let mut process = scratch.spawn("etcd", command)?;
        process
            .wait_until_ready(|| call(&url, "kv/range", &json!({"key": SPARE_KEY})).map(drop))?;
        Ok(Self { url, _process: process, _ports: ports })
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// Discards history, so that no watch can resume from any revision seen so far.
    pub(crate) fn compact(&self) -> Result<()> {
        // A watch resumes at the revision after the last one it saw, and etcd still serves the
        // revision that it compacted to. Two writes put even the newest watch behind that.
        let write = || call(&self.url, "kv/put", &json!({"key": SPARE_KEY}));
        write()?;
        let revision = &write()?["header"]["revision"];
        let request = json!({"revision": revision, "physical": true});
        call(&self.url, "kv/compaction", &request).map(drop)
    }
}

fn etcd(program: &Path) -> Command {
    let mut command = Command::new(program);
    // etcd reads `ETCD_*` variables as flags, and refuses those that conflict with ours.
    command.env_clear();
    if cfg!(target_arch = "aarch64") {
        // Releases before 3.5 run on Arm only when told to.
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    command
}

/// Tries the flag, because some releases accept flags that their `--help` leaves out.
fn accepts(program: &Path, flag: &str) -> bool {
    let trial = etcd(program).args([flag, "--version"]).output();
    trial.is_ok_and(|output| output.status.success())
}

/// Calls a method of etcd's JSON gateway.
fn call(url: &str, method: &str, request: &Value) -> Result<Value> {
    let agent = http::loopback().build().new_agent();
    let answer = agent
        .post(format!("{url}/v3/{method}"))
        .send(request.to_string())
        .and_then(|response| response.into_body().read_to_vec())
        .with_context(|| format!("calling etcd's {method}"))?;
    Ok(serde_json::from_slice(&answer)?)
}
