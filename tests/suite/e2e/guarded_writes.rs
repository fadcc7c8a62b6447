//! A plan lands only on the object that it was made from. Each test holds the patch back on its
//! way, and changes the object meanwhile.

use anyhow::Result;
use serde_json::{Value, json};
use tagwire_rig::manifests::{DEPLOYMENT, Kind, STATEFUL_SET, TRIGGERS};

use crate::support::{Front, World};

const WITH_SUBRESOURCE: Kind<'_> = Kind::new("example.com/v1", "Rollout");
const WITHOUT_SUBRESOURCE: Kind<'_> = Kind::new("example.com/v1", "Runner");
const KINDS: [Kind<'_>; 4] = [DEPLOYMENT, STATEFUL_SET, WITH_SUBRESOURCE, WITHOUT_SUBRESOURCE];

type Change<'a> = &'a dyn Fn(&str) -> Result<Value>;

fn world() -> Result<(World, Front)> {
    let mut world = World::new()?;
    world.install_crd(&WITH_SUBRESOURCE.crd(true))?;
    world.install_crd(&WITHOUT_SUBRESOURCE.crd(false))?;
    let kinds =
        "[{apiVersion: example.com/v1, kind: Rollout}, {apiVersion: example.com/v1, kind: Runner}]";
    world.drop_in("image-triggers.yaml", format!("settings: {{kinds: {kinds}}}"))?;
    world.shop.move_tag("web:prod", "web:1")?;
    let front = world.behind_a_front()?;
    Ok((world, front))
}

fn follower(kind: Kind<'_>, name: &str) -> Value {
    let mut object = kind.follower(name, &[("app", "web:prod")]);
    object["status"] = json!({"replicas": 0});
    object
}

#[test]
fn a_plan_for_an_object_that_has_changed_or_been_recreated_never_lands() -> Result<()> {
    let (world, front) = world()?;
    let (shop, host) = (&world.shop, world.start(&[])?);
    let mut stale = 0;
    for kind in KINDS {
        let swapped = json!({"spec": {"template": {"spec": {"containers": [{"name": "other", "image": "other:0"}]}}}});
        let changes: [(&str, Change<'_>); 4] = [
            ("unannotated", &|name| shop.annotate(kind, name, TRIGGERS, Value::Null)),
            ("relabelled", &|name| {
                shop.patch(kind, name, &json!({"metadata": {"labels": {"a": "b"}}}))
            }),
            ("swapped", &|name| shop.patch(kind, name, &swapped)),
            ("recreated", &|name| {
                shop.delete(kind, name).and_then(|_| shop.create(&follower(kind, name)))
            }),
        ];
        for (name, change) in changes {
            let first = front.hold(&["PATCH", &shop.path(kind, name)]);
            shop.create(&follower(kind, name))?;
            first.wait_for_a_catch()?;
            let expected = change(name)?;

            // Any fresh plan is held as well, so what is read next is the old one's doing alone.
            let _later = front.hold(&["PATCH", &shop.path(kind, name)]);
            drop(first);
            stale += 1;
            host.wait_for_metric("tagwire_reactions_total", &["stale"], |count| count >= stale)?;
            assert_eq!(shop.get(kind, name)?, expected, "{kind:?} {name}");
        }
        for name in ["relabelled", "recreated"] {
            shop.wait_for_images(kind, name, &["web:1"])?;
        }
    }
    assert_eq!(host.metric("tagwire_reactions_total", &["failed"])?, 0);
    Ok(())
}

#[test]
fn a_busy_status_does_not_starve_the_write() -> Result<()> {
    let (world, front) = world()?;
    let (shop, host) = (&world.shop, world.start(&[])?);
    for kind in KINDS {
        let hold = front.hold(&["PATCH", &shop.path(kind, "web")]);
        shop.create(&follower(kind, "web"))?;
        hold.wait_for_a_catch()?;
        let status = if kind == WITHOUT_SUBRESOURCE { "web" } else { "web/status" };
        for replicas in 1..=3 {
            shop.patch(kind, status, &json!({"status": {"replicas": replicas}}))?;
        }
        drop(hold);
        assert_eq!(shop.wait_for_images(kind, "web", &["web:1"])?["status"]["replicas"], 3);
        assert_eq!(front.requests(&["PATCH", &shop.path(kind, "web")]).len(), 1, "{kind:?}");
    }
    assert_eq!(host.metric("tagwire_reactions_total", &["stale"])?, 0);
    Ok(())
}

#[test]
fn a_refused_write_is_reported_and_retried_until_it_is_allowed() -> Result<()> {
    const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
    const BINDINGS: &str =
        "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";
    let world = World::new()?;
    let shop = &world.shop;
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["UPDATE"]});
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false", "message": "frozen"}]});
    world.api.create(POLICIES, &json!({"metadata": {"name": "freeze"}, "spec": spec}))?;
    let spec = json!({"policyName": "freeze", "validationActions": ["Deny"]});
    world.api.create(BINDINGS, &json!({"metadata": {"name": "freeze"}, "spec": spec}))?;
    shop.move_tag("web:prod", "web:1")?;
    shop.create(&follower(DEPLOYMENT, "web"))?;
    tagwire_cluster::wait_for("the policy to apply", || {
        shop.annotate(DEPLOYMENT, "web", "a", "b").err()
    })?;

    // The refusal is a 422, like a failed guard, and must not be mistaken for one.
    let host = world.start(&[])?;
    tagwire_cluster::wait_for("a repeated Event", || {
        shop.wait_for_event("web", "UpdateFailed", "frozen (HTTP 422)")
            .ok()
            .filter(|event| event["count"] != 1)
    })?;
    assert_eq!(shop.events("web")?.len(), 1);
    assert_eq!(host.metric("tagwire_reactions_total", &["stale"])?, 0);

    world.api.delete(&format!("{BINDINGS}/freeze"))?;
    shop.wait_for_images(DEPLOYMENT, "web", &["web:1"]).map(drop)
}
