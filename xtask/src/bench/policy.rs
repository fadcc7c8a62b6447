//! What a policy with signatures and waves adds to plain `follow`.

use std::{
    fs,
    path::Path,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tagwire_rig::PodStatuses;

use super::{
    Options,
    contender::{Contender, Running},
    fleet::{CROWD, Fleet, Share},
    heading, row,
    sources::Versions,
    summary,
};

const POLICIES: &str = "/apis/tagwire.dev/v1/clusterupdatepolicies";
const COLUMNS: [&str; 2] = ["Plain `follow`", "With signatures and waves"];

/// `large` is only started on. Waves need pods, so the updates have a smaller cluster.
pub fn measure(large: &Fleet<Versions>, options: &Options) -> Result<()> {
    let versions = |_: &_| Versions::new(options.tags());
    let mut small = Fleet::new(&large.binary, Share::All, versions)?;
    small.grow_to(options.workloads / 5)?;
    cosign(&small, &["generate-key-pair"])?;
    let key = fs::read_to_string(small.plane.dir().join("cosign.pub"))?;

    let starts = in_turns(large, &key, options, || Contender::Tagwire.start(large)?.0.usage.cpu())?;
    let (_controllers, _pods) =
        (small.plane.start_workload_controllers()?, PodStatuses::start(&small.rig.api));
    wait_until_available(&small)?;
    let updates = in_turns(&small, &key, options, || update(&small))?;

    heading(COLUMNS);
    row(&format!("CPU from the start to idle, with {} followers", large.size), starts);
    row(&format!("CPU per update until {} followers are healthy", small.crowd()), updates);
    Ok(())
}

/// Takes samples without the policy and with it.
fn in_turns(
    fleet: &Fleet<Versions>,
    key: &str,
    options: &Options,
    sample: impl Fn() -> Result<Duration>,
) -> Result<[String; 2]> {
    let (mut plain, mut careful) = (Vec::new(), Vec::new());
    for _ in 0..options.samples {
        plain.push(sample()?);
        fleet.rig.api.create(POLICIES, &policy(&fleet.sources.registry.address(), key))?;
        careful.push(sample()?);
        fleet.rig.api.delete(&format!("{POLICIES}/careful"))?;
    }
    Ok([summary(&plain), summary(&careful)])
}

/// It covers every follower but the one by which a start is noticed.
fn policy(registry: &str, key: &str) -> Value {
    let spec = json!({
        "images": [format!("{registry}/{CROWD}"), format!("{registry}/quiet-*")],
        "require": {"signedBy": [{"publicKey": key}]},
        "rollout": {"waves": [1, "25%", "100%"], "soak": "5s", "onFailure": "Rollback"},
    });
    json!({"apiVersion": "tagwire.dev/v1", "kind": "ClusterUpdatePolicy", "metadata": {"name": "careful"}, "spec": spec})
}

fn update(fleet: &Fleet<Versions>) -> Result<Duration> {
    let (running, _) = Contender::Tagwire.start(fleet)?;
    let sign =
        ["sign", "--yes", "--key=cosign.key", "--tlog-upload=false", "--use-signing-config=false"];
    let sign = |image: &str| cosign(fleet, &[&sign[..], &[image]].concat());
    // It is signed before it is tagged, or a poll could find it unsigned.
    let image = fleet.sources.registry.push_prepared(CROWD, &fleet.sources.next_version(), sign)?;
    let before = running.usage.cpu()?;
    fleet.sources.announce(CROWD, image.clone())?;
    wait(
        "the followers to be healthy",
        || Ok(healthy(&running, &image) >= fleet.crowd() as usize),
    )?;
    running.usage.settle()?;
    Ok(running.usage.cpu()?.saturating_sub(before) / fleet.crowd())
}

fn healthy(running: &Running, image: &str) -> usize {
    let is_it = |line: &&str| line.contains(r#""transition":"Healthy""#) && line.contains(image);
    running.process.log().lines().filter(is_it).count()
}

fn wait_until_available(fleet: &Fleet) -> Result<()> {
    wait("the pods to run", || {
        let all = fleet.rig.api.text(super::fleet::ALL_DEPLOYMENTS)?;
        Ok(all.matches(r#""availableReplicas":1"#).count() == fleet.size as usize)
    })
}

/// The tests' own wait gives up sooner than a soak ends, and asks too often for a measurement.
fn wait(what: &str, is_done: impl Fn() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !is_done()? {
        ensure!(start.elapsed() < Duration::from_mins(10), "gave up waiting for {what}");
        thread::sleep(Duration::from_secs(2));
    }
    Ok(())
}

fn cosign(fleet: &Fleet<Versions>, arguments: &[&str]) -> Result<()> {
    // The registry is no proxy, so any attempt to leave this machine fails there.
    let (home, proxy): (&Path, _) =
        (fleet.plane.dir(), format!("http://{}", fleet.sources.registry.address()));
    let mut cosign = Command::new("cosign3");
    cosign.args(arguments).current_dir(home).env("HOME", home);
    let output = cosign.env("COSIGN_PASSWORD", "").env("HTTPS_PROXY", proxy).output();
    let output = output.context("running cosign3, which .ci/tools installs")?;
    ensure!(output.status.success(), "cosign: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
