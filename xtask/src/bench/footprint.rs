//! Memory, and what a controller costs when nothing happens.

use std::{thread, time::Duration};

use anyhow::{Result, ensure};
use tagwire_rig::sum_of;

use super::{
    Options,
    contender::Contender,
    fleet::{CROWD, Fleet, SINGLE},
    row,
    usage::Usage,
};

/// The name of the thread that interrupts plugin calls.
const SANDBOX_TIMER: &str = "epoch";

/// The API server writes these resources itself, so their writes are not counted.
const HOUSEKEEPING: [&str; 3] = ["leases", "endpoints", "endpointslices"];

pub fn after_a_start(fleet: &Fleet, contenders: &[Contender]) -> Result<()> {
    let measure = |contender: &Contender| {
        let (running, quiet) = contender.start(fleet)?;
        let (usage, time) = (&running.usage, quiet - running.started);
        Ok(format!("{}; quiet after {time:.1?} and {:.1?} of CPU", memory(usage)?, usage.cpu()?))
    };
    let cells: Vec<_> = contenders.iter().map(measure).collect::<Result<_>>()?;
    row(&format!("A start with {} followers among {}", fleet.followers(), fleet.size), cells);
    Ok(())
}

/// Measures the idle cost and the memory after a large update, and the memory after an API server
/// restart that forces a relist.
pub fn in_service(fleet: &Fleet, contenders: &[Contender], options: &Options) -> Result<()> {
    let measure = |contender: &Contender| {
        let (running, _) = contender.start(fleet)?;
        fleet.watch_deployments()?.time(&fleet.move_tag(CROWD)?, fleet.crowd())?;
        running.usage.settle()?;
        let resting = rest(fleet, &running.usage, Duration::from_secs(options.rest))?;
        let busy = memory(&running.usage)?;

        // A watch cannot resume from before the restart once anything has been written.
        fleet.move_tag(SINGLE)?;
        fleet.plane.kill_api_server();
        fleet.plane.start_api_server()?;
        fleet.watch_deployments()?.time(&fleet.move_tag(SINGLE)?, 1)?;
        fleet.watch_deployments()?.time(&fleet.move_tag(SINGLE)?, 1)?;
        running.usage.settle()?;
        let lists = sum_of(
            &fleet.rig.api.text("/metrics")?,
            "apiserver_request_total",
            &[r#"verb="LIST""#, r#"resource="deployments""#, r#"code="200""#],
        );
        // Each of the two `watch_deployments` calls above makes one list request.
        ensure!(lists > 2, "the controller did not list again");
        Ok([resting, busy, memory(&running.usage)?])
    };
    let cells: Vec<_> = contenders.iter().map(measure).collect::<Result<_>>()?;
    let figures = ["At rest", "Memory after updates", "Memory after listing again"];
    for (index, figure) in figures.into_iter().enumerate() {
        row(figure, cells.iter().map(|own| own[index].clone()));
    }
    Ok(())
}

pub fn memory(usage: &Usage) -> Result<String> {
    let (resident, anonymous, peak) = (usage.resident()?, usage.anonymous()?, usage.peak()?);
    Ok(format!("{resident:.1} MiB ({anonymous:.1} anonymous), peak {:.2}x", peak / resident))
}

fn rest(fleet: &Fleet, usage: &Usage, time: Duration) -> Result<String> {
    let (writes_before, cpu, wakeups) =
        (writes(fleet)?, usage.cpu()?, usage.wakeups_of(SANDBOX_TIMER));
    thread::sleep(time);
    let load = 100.0 * usage.cpu()?.saturating_sub(cpu).div_duration_f64(time);
    let wakeups = usage.wakeups_of(SANDBOX_TIMER).zip(wakeups);
    let wakeups = wakeups
        .map(|(after, before)| format!(", {} wake-ups of the sandbox's timer", after - before));
    let writes = writes(fleet)? - writes_before;
    Ok(format!("{writes} writes, {load:.2}% of a core{}", wakeups.unwrap_or_default()))
}

fn writes(fleet: &Fleet) -> Result<u64> {
    let metrics = fleet.rig.api.text("/metrics")?;
    let is_counted = |line: &&str| {
        HOUSEKEEPING.iter().all(|own| !line.contains(&format!(r#"resource="{own}""#)))
    };
    let counted = metrics.lines().filter(is_counted).collect::<Vec<_>>().join("\n");
    let of = |verb| sum_of(&counted, "apiserver_request_total", &[&format!(r#"verb="{verb}""#)]);
    Ok(["POST", "PUT", "PATCH", "APPLY", "DELETE"].map(of).iter().sum())
}
