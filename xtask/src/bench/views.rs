//! How soon `tagwire get` and the page show a whole fleet, and whether that delays an update.

use std::{
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tagwire_rig::Browser;

use super::{
    Options,
    contender::Contender,
    fleet::{Fleet, SINGLE},
    percentile, row,
    speed::PAUSE,
    summary,
};

pub fn measure(fleet: &Fleet, options: &Options) -> Result<()> {
    let (running, _) = Contender::Tagwire.start(fleet)?;
    let sample = |what: &str, view: &(dyn Fn() -> Result<Duration> + Sync)| {
        let (mut times, mut updates) = (Vec::new(), Vec::new());
        for _ in 0..options.samples {
            running.usage.settle()?;
            times.push(while_updating(fleet, view, &mut updates)?);
        }
        let [median, most] = [50, 100].map(|percent| percentile(&updates, percent));
        let updates =
            format!("{} updates meanwhile took {median:.2?}, at most {most:.2?}", updates.len());
        row(what, [format!("{}; {updates}", summary(&times))]);
        anyhow::Ok(())
    };

    sample("No view, for comparison", &|| {
        timed(|| {
            thread::sleep(Duration::from_secs(1));
            Ok(())
        })
    })?;
    sample(&format!("`tagwire get -A` of {} followers", fleet.size), &|| timed(|| get(fleet)))?;
    if Browser::is_installed() {
        let browser = Browser::start(fleet.plane.dir())?;
        sample("The page's first view of them", &|| first_view(fleet, &browser))?;
    } else {
        row("The page's first view of them", ["not measured, since Chromium is missing".into()]);
    }

    drop(running);
    let alone = (0..options.samples).map(|_| no_controller(fleet)).collect::<Result<Vec<_>>>()?;
    row("`tagwire get` in an empty namespace, with no controller", [summary(&alone)]);
    Ok(())
}

/// Runs `view`, and meanwhile moves the tag of one follower again and again.
fn while_updating(
    fleet: &Fleet,
    view: &(dyn Fn() -> Result<Duration> + Sync),
    updates: &mut Vec<Duration>,
) -> Result<Duration> {
    let watch = fleet.watch_deployments()?;
    thread::scope(|scope| {
        let viewing = scope.spawn(view);
        loop {
            updates.push(watch.time(&fleet.move_tag(SINGLE)?, 1)?);
            thread::sleep(PAUSE);
            if viewing.is_finished() {
                return viewing.join().ok().context("a thread panicked")?;
            }
        }
    })
}

fn get(fleet: &Fleet) -> Result<()> {
    let output = fleet.operate(&["get", "-A"]).stderr(Stdio::inherit()).output()?;
    let rows = str::from_utf8(&output.stdout)?.lines().skip(1).count();
    ensure!(output.status.success() && rows == fleet.followers(), "`get` showed {rows} rows");
    Ok(())
}

/// From opening the address of a new server until the page has drawn every follower.
fn first_view(fleet: &Fleet, browser: &Browser) -> Result<Duration> {
    let page = fleet.rig.serve_page(fleet.operate(&["ui", "-A"]))?;
    let count =
        browser.evaluate(&format!("({}).toLocaleString('en') + ' objects'", fleet.followers()))?;
    let time = timed(|| {
        browser.open(&page.url)?;
        browser.wait_for_text(".heading", &[count.as_str().context("no text")?]).map(drop)
    })?;
    browser.open("about:blank")?;
    Ok(time)
}

fn no_controller(fleet: &Fleet) -> Result<Duration> {
    timed(|| {
        let said = fleet.operate(&["get", "-n=default"]).output()?.stderr;
        ensure!(str::from_utf8(&said)?.contains("no controller answered"), "`get` said nothing");
        Ok(())
    })
}

fn timed(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed())
}
