//! Pulling through a real containerd's CRI socket.

use std::process::Command;

use anyhow::Result;
use serde_json::json;
use tagwire_cluster::{Throttle, User};
use tagwire_rig::manifests::{DEPLOYMENT, pull_secret};

use crate::support::{
    TAGWIRE,
    nodes::{Yard, gated, pull_pods},
};

#[test]
fn each_policy_gives_the_kubelets_words_and_a_private_image_needs_its_login() -> Result<()> {
    let Some(yard) = Yard::start_or_skip()? else { return Ok(()) };
    let pull = |endpoint: &str, arguments: &[&str]| {
        let mut command = Command::new(TAGWIRE);
        command.args(["pull", "--cri-endpoint", endpoint]);
        let output = command
            .args(arguments)
            .env("DOCKER_CONFIG", yard.cluster.control_plane().dir())
            .output()?;
        anyhow::Ok((output.status.success(), String::from_utf8(output.stdout)?))
    };
    let (socket, image) = (yard.cluster.cri_endpoint(), yard.push("app")?);
    let private = yard.private.push("secret", "1")?;
    let throttle = Throttle::start(yard.public.address(), 10_000)?;
    let (slow, missing) =
        (throttle.reroute(&yard.push("slow")?), format!("{}/app:missing", yard.public.address()));
    let pulled = format!("Pulling image {image:?}\nSuccessfully pulled image {image:?}\n");
    let present = format!("Container image {image:?} already present on machine\n");

    for (arguments, succeeds, text) in [
        (["--policy=Never", &image], false, "is not present with pull policy of Never"),
        (["--policy=IfNotPresent", &image], true, &pulled),
        (["--policy=IfNotPresent", &image], true, &present),
        (["--policy=Never", &image], true, &present),
        (["--policy=Always", &image], true, &pulled),
        (["--policy=Always", &missing], false, "not found"),
        (["--policy=Always", "No Image"], false, "Failed to apply default image tag"),
        (["--timeout=1s", &slow], false, "it did not finish within 1s"),
        (["--policy=Always", &private], false, "Failed to pull image"),
    ] {
        let (succeeded, output) = pull(&socket, &arguments)?;
        assert!(succeeded == succeeds && output.contains(text), "{arguments:?}: {output}");
    }
    let (succeeded, output) = pull(&format!("{socket}.absent"), &[&image])?;
    assert!(!succeeded && output.contains("Failed to inspect image"), "{output}");

    let config = json!({"auths": {yard.private.address(): {"auth": User::FIRST.auth()}}});
    std::fs::write(yard.cluster.control_plane().dir().join("config.json"), config.to_string())?;
    let (succeeded, output) = pull(&socket, &[&private])?;
    assert!(succeeded && output.contains("Successfully pulled"), "{output}");
    Ok(())
}

#[test]
fn one_nodes_pulls_never_overlap_with_either_runtime() -> Result<()> {
    let Some(yard) = Yard::start_or_skip()? else { return Ok(()) };
    let throttle = Throttle::start(yard.public.address(), 3_000_000)?;
    let (shop, cri) = (&yard.shop, format!("--cri-endpoint={}", yard.cluster.cri_endpoint()));

    for (names, flags) in [(["a", "b", "c"], &[&*cri][..]), (["d", "e", "f"], &[])] {
        let mut images = Vec::new();
        for name in names {
            let mut workload = gated(name, "old:1", &format!("{name}:main"));
            workload["spec"]["replicas"] = 0.into();
            shop.create(&workload)?;
            let image = throttle.reroute(&yard.push(name)?);
            shop.move_tag(&format!("{name}:main"), &image)?;
            images.push(image);
        }
        let _host = yard.rig.start(flags)?;
        for (name, image) in names.iter().zip(&images) {
            shop.wait_for_images(DEPLOYMENT, name, &[image])?;
            shop.wait_for_event(name, "Pulling", image)?;
            shop.wait_for_event(name, "Pulled", "Successfully pulled image")?;
        }
    }
    // A repository would come twice if another's request had fallen between two of its own.
    let mut repositories = yard.public.pulled_repositories();
    repositories.sort();
    assert_eq!(repositories, ["a", "b", "c", "d", "e", "f"]);
    assert!(pull_pods(shop)?.is_empty());
    Ok(())
}

#[test]
fn each_outcome_is_an_event_on_the_workload() -> Result<()> {
    let Some(yard) = Yard::start_or_skip()? else { return Ok(()) };
    let (shop, cri) = (&yard.shop, format!("--cri-endpoint={}", yard.cluster.cri_endpoint()));
    shop.create(&pull_secret("pull", &yard.private.address(), &User::FIRST.auth()))?;
    let create = |name: &str, policy: &str, secrets: &[&str], image: &str| {
        let mut workload = gated(name, "old:1", &format!("{name}:main"));
        workload["spec"]["replicas"] = 0.into();
        let pod = &mut workload["spec"]["template"]["spec"];
        pod["containers"][0]["imagePullPolicy"] = policy.into();
        pod["imagePullSecrets"] = secrets.iter().map(|name| json!({"name": name})).collect();
        shop.move_tag(&format!("{name}:main"), image)?;
        shop.create(&workload)
    };
    let (image, absent) = (yard.private.push("app", "1")?, yard.public.push("app", "1")?);

    let host = yard.rig.start(&[&cri])?;
    for (name, policy, secrets, reason, text, is_updated) in [
        ("a", "Never", &["pull"][..], "ErrImageNeverPull", "with pull policy of Never", false),
        ("b", "Always", &[], "Failed", "401 Unauthorized", false),
        ("c", "IfNotPresent", &["pull"], "Pulled", "Successfully pulled image", true),
        ("d", "Never", &[], "Pulled", "already present on machine", true),
        ("e", "Always", &["pull"], "Pulled", "Successfully pulled image", true),
    ] {
        create(name, policy, secrets, &image)?;
        shop.wait_for_event(name, reason, text)?;
        shop.wait_for_images(DEPLOYMENT, name, &[if is_updated { &image } else { "old:1" }])?;
    }
    drop(host);

    let host = yard.rig.start(&[&format!("{cri}.absent")])?;
    create("f", "IfNotPresent", &[], &absent)?;
    shop.wait_for_event("f", "InspectFailed", "cannot connect")?;
    drop(host);

    let _host = yard.rig.start(&[])?;
    create("g", "Never", &[], &yard.public.push("other", "1")?)?;
    shop.wait_for_event("g", "ErrImageNeverPull", "on node tagwire-node").map(drop)
}
