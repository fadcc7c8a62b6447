//! The examples, and the components that were built for an earlier host.

use std::path::Path;

use tagwire_rig::{build_guest, workspace};

use crate::support::{Desk, Ran, has_programs};

/// With no cases at all, the command fails too.
#[track_caller]
fn assert_passes(desk: &Desk, arguments: &[&Path], cases: &Path) {
    let mut command = desk.command(&["plugin", "test"]);
    Ran::of(command.args(arguments).arg(cases)).shows(0, &[" passed, 0 failed"]);
}

fn assert_example_passes(name: &str) {
    let desk = Desk::with_copy_of(&format!("plugins/examples/{name}"));
    assert_passes(&desk, &[], &desk.path("tests"));
}

#[test]
fn the_examples_in_rust_pass_their_cases() {
    for name in ["helm-chart", "migration", "prometheus-health", "vulnerability-gate"] {
        let desk = Desk::with_copy_of(&format!("plugins/examples/{name}"));
        let file = format!("{name}.wasm");
        desk.write(&file, build_guest(name).unwrap());
        assert_passes(&desk, &["--plugin".as_ref(), file.as_ref()], &desk.path("tests"));
    }
}

#[test]
fn the_flux_example_passes_its_cases() {
    if has_programs(&["componentize-py"]) {
        assert_example_passes("flux-helm-release");
    }
}

#[test]
fn the_restart_example_passes_its_cases() {
    if has_programs(&["node", "npm"]) {
        assert_example_passes("config-restart");
    }
}

#[test]
fn the_change_window_example_passes_its_cases() {
    if has_programs(&["go"]) {
        assert_example_passes("change-window");
    }
}

#[test]
fn each_bundled_plugin_passes_its_cases() {
    for name in tagwire::BUNDLED.iter().map(|plugin| plugin.name) {
        let cases = workspace().join("plugins").join(name).join("tests");
        assert_passes(&Desk::new(), &["--plugin".as_ref(), name.as_ref()], &cases);
    }
}

#[test]
fn components_that_were_built_for_a_released_wit_still_load_and_run() {
    for (folder, component, name) in [
        ("wit-1.0.0", "rust", "conformance"),
        ("wit-1.0.0", "gateless", "sidecar"),
        ("wit-release-2", "rust", "conformance"),
    ] {
        let (desk, fixtures) = (Desk::new(), workspace().join("tests/fixtures").join(folder));
        let (plugin, config) =
            (fixtures.join(format!("{component}.wasm")), fixtures.join(format!("{name}.yaml")));
        let arguments = ["--plugin".as_ref(), &*plugin, "--config".as_ref(), &*config];
        assert_passes(&desk, &arguments, &fixtures.join(name));
    }
}
