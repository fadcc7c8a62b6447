//! A start in a large cluster, beside one in a tenth of it.

use std::{
    env::consts::{ARCH, OS},
    ops::Range,
    path::Path,
    time::Instant,
};

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};
use tagwire_cluster::{ControlPlane, go_architecture};
use tagwire_rig::{CrowdedRegistry, Rig, manifests::annotated};

use super::{
    Options,
    fleet::{DeploymentWatch, in_parallel},
    footprint::memory,
    heading, row,
    sources::Move,
    usage::Usage,
    workload,
};

const FOLLOWERS_PER_NAMESPACE: u32 = 100;
const FOLLOWERS_PER_TAG: u32 = 20;
const NODES_PER_NAMESPACE: u32 = 2;

pub fn measure(binary: &Path, options: &Options) -> Result<()> {
    let (plane, registry) = (ControlPlane::start()?, CrowdedRegistry::start()?);
    let rig = Rig::new(&plane, binary)?;
    rig.install_own_crds()?;
    heading([
        "Memory",
        "From the start to idle",
        "CPU for that",
        "From a webhook to its followers",
    ]);
    let tenth = options.workloads / FOLLOWERS_PER_NAMESPACE;
    for namespaces in [0..tenth, tenth..tenth * 10] {
        let count = namespaces.end;
        add(&rig, &registry, namespaces)?;
        let followers = count * FOLLOWERS_PER_NAMESPACE;
        let (tags, nodes) = (followers / FOLLOWERS_PER_TAG, count * NODES_PER_NAMESPACE);
        let figure =
            format!("{followers} followers of {tags} tags, {count} namespaces, {nodes} Nodes");
        row(&figure, start(&rig, &registry, followers)?);
    }
    Ok(())
}

fn add(rig: &Rig, registry: &CrowdedRegistry, namespaces: Range<u32>) -> Result<()> {
    in_parallel(&namespaces.collect::<Vec<_>>(), |&team| {
        let (namespace, mut random) =
            (rig.namespace(&format!("team-{team}"))?, Rng::with_seed(team.into()));
        for number in 0..NODES_PER_NAMESPACE {
            rig.api.create("/api/v1/nodes", &node(&format!("node-{team}-{number}"))?)?;
        }
        for number in 0..FOLLOWERS_PER_NAMESPACE {
            let repository = format!("app-{team}-{}", number / FOLLOWERS_PER_TAG);
            let image = registry.image(&repository, "main");
            let mut object = workload::deployment(&format!("app-{number}"), &image, &mut random);
            object["spec"]["template"]["spec"]["serviceAccountName"] = repository.into();
            namespace.create(&annotated(object, "tagwire.dev/follow", "digest"))?;
        }
        Ok(())
    })
}

/// The list of images is most of a real Node. A kubelet reports up to 50.
fn node(name: &str) -> Result<Value> {
    let architecture = go_architecture(OS, ARCH)?;
    let labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": OS, "kubernetes.io/arch": architecture});
    let image = |_| json!({"names": [workload::new_image("app")], "sizeBytes": 100_000_000});
    Ok(
        json!({"metadata": {"name": name, "labels": labels}, "status": {"images": (0..50).map(image).collect::<Value>()}}),
    )
}

fn start(rig: &Rig, registry: &CrowdedRegistry, followers: u32) -> Result<[String; 4]> {
    let started = Instant::now();
    let host = rig.spawn(&[
        &format!("--insecure-registry={}", registry.address),
        "--registry-rate=1000",
        "--poll-interval=30m",
        "--webhook-listen=127.0.0.1:0",
        "--webhook-token=bench",
    ])?;
    let usage = Usage::of(host.process.pid());
    let (idle, cpu) = (usage.settle()? - started, usage.cpu()?);
    let checked = host.metric("tagwire_reactions_total", &["follow", "unchanged"])?;
    ensure!(checked >= followers.into(), "it is idle after only {checked} followers");

    let (watch, repository) = (DeploymentWatch::start(&rig.api)?, "app-0-0");
    registry.push(repository);
    let moved = Move { image: registry.image(repository, "main"), at: Instant::now() };
    host.webhook(
        "native?token=bench",
        &[],
        &json!({"name": format!("{}/{repository}", registry.address), "tag": "main"}).to_string(),
    )?;
    let update = watch.time(&moved, FOLLOWERS_PER_TAG)?;
    Ok([memory(&usage)?, format!("{idle:.1?}"), format!("{cpu:.1?}"), format!("{update:.2?}")])
}
