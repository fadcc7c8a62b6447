//! What a dropped-in plugin can do through the contract.

use anyhow::Result;
use serde_json::{Value, json};
use tagwire_rig::manifests::{CONFIG_MAP, DEPLOYMENT, Kind};

use crate::support::{PROBE, World, probe_config, scripted};

const IMAGE: &str = "/spec/template/spec/containers/0/image";

fn config_map(name: &str, labels: &Value, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": labels}, "data": {"value": value}})
}

#[test]
fn a_dropped_in_plugin_handles_a_kind_whose_crd_comes_later() -> Result<()> {
    const WIDGET: Kind<'_> = Kind::new("example.com/v1", "Widget");
    let world = World::new()?;
    let (shop, host) = (&world.shop, world.start(&[])?);
    world.drop_in("widgets.yaml", probe_config("widgets", WIDGET, &json!({})))?;
    world.drop_in("widgets.wasm", &*PROBE)?;
    host.wait_for_log(&["not served", "Widget"])?;
    host.get("/readyz")?;

    world.install_crd(&WIDGET.crd(false))?;
    let mut widget = scripted(
        WIDGET.named("a"),
        "widgets",
        &json!([{"follow": ["/spec/image", "web", "prod"]}]),
    );
    widget["spec"] = json!({"image": "web:0", "unknownToThePlugin": [1.5, null]});
    shop.create(&widget)?;
    for image in ["web:1", "web:2"] {
        shop.move_tag("web:prod", image)?;
        shop.wait_until(WIDGET, "a", |widget| {
            widget["spec"] == json!({"image": image, "unknownToThePlugin": [1.5, null]})
        })?;
    }
    Ok(())
}

#[test]
fn whatever_a_reaction_reads_wakes_it() -> Result<()> {
    let world = World::new()?;
    let reads = json!([{"apiVersion": "v1", "kind": "ConfigMap", "selector": {"matchLabels": {"kept": "yes"}}}]);
    let grants = json!([{"apiVersion": "v1", "kind": "ConfigMap", "verbs": ["read"]}]);
    world.drop_in(
        "probe.yaml",
        probe_config("probe", DEPLOYMENT, &json!({"settings": {"reads": reads}, "grants": grants})),
    )?;
    world.drop_in("probe.wasm", &*PROBE)?;
    let (shop, lab, _host) = (&world.shop, world.namespace("lab")?, world.start(&[])?);
    let member = json!({"kept": "yes", "team": "a"});
    lab.create(&config_map("watched", &member, "from another namespace"))?;
    shop.create(&config_map("unwatched", &json!({}), "fetched"))?;

    let own = |key| format!("/metadata/annotations/probe.plugin.tagwire.dev~1{key}");
    let script = json!([
        {"copyValue": ["watched", own("watched")]},
        {"copyValue": ["unwatched", own("unwatched")]},
        {"listNames": [{"team": "a"}, own("team")]},
    ]);
    shop.create(&scripted(DEPLOYMENT.workload("web", &["app"]), "probe", &script))?;
    let expect = |key, value: &str| {
        shop.wait_until(DEPLOYMENT, "web", |web| web.pointer(&own(key)) == Some(&json!(value)))
    };
    expect("unwatched", "fetched")?;
    expect("watched", "absent")?;

    shop.create(&config_map("watched", &json!({"kept": "yes"}), "1"))?;
    expect("watched", "1")?;
    shop.patch(CONFIG_MAP, "watched", &json!({"data": {"value": "2"}}))?;
    expect("watched", "2")?;
    shop.delete(CONFIG_MAP, "watched")?;
    expect("watched", "absent")?;

    shop.create(&config_map("member", &member, ""))?;
    expect("team", "member")?;
    shop.patch(CONFIG_MAP, "member", &json!({"metadata": {"labels": {"team": "b"}}}))?;
    expect("team", "").map(drop)
}

#[test]
fn steps_run_in_order_and_answers_mean_what_the_plugin_says() -> Result<()> {
    let mut world = World::new()?;
    let front = world.behind_a_front()?;
    let grants =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "verbs": ["create", "patch", "delete"]}]);
    world.drop_in("probe.yaml", probe_config("probe", DEPLOYMENT, &json!({"grants": grants})))?;
    world.drop_in("probe.wasm", &*PROBE)?;
    let (shop, host) = (&world.shop, world.start(&[])?);
    let run = |name: &str, script| {
        shop.create(&scripted(DEPLOYMENT.workload(name, &["app"]), "probe", &script))
    };
    let delete = |name: &str, options| json!({"delete": ["v1", "ConfigMap", name, options]});
    let set = json!({"setImage": [IMAGE, "app:1"]});

    let made = config_map("made", &json!({}), "1");
    run(
        "succeeds",
        json!([
            {"create": [made, {"answers": [{"code": 409, "means": "success"}]}]},
            {"patch": ["v1", "ConfigMap", "made", {"data": {"value": "2"}}]},
            delete("gone", json!({"answers": [{"code": 404, "means": "success"}]})),
            set,
            {"event": ["Finished", "all done"]},
        ]),
    )?;
    shop.wait_for_event("succeeds", "Finished", "all done")?;
    assert_eq!(shop.get(CONFIG_MAP, "made")?["data"]["value"], "2");

    run(
        "waits",
        json!([delete("gone", json!({"answers": [{"means": "wait", "because": "not yet"}]})), set]),
    )?;
    shop.wait_for_event("waits", "Waiting", "not yet")?;

    shop.create(&config_map("doomed", &json!({}), ""))?;
    let failure = json!({"independent": true, "permanent": true, "failureEvents": [{"reason": "NoLuck", "message": "Tried"}]});
    run(
        "fails",
        json!([delete("gone", failure), delete("doomed", json!({"independent": true})), set]),
    )?;
    shop.wait_for_event("fails", "NoLuck", "Tried: configmaps \"gone\" not found")?;
    host.wait_for_metric("tagwire_reactions_total", &["failed"], |count| count == 1)?;
    assert!(shop.get(CONFIG_MAP, "doomed").is_err());
    for name in ["waits", "fails"] {
        assert_eq!(shop.images(DEPLOYMENT, name)?, ["app:0"]);
    }

    // A request that carries no guard is not sent for an object that has changed either.
    let look = front.hold(&["GET", "/deployments/stale"]);
    run("stale", json!([delete("made", json!({}))]))?;
    look.wait_for_a_catch()?;
    shop.annotate(DEPLOYMENT, "stale", "probe.example/react", "[]")?;
    drop(look);
    host.wait_for_metric("tagwire_reactions_total", &["stale"], |count| count >= 1)?;
    host.wait_until_idle()?;
    assert!(front.requests(&["DELETE", "/made"]).is_empty());

    // Nor is the plan of a version that has been replaced.
    let look = front.hold(&["GET", "/deployments/outdated"]);
    run("outdated", json!([delete("made", json!({}))]))?;
    look.wait_for_a_catch()?;
    world.drop_in("probe.yaml", probe_config("probe", DEPLOYMENT, &json!({})))?;
    host.wait_for_metric("tagwire_plugin_loads_total", &["probe"], |loads| loads == 2)?;
    drop(look);
    shop.wait_for_event("outdated", "PlanRefused", "no grant to delete")?;
    assert!(front.requests(&["DELETE", "/made"]).is_empty());
    Ok(())
}

#[test]
fn two_plugins_that_disagree_are_reported_and_neither_flaps() -> Result<()> {
    let mut world = World::new()?;
    let front = world.behind_a_front()?;
    world.drop_in("probe.yaml", probe_config("probe", DEPLOYMENT, &json!({})))?;
    world.drop_in("probe.wasm", &*PROBE)?;
    let shop = &world.shop;
    shop.move_tag("web:prod", "web:1")?;
    shop.move_tag("web:next", "web:1")?;
    let follower = DEPLOYMENT.follower("web", &[("app", "web:prod")]);
    shop.create(&scripted(follower, "probe", &json!([{"follow": [IMAGE, "web", "next"]}])))?;

    let host = world.start(&[])?;
    shop.wait_for_images(DEPLOYMENT, "web", &["web:1"])?;
    host.wait_until_idle()?;
    assert_eq!(
        front.requests(&["/apis/apps/v1/deployments?", "limit="]).len(),
        1,
        "the two share one watch"
    );
    let patches = front.requests(&["PATCH", "/deployments/"]);

    shop.move_tag("web:next", "web:2")?;
    shop.wait_for_event("web", "PluginConflict", "probe and image-triggers want different values")?;
    drop(host);
    let host = world.start(&["--resync=100ms"])?;
    host.wait_for_metric("tagwire_reactions_total", &["conflict"], |count| count >= 5)?;
    assert_eq!(front.requests(&["PATCH", "/deployments/"]), patches);

    shop.move_tag("web:prod", "web:2")?;
    shop.wait_for_images(DEPLOYMENT, "web", &["web:2"]).map(drop)
}
