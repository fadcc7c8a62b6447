//! What runs when.

use anyhow::Result;
use tagwire_rig::manifests::{DEPLOYMENT, images};

use crate::support::World;

const INDEX_CALLS: (&str, &[&str]) =
    ("tagwire_plugin_call_seconds_count", &["image-triggers", "export=\"index\""]);

#[test]
fn nothing_reacts_before_its_inputs_are_listed_and_nothing_waits_for_an_event() -> Result<()> {
    let mut world = World::new()?;
    let front = world.behind_a_front()?;
    let shop = &world.shop;
    shop.move_tag("web:prod", "web:1")?;
    shop.create(&DEPLOYMENT.follower("web", &[("app", "web:prod")]))?;

    let (streams, events) = (front.hold(&["/imagestreams"]), front.hold(&["/events"]));
    let host = world.spawn(&[])?;
    host.wait_for_metric(INDEX_CALLS.0, INDEX_CALLS.1, |calls| calls == 1)?;
    host.wait_until_idle()?;
    assert_eq!(host.metric("tagwire_plugin_call_seconds_count", &["export=\"react\""])?, 0);
    assert!(host.get("/healthz").is_ok() && host.get("/readyz").is_err());

    drop(streams);
    host.wait_until_ready()?;
    events.wait_for_a_catch()?;
    shop.move_tag("web:prod", "web:2")?;
    shop.wait_for_images(DEPLOYMENT, "web", &["web:2"])?;
    drop(events);
    shop.wait_for_event("web", "ImageUpdated", "web:2").map(drop)
}

#[test]
fn a_tag_wakes_only_its_own_followers_and_they_go_ahead_of_start_up_work() -> Result<()> {
    let mut world = World::new()?;
    let front = world.behind_a_front()?;
    let shop = &world.shop;
    shop.move_tag("web:old", "web:1")?;
    shop.move_tag("web:hot", "app:0")?;
    for number in 0..50 {
        shop.create(&DEPLOYMENT.follower(&format!("cold-{number}"), &[("app", "web:old")]))?;
    }
    shop.create(&DEPLOYMENT.follower("urgent", &[("app", "web:hot")]))?;

    // With the streams held until all are indexed, the one worker then sticks on its first patch.
    let (streams, patches) =
        (front.hold(&["/imagestreams"]), front.hold(&["PATCH", "/deployments/cold"]));
    let host = world.spawn(&["--workers=1"])?;
    host.wait_for_metric(INDEX_CALLS.0, INDEX_CALLS.1, |calls| calls == 51)?;
    drop(streams);
    patches.wait_for_a_catch()?;
    shop.move_tag("web:hot", "web:2")?;
    host.wait_for_metric("tagwire_wakeups_total", &[], |count| count >= 1)?;
    drop(patches);

    let all_moved = || {
        shop.list(DEPLOYMENT).ok()?.iter().all(|object| images(object) != ["app:0"]).then_some(())
    };
    tagwire_cluster::wait_for("all to move", all_moved)?;
    let position =
        front.requests(&["PATCH", "/deployments/"]).iter().position(|line| line.contains("urgent"));
    assert_eq!(position, Some(1));

    let before = host.metric("tagwire_wakeups_total", &[])?;
    shop.move_tag("web:hot", "web:3")?;
    shop.wait_for_images(DEPLOYMENT, "urgent", &["web:3"])?;
    assert_eq!(host.metric("tagwire_wakeups_total", &[])? - before, 1);
    Ok(())
}

#[test]
fn sigterm_lets_the_write_in_progress_finish() -> Result<()> {
    let mut world = World::new()?;
    let front = world.behind_a_front()?;
    world.shop.move_tag("web:prod", "web:1")?;
    let (hold, mut host) = (front.hold(&["PATCH"]), world.start(&[])?);
    world.shop.create(&DEPLOYMENT.follower("web", &[("app", "web:prod")]))?;
    hold.wait_for_a_catch()?;

    host.process.ask_to_stop()?;
    host.wait_for_log(&["stopping"])?;
    drop(hold);
    assert!(host.process.wait()?.success());
    assert_eq!(world.shop.images(DEPLOYMENT, "web")?, ["web:1"]);
    assert_eq!(world.shop.events("web")?.len(), 1);
    Ok(())
}
