//! `cargo xtask bench`. It prints its measurements, and has no pass or fail thresholds.

mod contender;
mod downtime;
mod fleet;
mod floor;
mod footprint;
mod large;
mod neighbours;
mod plugins;
mod policy;
mod registries;
mod sources;
mod speed;
mod usage;
mod views;
mod workload;

use std::{
    env,
    os::unix::process::CommandExt,
    path::{self, Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use tagwire_cluster::ControlPlane;
use tagwire_rig::Rig;

use self::{
    contender::Contender,
    fleet::{Fleet, Share},
    sources::{Streams, Versions},
};
use crate::toolchain;

/// What to measure.
#[derive(clap::Args)]
pub struct Options {
    /// How many Deployments there are. Growth is measured at half, five and ten times as many
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(100..))]
    workloads: u32,

    /// How many times each figure is measured. Short latencies get 40 times as many samples
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(2..))]
    samples: u32,

    /// For how many seconds an idle controller is measured
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..))]
    rest: u64,

    /// A command that runs another controller for image triggers. It gets $KUBECONFIG
    #[arg(long, value_name = "COMMAND")]
    peer: Option<String>,

    /// Measure this build of tagwire, and build none
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,

    /// Measure only these parts [default: all]
    #[arg(long, value_name = "PART", value_delimiter = ',')]
    only: Vec<Part>,

    /// Use the tests' unoptimized build, to check that the benchmark runs. Its figures then mean
    /// little
    #[arg(long)]
    unoptimized: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Part {
    Speed,
    Memory,
    Views,
    Policy,
    Growth,
    Large,
    Plugins,
    Languages,
    Registries,
    Downtime,
    Neighbours,
}

impl Options {
    fn has(&self, part: Part) -> bool {
        self.only.is_empty() || self.only.contains(&part)
    }

    /// How many tags a repository has.
    fn tags(&self) -> u32 {
        self.workloads / 20
    }
}

pub fn run(options: &Options) -> Result<()> {
    // This program is also the bare client that measures the floor. An unoptimized build would make
    // that baseline too easy to match.
    if cfg!(debug_assertions) && !options.unoptimized {
        let mut again = toolchain::cargo("run");
        again.args(["--release", "--package=xtask", "--"]).args(env::args_os().skip(1));
        return Err(again.exec()).context("running cargo");
    }
    let binary = match &options.binary {
        Some(file) => path::absolute(file)?,
        None => toolchain::build_host(!options.unoptimized)?,
    };
    let peer = options.peer.clone().map(Contender::Peer);
    let contenders: Vec<_> = [Contender::Tagwire].into_iter().chain(peer).collect();

    with_fleets(&binary, &contenders, options)?;
    if options.has(Part::Memory) {
        let mut sparse = Fleet::new(&binary, Share::Few, Streams::new)?;
        sparse.grow_to(options.workloads)?;
        footprint::after_a_start(&sparse, &contenders)?;
    }
    if options.has(Part::Registries) {
        registries::measure(&Rig::new(&ControlPlane::start()?, &binary)?, options)?;
    }
    if options.has(Part::Downtime) {
        downtime::measure(&binary, options)?;
    }
    if options.has(Part::Neighbours) {
        neighbours::measure(&binary, options)?;
    }
    if options.has(Part::Large) {
        large::measure(&binary, options)?;
    }
    Ok(())
}

/// Runs the parts that share their fleets, because creating the Deployments takes the most time.
fn with_fleets(binary: &Path, contenders: &[Contender], options: &Options) -> Result<()> {
    let versions = || {
        let mut fleet = Fleet::new(binary, Share::All, |_| Versions::new(options.tags()))?;
        fleet.grow_to(options.workloads)?;
        anyhow::Ok(fleet)
    };
    let versions =
        (options.has(Part::Speed) || options.has(Part::Policy)).then(versions).transpose()?;
    if let Some(versions) = versions.as_ref().filter(|_| options.has(Part::Policy)) {
        policy::measure(versions, options)?;
    }

    let parts =
        [Part::Speed, Part::Memory, Part::Views, Part::Growth, Part::Plugins, Part::Languages];
    if !parts.into_iter().any(|part| options.has(part)) {
        return Ok(());
    }
    heading(["tagwire", "Peer"]);
    let mut fleet = Fleet::new(binary, Share::All, Streams::new)?;
    if options.has(Part::Growth) {
        fleet.grow_to(options.workloads / 2)?;
        footprint::after_a_start(&fleet, contenders)?;
    }
    fleet.grow_to(options.workloads)?;
    row("Mean size of a Deployment", [format!("{} bytes", fleet.mean_size()?)]);
    if options.has(Part::Growth) {
        footprint::after_a_start(&fleet, contenders)?;
    }
    if let Some(versions) = versions.filter(|_| options.has(Part::Speed)) {
        speed::measure(&fleet, &versions, contenders.get(1), options)?;
        heading(["tagwire", "Peer"]);
    }
    if options.has(Part::Memory) {
        footprint::in_service(&fleet, contenders, options)?;
    }
    if options.has(Part::Views) {
        views::measure(&fleet, options)?;
    }
    if options.has(Part::Plugins) {
        plugins::loading(&fleet, options)?;
    }
    if options.has(Part::Languages) {
        plugins::calls(&fleet, options)?;
    }
    if options.has(Part::Growth) {
        fleet.grow_to(options.workloads * 5)?;
        footprint::after_a_start(&fleet, contenders)?;
    }
    Ok(())
}

/// Begins a table.
fn heading<'a>(columns: impl IntoIterator<Item = &'a str>) {
    let columns = Vec::from_iter(columns);
    println!("\n| Figure | {} |\n|---|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

fn row(figure: &str, cells: impl IntoIterator<Item = String>) {
    println!("| {figure} | {} |", cells.into_iter().collect::<Vec<_>>().join(" | "));
}

/// The nearest-rank percentile: the smallest sample that `percent` percent of the samples do not
/// exceed.
fn percentile(samples: &[Duration], percent: usize) -> Duration {
    let mut sorted = samples.to_vec();
    sorted.sort();
    sorted[(sorted.len() * percent).div_ceil(100).saturating_sub(1)]
}

fn summary(samples: &[Duration]) -> String {
    let [least, median, most] = [0, 50, 100].map(|percent| percentile(samples, percent));
    format!("{median:.2?} ({least:.2?} to {most:.2?})")
}
