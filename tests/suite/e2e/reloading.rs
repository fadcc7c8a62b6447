//! Plugins come, change and go while the host runs.

use std::{
    fs,
    os::unix::fs::symlink,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::Result;
use serde_json::json;
use tagwire::BUNDLED;
use tagwire_cluster::wait_for;
use tagwire_core::Digest;
use tagwire_rig::{
    Host, build_guest,
    manifests::{DEPLOYMENT, images},
};

use crate::support::{PROBE, World, numbered, probe_config};

fn image_triggers() -> &'static [u8] {
    BUNDLED.iter().find(|own| own.name == "image-triggers").unwrap().wasm
}

fn wait_until_live(host: &Host, component: &[u8]) -> Result<()> {
    host.wait_for_metric("tagwire_plugin_info", &[&Digest::of(component).to_string()], |live| {
        live == 1
    })
}

fn wait_until_gone(host: &Host, plugin: &str) -> Result<()> {
    host.wait_for_metric("tagwire_plugin_info", &[plugin], |live| live == 0)
}

/// `component` with `from` overwritten by `to`, which is as long.
fn rewritten(component: &[u8], from: &str, to: &str) -> Vec<u8> {
    let mut bytes = component.to_vec();
    for start in
        (0..component.len()).filter(|&start| component[start..].starts_with(from.as_bytes()))
    {
        bytes[start..][..to.len()].copy_from_slice(to.as_bytes());
    }
    bytes
}

#[test]
fn a_hundred_swaps_under_moving_tags_lose_nothing_and_leak_nothing() -> Result<()> {
    const WORKLOADS: u32 = 200;
    const TAGS: u32 = 10;
    const FIRST_MOVES: u32 = 4 * TAGS;
    let world = World::new()?;
    let shop = &world.shop;
    for number in 0..WORKLOADS {
        shop.create(
            &DEPLOYMENT
                .follower(&format!("web-{number}"), &[("app", &format!("web:{}", number % TAGS))]),
        )?;
    }
    let host = world.start(&[])?;

    // Each move waits until one of its twenty followers has it, so the rest are still under way.
    let make_move = |number: u32| {
        let image = format!("web:{}", number / TAGS);
        shop.move_tag(&format!("web:{}", number % TAGS), &image)?;
        shop.wait_for_images(DEPLOYMENT, &format!("web-{}", number % TAGS), &[&image])
    };
    // A follower's first updates grow the heap by themselves, which would pass for a leak.
    for number in 0..FIRST_MOVES {
        make_move(number)?;
    }

    let is_done = AtomicBool::new(false);
    let (resident, moves) = std::thread::scope(|scope| {
        let mover = scope.spawn(|| {
            let mut moves = FIRST_MOVES;
            while !is_done.load(Ordering::Relaxed) || !moves.is_multiple_of(TAGS) {
                make_move(moves)?;
                moves += 1;
            }
            anyhow::Ok(moves)
        });
        // Five versions in turn: a cached one is mapped and prepared afresh, just as a new one is.
        let swap = |number: u8| {
            let version = numbered(image_triggers(), number % 5);
            world.drop_in("image-triggers.wasm", &version)?;
            wait_until_live(&host, &version)?;
            host.metric("process_resident_memory_bytes", &[])
        };
        let resident: Result<Vec<_>> = (0..100).map(swap).collect();
        is_done.store(true, Ordering::Relaxed);
        (resident, mover.join().unwrap())
    });
    let (resident, moves) = (resident?, moves?);

    let newest = format!("web:{}", moves / TAGS - 1);
    wait_for(&newest, || {
        shop.list(DEPLOYMENT).ok()?.iter().all(|object| images(object) == [&*newest]).then_some(())
    })?;
    assert_eq!(host.metric("tagwire_plugin_loads_total", &["image-triggers"])?, 101);
    assert_eq!(host.metric("tagwire_reactions_total", &["failed"])?, 0);

    // One version's code is over 500 KiB, so keeping the last sixty would show many times over.
    let floor = |swaps: &[u64]| *swaps.iter().min().unwrap();
    let (early, late) = (floor(&resident[30..40]), floor(&resident[90..]));
    println!(
        "{moves} moves; resident KiB after swaps 30-40 and 90-100: {} and {}",
        early >> 10,
        late >> 10
    );
    assert!(late < early + (3 << 20), "resident memory grew from {early} to {late}");
    let mappings = fs::read_to_string(format!("/proc/{}/maps", host.process.pid()))?;
    let is_mapped =
        |number| mappings.contains(&Digest::of(&numbered(image_triggers(), number)).to_string());
    assert_eq!([0, 1, 2, 3, 4].map(is_mapped), [false, false, false, false, true]);
    Ok(())
}

#[test]
fn a_bad_file_gives_one_message_and_the_previous_version_keeps_serving() -> Result<()> {
    let world = World::new()?;
    let good = numbered(image_triggers(), 0);
    world.drop_in("image-triggers.wasm", &good)?;
    let (shop, host) = (&world.shop, world.start(&[])?);
    shop.create(&DEPLOYMENT.follower("web", &[("app", "web:prod")]))?;

    let (wasm, yaml) = ("image-triggers.wasm", "image-triggers.yaml");
    let bad_files: [(&str, &[u8], &str); 10] = [
        (wasm, b"", "it is empty"),
        (wasm, &good[..good.len() / 2], "it is incomplete or damaged"),
        (wasm, b"\0asm\x01\0\0\0", "it is a core module"),
        (wasm, b"\0asm\x0d\0\x01\0", "does not export tagwire:plugin/reactor"),
        (wasm, b"<html>404</html>", "it is not WebAssembly"),
        (wasm, &rewritten(&good, "@1.0.0", "@2.0.0"), "built for WIT version 2.0.0"),
        (wasm, &rewritten(&good, "set-image", "set-imago"), "does not fit WIT version 1.0.0"),
        (yaml, b"limits: {fileSize: 1KiB}", "(limits.fileSize)"),
        (yaml, b"", "it is empty; delete it"),
        (yaml, b"setings: {}", "setings"),
    ];
    for (number, (name, content, cause)) in bad_files.into_iter().enumerate() {
        world.drop_in(name, content)?;
        let message = host.wait_for_log(&["a plugin file was refused", cause])?;
        assert!(message["file"].as_str().unwrap().contains("plugins/image-triggers."), "{message}");

        // Another file's arrival makes the host look at the bad one again.
        world.drop_in(
            "witness.yaml",
            probe_config(&format!("witness-{number}"), DEPLOYMENT, &json!({})),
        )?;
        world.drop_in("witness.wasm", &*PROBE)?;
        host.wait_for_log(&["a plugin is live", &format!("witness-{number}")])?;
        let image = format!("web:{number}");
        shop.move_tag("web:prod", &image)?;
        shop.wait_for_images(DEPLOYMENT, "web", &[&image])?;
        assert_eq!(host.log(&["a plugin file was refused", "image-triggers."]).len(), number + 1);
        assert_eq!(host.metric("tagwire_plugin_faults", &[])?, 1);
        wait_until_live(&host, &good)?;
    }

    fs::remove_file(world.plugins.join(yaml))?;
    fs::remove_file(world.plugins.join(wasm))?;
    wait_until_live(&host, image_triggers())?;
    host.wait_for_metric("tagwire_plugin_faults", &[], |faults| faults == 0)
}

#[test]
fn a_plugin_is_added_confined_disabled_and_removed_by_plain_copies() -> Result<()> {
    let mut world = World::new()?;
    world.rig.cache = world.plane.dir().join("own-cache");
    let (shop, lab) = (&world.shop, &world.namespace("lab")?);
    let mut labelled = DEPLOYMENT.workload("web", &["app", "proxy"]);
    labelled["metadata"]["labels"] = json!({"example.com/sidecar": "stable"});
    for namespace in [shop, lab] {
        namespace.create(&labelled)?;
        namespace.move_tag("proxy:stable", "proxy:1")?;
    }
    let host = world.start(&["--log-level=info,tagwire::sandbox=debug"])?;
    let (sidecar, file) = (build_guest("sidecar")?, |name| world.plugins.join(name));

    fs::write(file("sidecar.wasm"), &sidecar)?;
    lab.wait_for_images(DEPLOYMENT, "web", &["app:0", "proxy:1"])?;

    fs::write(file("sidecar.yaml"), "namespaces: [shop]")?;
    host.wait_for_metric("tagwire_followers", &["sidecar"], |followers| followers == 1)?;
    lab.move_tag("proxy:stable", "proxy:2")?;
    shop.move_tag("proxy:stable", "proxy:2")?;
    shop.wait_for_images(DEPLOYMENT, "web", &["app:0", "proxy:2"])?;
    host.wait_until_idle()?;
    assert_eq!(lab.images(DEPLOYMENT, "web")?, ["app:0", "proxy:1"]);

    fs::write(file("sidecar.yaml"), "enabled: false")?;
    wait_until_gone(&host, "sidecar")?;
    fs::remove_file(file("sidecar.yaml"))?;
    lab.wait_for_images(DEPLOYMENT, "web", &["app:0", "proxy:2"])?;

    fs::write(file("twin.wasm"), &sidecar)?;
    host.wait_for_log(&["are both the plugin sidecar", "sidecar.wasm", "twin.wasm"])?;
    wait_until_live(&host, &sidecar)?;
    fs::remove_file(file("twin.wasm"))?;
    fs::remove_file(file("sidecar.wasm"))?;
    wait_until_gone(&host, "sidecar")?;
    assert_eq!(host.log(&["compiled a component", &Digest::of(&sidecar).to_string()]).len(), 1);
    Ok(())
}

#[test]
fn grants_start_a_plugin_and_withdrawing_them_stops_it_and_its_watches() -> Result<()> {
    let world = World::new()?;
    let host = world.start(&[])?;
    let reads = json!({"reads": [{"apiVersion": "v1", "kind": "ServiceAccount"}]});
    let ungranted = probe_config("probe", DEPLOYMENT, &json!({"settings": reads}));
    world.drop_in("probe.yaml", &ungranted)?;
    world.drop_in("probe.wasm", &*PROBE)?;
    let message = host.wait_for_log(&["probe.wasm", "needs grants"])?;
    let watches = || {
        let labels = ["verb=\"WATCH\"", "resource=\"serviceaccounts\""];
        Some(tagwire_rig::sum_of(
            &world.api.text("/metrics").ok()?,
            "apiserver_longrunning_requests",
            &labels,
        ))
    };
    let others = watches().unwrap();

    let (_, grants) = message["cause"].as_str().unwrap().split_once("file: ").unwrap();
    let settings = serde_json::from_str::<serde_json::Value>(&ungranted)?["settings"].take();
    world.drop_in("probe.yaml", format!("settings: {settings}\n{grants}\n"))?;
    wait_for("a watch", || watches().filter(|&count| count == others + 1))?;

    world.drop_in("probe.yaml", &ungranted)?;
    wait_until_gone(&host, "probe")?;
    wait_for("the watch to end", || watches().filter(|&count| count == others)).map(drop)
}

#[test]
fn each_swap_of_a_config_map_volume_reloads() -> Result<()> {
    let world = World::new()?;
    // As the kubelet does it: the visible names never change.
    let publish = |version: u8| -> Result<()> {
        let folder = format!("..2026_01_0{version}");
        fs::create_dir(world.plugins.join(&folder))?;
        fs::write(world.plugins.join(&folder).join("a.wasm"), numbered(image_triggers(), version))?;
        symlink(&folder, world.plugins.join("..data_tmp"))?;
        Ok(fs::rename(world.plugins.join("..data_tmp"), world.plugins.join("..data"))?)
    };
    publish(0)?;
    symlink("..data/a.wasm", world.plugins.join("a.wasm"))?;
    let host = world.start(&[])?;
    wait_until_live(&host, &numbered(image_triggers(), 0))?;

    for version in [1, 2] {
        publish(version)?;
        fs::remove_dir_all(world.plugins.join(format!("..2026_01_0{}", version - 1)))?;
        wait_until_live(&host, &numbered(image_triggers(), version))?;
    }
    assert_eq!(host.metric("tagwire_plugin_loads_total", &["image-triggers"])?, 3);
    Ok(())
}
