//! The plugin `build-config`, with a stand-in for `instantiate`.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};
use tagwire_cluster::wait_for;

use crate::support::{
    Fault, Front, Instantiate, World,
    openshift::{BUILD, BUILD_CONFIG, build_config, stream_tag_ref},
};

const PAUSED: &str = "openshift.io/build-config.paused";

struct Builds {
    world: World,
    front: Front,
    server: Arc<Instantiate>,
}

impl Builds {
    /// With the config `api`, which follows `base:9` at `base:1`, and `base:tools` at `tools:1`.
    fn new() -> Result<Self> {
        let mut world = World::new()?;
        world.install_crd(&BUILD_CONFIG.crd(false))?;
        world.install_crd(&BUILD.crd(false))?;
        let server = Instantiate::new(world.api.clone(), world.shop.clone());
        let front = world.behind_a_front_with(server.routes())?;
        world.shop.move_tag("base:9", "base:1")?;
        world.shop.move_tag("base:tools", "tools:1")?;
        world.shop.create(&build_config(
            "api",
            &[json!({}), json!({"from": stream_tag_ref("base:tools")})],
        ))?;
        Ok(Self { world, front, server })
    }

    fn requests(&self) -> usize {
        self.front.requests(&["POST", "/buildconfigs/api/instantiate"]).len()
    }

    /// Waits until the Builds are these, each given by the image that triggered it.
    fn wait_for(&self, images: &[&str]) -> Result<()> {
        let trigger =
            |build: &Value| build["spec"]["triggeredBy"][0]["imageChangeBuild"]["imageID"].clone();
        let builds =
            || Some(self.world.shop.list(BUILD).ok()?.iter().map(trigger).collect::<Vec<_>>());
        let found =
            wait_for("the Builds", || builds().filter(|found| found.len() >= images.len()))?;
        assert_eq!(found, images);
        Ok(())
    }
}

#[test]
fn each_change_of_image_is_one_request_and_pauses_put_it_off() -> Result<()> {
    let builds = Builds::new()?;
    let (shop, host) = (&builds.world.shop, builds.world.start(&[])?);
    shop.create(&build_config("broken", &[json!({"paused": "no"})]))?;
    shop.wait_for_event("broken", "InvalidTrigger", "imageChange.paused")?;
    builds.wait_for(&["base:1"])?;
    shop.move_tag("base:tools", "tools:2")?;
    builds.wait_for(&["base:1", "tools:2"])?;

    // The annotation arrives while the request is on its way, so it is the server that says "paused".
    let on_its_way = builds.front.hold(&["POST", "/instantiate"]);
    shop.move_tag("base:tools", "tools:1")?;
    on_its_way.wait_for_a_catch()?;
    shop.annotate(BUILD_CONFIG, "api", PAUSED, "true")?;
    drop(on_its_way);
    host.wait_for_metric("tagwire_reactions_total", &["waiting"], |count| count == 1)?;
    shop.wait_for_event("api", "Waiting", PAUSED)?;
    shop.annotate(BUILD_CONFIG, "api", PAUSED, Value::Null)?;
    builds.wait_for(&["base:1", "tools:2", "tools:1"])?;

    let pause = |paused: bool| {
        let step =
            json!([{"op": "add", "path": "/spec/triggers/0/imageChange/paused", "value": paused}]);
        builds.world.api.json_patch(&shop.path(BUILD_CONFIG, "api"), &step)
    };
    pause(true)?;
    let wakeups = host.metric("tagwire_wakeups_total", &[])?;
    shop.move_tag("base:9", "base:2")?;
    host.wait_for_metric("tagwire_wakeups_total", &[], |count| count > wakeups)?;
    host.wait_until_idle()?;
    assert_eq!(builds.requests(), 4);
    pause(false)?;
    builds.wait_for(&["base:1", "tools:2", "tools:1", "base:2"])?;
    assert_eq!((builds.requests(), host.metric("tagwire_reactions_total", &["failed"])?), (5, 0));
    Ok(())
}

#[test]
fn neither_a_timeout_nor_a_stale_cache_nor_a_restart_starts_a_second_build() -> Result<()> {
    let builds = Builds::new()?;
    let (shop, front) = (&builds.world.shop, &builds.front);
    let stale_reactions = |host: &tagwire_rig::Host, more: u64| {
        let before = host.metric("tagwire_reactions_total", &["stale"])?;
        host.wait_for_metric("tagwire_reactions_total", &["stale"], |count| count >= before + more)
    };

    // The answer is lost, and so is the watch that would show the config's new status.
    let watch = front.hold(&["/buildconfigs?", "watch=true"]);
    *builds.server.next_fault.lock() = Some(Fault::TimeOut);
    let mut host = builds.world.start(&[])?;
    let event = shop.wait_for_event(
        "api",
        "BuildConfigTriggerFailed",
        "BuildConfig shop/api: the request did not complete",
    )?;
    assert_eq!(event["source"]["component"], "buildconfig-controller");
    stale_reactions(&host, 2)?;
    drop(watch);
    host.wait_for_metric("tagwire_reactions_total", &["unchanged"], |count| count >= 1)?;
    assert_eq!(builds.requests(), 1);

    *builds.server.next_fault.lock() = Some(Fault::Hang);
    shop.move_tag("base:9", "base:2")?;
    builds.wait_for(&["base:1", "base:2"])?;
    host.process.kill();

    // Now the stream is what is stale: somebody else builds the newer image before the host sees it.
    let watch = front.hold(&["/imagestreams?", "watch=true"]);
    let host = builds.world.start(&[])?;
    host.wait_for_metric("tagwire_reactions_total", &["unchanged"], |count| count >= 1)?;
    shop.move_tag("base:9", "base:3")?;
    let recorded = json!([{"op": "replace", "path": "/status/imageChangeTriggers/0/lastTriggeredImageID", "value": "base:3"}]);
    builds.world.api.json_patch(&shop.path(BUILD_CONFIG, "api"), &recorded)?;
    stale_reactions(&host, 2)?;
    drop(watch);
    host.wait_for_metric("tagwire_reactions_total", &["unchanged"], |count| count >= 2)?;

    assert_eq!(builds.requests(), 2);
    assert!(shop.events("api")?.iter().all(|event| event["reason"] != "BuildLost"));
    builds.wait_for(&["base:1", "base:2"])
}

#[test]
fn a_refusal_is_retried_a_race_is_no_failure_and_a_lost_build_is_reported() -> Result<()> {
    let builds = Builds::new()?;
    let shop = &builds.world.shop;
    *builds.server.next_fault.lock() = Some(Fault::Refuse);
    let host = builds.world.start(&[])?;
    shop.wait_for_event("api", "BuildConfigTriggerFailed", "exceeded quota")?;
    builds.wait_for(&["base:1"])?;

    // Two hosts have both checked, and both ask: the server refuses the second as already built.
    let other = builds.world.start(&[])?;
    let both = builds.front.hold(&["POST", "/instantiate"]);
    shop.move_tag("base:9", "base:2")?;
    wait_for("two requests", || (builds.requests() == 4).then_some(()))?;
    drop(both);
    builds.wait_for(&["base:1", "base:2"])?;
    other.wait_until_idle()?;
    host.wait_until_idle()?;
    assert_eq!(
        [&host, &other].map(|host| host.metric("tagwire_reactions_total", &["failed"]).unwrap()),
        [1, 0]
    );
    drop(other);

    *builds.server.next_fault.lock() = Some(Fault::LoseBuild);
    shop.move_tag("base:9", "base:3")?;
    shop.wait_for_event("api", "BuildLost", "Build api-3 does not exist")?;
    assert_eq!(builds.requests(), 5);
    builds.wait_for(&["base:1", "base:2"])
}
