//! The project's everyday commands. Each does its own set-up.

mod bench;
mod demo;
mod toolchain;

use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};
use clap::Parser;
use tagwire_cluster::Programs;

/// Develop tagwire
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Show tagwire at work on a real API server
    Demo {
        /// Afterwards, keep everything running until Ctrl-C
        #[arg(long)]
        keep: bool,
    },
    /// Measure the release binary against a real API server and registry
    Bench(bench::Size),
    /// Run all tests
    Test {
        /// Passed to `cargo test`, such as part of a test's name
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

fn main() -> Result<()> {
    let task = Task::parse();
    toolchain::add_wasm_target()?;
    Programs::provide().context("finding etcd and kube-apiserver")?;
    match task {
        Task::Bench(size) => bench::run(&size),
        Task::Demo { keep } => demo::run(keep),
        // Cargo takes this process's place, so that a signal meant for the task reaches it.
        Task::Test { arguments } => {
            Err(toolchain::cargo("test").arg("--workspace").args(arguments).exec())
                .context("running cargo")
        }
    }
}
