//! How soon followers are updated, and how much CPU that takes.

use std::{fs, thread, time::Duration};

use anyhow::Result;

use super::{
    Options,
    contender::Contender,
    fleet::{CROWD, Fleet, SINGLE},
    floor, percentile, row, summary,
};

const SINGLES_PER_ROUND: usize = 40;

/// So that each sample finds the machine idle.
pub const PAUSE: Duration = Duration::from_millis(40);

#[derive(Default)]
struct Samples {
    first_reaction: Vec<Duration>,
    single: Vec<Duration>,
    crowd: Vec<Duration>,
    cpu_per_reaction: Vec<Duration>,
}

/// The contenders take turns, so that a slow period on the machine affects all of them.
pub fn measure(fleet: &Fleet, contenders: &[Contender], options: &Options) -> Result<()> {
    let mut cold = Samples::default();
    _ = fs::remove_dir_all(&fleet.rig.cache);
    round(fleet, &Contender::Tagwire, &mut cold)?;

    let (mut all, mut lists) = (<[Samples; 3]>::default(), Vec::new());
    for _ in 0..options.samples {
        for (contender, samples) in contenders.iter().zip(&mut all) {
            round(fleet, contender, samples)?;
        }
        let [.., bare] = &mut all;
        for _ in 0..SINGLES_PER_ROUND {
            thread::sleep(PAUSE);
            bare.single.push(floor::update(fleet, SINGLE)?);
        }
        bare.crowd.push(floor::update(fleet, CROWD)?);
        lists.push(floor::list(fleet)?);
    }

    let print = |figure: &str, of: fn(&Samples) -> &[Duration], show: fn(&[Duration]) -> String| {
        row(
            figure,
            all.iter().map(of).map(|own| if own.is_empty() { String::new() } else { show(own) }),
        );
    };
    print("CPU per reaction", |own| &own.cpu_per_reaction, summary);
    print(
        &format!("One tag move to {} followers updated", fleet.crowd()),
        |own| &own.crowd,
        summary,
    );
    print(
        "One tag move to one follower updated",
        |own| &own.single,
        |samples| format!("{:.2?}, p99 {:.2?}", percentile(samples, 50), percentile(samples, 99)),
    );
    print("Start to first reaction", |own| &own.first_reaction, summary);
    row(
        "The same with no compiled plugins in the cache",
        [format!("{:.2?}", cold.first_reaction[0])],
    );
    row("One list of all Deployments", [String::new(), String::new(), summary(&lists)]);
    Ok(())
}

fn round(fleet: &Fleet, contender: &Contender, samples: &mut Samples) -> Result<()> {
    let (watch, moved) = (fleet.watch_deployments()?, fleet.move_tag(CROWD)?);
    let running = contender.spawn(fleet)?;
    samples
        .first_reaction
        .push(watch.wait_for_image(&moved.image, fleet.crowd())?.0 - running.started);
    running.usage.settle()?;

    for _ in 0..SINGLES_PER_ROUND {
        samples.single.push(watch.time(&fleet.move_tag(SINGLE)?, 1)?);
        thread::sleep(PAUSE);
    }

    running.usage.settle()?;
    let before = running.usage.cpu()?;
    samples.crowd.push(watch.time(&fleet.move_tag(CROWD)?, fleet.crowd())?);
    running.usage.settle()?;
    samples.cpu_per_reaction.push(running.usage.cpu()?.saturating_sub(before) / fleet.crowd());
    Ok(())
}
