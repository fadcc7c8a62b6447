//! `cargo xtask demo`.

mod bad_image;
mod showcase;

use anyhow::Result;
use serde_json::json;
use tagwire_cluster::{ControlPlane, Registry, RegistryOptions};
use tagwire_rig::{
    Namespace, PodStatuses, Rig, build_guest,
    manifests::{CRON_JOB, DEPLOYMENT, Kind, STATEFUL_SET, images},
};

use crate::toolchain;

const WORKLOADS: [(Kind<'_>, &str); 3] =
    [(DEPLOYMENT, "web"), (STATEFUL_SET, "cart"), (CRON_JOB, "report")];
const PROXY: &str = "registry.example/proxy:2.7";

pub fn run(keep: bool) -> Result<()> {
    step("Building tagwire and an example plugin. The first build takes several minutes.");
    let (binary, sidecar) = (toolchain::build_host(false)?, build_guest("sidecar")?);

    step("Starting etcd, kube-apiserver, the controller manager and tagwire on loopback");
    let plane = ControlPlane::start()?;
    let rig = Rig::new(&plane, binary)?;
    rig.install_own_crds()?;
    let registry = Registry::program()
        .is_ok()
        .then(|| Registry::start(&RegistryOptions::default()))
        .transpose()?;
    let insecure =
        registry.as_ref().map(|registry| format!("--insecure-registry={}", registry.address()));
    let mut host = rig.start(
        &insecure.as_deref().into_iter().chain(["--poll-interval=1s"]).collect::<Vec<_>>(),
    )?;

    let _controllers = plane.start_workload_controllers()?;
    let pods = PodStatuses::start(&rig.api);
    bad_image::run(&rig, &pods)?;

    let shop = rig.namespace("shop")?;
    match &registry {
        Some(registry) => follow_a_registry(&shop, registry)?,
        None => step("Skipping the part with a registry; install docker-registry to see it"),
    }
    follow_a_tag(&shop)?;

    step(
        "Dropping sidecar.wasm into the plugins directory; it keeps `proxy` containers up to date",
    );
    shop.move_tag("proxy:stable", PROXY)?;
    rig.drop_in("sidecar.wasm", sidecar)?;
    shop.wait_for_images(DEPLOYMENT, "web", &[&release(2), PROXY])?;
    show(&shop)?;

    step("The Events of Deployment web");
    for image in [&release(1), &release(2), PROXY] {
        let event = shop.wait_for_event("web", "ImageUpdated", image)?;
        let text = |key| event[key].as_str().unwrap_or_default();
        println!("    {:<28}{}", text("reportingComponent"), text("message"));
    }

    if keep {
        step("Releasing three services to four stages, one of them with a bad image");
        showcase::create(&rig, &pods)?;
        let page = rig.serve_page(rig.tagwire(&["ui"]))?;
        step("Still running. Ctrl-C stops everything and removes its files.");
        println!("    export KUBECONFIG={}", rig.kubeconfig.display());
        println!("    the page: {}", page.url);
        println!("    plugins:  {}", rig.plugins.display());
        println!("    metrics:  http://{}/metrics", host.address());
        loop {
            std::thread::park();
        }
    }
    step("Cleaning up");
    host.process.terminate().map(drop)
}

fn follow_a_registry(shop: &Namespace, registry: &Registry) -> Result<()> {
    step("Creating the Deployment api, annotated with tagwire.dev/follow: semver:1.x");
    registry.push("api", "1.0.0")?;
    shop.create(&DEPLOYMENT.following(
        "api",
        &format!("{}/api:1.0.0", registry.address()),
        "semver:1.x",
    ))?;
    show_one(shop, DEPLOYMENT, "api")?;

    step("Pushing api:2.0.0, which is outside that range, and api:1.1.0");
    registry.push("api", "2.0.0")?;
    shop.wait_for_images(DEPLOYMENT, "api", &[&registry.push("api", "1.1.0")?])?;
    show_one(shop, DEPLOYMENT, "api")
}

fn follow_a_tag(shop: &Namespace) -> Result<()> {
    step("Creating three workloads whose `app` container follows the ImageStream tag app:prod");
    shop.move_tag("app:prod", &release(1))?;
    for (kind, name) in WORKLOADS {
        let mut workload = kind.follower(name, &[("app", "app:prod")]);
        if kind == DEPLOYMENT {
            workload["metadata"]["labels"] = json!({"example.com/sidecar": "stable"});
            workload["spec"] = kind.workload(name, &["app", "proxy"])["spec"].take();
        }
        shop.create(&workload)?;
    }
    show_once_on(shop, &release(1))?;

    step(&format!("Moving app:prod to {}", release(2)));
    shop.move_tag("app:prod", &release(2))?;
    show_once_on(shop, &release(2))
}

fn show_once_on(shop: &Namespace, image: &str) -> Result<()> {
    for (kind, name) in WORKLOADS {
        shop.wait_until(kind, name, |object| images(object).iter().any(|own| own == image))?;
    }
    show(shop)
}

fn show(shop: &Namespace) -> Result<()> {
    WORKLOADS.into_iter().try_for_each(|(kind, name)| show_one(shop, kind, name))
}

fn show_one(shop: &Namespace, kind: Kind<'_>, name: &str) -> Result<()> {
    println!("    {:<28}{}", format!("{} {name}", kind.name), shop.images(kind, name)?.join("  "));
    Ok(())
}

fn release(number: u8) -> String {
    format!("registry.example/app:1.{number}")
}

fn step(title: &str) {
    println!("\n==> {title}");
}
