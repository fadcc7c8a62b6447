//! What kubectl, Helm, admission and an inconsistent registry do to an image that tagwire follows.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use serde_json::{Value, json};
use tagwire_cluster::wait_for;
use tagwire_rig::{
    Namespace,
    manifests::{DEPLOYMENT, STATEFUL_SET, TRIGGERS, annotated},
};

use crate::support::{
    Desk, Ran, Reply, StandIn, World, digest_of, has_programs, nodes::Yard, openshift::merged,
    run_as,
};

const APPROVAL: &str = "tagwire.dev/approval";

fn follower(name: &str, image: &str) -> Value {
    let triggers = json!([DEPLOYMENT.trigger("app", "web:prod")]).to_string();
    annotated(DEPLOYMENT.running(name, image), TRIGGERS, &triggers)
}

fn release(shop: &Namespace, image: &str) -> Result<()> {
    shop.move_tag("web:prod", image)?;
    shop.wait_for_images(DEPLOYMENT, "web", &[image]).map(drop)
}

#[test]
fn kubectl_apply_of_an_old_manifest_gives_way_to_the_last_admitted_image() -> Result<()> {
    if !has_programs(&["kubectl"]) {
        return Ok(());
    }
    let (world, desk) = (World::new()?, Desk::new());
    let (shop, run) =
        (&world.shop, |arguments: &[&str]| world.run(&[&["-n=shop"], arguments].concat()));
    desk.write(
        "web.json",
        annotated(follower("web", "web:2.0.0"), APPROVAL, "required").to_string(),
    );
    let apply = || {
        let mut kubectl = desk.client("kubectl", world.plane.kubeconfig());
        Ran::of(kubectl.args(["apply", "-n=shop", "-f=web.json"])).shows(0, &[]);
    };
    apply();
    let host = world.start(&[])?;
    for image in ["web:2.0.1", "web:2.1.0"] {
        run(&["approve", "deploy/web", "--image", image]).shows(0, &[]);
        release(shop, image)?;
    }
    shop.move_tag("web:prod", "web:2.2.0")?;
    shop.wait_for_event("web", "AwaitingApproval", "web:2.2.0")?;

    // The record is on the object, so it outlasts the host and the approval.
    drop(host);
    let approval =
        shop.list(tagwire_rig::manifests::Kind::new("tagwire.dev/v1", "Directive"))?.remove(0);
    shop.api().delete(&format!(
        "/apis/tagwire.dev/v1/namespaces/shop/directives/{}",
        approval["metadata"]["name"].as_str().unwrap()
    ))?;
    apply();
    let host = world.start(&[])?;
    shop.wait_for_event(
        "web",
        "ImageRestored",
        r#""kubectl-client-side-apply" replaced web:2.1.0 with web:2.0.0"#,
    )?;
    assert_eq!(shop.images(DEPLOYMENT, "web")?, ["web:2.1.0"]);

    run(&["rollback", "deploy/web"]).shows(0, &["app to web:2.0.1"]);
    apply();
    shop.wait_for_event("web", "ImageRestored", "replaced web:2.0.1 with web:2.0.0")?;
    assert_eq!(shop.images(DEPLOYMENT, "web")?, ["web:2.0.1"]);

    run(&["hold", "deploy/web"]).shows(0, &[]);
    apply();
    assert_eq!(
        shop.wait_for_event("web", "ImageReplaced", "cannot put that back")?["type"],
        "Warning"
    );
    host.wait_until_idle()?;
    assert_eq!(shop.images(DEPLOYMENT, "web")?, ["web:2.0.0"]);
    run(&["resume", "deploy/web"]).shows(0, &[]);
    shop.wait_for_images(DEPLOYMENT, "web", &["web:2.0.1"]).map(drop)
}

#[test]
fn helm_adds_nothing_to_the_history_and_its_rollback_is_told_what_would_stay() -> Result<()> {
    if !has_programs(&["helm"]) {
        return Ok(());
    }
    let (world, desk) = (World::new()?, Desk::new());
    let (shop, host) = (&world.shop, world.start(&[])?);
    desk.write("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    desk.write("chart/templates/web.yaml", follower("web", "web:{{ .Values.tag }}").to_string());
    let helm = |arguments: &[&str]| {
        let mut helm = desk.client("helm", world.plane.kubeconfig());
        Ran::of(helm.args(arguments).args(["--namespace=shop", "--force-conflicts"])).shows(0, &[]);
    };
    helm(&["install", "web", "./chart", "--set=tag=3.0.0"]);
    helm(&["upgrade", "web", "./chart", "--set=tag=3.0.1"]);
    release(shop, "web:3.1.0")?;
    release(shop, "web:3.2.0")?;

    helm(&["upgrade", "web", "./chart", "--set=tag=3.0.1"]);
    shop.wait_for_event("web", "ImageRestored", r#""helm" replaced web:3.2.0 with web:3.0.1"#)?;
    world.run(&["rollback", "-n=shop", "deploy/web"]).shows(0, &["app to web:3.1.0"]);

    helm(&["rollback", "web", "1"]);
    release(shop, "web:3.3.0")?;
    helm(&["rollback", "web", "2"]);
    let warning = shop.wait_for_event("web", "ImageRestored", "replaced web:3.3.0")?;
    let command = warning["message"].as_str().unwrap().split('`').nth(1).unwrap();
    assert_eq!(command, "tagwire rollback -n shop deployment/web --to web:3.0.1");
    world.run(&command.split(' ').skip(1).collect::<Vec<_>>()).shows(0, &[]);
    shop.wait_for_event("web", "Blocked", "web:3.3.0")?;
    host.wait_until_idle()?;
    assert_eq!(shop.images(DEPLOYMENT, "web")?, ["web:3.0.1"]);
    Ok(())
}

#[test]
fn undos_stand_under_any_name_and_in_quick_succession_and_lose_no_approval() -> Result<()> {
    if !has_programs(&["kubectl"]) {
        return Ok(());
    }
    let Some(yard) = Yard::start_or_skip()? else { return Ok(()) };
    let (shop, desk, host) = (&yard.shop, Desk::new(), yard.rig.start(&[])?);
    let kubectl = tagwire_cluster::find_on_path("kubectl").unwrap();
    // The API server names a writer by its user agent, which is the program's file name.
    let run = |name: &str, arguments: &[&str]| {
        _ = std::os::unix::fs::symlink(&kubectl, desk.path(name));
        let mut program = desk.client(desk.path(name).to_str().unwrap(), &yard.rig.kubeconfig);
        Ran::of(program.args(["-n=shop", "rollout"]).args(arguments).arg("deploy/web"))
            .shows(0, &[]);
    };
    let stays_at = |image, left| {
        shop.wait_for_event("web", "Blocked", left)?;
        host.wait_until_idle()?;
        assert_eq!(shop.images(DEPLOYMENT, "web")?, [image]);
        anyhow::Ok(())
    };
    // With no replicas there are revisions, and nothing is pulled.
    shop.create(&merged(follower("web", "web:1"), &json!({"spec": {"replicas": 0}})))?;
    run("kubectl", &["status"]);
    for image in ["web:2", "web:3", "web:4"] {
        release(shop, image)?;
        run("kubectl", &["status"]);
    }
    run("kubectl1.34.3", &["undo", "--to-revision=3"]);
    run("kubectl1.34.3", &["undo", "--to-revision=2"]);
    stays_at("web:2", "web:4")?;

    release(shop, "web:5")?;
    shop.annotate(DEPLOYMENT, "web", APPROVAL, "required")?;
    run("kubectl", &["status"]);
    run("k9s", &["undo"]);
    shop.wait_for_event("web", "AnnotationRestored", APPROVAL)?;
    stays_at("web:2", "web:5")?;
    shop.move_tag("web:prod", "web:6")?;
    shop.wait_for_event("web", "AwaitingApproval", "web:6")?;
    assert_eq!(shop.images(DEPLOYMENT, "web")?, ["web:2"]);
    run_as(&yard.rig.kubeconfig, &["explain", "-n=shop", "deploy/web"])
        .shows(0, &["app rolled back from web:5 to web:2 by k9s"]);
    Ok(())
}

#[test]
fn a_rollback_names_the_pod_that_a_stateful_set_will_not_replace() -> Result<()> {
    let Some(yard) = Yard::start_or_skip()? else { return Ok(()) };
    let (shop, good, _host) = (&yard.shop, yard.push("db")?, yard.rig.start(&[])?);
    let triggers = json!([STATEFUL_SET.trigger("app", "db:prod")]).to_string();
    let set = annotated(STATEFUL_SET.running("db", &good), TRIGGERS, &triggers);
    shop.create(&merged(
        set,
        &json!({"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 0}}}}),
    ))?;
    yard.wait_for_pod(&good)?;
    let bad = format!("{}/db:missing", yard.public.address());
    shop.move_tag("db:prod", &bad)?;
    shop.wait_for_images(tagwire_rig::manifests::POD, "db-0", &[&bad])?;

    run_as(&yard.rig.kubeconfig, &["rollback", "-n=shop", "sts/db"]).shows(
        0,
        &["kubectl delete pod -n shop db-0", "1 of 1, but 1 will not recover without you"],
    );
    shop.delete(tagwire_rig::manifests::POD, "db-0")?;
    yard.wait_for_pod(&good).map(drop)
}

#[test]
fn an_object_that_was_created_under_the_name_of_an_undo_is_updated() -> Result<()> {
    let world = World::new()?;
    let shop = &world.shop;
    shop.move_tag("web:prod", "web:2")?;
    for manager in ["oc", "kubectl"] {
        let path = format!("{}?fieldManager={manager}", shop.path(DEPLOYMENT, ""));
        shop.api().create(&path, &follower(manager, "web:1"))?;
    }
    shop.patch(DEPLOYMENT, "oc", &json!({"spec": {"replicas": 2}}))?;
    let _host = world.start(&[])?;
    ["oc", "kubectl"]
        .iter()
        .try_for_each(|name| shop.wait_for_images(DEPLOYMENT, name, &["web:2"]).map(drop))
}

#[test]
fn what_admission_does_to_an_image_is_reported_after_one_write() -> Result<()> {
    const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1beta1/mutatingadmissionpolic";
    let world = World::bare(&[
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ])?;
    world.install_own_crds()?;
    let shop = &world.shop;
    let image = "object.spec.template.spec.containers[0].image";
    let value = format!(
        "object.metadata.name == 'kept' ? 'web:1' : 'mirror.example/' + {image}.split('/')[size({image}.split('/')) - 1]"
    );
    let patch = format!(
        "[JSONPatch{{op: 'replace', path: '/spec/template/spec/containers/0/image', value: {value}}}]"
    );
    let policy = json!({
        "matchConstraints": {"resourceRules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["deployments"]}]},
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
        "reinvocationPolicy": "Never",
    });
    world
        .api
        .create(&format!("{POLICIES}ies"), &json!({"metadata": {"name": "a"}, "spec": policy}))?;
    world.api.create(
        &format!("{POLICIES}ybindings"),
        &json!({"metadata": {"name": "a"}, "spec": {"policyName": "a"}}),
    )?;
    let trial = format!("{}?dryRun=All", shop.path(DEPLOYMENT, ""));
    wait_for("the policy", || {
        shop.api()
            .create(&trial, &follower("a", "web:1"))
            .ok()
            .filter(|made| made.to_string().contains("mirror"))
    })?;

    ["kept", "mirrored"]
        .iter()
        .try_for_each(|name| shop.create(&follower(name, "web:1")).map(drop))?;
    shop.move_tag("web:prod", "web:2")?;
    let host = world.start(&["--resync=100ms"])?;
    shop.wait_for_event("kept", "ImageRewritten", "wrote web:2, and admission kept app at web:1")?;
    shop.wait_for_event("mirrored", "ImageRewritten", "admission set app to mirror.example/web:2")?;
    host.wait_for_metric("tagwire_reactions_total", &["image-triggers", "unchanged"], |count| {
        count > 20
    })?;
    assert_eq!(host.metric("tagwire_writes_total", &[])?, 2);
    for name in ["kept", "mirrored"] {
        assert!(shop.events(name)?.iter().all(|event| event["reason"] == "ImageRewritten"));
    }
    world.run(&["rollback", "-n=shop", "deploy/mirrored"]).shows(0, &[]);
    assert_eq!(shop.images(DEPLOYMENT, "mirrored")?, ["mirror.example/web:1"]);
    Ok(())
}

#[test]
fn a_tag_that_two_replicas_of_a_registry_disagree_about_is_damped() -> Result<()> {
    let polls = AtomicUsize::new(0);
    let registry = StandIn::start(move |request| {
        if !request.target.contains("/manifests/") {
            return Reply::ok("{}");
        }
        // Each replica answers twice in a row, since a write is preceded by a second poll.
        Reply::digest(&digest_of(&(polls.fetch_add(1, Ordering::SeqCst) / 2 % 2).to_string()))
    });
    let world = World::new()?;
    let insecure = format!("--insecure-registry={}", registry.address);
    // The stand-in has digests, and no images behind them.
    let flags = ["--no-platform-check", "--poll-interval=200ms", "--min-poll-interval=200ms"];
    let host = world.start(&[&flags[..], &[&insecure]].concat())?;
    world.shop.create(&DEPLOYMENT.following(
        "web",
        &format!("{}/web:main", registry.address),
        "digest",
    ))?;

    assert_eq!(
        world.shop.wait_for_event("web", "TagFlapping", "keeps switching")?["type"],
        "Warning"
    );
    wait_for("20 polls", || (registry.seen("/manifests/").len() >= 24).then_some(()))?;
    assert_eq!(host.metric("tagwire_writes_total", &[])?, 4);
    Ok(())
}
