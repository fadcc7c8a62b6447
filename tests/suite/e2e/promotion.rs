//! `require.healthyIn` and `require.minAge`.

use std::{thread, time::Duration};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};
use tagwire_cluster::{Registry, RegistryOptions, wait_for};
use tagwire_rig::{
    PodState::{Crashing, Ready, Unready},
    manifests::{DEPLOYMENT, Kind, images, policy},
};

use crate::support::{Fleet, World, pinned, wait_until_available};

const RECORD: Kind<'_> = Kind::new("tagwire.dev/v1", "ImageRecord");

#[test]
fn prod_gets_the_newest_image_that_staging_has_proven_even_if_the_tag_has_moved_on() -> Result<()> {
    let Some(registry) = Registry::start_or_skip(&RegistryOptions::default())? else {
        return Ok(());
    };
    let fleet = Fleet::new()?;
    let (staging, prod, first) =
        (&fleet.shop, fleet.namespace("prod")?, registry.push("web", "main")?);
    for namespace in [staging, &prod] {
        namespace.create(&DEPLOYMENT.following("web", &first, "digest"))?;
        wait_until_available(namespace, DEPLOYMENT, "web")?;
    }
    prod.create(&policy(
        "prod",
        json!({"require": {"healthyIn": {"namespace": "shop", "for": "2s"}}}),
    ))?;
    let start = || {
        fleet.start(&[&format!("--insecure-registry={}", registry.address()), "--poll-interval=1s"])
    };
    let mut host = start()?;

    let good = registry.push("web", "main")?;
    prod.wait_for_event("web", "HealthNotShared", "shareHealthWith: [prod]")?;
    assert!(staging.list(RECORD)?.is_empty());
    fleet.run(&["hold", "-n=prod", "deploy/web"]).shows(0, &[]);
    staging.create(&policy("staging", json!({"shareHealthWith": ["prod"]})))?;
    let is_proven = |own: &Value| own["image"] == good && own["healthySeconds"] == 2;
    wait_for("a proof", || {
        staging.list(RECORD).ok()?.first()?["spec"]["images"]
            .as_array()?
            .iter()
            .any(is_proven)
            .then_some(())
    })?;

    host.process.kill();
    let newer = registry.push("web", "main")?;
    fleet.pods.set(&newer, Unready);
    let _host = start()?;
    let unready = fleet.pod("web", &newer)?;
    fleet.run(&["resume", "-n=prod", "deploy/web"]).shows(0, &[]);
    prod.wait_for_images(DEPLOYMENT, "web", &[&good])?;
    prod.wait_for_event(
        "web",
        "AwaitingPromotion",
        &format!("{newer} waits until it has been healthy in shop for 2s"),
    )?;

    fleet.pods.report(&unready, Crashing)?;
    prod.wait_for_event("web", "PromotionRefused", "it failed on shop/deployment.apps/web")?;
    assert_eq!(prod.images(DEPLOYMENT, "web")?, [good]);
    prod.wait_for_images(DEPLOYMENT, "web", &[&registry.push("web", "main")?]).map(drop)
}

#[test]
fn an_image_is_proven_by_workloads_that_became_healthy_at_different_times() -> Result<()> {
    let fleet = Fleet::new()?;
    let (staging, prod, image) = (&fleet.shop, fleet.namespace("prod")?, pinned(1));
    let create = |name: &str| {
        let mut object = DEPLOYMENT.follower(name, &[("app", "web:prod")]);
        object["spec"]["template"]["spec"]["containers"][0]["image"] = json!(image);
        staging.create(&object)
    };
    staging.move_tag("web:prod", &image)?;
    create("early")?;
    wait_until_available(staging, DEPLOYMENT, "early")?;
    fleet.pods.set(&image, Unready);
    create("late")?;
    let late = fleet.pod("late", &image)?;
    staging.create(&policy(
        "staging",
        json!({"rollout": {"soak": "1s"}, "shareHealthWith": ["prod"]}),
    ))?;
    prod.create(&policy(
        "prod",
        json!({"require": {"healthyIn": {"namespace": "shop", "for": "3s"}}}),
    ))?;
    let host = fleet.start(&[])?;

    // By then the first one has been healthy for long enough, and the second has not begun.
    host.wait_for_metric("tagwire_plugin_call_seconds_count", &["health"], |calls| calls >= 6)?;
    fleet.pods.report(&late, Ready)?;
    wait_for("a proof", || {
        (staging.list(RECORD).ok()?.first()?["spec"]["images"][0]["healthySeconds"] == 3)
            .then_some(())
    })
}

#[test]
fn the_age_of_an_image_survives_a_restart() -> Result<()> {
    let world = World::new()?;
    let shop = &world.shop;
    shop.create(&DEPLOYMENT.follower("web", &[("app", "app:main")]))?;
    shop.create(&policy("slow", json!({"require": {"minAge": "1h"}})))?;
    let mut host = world.start(&[])?;
    shop.move_tag("app:main", "app:1")?;
    shop.wait_for_event("web", "AwaitingAge", "app:1 waits until tagwire has known it for 1h")?;
    let mut record = wait_for("a record", || shop.list(RECORD).ok()?.pop())?;
    host.process.kill();
    assert_eq!(shop.images(DEPLOYMENT, "web")?, ["app:0"]);

    // Nearly the whole hour passes while no controller runs.
    let due = Timestamp::now() + Duration::from_secs(4);
    record["spec"]["images"][0]["firstSeen"] = json!(due - Duration::from_hours(1));
    shop.patch(RECORD, record["metadata"]["name"].as_str().unwrap(), &record)?;
    let _host = world.start(&[])?;
    shop.wait_for_images(DEPLOYMENT, "web", &["app:1"])?;
    assert!(Timestamp::now() >= due);
    Ok(())
}

#[test]
fn a_tag_that_is_pushed_more_often_than_its_minimum_age_still_moves_and_only_forwards() -> Result<()>
{
    let world = World::new()?;
    let (shop, _host) = (&world.shop, world.start(&[])?);
    shop.create(&DEPLOYMENT.follower("web", &[("app", "app:main")]))?;
    shop.create(&policy("slow", json!({"require": {"minAge": "3s"}})))?;
    let (mut pushed, mut taken) = (Vec::new(), Vec::new());
    wait_for("three updates", || {
        let image = pinned(u32::try_from(pushed.len()).unwrap());
        pushed.push((image.clone(), Timestamp::now()));
        shop.move_tag("app:main", &image).unwrap();
        // The pace of the pushes.
        thread::sleep(Duration::from_millis(500));
        let current = images(&shop.get(DEPLOYMENT, "web").unwrap()).remove(0);
        let index = pushed.iter().position(|(own, _)| *own == current)?;
        assert!(Timestamp::now().duration_since(pushed[index].1).as_secs() >= 3);
        taken.extend(Some(index).filter(|index| taken.last() != Some(index)));
        (taken.len() == 3).then_some(())
    })?;
    assert!(taken.is_sorted(), "{taken:?}");
    shop.wait_for_images(DEPLOYMENT, "web", &[&pushed.last().unwrap().0]).map(drop)
}
