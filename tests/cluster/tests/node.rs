//! A real node. These tests need root, and are skipped without it.
#![cfg(target_os = "linux")]

mod common;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use tagwire_cluster::{NodeCluster, wait_for};

use crate::common::{Owner, descendants, wait_until_dead};

const PODS: &str = "/api/v1/namespaces/default/pods";

/// Runs a pod from an image of its own until it reaches `phase`, and gives its container's status.
fn run(cluster: &NodeCluster, name: &str, command: &[&str], phase: &str) -> Result<Value> {
    let api = cluster.control_plane().api();
    let image = cluster.push_shell_image("tests/shell", name)?;
    let container = json!({"name": "main", "image": image, "command": command});
    let spec = json!({"restartPolicy": "Never", "containers": [container]});
    api.create(PODS, &json!({"metadata": {"name": name}, "spec": spec}))?;

    let pod = wait_for(&format!("pod {name} to be {phase}"), || {
        let pod = api.get(&format!("{PODS}/{name}")).unwrap();
        (pod["status"]["phase"] == phase).then_some(pod)
    })?;
    assert_eq!(pod["spec"]["nodeName"], cluster.node_name());
    Ok(pod["status"]["containerStatuses"][0].clone())
}

/// Leaves a container running, and lists the folders and the cgroups that must go with the cluster.
fn occupy(cluster: &NodeCluster) -> Result<Vec<PathBuf>> {
    let status = run(cluster, "idle", &[], "Running")?;
    let id = status["containerID"].as_str().unwrap();
    let cgroup = Path::new("k8s.io").join(id.trim_start_matches("containerd://"));
    let mut paths: Vec<_> = fs::read_dir("/sys/fs/cgroup")?
        .map(|hierarchy| hierarchy.unwrap().path())
        .chain(["/sys/fs/cgroup".into()])
        .map(|hierarchy| hierarchy.join(&cgroup))
        .filter(|path| path.exists())
        .collect();
    assert!(!paths.is_empty(), "the container has no cgroup");

    let endpoint = cluster.cri_endpoint();
    let socket = Path::new(endpoint.trim_start_matches("unix://"));
    assert!(socket.exists());
    paths.push(socket.parent().unwrap().into());
    paths.push(cluster.control_plane().dir().into());
    Ok(paths)
}

fn assert_gone(pids: &[u32], paths: &[PathBuf]) -> Result<()> {
    wait_until_dead(pids)?;
    for path in paths {
        assert!(!path.exists(), "{} is left", path.display());
    }
    Ok(())
}

/// What a node ordinarily changes on its machine: mounts, routes and kernel settings.
fn machine_state() -> [String; 4] {
    let files = [
        "/proc/mounts",
        "/proc/net/route",
        "/proc/sys/kernel/panic",
        "/proc/sys/vm/overcommit_memory",
    ];
    files.map(|path| fs::read_to_string(path).unwrap())
}

fn has_a_shim(pids: &[u32]) -> bool {
    pids.iter()
        .filter_map(|pid| fs::read_to_string(format!("/proc/{pid}/comm")).ok())
        .any(|name| name.starts_with("containerd-shim"))
}

/// One test, in two acts, because the first takes every descendant of this process for its own.
#[test]
fn pods_run_and_nothing_is_left_after_a_drop_or_a_kill() -> Result<()> {
    Owner::act(|_| {
        let cluster = NodeCluster::start()?;
        let paths = json!(occupy(&cluster)?);
        Ok((cluster, paths))
    })?;

    let before = machine_state();
    let Some(cluster) = NodeCluster::start_or_skip() else {
        return Ok(());
    };
    let passed = run(&cluster, "pass", &["/bin/true"], "Succeeded")?;
    let failed = run(&cluster, "fail", &["/bin/sh", "-c", "exit 3"], "Failed")?;
    assert_eq!(failed["state"]["terminated"]["exitCode"], 3);
    assert_ne!(passed["imageID"], failed["imageID"]);
    let paths = occupy(&cluster)?;
    assert_eq!(machine_state(), before);
    let pids = descendants(std::process::id());
    assert!(has_a_shim(&pids));
    drop(cluster);
    assert_gone(&pids, &paths)?;

    let mut owner = Owner::spawn()?;
    let paths: Vec<PathBuf> = serde_json::from_value(owner.report)?;
    let pids = descendants(owner.process.pid());
    assert!(has_a_shim(&pids));
    owner.process.kill();
    assert_gone(&pids, &paths)
}
