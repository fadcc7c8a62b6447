//! Rollouts in waves, and `tagwire rollout`.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::{Value, json};
use tagwire_cluster::{Registry, RegistryOptions, wait_for};
use tagwire_rig::{
    PodState::{Crashing, Ready, Unready},
    manifests::{
        CRON_JOB, DEPLOYMENT, IMAGE_ROLLOUT, POD, REPLICA_SET, STATEFUL_SET, UPDATE_POLICY, images,
        policy,
    },
};

use crate::support::{
    Fleet, holders, nodes::Yard, openshift::merged, pinned, run_as, wait_for_all, wait_for_phase,
    wait_until_available,
};

fn waves(changes: &Value) -> Value {
    let rollout = json!({"waves": [1, "50%"], "soak": "1s", "onFailure": "Rollback"});
    policy("prod", json!({"rollout": merged(rollout, changes)}))
}

#[test]
fn on_a_real_kubelet_a_crashing_image_reaches_one_of_ten_and_the_fix_reaches_all() -> Result<()> {
    let Some(yard) = Yard::start_or_skip()? else { return Ok(()) };
    let (shop, first) = (&yard.shop, yard.push("web")?);
    let names: Vec<_> = (0..10).map(|number| format!("web-{number}")).collect();
    for name in &names {
        shop.create(&DEPLOYMENT.running(name, &first))?;
    }
    names.iter().try_for_each(|name| wait_until_available(shop, DEPLOYMENT, name))?;
    let insecure = format!("--insecure-registry={}", yard.public.address());
    let _host = yard.rig.start(&[&insecure, "--poll-interval=1s"])?;
    shop.create(&merged(waves(&json!({"soak": "8s"})), &json!({"spec": {"follow": "digest"}})))?;

    let bad = yard.cluster.push_crashing_image(&yard.public, "web", "main")?;
    let mut first_crash = None;
    let rolled_back = wait_for("a crash and the rollback", || {
        for pod in shop.list(POD).ok()?.iter().filter(|pod| images(pod) == [&*bad]) {
            let status = &pod["status"]["containerStatuses"][0];
            let ends =
                ["state", "lastState"].map(|key| status[key]["terminated"]["finishedAt"].as_str());
            let ends = ends.into_iter().flatten().map(|time| time.parse::<Timestamp>().unwrap());
            first_crash = ends.chain(first_crash).min();
        }
        first_crash
            .filter(|_| shop.images(DEPLOYMENT, "web-0").is_ok_and(|own| own == [&*first]))
            .map(|_| Timestamp::now())
    })?;
    let took = rolled_back.duration_since(first_crash.context("no crash")?);
    eprintln!("it was back on the old image {took:#} after its first crash");
    assert!(took.as_secs() < 30, "it took {took:#}");
    shop.wait_for_event(
        "web-9",
        "RolloutHalted",
        "it failed on deployment.apps/web-0: pod web-0-",
    )?;

    let fixed = yard.push("web")?;
    let kubeconfig = yard.cluster.control_plane().kubeconfig();
    let wait = ["rollout", "status", "-n=shop", "--wait", "--timeout=4m", "--image", &fixed];
    run_as(kubeconfig, &wait).shows(0, &["Complete in wave 3 of 3", "10 healthy"]);
    assert_eq!(holders(shop, &fixed)?, names);
    assert_eq!(shop.list(REPLICA_SET)?.iter().filter(|set| images(set) == [&*bad]).count(), 1);
    Ok(())
}

#[test]
fn a_failure_in_a_later_wave_takes_back_all_that_have_the_image_unless_they_are_held() -> Result<()>
{
    let fleet = Fleet::new()?;
    let (shop, _host) = (&fleet.shop, fleet.start(&[])?);
    fleet.add_deployments(6)?;
    shop.create(&waves(&json!({})))?;
    fleet.release("app:1", Unready)?;
    fleet.pods.report(&fleet.pod("web-0", "app:1")?, Ready)?;
    let second = [fleet.pod("web-1", "app:1")?, fleet.pod("web-2", "app:1")?];
    fleet
        .run(&["rollout", "status", "-n=shop"])
        .shows(0, &["Progressing in wave 2 of 3", "1 healthy", "6 in all"]);
    // One Event covers the whole wait, and names the rollout before that exists.
    let name = wait_for_phase(shop, "app:1", "Progressing")?["metadata"]["name"].take();
    let command = format!("`tagwire rollout status -n shop {}`", name.as_str().unwrap());
    shop.wait_for_event("web-5", "AwaitingWave", &command)?;
    assert_eq!(
        shop.events("web-5")?.iter().filter(|own| own["reason"] == "AwaitingWave").count(),
        1
    );

    fleet.run(&["hold", "-n=shop", "deploy/web-1"]).shows(0, &[]);
    fleet.pods.report(&second[1], Crashing)?;
    fleet
        .run(&["rollout", "status", "-n=shop", "prod", "--wait"])
        .shows(1, &["ended as Failed", "web-2", "CrashLoopBackOff"]);
    shop.wait_for_event("web-1", "RollbackHeld", "")?;
    wait_for("the others to go back", || {
        (holders(shop, "app:1").ok()? == ["web-1"]).then_some(())
    })?;
    fleet.run(&["resume", "-n=shop", "deploy/web-1"]).shows(0, &[]);
    wait_for_all(shop, "app:0")?;

    // The block outlasts the policy being deleted and applied again.
    shop.annotate(DEPLOYMENT, "web-5", "tagwire.dev/approval", "required")?;
    shop.delete(UPDATE_POLICY, "prod")?;
    shop.create(&waves(&json!({})))?;
    fleet.add(DEPLOYMENT, "late", &json!({}))?;
    shop.wait_for_event("late", "RolloutHalted", "tagwire rollout resume -n shop prod-")?;
    Ok(())
}

#[test]
fn a_pod_that_fails_during_the_soak_stops_the_image() -> Result<()> {
    let fleet = Fleet::new()?;
    let (shop, host) = (&fleet.shop, fleet.start(&[])?);
    fleet.add_deployments(3)?;
    shop.create(&waves(&json!({"soak": "10m", "deadline": "5s"})))?;
    for (image, fault, reason) in
        [("app:1", Crashing, "CrashLoopBackOff"), ("app:2", Unready, "not healthy after 5s")]
    {
        fleet.release(image, Ready)?;
        let rollout =
            || shop.list(IMAGE_ROLLOUT).ok()?.into_iter().find(|own| own["spec"]["image"] == image);
        let soaking = wait_for("a soak", || {
            rollout()
                .filter(|own| own["status"]["message"].to_string().contains("must stay healthy"))
        })?;
        let name =
            soaking["status"]["members"][0]["object"].as_str().unwrap().rsplit('/').next().unwrap();
        fleet.pods.report(&fleet.pod(name, image)?, fault)?;
        let failed = wait_for_phase(shop, image, "Failed")?;
        assert!(failed["status"]["message"].to_string().contains(reason), "{failed}");
        wait_for_all(shop, "app:0")?;
        assert_eq!(fleet.ever_had(image)?, [name]);
    }
    assert_eq!(host.metric("tagwire_rollbacks_total", &[])?, 2);
    Ok(())
}

#[test]
fn what_shows_nothing_or_was_unhealthy_before_neither_goes_first_nor_blocks_a_wave() -> Result<()> {
    let fleet = Fleet::new()?;
    let shop = &fleet.shop;
    fleet.add(CRON_JOB, "a-cron", &json!({}))?;
    fleet.add(DEPLOYMENT, "b-zero", &json!({"spec": {"replicas": 0}}))?;
    fleet.add(
        STATEFUL_SET,
        "c-manual",
        &json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}),
    )?;
    for name in ["d-paused", "e-broken", "z-well"] {
        fleet.add(DEPLOYMENT, name, &json!({}))?;
    }
    shop.patch(DEPLOYMENT, "d-paused", &json!({"spec": {"paused": true}}))?;
    fleet.pods.report(&fleet.pod("e-broken", "app:0")?, Crashing)?;
    shop.create(&waves(&json!({})))?;
    let _host = fleet.start(&[])?;

    fleet.release("app:1", Unready)?;
    let first = fleet.pod("z-well", "app:1")?;
    assert_eq!(holders(shop, "app:1")?, ["z-well"]);
    assert_eq!(
        [shop.images(CRON_JOB, "a-cron")?, shop.images(STATEFUL_SET, "c-manual")?],
        [["app:0"]; 2]
    );
    fleet.pods.report(&first, Ready)?;
    fleet.pods.report(&fleet.pod("e-broken", "app:1")?, Crashing)?;
    let status = wait_for_phase(shop, "app:1", "Complete")?["status"].take();
    assert_eq!([&status["updated"], &status["healthy"]], [6, 1]);
    shop.wait_for_event("e-broken", "RolloutFailed", "unhealthy before").map(drop)
}

#[test]
fn a_halted_rollout_can_be_resumed_and_any_can_be_aborted() -> Result<()> {
    let fleet = Fleet::new()?;
    let (shop, _host) = (&fleet.shop, fleet.start(&[])?);
    let rollout = |arguments: &[&str]| fleet.run(&[&["rollout"], arguments, &["-n=shop"]].concat());
    fleet.add_deployments(3)?;
    shop.create(&waves(&json!({"onFailure": null})))?;
    rollout(&["status"]).shows(1, &["no rollout matches"]);
    fleet.release("app:1", Crashing)?;
    let name =
        wait_for_phase(shop, "app:1", "Failed")?["metadata"]["name"].as_str().unwrap().to_owned();
    shop.wait_for_event("web-2", "RolloutHalted", &name)?;
    assert_eq!(holders(shop, "app:1")?, ["web-0"]);

    // The cause was outside the image.
    fleet.pods.set("app:1", Ready);
    let crashed = fleet.pod("web-0", "app:1")?;
    shop.delete(POD, crashed["metadata"]["name"].as_str().unwrap())?;
    wait_until_available(shop, DEPLOYMENT, "web-0")?;
    rollout(&["resume", &name]).shows(0, &["Resumed app:1", "To undo: tagwire rollout abort"]);
    rollout(&["status", "--wait", "--timeout=2m"]).shows(0, &["3 healthy"]);
    rollout(&["resume", "prod"]).shows(1, &["nothing was done"]);

    fleet.release("app:2", Unready)?;
    fleet.pod("web-0", "app:2")?;
    rollout(&["status", "--wait", "--timeout=1s"]).shows(1, &["web-0", "has not ended after 1s"]);
    rollout(&["abort", "prod", "--reason=corrupts carts"]).shows(0, &["Aborted and blocked app:2"]);
    shop.wait_for_event("web-0", "RolledBack", "corrupts carts")?;
    wait_for_all(shop, "app:1")?;
    assert_eq!(rollout(&["status", "-o=json"]).json()["rollouts"][0]["status"]["phase"], "Aborted");

    wait_until_available(shop, DEPLOYMENT, "web-0")?;
    fleet.pods.set("app:2", Ready);
    rollout(&["resume", "prod"]).shows(0, &["Resumed app:2"]);
    wait_for_phase(shop, "app:2", "Complete")?;
    assert_eq!(holders(shop, "app:2")?.len(), 3);
    Ok(())
}

#[test]
fn a_steady_stream_of_pushes_does_not_keep_the_last_wave_waiting() -> Result<()> {
    let Some(registry) = Registry::start_or_skip(&RegistryOptions::default())? else {
        return Ok(());
    };
    let fleet = Fleet::new()?;
    let shop = &fleet.shop;
    let first = [registry.push("web", "main")?, registry.push("api", "1.0.0")?];
    for number in 0..3 {
        fleet.add(DEPLOYMENT, &format!("app-{number}"), &json!({}))?;
        shop.create(&DEPLOYMENT.following(&format!("web-{number}"), &first[0], "digest"))?;
        shop.create(&DEPLOYMENT.following(&format!("api-{number}"), &first[1], "semver:^1"))?;
    }
    shop.create(&waves(&json!({"soak": "2s"})))?;
    let _host = fleet
        .start(&[&format!("--insecure-registry={}", registry.address()), "--poll-interval=1s"])?;

    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let pusher = scope.spawn(|| {
            for number in (1..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                shop.move_tag("app:main", &pinned(number))?;
                registry.push("web", "main")?;
                registry.push("api", &format!("1.{number}.0"))?;
                // The pace of the pushes, which is well below the time of a rollout.
                thread::sleep(Duration::from_secs(2));
            }
            anyhow::Ok(())
        });
        let waited = [("app-2", "app:0"), ("web-2", &first[0]), ("api-2", &first[1])]
            .into_iter()
            .try_for_each(|(name, old)| {
                shop.wait_until(DEPLOYMENT, name, |own| images(own) != [old]).map(drop)
            });
        is_done.store(true, Ordering::Relaxed);
        pusher.join().unwrap().and(waited)
    })?;
    for name in ["app-2", "web-2", "api-2"] {
        shop.wait_for_event(name, "AwaitingRollout", "waits until the rollout of")?;
        // The last got only an image that the first had before it.
        let image = shop.images(DEPLOYMENT, name)?.remove(0);
        wait_for("its ReplicaSet", || (fleet.ever_had(&image).ok()?.len() == 3).then_some(()))?;
    }
    Ok(())
}

#[test]
fn each_shard_has_waves_of_its_own_and_a_failure_in_one_binds_the_others() -> Result<()> {
    let fleet = Fleet::new()?;
    let shop = &fleet.shop;
    for name in ["east-0", "east-1", "west-0", "west-1"] {
        fleet.add(DEPLOYMENT, name, &json!({"metadata": {"labels": {"shard": name[..4]}}}))?;
    }
    shop.create(&waves(&json!({})))?;
    let _hosts =
        [fleet.start(&["--selector=shard=east"])?, fleet.start(&["--selector=shard=west"])?];
    shop.wait_until(UPDATE_POLICY, "prod", |own| own["status"]["matched"] == 4)?;
    fleet.release("app:1", Unready)?;
    let east = fleet.pod("east-0", "app:1")?;
    fleet.pod("west-0", "app:1")?;
    fleet.pods.report(&east, Crashing)?;
    wait_for_all(shop, "app:0")?;
    assert_eq!(fleet.ever_had("app:1")?, ["east-0", "west-0"]);
    wait_for("both rollouts to end", || {
        shop.list(IMAGE_ROLLOUT)
            .ok()?
            .iter()
            .all(|own| own["status"]["phase"] == "Failed")
            .then_some(())
    })
}

#[test]
fn a_person_who_undoes_the_first_wave_halts_the_rollout_and_a_re_apply_does_not() -> Result<()> {
    let fleet = Fleet::new()?;
    let (shop, _host) = (&fleet.shop, fleet.start(&[])?);
    fleet.add_deployments(3)?;
    shop.create(&waves(&json!({"soak": "10m"})))?;
    fleet.release("app:1", Ready)?;
    fleet.pod("web-0", "app:1")?;

    let path = format!("{}?fieldManager=helm", shop.path(DEPLOYMENT, "web-0"));
    let image = "/spec/template/spec/containers/0/image";
    fleet.api.json_patch(&path, &json!([{"op": "replace", "path": image, "value": "app:0"}]))?;
    shop.wait_for_event("web-0", "ImageRestored", "app:1")?;
    wait_for_phase(shop, "app:1", "Progressing")?;

    fleet.run(&["rollback", "-n=shop", "deploy/web-0"]).shows(0, &[]);
    shop.wait_for_event("web-1", "RolloutHalted", "web-0: somebody has rolled it back")?;
    assert_eq!(fleet.ever_had("app:1")?, ["web-0"]);
    Ok(())
}

#[test]
fn a_crash_is_not_missed_behind_silent_watches_and_a_failed_list() -> Result<()> {
    let mut fleet = Fleet::new()?;
    let front = fleet.world.behind_a_front()?;
    let (shop, host) = (&fleet.shop, fleet.start(&[])?);
    fleet.add_deployments(3)?;
    shop.create(&waves(&json!({"soak": "4s"})))?;
    fleet.release("app:1", Ready)?;
    host.wait_for_metric("tagwire_updates", &["soaking"], |count| count == 1)?;

    // The pod crashes while tagwire sees neither it nor the Deployment's status.
    front.silence_watches();
    let hold = front.hold(&["/pods?"]);
    hold.wait_for_a_catch()?;
    fleet.pods.report(&fleet.pod("web-0", "app:1")?, Crashing)?;
    hold.discard();
    wait_for_phase(shop, "app:1", "Failed")?;
    assert_eq!(fleet.ever_had("app:1")?, ["web-0"]);
    Ok(())
}
