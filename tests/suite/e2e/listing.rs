//! `tagwire get` and `history`, and what `status` and `explain` do with many followers or no controller.

use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};
use tagwire_cluster::{Process, Registry, RegistryOptions, wait_for};
use tagwire_rig::manifests::{DEPLOYMENT, annotated, policy};

use crate::support::{Ran, TAGWIRE, World, command_as, digest_of, has_programs, run_as};

/// The lines with single spaces, and with each age as `AGE`.
fn rows(ran: &Ran) -> Vec<String> {
    let is_an_age =
        |word: &str| word.strip_suffix('s').is_some_and(|own| own.parse::<u8>().is_ok());
    let words = |line: &str| {
        line.split_whitespace()
            .map(|own| if is_an_age(own) { "AGE" } else { own })
            .collect::<Vec<_>>()
            .join(" ")
    };
    ran.stdout.lines().map(words).collect()
}

fn digits(image: &str) -> &str {
    &image.split_once("@sha256:").unwrap().1[..7]
}

#[test]
fn get_history_and_explain_tell_what_runs_and_what_changed_with_and_without_a_controller()
-> Result<()> {
    let Some(registry) = Registry::start_or_skip(&RegistryOptions::default())? else {
        return Ok(());
    };
    let (world, address) = (World::new()?, registry.address());
    let (shop, bank) = (&world.shop, world.namespace("bank")?);
    let (first, vault) = (registry.push("web", "1.0.0")?, registry.push("vault", "main")?);
    shop.create(&DEPLOYMENT.following("web", &first, "semver:^1"))?;
    let mut careful = DEPLOYMENT.running("careful", &first);
    careful["metadata"]["labels"] = json!({"tier": "payments"});
    shop.create(&careful)?;
    let spec = json!({"selector": {"matchLabels": {"tier": "payments"}}, "follow": "semver:1.x", "require": {"approval": true, "prepull": true}});
    shop.create(&policy("payments", spec))?;
    bank.create(&DEPLOYMENT.following("vault", &vault, "digest"))?;
    let host = world.start(&[&format!("--insecure-registry={address}"), "--poll-interval=1s"])?;

    let admin = world.plane.kubeconfig();
    let watch = Process::spawn(
        command_as(admin, &["get", "-n=shop", "-w"]),
        &world.plane.dir().join("watch.log"),
    )?;
    wait_for("the first list", || watch.log().contains("deployment/web").then_some(()))?;
    world
        .run(&["block", "-n=shop", &format!("{address}/web:1.2.0"), "--reason=bad\x1b[2J"])
        .shows(0, &[]);
    let (second, blocked) = (registry.push("web", "1.1.0")?, registry.push("web", "1.2.0")?);
    shop.wait_for_images(DEPLOYMENT, "web", &[&second])?;
    let [first_digits, second_digits, blocked_digits] =
        [&first, &second, &blocked].map(|own| digits(own));
    let expected = [
        "NAMESPACE OBJECT CONTAINER IMAGE RULE AGE HEALTH NEXT".to_owned(),
        format!(
            "bank deployment/vault app {address}/vault:main@sha256:{} digest - - -",
            digits(&vault)
        ),
        format!(
            "shop deployment/careful app {address}/web:1.0.0@sha256:{first_digits} semver:1.x - - 1.1.0@{second_digits} AwaitingApproval"
        ),
        format!(
            "shop deployment/web app {address}/web:1.1.0@sha256:{second_digits} semver:^1 AGE progressing 1.2.0@{blocked_digits} Blocked"
        ),
    ];
    let listed = || rows(&world.run(&["get", "-A"]).shows(0, &[]));
    wait_for("the rows", || (listed() == expected).then_some(()))
        .inspect_err(|_| assert_eq!(listed(), expected))?;
    wait_for("the watch to print the update", || {
        watch.log().contains(&format!("web:1.1.0@sha256:{second_digits}")).then_some(())
    })?;
    assert_eq!(watch.log().matches("CONTAINER").count(), 1);

    let names = |flags: &[&str]| {
        let items =
            world.run(&[&["get", "-A", "-ojson"], flags].concat()).shows(0, &[]).json()["items"]
                .take();
        items.as_array().unwrap().iter().map(|own| own["object"]["name"].clone()).collect::<Value>()
    };
    assert_eq!(names(&["-l", "tier=payments"]), json!(["careful"]));
    assert_eq!(names(&["--image", &format!("{address}/vault")]), json!(["vault"]));
    assert_eq!(names(&["--image", first_digits]), json!(["careful"]));
    let wide = world
        .run(&["get", "-n=shop", "-owide"])
        .shows(0, &[&second, "UpdatePolicy shop/payments", r"bad\u{1b}[2J"]);
    assert!(!wide.stdout.contains('\x1b'));
    if has_programs(&["script"]) {
        let line = format!(
            "stty cols 90 rows 40; {TAGWIRE} get -A --answer-timeout=24s --kubeconfig {}",
            admin.display()
        );
        let shown = Ran::of(
            Command::new("script").args(["-qec", &line, "/dev/null"]).env_remove("NO_COLOR"),
        );
        let shown = shown.shows(
            0,
            &[
                &format!("\x1b[31m1.2.0@{blocked_digits} Blocked\x1b[0m"),
                &format!(" web:1.1.0@{second_digits}"),
            ],
        );
        let plain = |line: &str| {
            line.split('\x1b')
                .map(|own| own.strip_prefix('[').map_or(own, |own| own.split_once('m').unwrap().1))
                .collect::<String>()
        };
        assert!(shown.stdout.lines().all(|line| plain(line).chars().count() <= 90), "{shown}");
    }

    explain_reads_as_an_answer(&world, [&first, &second, &blocked]);
    let tenant = world.tenant_of("shop")?;
    for command in ["get", "history"] {
        let own = run_as(&tenant, &[command, "-n=shop"]).shows(0, &["deployment/web"]);
        let others = [&["-n=bank"], &["-A"]]
            .map(|place| run_as(&tenant, &[command, place[0]]).shows(1, &["forbidden"]));
        assert!(others.iter().chain([&own]).all(|ran| !ran.to_string().contains("vault")));
    }

    let mistyped = world.run(&["get", "-n=shpo"]).shows(1, &[r#"namespaces "shpo" not found"#]);
    assert!(!mistyped.to_string().contains("the cluster alone"));

    drop((host, watch));
    without_a_controller(&world, &address, [&first, &second, &blocked]);
    Ok(())
}

fn explain_reads_as_an_answer(world: &World, [first, second, blocked]: [&str; 3]) {
    let explained = rows(&world.run(&["explain", "-n=shop", "deploy/careful"]).shows(0, &[]));
    let explained: Vec<_> = explained.iter().filter(|line| !line.starts_with("Follows")).collect();
    let block = explained[9].split_once("blocked by ").map(|(_, rest)| rest).unwrap_or_default();
    let expected = format!(
        "Deployment shop/careful

        follow: waiting for AGE
        Rule app follows semver:1.x
        From UpdatePolicy shop/payments, tagwire.dev/follow.app: semver:1.x
        Policy UpdatePolicy shop/payments
        Runs app has {first}
        Wants {blocked}
        passed holds
        refused blocks: {blocked} is blocked by {block}
        later platform, approval, pre-pulling
        Wants {second}
        passed holds, blocks, platform
        waits approval: a new image needs approval
        later pre-pulling
        Health no update is under way
        Unblock run `tagwire approve -n shop deployment/careful --image {second}`"
    );
    assert_eq!(explained, expected.lines().map(str::trim).collect::<Vec<_>>());
}

fn without_a_controller(world: &World, address: &str, images: [&str; 3]) {
    let (admin, first) = (world.plane.kubeconfig(), images[0]);
    let [first_digits, second_digits, blocked_digits] = images.map(digits);
    world.run(&["rollback", "-n=shop", "deploy/web", "--reason=slow"]).shows(0, &[]);
    let alone = |arguments: &[&str]| {
        Ran::of(command_as(admin, arguments).env_remove("TAGWIRE_ANSWER_TIMEOUT"))
    };
    let expected = [
        "AGE NAMESPACE OBJECT CONTAINER CHANGE FROM TO BY WHY".to_owned(),
        format!(
            "AGE shop deployment/web app rollback 1.1.0@{second_digits} {address}/web:1.0.0@sha256:{first_digits} admin slow"
        ),
        format!(
            "AGE shop deployment/web app update 1.0.0@{first_digits} {address}/web:1.1.0@sha256:{second_digits} follow semver:^1"
        ),
    ];
    assert_eq!(rows(&alone(&["history", "-A", "--since=1h"]).shows(0, &[])), expected);
    let count = |flags: &[&str]| {
        alone(&[&["history", "-n=shop", "deploy/web", "-ojson"], flags].concat()).json()["items"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!(
        [count(&[]), count(&["--since=2999-01-01T00:00:00Z"]), count(&["--image", blocked_digits])],
        [2, 0, 0]
    );
    alone(&["history", "--since=yesterday"]).shows(2, &["expected a duration"]);

    let notice = "no controller answered; none is running";
    alone(&["get", "-A"])
        .shows(1, &[notice, "deployment/vault", &format!("web:1.0.0@sha256:{first_digits}")]);
    alone(&["status", "-A"]).shows(1, &[notice, "Deployment web in shop"]);
    alone(&["explain", "-n=shop", "deploy/web"])
        .shows(1, &[notice, "tagwire.dev/follow: semver:^1", &format!("app has {first}")]);
}

#[test]
fn no_row_is_left_out_and_equal_reasons_are_one_row() -> Result<()> {
    const OBJECTS: usize = 230;
    const CONTAINERS: usize = 15;
    let world = World::new()?;
    let (shop, names) =
        (&world.shop, (0..CONTAINERS).map(|own| format!("c{own}")).collect::<Vec<_>>());
    for number in 0..OBJECTS {
        let containers: Vec<_> = names.iter().map(|name| (name.as_str(), "web:prod")).collect();
        let mut object = DEPLOYMENT.follower(&format!("web-{number}"), &containers);
        // Digests do not compress, so these need several pages.
        for container in object["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap() {
            container["image"] =
                format!("web@{}", digest_of(&format!("{number} {container}"))).into();
        }
        shop.create(&annotated(object, "tagwire.dev/approval", "required"))?;
    }
    shop.move_tag("web:prod", "web:2")?;
    let host = world.start(&[])?;
    host.wait_for_metric("tagwire_objects_stuck", &[], |count| count == OBJECTS as u64)?;

    let before = world.served("DELETE", "inquiries")?;
    let listed = world.run(&["get", "-n=shop"]).shows(0, &[]);
    assert!(world.served("DELETE", "inquiries")? - before > 1, "it took only one page");
    let distinct: std::collections::HashSet<_> = listed.stdout.lines().collect();
    assert_eq!([listed.stdout.lines().count(), distinct.len()], [OBJECTS * CONTAINERS + 1; 2]);

    let status = rows(&world.run(&["status", "-n=shop"]).shows(0, &[]));
    let waiting: Vec<_> = status.iter().filter(|line| line.contains("approval")).collect();
    assert_eq!(
        waiting,
        [
            "Deployment shop/web-0 and 229 more image-triggers waiting AGE a new image needs approval"
        ]
    );
    Ok(())
}
