//! The plugin `deployer`.

use anyhow::Result;
use serde_json::{Value, json};
use tagwire_cluster::{NodeCluster, wait_for};
use tagwire_rig::{
    Namespace, Rig,
    manifests::{Kind, POD, REPLICATION_CONTROLLER, annotated},
};

use crate::support::{
    TAGWIRE, World, compile_cache,
    openshift::{CANCELLED, ENCODED, PHASE, REASON, lifecycle_pod, merged, rollout},
};

const SETTINGS: &str = "settings: {image: 'deployer:1'}";

/// Waits for the phase, and returns the rollout's annotations.
fn wait_for_phase(shop: &Namespace, name: &str, phase: &str) -> Result<Value> {
    let mut rollout = shop.wait_until(REPLICATION_CONTROLLER, name, |rollout| {
        rollout["metadata"]["annotations"][PHASE] == phase
    })?;
    Ok(rollout["metadata"]["annotations"].take())
}

fn wait_until_gone(shop: &Namespace, pod: &str) -> Result<()> {
    wait_for(&format!("{pod} to go"), || {
        shop.list(POD).ok()?.iter().all(|other| other["metadata"]["name"] != pod).then_some(())
    })
}

#[test]
fn real_pods_take_a_rollout_to_complete_to_failed_and_through_cancellation() -> Result<()> {
    let Some(cluster) = NodeCluster::start_or_skip() else { return Ok(()) };
    let mut rig = Rig::new(cluster.control_plane(), TAGWIRE)?;
    rig.cache = compile_cache();
    let image = cluster.push_shell_image("deployer", "1")?;
    rig.drop_in("deployer.yaml", json!({"settings": {"image": image}}).to_string())?;
    let (shop, _host) = (&rig.namespace("shop")?, rig.start(&[])?);
    shop.create(&Kind::new("v1", "ServiceAccount").named("deployer"))?;
    let start = |name: &str, script: &str| {
        let command = json!(["/bin/sh", "-c", script]);
        let config = json!({"test": true, "strategy": {"type": "Custom", "customParams": {"command": command}}});
        let replicas = json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "image": image}]}}}});
        shop.create(&merged(rollout(name, "New", &config), &replicas))
    };

    start(
        "web-1",
        r#"[ "$OPENSHIFT_DEPLOYMENT_NAMESPACE/$OPENSHIFT_DEPLOYMENT_NAME" = shop/web-1 ]"#,
    )?;
    start("web-2", "exit 1")?;
    start("web-3", "trap 'exit 1' TERM; sleep 3600 & wait")?;

    let annotations = wait_for_phase(shop, "web-1", "Complete")?;
    let pod = shop.get(POD, "web-1-deploy")?;
    let finished = pod["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"]
        .as_str()
        .unwrap();
    let finished = finished.parse::<jiff::Timestamp>()?.strftime("%F %T +0000 UTC").to_string();
    assert_eq!(annotations["openshift.io/deployer-pod.completed-at"], finished);
    assert_eq!(annotations["openshift.io/deployment.replicas"], "3");
    assert_eq!(shop.get(REPLICATION_CONTROLLER, "web-1")?["spec"]["replicas"], 0);

    wait_for_phase(shop, "web-2", "Failed")?;
    assert_eq!(shop.get(POD, "web-2-deploy")?["status"]["phase"], "Failed");

    wait_for_phase(shop, "web-3", "Running")?;
    assert_eq!(shop.get(POD, "web-3-deploy")?["spec"]["nodeName"], cluster.node_name());
    shop.annotate(REPLICATION_CONTROLLER, "web-3", CANCELLED, "true")?;
    wait_until_gone(shop, "web-3-deploy")?;
    wait_for_phase(shop, "web-3", "Failed")?;
    let event = shop.wait_for_event("web", "RolloutCancelled", "shop/web-3")?;
    assert_eq!(event["source"]["component"], "deployer-controller");
    assert_eq!(event["involvedObject"]["kind"], "DeploymentConfig");
    Ok(())
}

#[test]
fn a_pod_wakes_its_rollout_even_when_only_a_new_list_shows_that_it_is_gone() -> Result<()> {
    let mut world = World::bare(&["--watch-cache=false"])?;
    world.drop_in("deployer.yaml", SETTINGS)?;
    let front = world.behind_a_front()?;
    let (shop, _host) = (&world.shop, world.start(&[])?);

    shop.create(&annotated(rollout("broken-1", "New", &json!({})), ENCODED, "{"))?;
    shop.create(&rollout("web-1", "New", &json!({})))?;
    shop.wait_for_event("broken-1", "ReactionFailed", "is not valid JSON")?;
    wait_for_phase(shop, "web-1", "Pending")?;
    // There is no kubelet here, so the test plays its part.
    shop.patch(POD, "web-1-deploy/status", &json!({"status": {"phase": "Running"}}))?;
    wait_for_phase(shop, "web-1", "Running")?;
    shop.create(&lifecycle_pod("web-1", "hook"))?;
    shop.wait_until(POD, "web-1-hook", |pod| {
        pod["metadata"]["ownerReferences"][0]["name"] == "web-1"
    })?;

    let gap = front.hold(&["/api/v1/pods?", "watch=true"]);
    front.cut_watches();
    gap.wait_for_a_catch()?;
    shop.delete(POD, "web-1-deploy")?;
    world.plane.compact_etcd()?;
    drop(gap);
    assert_eq!(wait_for_phase(shop, "web-1", "Failed")?[REASON], "deployer pod no longer exists");
    shop.wait_for_event("web", "Failed", "has gone missing")?;

    // The API server does the filtering, so no other pod ever reaches the host.
    let mut lists = front.requests(&["GET", "/pods?"]);
    lists.retain(|line| !line.contains("labelSelector=tagwire.dev%2Fpull"));
    assert!(
        lists.len() >= 3
            && lists
                .iter()
                .all(|line| line.contains("labelSelector=openshift.io%2Fdeployer-pod-for.name")),
        "{lists:?}"
    );
    Ok(())
}

#[test]
fn a_rollout_that_cannot_have_its_pod_fails_with_the_reason() -> Result<()> {
    let world = World::bare(&[])?;
    world.drop_in("deployer.yaml", SETTINGS)?;
    let (shop, _host) = (&world.shop, world.start(&[])?);

    // This pod has no label, so only the look-up by name can find it.
    shop.create(&POD.workload("web-1-deploy", &["other"]))?;
    shop.create(&rollout("web-1", "New", &json!({})))?;
    assert!(
        wait_for_phase(shop, "web-1", "Failed")?[REASON]
            .as_str()
            .unwrap()
            .starts_with("unrelated pod")
    );

    let restricted =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    world.api.merge_patch("/api/v1/namespaces/shop", &restricted)?;
    let impatient =
        json!({"strategy": {"type": "Recreate", "recreateParams": {"timeoutSeconds": 4}}});
    shop.create(&rollout("web-2", "New", &impatient))?;
    shop.wait_for_event("web", "FailedCreate", "violates PodSecurity")?;
    assert_eq!(wait_for_phase(shop, "web-2", "Failed")?[REASON], "unable to create deployer pod");

    // Nothing is retried for this one, so only the timer can fail it.
    shop.create(&annotated(
        rollout("web-3", "New", &impatient),
        "deploy.openshift.io/deployer-pod.ignore",
        "",
    ))?;
    shop.wait_for_event("web", "RolloutTimeout", "shop/web-3").map(drop)
}
