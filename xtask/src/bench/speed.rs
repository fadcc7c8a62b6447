//! What a start and an update cost, and how soon followers are updated.

use std::{fs, thread, time::Duration};

use anyhow::{Context, Result};

use super::{
    Options,
    contender::Contender,
    fleet::{CROWD, Fleet, SINGLE},
    floor, heading, percentile, row,
    sources::Streams,
    summary,
    usage::Usage,
};

const SINGLES_PER_ROUND: usize = 40;

/// So that each sample finds the machine idle.
pub const PAUSE: Duration = Duration::from_millis(40);

#[derive(Default)]
struct Samples {
    first_update: Vec<Duration>,
    cpu_for_a_start: Vec<Duration>,
    single: Vec<Duration>,
    crowd: Vec<Duration>,
    cpu_per_update: Vec<Duration>,
    server_cpu_per_update: Vec<Duration>,
    resident: Vec<f64>,
}

/// The columns take turns, so that a slow period on the machine affects all of them.
pub fn measure(
    streams: &Fleet<Streams>,
    versions: &Fleet,
    peer: Option<&Contender>,
    options: &Options,
) -> Result<()> {
    let mut columns: Vec<(_, &Fleet, _)> = vec![
        ("Streams", streams, &Contender::Tagwire),
        ("Streams, no Normal Events", streams, &Contender::WithoutNormalEvents),
        ("`semver:^1`", versions, &Contender::Tagwire),
    ];
    columns.extend(peer.map(|peer| ("Peer", streams as _, peer)));
    let mut all: Vec<_> = columns.iter().map(|_| Samples::default()).collect();
    let (mut bare, mut lists) = (Samples::default(), Vec::new());
    for _ in 0..options.samples {
        for ((_, fleet, contender), samples) in columns.iter().zip(&mut all) {
            round(fleet, contender, samples)?;
        }
        for _ in 0..SINGLES_PER_ROUND {
            thread::sleep(PAUSE);
            bare.single.push(floor::update(streams, SINGLE)?);
        }
        bare.crowd.push(floor::update(streams, CROWD)?);
        lists.push(floor::list(streams)?);
    }
    all.push(bare);

    heading(columns.iter().map(|(name, ..)| *name).chain(["Floor"]));
    print(&all, "CPU per update", |own| &own.cpu_per_update, summary);
    print(&all, "The API server's CPU per update", |own| &own.server_cpu_per_update, summary);
    print(&all, "CPU from the start to idle", |own| &own.cpu_for_a_start, summary);
    print(
        &all,
        "Resident memory after the updates",
        |own| &own.resident,
        |samples| {
            let mut sorted = samples.to_vec();
            sorted.sort_by(f64::total_cmp);
            format!("{:.1} MiB", sorted[(sorted.len() - 1) / 2])
        },
    );
    let figure = format!("One tag move to {} followers updated", streams.crowd());
    print(&all, &figure, |own| &own.crowd, summary);
    print(
        &all,
        "One tag move to one follower updated",
        |own| &own.single,
        |samples| format!("{:.2?}, p99 {:.2?}", percentile(samples, 50), percentile(samples, 99)),
    );
    print(&all, "Start to first update, with an empty cache", |own| &own.first_update, summary);
    row(
        "One list of all Deployments",
        columns.iter().map(|_| String::new()).chain([summary(&lists)]),
    );
    Ok(())
}

fn print<T>(all: &[Samples], figure: &str, of: fn(&Samples) -> &[T], show: fn(&[T]) -> String) {
    row(
        figure,
        all.iter().map(of).map(|own| if own.is_empty() { String::new() } else { show(own) }),
    );
}

fn round(fleet: &Fleet, contender: &Contender, samples: &mut Samples) -> Result<()> {
    _ = fs::remove_dir_all(&fleet.rig.cache);
    let (watch, moved) = (fleet.watch_deployments()?, fleet.move_tag(CROWD)?);
    let running = contender.spawn(fleet)?;
    let (first, _) = watch.wait_for_image(&moved.image, fleet.crowd())?;
    samples.first_update.push(first - running.started);
    drop((running, watch));

    let (running, _) = contender.start(fleet)?;
    let (usage, watch) = (&running.usage, fleet.watch_deployments()?);
    samples.cpu_for_a_start.push(usage.cpu()?);
    for _ in 0..SINGLES_PER_ROUND {
        samples.single.push(watch.time(&fleet.move_tag(SINGLE)?, 1)?);
        thread::sleep(PAUSE);
    }

    usage.settle()?;
    let server = Usage::of(fleet.plane.api_server_pid().context("there is no API server")?);
    let (before, server_before) = (usage.cpu()?, server.cpu()?);
    samples.crowd.push(watch.time(&fleet.move_tag(CROWD)?, fleet.crowd())?);
    usage.settle()?;
    samples.cpu_per_update.push(usage.cpu()?.saturating_sub(before) / fleet.crowd());
    samples.server_cpu_per_update.push(server.cpu()?.saturating_sub(server_before) / fleet.crowd());
    samples.resident.push(usage.resident()?);
    Ok(())
}
