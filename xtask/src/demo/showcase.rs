//! A fleet that stays in the middle of several releases, for the page and for trying the commands.

use anyhow::{Result, ensure};
use serde_json::json;
use tagwire_cluster::sha256;
use tagwire_rig::{
    Namespace, PodState, PodStatuses, Rig,
    manifests::{DEPLOYMENT, IMAGE_STREAM, TRIGGERS, annotated, policy},
};

const RELEASES: &str = "releases";

/// Each with how many Deployments of each service it has.
const STAGES: [(&str, usize); 4] = [("dev", 1), ("staging", 2), ("prod-eu", 4), ("prod-us", 6)];

/// Each with the version that it has at first, and the one that is released.
const SERVICES: [(&str, &str, &str); 3] = [
    ("checkout", "4.1.2", "4.2.0"),
    ("search", "1.11.3", "1.12.0"),
    ("storefront", "2.8.0", "2.9.0"),
];

pub(super) fn create(rig: &Rig, pods: &PodStatuses) -> Result<()> {
    let releases = rig.namespace(RELEASES)?;
    for (service, version, _) in SERVICES {
        releases.create(&annotated(IMAGE_STREAM.named(service), "tagwire.dev/shared-with", "*"))?;
        releases.move_tag(&format!("{service}:stable"), &image(service, version))?;
    }
    let proven = json!({"namespace": "staging", "for": "5s"});
    let waves = json!({"waves": [1, "50%", "100%"], "soak": "3m", "onFailure": "Rollback"});
    let specs = [
        None,
        Some(
            json!({"rollout": {"waves": [1], "soak": "5s", "onFailure": "Rollback"}, "shareHealthWith": ["*"]}),
        ),
        Some(json!({"require": {"healthyIn": proven, "approval": true}})),
        Some(json!({"require": {"healthyIn": proven}, "rollout": waves})),
    ];
    for ((stage, count), spec) in STAGES.into_iter().zip(specs) {
        let namespace = rig.namespace(stage)?;
        add_workloads(&namespace, count)?;
        spec.map(|spec| namespace.create(&policy(stage, spec))).transpose()?;
    }

    let hold = [
        "hold",
        "-n=prod-us",
        "-l=app.kubernetes.io/name=search",
        "--reason=reindexing until Monday",
    ];
    ensure!(rig.tagwire(&hold).status()?.success(), "the hold has failed");
    pods.set(&image(SERVICES[0].0, SERVICES[0].2), PodState::Crashing);
    for (service, _, version) in SERVICES {
        releases.move_tag(&format!("{service}:stable"), &image(service, version))?;
    }
    Ok(())
}

fn add_workloads(namespace: &Namespace, count: usize) -> Result<()> {
    for (service, version, _) in SERVICES {
        let mut trigger = DEPLOYMENT.trigger("app", &format!("{service}:stable"));
        trigger["from"]["namespace"] = RELEASES.into();
        for number in 1..=count {
            let mut workload =
                DEPLOYMENT.running(&format!("{service}-{number}"), &image(service, version));
            workload["metadata"]["labels"] = json!({"app.kubernetes.io/name": service});
            namespace.create(&annotated(workload, TRIGGERS, &json!([trigger]).to_string()))?;
        }
    }
    for workload in namespace.list(DEPLOYMENT)? {
        let name = workload["metadata"]["name"].as_str().unwrap_or_default();
        namespace.wait_until(DEPLOYMENT, name, |own| own["status"]["availableReplicas"] == 1)?;
    }
    Ok(())
}

fn image(service: &str, version: &str) -> String {
    let name = format!("registry.example/shop/{service}:{version}");
    format!("{name}@sha256:{}", sha256(name.as_bytes()))
}
