//! Builds the components that are not bundled with the host.

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};

/// The root of the checkout.
pub fn workspace() -> PathBuf {
    PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

/// Builds a package of the workspace as a component, and returns its bytes.
pub fn build_guest(package: &str) -> Result<Vec<u8>> {
    let target_dir = workspace().join("target/guests");
    let output = Command::new(env!("CARGO"))
        .args([
            "build",
            "--locked",
            "--profile=guest",
            "--target=wasm32-wasip2",
            "--package",
            package,
        ])
        .arg("--target-dir")
        .arg(&target_dir)
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTFLAGS")
        .current_dir(workspace())
        .output()
        .context("running cargo")?;
    ensure!(
        output.status.success(),
        "building {package}:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(fs::read(
        target_dir.join(format!("wasm32-wasip2/guest/{}.wasm", package.replace('-', "_"))),
    )?)
}
