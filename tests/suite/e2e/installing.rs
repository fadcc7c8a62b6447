//! The chart, `tagwire rbac`, and what `cargo xtask dist` writes.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tagwire_cluster::{NodeCluster, Registry, RegistryOptions, free_port, skip, wait_for};
use tagwire_core::Digest;
use tagwire_rig::{
    Rig,
    manifests::{DEPLOYMENT, POD, SECRET, UPDATE_POLICY, annotated, policy},
    workspace,
};

use crate::support::{
    Desk, PROBE, Ran, Repository, TAGWIRE, World, has_programs, numbered, openshift::merged,
    probe_config, run_as, wait_for_phase,
};

fn helm(desk: &Desk, verb: &[&str], values: &Value) -> Command {
    desk.write("values.json", values.to_string());
    let mut helm = desk.client("helm", &desk.path("no-cluster"));
    helm.args(verb)
        .arg(workspace().join("deploy/chart"))
        .args(["--namespace=tagwire", "--values=values.json"]);
    helm
}

/// Each as `SCOPE GROUP RESOURCE NAMES VERB`, from the roles that are bound.
fn rights(yaml: &str) -> BTreeSet<String> {
    let objects: Vec<Value> = serde_saphyr::from_str_multiple(yaml).unwrap();
    let is_bound = |role: &&Value| {
        objects.iter().any(|other| other["roleRef"]["name"] == role["metadata"]["name"])
    };
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let mut rights = BTreeSet::new();
    for role in objects.iter().filter(is_bound) {
        for rule in items(&role["rules"]) {
            for (resource, verb) in items(&rule["resources"]).iter().flat_map(|resource| {
                items(&rule["verbs"]).into_iter().map(move |verb| (resource, verb))
            }) {
                rights.insert(format!(
                    "{} {} {resource} {} {verb}",
                    role["metadata"]["namespace"], rule["apiGroups"], rule["resourceNames"]
                ));
            }
        }
    }
    rights
}

#[test]
fn the_charts_notifications_are_a_file_that_the_controller_takes() -> Result<()> {
    if !has_programs(&["helm"]) {
        return Ok(());
    }
    let notifications = json!({
        "endpoints": {"deploys": {"format": "slack", "secret": "slack", "namespaces": ["shop"]}},
        "default": [{"endpoint": "deploys", "true": ["Failed"]}],
        "cloudEvents": {"secret": "broker", "key": "address"},
    });
    let values = json!({"image": {"repository": "r.example/tagwire"}, "notifications": notifications, "changeCause": true, "normalEvents": false});
    let rendered =
        Ran::of(&mut helm(&Desk::new(), &["template", "tagwire"], &values)).shows(0, &[]);
    let objects: Vec<Value> = serde_saphyr::from_str_multiple(&rendered.stdout)?;
    let file = objects.iter().find_map(|own| own["data"]["notify.yaml"].as_str()).unwrap();
    tagwire_controller::NotifyConfig::parse(file.as_bytes()).unwrap();
    assert!(file.contains("/etc/tagwire/notify/urls/deploys"), "{file}");
    let flags =
        ["--notify-config=/etc/tagwire/notify/notify.yaml", "--change-cause", "--no-normal-events"];
    rendered.shows(0, &flags).shows(
        0,
        &[r#"{key: "url", path: "urls/deploys"}"#, r#"{key: "address", path: cloud-events}"#],
    );
    Ok(())
}

#[test]
fn the_chart_grants_just_what_tagwire_rbac_prints() {
    if !has_programs(&["helm"]) {
        return;
    }
    let everything = json!({
        "keel": {"enabled": true},
        "deployer": {"settings": {"image": "deployer:1"}},
        "deployment-config": {"settings": {"regenerate": true}},
    });
    let off = json!({"enabled": false});
    let follow_alone = json!({"image-triggers": off, "deployment-config": off, "build-config": off, "stream-import": off, "health": {"enabled": true}});
    let modes: [(Value, &[&str]); 6] = [
        (json!({}), &["--prepull"]),
        (json!({"plugins": everything}), &["--prepull"]),
        (
            json!({"plugins": follow_alone, "prepull": off, "rbac": {"pullSecrets": false, "listNodes": true}}),
            &["--no-pull-secrets", "--list-nodes"],
        ),
        (json!({"namespaces": ["shop", "lab"]}), &["--prepull", "-n=shop,lab"]),
        (
            json!({"namespaces": ["shop"], "rbac": {"clusterRole": true}}),
            &["--prepull", "-n=shop", "--cluster-role"],
        ),
        (json!({"dryRun": true}), &["--prepull", "--dry-run"]),
    ];
    for (values, flags) in modes {
        let (desk, values) =
            (Desk::new(), merged(values, &json!({"image": {"repository": "r.example/tagwire"}})));
        fs::create_dir(desk.path("plugins")).unwrap();
        for (name, config) in values["plugins"].as_object().into_iter().flatten() {
            desk.write(format!("plugins/{name}.yaml"), config.to_string());
        }
        Ran::of(&mut helm(&desk, &["lint", "--strict"], &values)).shows(0, &[]);
        let chart = rights(
            &Ran::of(&mut helm(&desk, &["template", "tagwire"], &values)).shows(0, &[]).stdout,
        );
        let printed = rights(
            &desk
                .run(&[&["rbac", "--plugins=plugins", "--lease-name=tagwire"], flags].concat())
                .shows(0, &[])
                .stdout,
        );
        assert!(printed.len() > 10 && chart == printed, "{flags:?}: {:#?}", &chart ^ &printed);
    }
}

#[test]
fn a_confined_host_works_with_the_printed_roles_and_no_cluster_role() -> Result<()> {
    let mut world = World::new()?;
    let printed = Desk::new().run(&[
        "rbac",
        "-n=shop",
        "--lease-name=tagwire",
        "--service-account=default/tagwire",
    ]);
    for mut object in
        serde_saphyr::from_str_multiple::<Value, Vec<_>>(&printed.shows(0, &[]).stdout)?
    {
        if object["kind"] == "RoleBinding" {
            object["subjects"] = json!([{"kind": "User", "name": "tagwire"}]);
        }
        let [kind, namespace] = [&object["kind"], &object["metadata"]["namespace"]]
            .map(|text| text.as_str().unwrap().to_lowercase());
        world.api.create(
            &format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/{kind}s"),
            &object,
        )?;
    }
    world.rig.kubeconfig = world.plane.kubeconfig_for("tagwire");
    let (shop, host) =
        (&world.shop, world.start(&["-n=shop", "--leader-elect", "--lease-name=tagwire"])?);

    shop.create(&DEPLOYMENT.follower("web", &[("app", "web:prod")]))?;
    shop.move_tag("web:prod", "web:1")?;
    shop.wait_for_event("web", "ImageUpdated", "web:1")?;
    world.run(&["rollback", "-n=shop", "deploy/web"]).shows(0, &[]);
    shop.wait_for_event("web", "Blocked", "web:1")?;
    world.run(&["explain", "-n=shop", "deploy/web"]).shows(0, &["web:1 is blocked"]);

    let spec = json!({"require": {"minAge": "1s"}, "rollout": {"waves": [1]}});
    shop.create(&policy("all", spec))?;
    shop.patch(DEPLOYMENT, "web", &json!({"spec": {"replicas": 0}}))?;
    shop.move_tag("web:prod", "web:2")?;
    wait_for_phase(shop, "web:2", "Complete")?;
    shop.wait_until(UPDATE_POLICY, "all", |own| own["status"]["matched"] == 1)?;
    assert_eq!(host.metric("tagwire_watches_failing", &["forbidden"])?, 0);
    Ok(())
}

/// The memory limit of the process that has this variable, and the most that it has used, in MiB.
fn memory_of(variable: &str) -> Result<[u64; 2]> {
    let has_it = |process: &std::path::PathBuf| {
        fs::read(process.join("environ"))
            .is_ok_and(|all| all.split(|byte| *byte == 0).any(|own| own == variable.as_bytes()))
    };
    let process = fs::read_dir("/proc")?
        .flatten()
        .map(|entry| entry.path())
        .find(has_it)
        .context("no such process")?;
    let groups = fs::read_to_string(process.join("cgroup"))?;
    let (folder, files) = match groups.lines().find_map(|line| line.split_once(":memory:")) {
        Some((_, group)) => (
            format!("/sys/fs/cgroup/memory{group}"),
            ["memory.limit_in_bytes", "memory.max_usage_in_bytes"],
        ),
        None => (
            format!("/sys/fs/cgroup{}", groups.trim().trim_start_matches("0::")),
            ["memory.max", "memory.peak"],
        ),
    };
    let read = |file| {
        anyhow::Ok(fs::read_to_string(Path::new(&folder).join(file))?.trim().parse::<u64>()? >> 20)
    };
    Ok([read(files[0])?, read(files[1])?])
}

/// Packs the binary under test, checks the archive, and pushes the image.
fn publish(desk: &Desk, registry: &Registry) -> Result<()> {
    Ran::of(desk.program("strip").args(["-o", "tagwire", TAGWIRE])).shows(0, &[]);
    let written = xtask::dist::write(&desk.path("tagwire"), &desk.path("dist"))?;
    let contents = ["/tagwire\n", "/LICENSE", "/completions/_tagwire", "/deploy/chart/Chart.yaml"];
    Ran::of(desk.program("tar").arg("-tzf").arg(written.archive)).shows(0, &contents);
    registry.push_archive(&written.image, "tagwire", "test").map(drop)
}

fn publish_a_python_plugin(desk: &Desk, source: &str, registry: &str) {
    desk.run(&["plugin", "new", "snake", "--lang=python"]).shows(0, &[]);
    let mut push = desk.command(&["plugin", "push", source, "--insecure-registry", registry]);
    Ran::of(push.current_dir(desk.path("snake"))).shows(0, &[]);
}

fn idle(workload: Value) -> Value {
    merged(workload, &json!({"spec": {"replicas": 0}}))
}

/// The image has no Git and no SSH, and its root is read-only.
fn commits_over_ssh(rig: &Rig, repository: &Repository) -> Result<()> {
    let (lab, (secret, url)) = (rig.namespace("lab")?, repository.add_deploy_key()?);
    repository.add_policy(&lab, &json!({"writeBack": {"repository": url}}))?;
    lab.patch(SECRET, "git", &json!({"stringData": secret}))?;
    lab.create(&idle(DEPLOYMENT.follower("web", &[("app", "app:main")])))?;
    lab.move_tag("app:main", "app:1")?;
    lab.wait_for_event("web", "Submitted", "app:1")?;
    assert_eq!(repository.pull("main").text("prod/values.yaml"), "image: app:1");
    Ok(())
}

#[test]
fn installed_by_helm_it_follows_a_tag_reloads_a_config_map_and_loads_python() -> Result<()> {
    if !has_programs(&["helm", "kubectl", "componentize-py", "strip"]) {
        return Ok(());
    }
    if let Some(reason) = NodeCluster::unavailable() {
        skip(&reason);
        return Ok(());
    }
    let Some(repository) = Repository::create_or_skip(&[("prod/values.yaml", "image: app:0")])?
    else {
        return Ok(());
    };
    let (desk, registry) = (Desk::new(), Registry::start(&RegistryOptions::default())?);
    let (address, port) = (registry.address(), free_port()?);
    let source = format!("oci://{address}/plugins/snake:1");
    publish(&desk, &registry)?;
    publish_a_python_plugin(&desk, &source, &address);

    let cluster = NodeCluster::start_with_tokens()?;
    let (plane, kubeconfig) = (cluster.control_plane(), cluster.control_plane().kubeconfig());
    let rig = Rig::new(plane, TAGWIRE)?;
    let (own, shop) = (rig.namespace("tagwire")?, rig.namespace("shop")?);
    let kubectl = |arguments: &str| {
        let mut shell = desk.program("sh");
        shell
            .args(["-c", &format!("kubectl -n tagwire {arguments}")])
            .env("KUBECONFIG", kubeconfig)
            .env("KUBECACHEDIR", desk.path(".kube"));
        Ran::of(&mut shell).shows(0, &[])
    };
    let put_probe = |number| {
        desk.write("probe.wasm", numbered(&PROBE, number));
        kubectl(
            "create configmap probe --from-file=probe.wasm --dry-run=client -o json | kubectl apply --server-side -f -",
        );
        Digest::of(&numbered(&PROBE, number)).to_string()
    };
    let first = put_probe(1);

    // The test cluster's pods have no network of their own, so this one shares the machine's.
    let server = json!([{"name": "KUBERNETES_SERVICE_HOST", "value": "127.0.0.1"}, {"name": "KUBERNETES_SERVICE_PORT", "value": plane.port().to_string()}]);
    let image = json!({"image": {"repository": format!("{address}/tagwire"), "tag": "test"}});
    let probe: Value = serde_json::from_str(&probe_config("probe", DEPLOYMENT, &json!({})))?;
    let mut values = merged(
        image.clone(),
        &json!({
            "replicas": 1, "hostNetwork": true, "metrics": {"port": port}, "env": server,
            "extraArgs": [format!("--listen=127.0.0.1:{port}")],
            "registries": {"insecure": [address]}, "pollInterval": "1s",
            "git": {"hosts": [repository.gitea.ssh_address()]},
            "policies": {"all": {"images": [format!("{address}/web")], "rollout": {"waves": [1]}}},
            "plugins": {"probe": probe}, "pluginConfigMaps": ["probe"],
        }),
    );
    let install = |values: &Value| {
        let mut helm =
            helm(&desk, &["upgrade", "--install", "--wait", "--timeout=5m", "tagwire"], values);
        Ran::of(helm.env("KUBECONFIG", kubeconfig)).shows(0, &[])
    };
    install(&values);

    let pushed = registry.push("web", "1.1.0")?;
    shop.create(&idle(DEPLOYMENT.following("web", &format!("{address}/web:1.0.0"), "semver:^1")))?;
    shop.wait_for_images(DEPLOYMENT, "web", &[&pushed])?;
    run_as(kubeconfig, &["rollout", "status", "-A", "all", "--wait"]).shows(0, &["Complete"]);
    let status = || run_as(kubeconfig, &["status", "-A", "-o", "json"]);
    status().shows(0, &[&first]);

    commits_over_ssh(&rig, &repository)?;

    let second = put_probe(2);
    values["plugins"]["snake"] = json!({"source": source});
    install(&values);
    // The kubelet would otherwise update the volume only at its next round, a minute away.
    kubectl("annotate pods --all poke=1");
    shop.create(&idle(annotated(
        DEPLOYMENT.running("pet", "web:1"),
        "example.com/snake",
        "web:prod",
    )))?;
    shop.move_tag("web:prod", "web:2")?;
    // Twice the usual patience, for an unoptimized compiler on a busy machine.
    let is_updated = || shop.wait_for_images(DEPLOYMENT, "pet", &["web:2"]);
    is_updated().or_else(|_| is_updated()).with_context(status)?;
    status().shows(0, &[&second]);

    let [limit, peak] = memory_of(&format!("TAGWIRE_LISTEN=0.0.0.0:{port}"))?;
    eprintln!("the pod has used up to {peak} of {limit} MiB");
    assert_eq!(limit, 1024);
    let restarts: Vec<_> = own
        .list(POD)?
        .iter()
        .map(|pod| pod["status"]["containerStatuses"][0]["restartCount"].clone())
        .collect();
    assert_eq!(restarts, [0]);

    // As it comes, with a network of its own, the pod passes the strictest level.
    let manifests = Ran::of(&mut helm(
        &desk,
        &["template", "tagwire", "--show-only=templates/deployment.yaml"],
        &image,
    ))
    .stdout;
    let template = serde_saphyr::from_str::<Value>(&manifests)?["spec"]["template"].take();
    kubectl("label namespace tagwire pod-security.kubernetes.io/enforce=restricted");
    is_admitted_where_others_are_not(&rig, &own.path(POD, ""), &template)
}

fn is_admitted_where_others_are_not(rig: &Rig, pods: &str, template: &Value) -> Result<()> {
    let trial = format!("{pods}?dryRun=All");
    let is_admitted = |patch: &Value| {
        rig.api.create(&trial, &merged(merged(POD.named("trial"), template), patch)).is_ok()
    };
    wait_for("the level to be enforced", || {
        (!is_admitted(&json!({"spec": {"hostPID": true}}))).then_some(())
    })?;
    assert!(is_admitted(&json!({})));
    Ok(())
}
