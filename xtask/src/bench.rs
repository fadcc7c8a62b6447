//! `cargo xtask bench`. It prints what it measures, and judges nothing.

mod downtime;
mod registries;

use std::time::Duration;

use anyhow::Result;
use tagwire_cluster::ControlPlane;
use tagwire_rig::Rig;

use crate::toolchain;

/// How much to measure.
#[derive(clap::Args)]
pub struct Size {
    /// How many workloads follow the registry's ten tags
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(10..))]
    workloads: u32,

    /// How many times each latency is measured
    #[arg(long, default_value_t = 21, value_parser = clap::value_parser!(u32).range(1..))]
    samples: u32,

    /// Use the tests' build, to see that the benchmark runs. Its figures then mean little
    #[arg(long)]
    unoptimized: bool,
}

pub fn run(size: &Size) -> Result<()> {
    let binary = toolchain::build_host(!size.unoptimized)?;

    println!("| Figure | Measured |\n|---|---|");
    let plane = ControlPlane::start()?;
    registries::measure(&Rig::new(&plane, &binary)?, size)?;
    drop(plane);
    downtime::measure(&binary, size)
}

fn row(figure: &str, measured: &str) {
    println!("| {figure} | {measured} |");
}

/// The median and the maximum.
fn summary(mut samples: Vec<Duration>) -> String {
    samples.sort();
    let [median, most] =
        [samples.len() / 2, samples.len() - 1].map(|index| samples[index].as_millis());
    format!("median {median} ms, at most {most} ms")
}
