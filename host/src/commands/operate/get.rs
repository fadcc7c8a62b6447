//! `tagwire get`.

use std::{collections::HashMap, process::ExitCode, time::Duration};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use tagwire_core::{
    health::Health,
    inquiry::{Candidate, HealthStatus, ObjectStatus},
    object::ObjectKey,
    selector::Selector,
};
use tokio::time::{Instant, sleep};

use super::{
    followers::{Followers, fallback_notice, is_about_a_missing_namespace},
    image_arg::ImageArg,
    inquire::{AnswerTimeout, Inquirer},
    object_cells,
    targets::Place,
};
use crate::output::{
    TableFormat, image, say_json,
    table::{BAD, BUSY, Cell, FAINT, GOOD, Table, WAITING, age, print_lines},
    warn,
};

/// `--watch` pauses this long between two lists, or longer if they are slow.
const PAUSE: Duration = Duration::from_secs(1);
const PAUSE_PER_LIST_TIME: u32 = 3;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Only the objects with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<Selector>,

    /// Only the containers that have this image, or wait for it. It may be a whole repository, or the
    /// first seven digits of a digest
    #[arg(long, value_name = "IMAGE")]
    image: Option<ImageArg>,

    /// Afterwards, print each row that changes, until Ctrl-C
    #[arg(short, long)]
    watch: bool,

    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: TableFormat,

    #[command(flatten)]
    timeout: AnswerTimeout,

    #[command(flatten)]
    place: Place,
}

/// One container of one object.
#[derive(Serialize)]
struct Row<'a> {
    object: &'a ObjectKey,
    container: &'a str,
    image: &'a str,
    rule: &'a str,
    since: Option<Timestamp>,
    health: Option<&'a HealthStatus>,
    next: Option<&'a Candidate>,
    plugin: &'a str,
    state: &'a str,
    policies: &'a [String],
    /// What keeps it from being up to date, if anything does.
    why: Option<&'a str>,
    #[serde(skip)]
    reason: Option<&'a str>,
}

pub(super) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (api, namespace) = args.place.connect().await?;
    let inquirer = Inquirer { api: &api, namespace: &namespace, wait: args.timeout.wait };
    let (selector, start) = (args.selector.clone().unwrap_or_default(), Instant::now());
    let followers = match Followers::ask(inquirer, &selector).await {
        Ok((followers, _)) => followers,
        Err(error) if is_about_a_missing_namespace(&error) => return Err(error),
        Err(error) => {
            warn(&[fallback_notice(&error)]);
            Followers::search(inquirer, &selector, &error).await?
        }
    };
    let rows = args.rows(&followers);
    if args.output == TableFormat::Json {
        let Followers { remarks, controller_error, .. } = &followers;
        say_json(&json!({"items": rows, "remarks": remarks, "controllerError": controller_error}))?;
    } else {
        args.table(&rows).print(args.output.screen())?;
    }
    if rows.is_empty() {
        let scope = if namespace.is_empty() { "any namespace" } else { &namespace };
        warn(&[format!("Nothing in {scope} follows an image, or nothing that matches.")]);
    }
    warn(&followers.remarks);
    if args.watch {
        args.watch(inquirer, &selector, followers, start.elapsed()).await?;
        return Ok(ExitCode::SUCCESS);
    }
    Ok(if followers.controller_error.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

impl Args {
    fn rows<'a>(&self, followers: &'a Followers) -> Vec<Row<'a>> {
        let of_object = |status: &'a ObjectStatus| {
            status.places.iter().map(move |place| {
                let next = status.next_for(place);
                // Another container's candidate says nothing about this one.
                let general = status.reasons.last().filter(|_| status.candidates.is_empty());
                let why = next.map(|own| &own.why).or(general);
                Row {
                    object: &status.object,
                    container: &place.name,
                    image: &place.image,
                    rule: &place.rule,
                    since: place.since,
                    health: status.health.as_ref(),
                    next,
                    plugin: &status.plugin,
                    state: &status.state,
                    policies: &status.policies,
                    why: why.map(|own| own.message.as_str()),
                    reason: why.map(|own| own.reason.as_str()),
                }
            })
        };
        let is_selected = |row: &Row<'_>| {
            let mut images = [row.image].into_iter().chain(row.next.map(|own| own.image.as_str()));
            self.image.as_ref().is_none_or(|wanted| images.any(|image| wanted.selects(image)))
        };
        followers.objects.iter().flat_map(of_object).filter(is_selected).collect()
    }

    fn table(&self, rows: &[Row<'_>]) -> Table {
        let (is_wide, has_namespaces) =
            (self.output == TableFormat::Wide, self.place.all_namespaces);
        let mut header = Vec::from_iter(has_namespaces.then_some("NAMESPACE"));
        header.extend(["OBJECT", "CONTAINER", "IMAGE", "RULE", "AGE", "HEALTH", "NEXT"]);
        header.extend(["PLUGIN", "STATE", "POLICIES", "WHY"].iter().filter(|_| is_wide));

        let mut table = Table::new(header);
        let has_several = rows.windows(2).any(|pair| pair[0].object == pair[1].object);
        table.optional = if has_several { vec!["RULE"] } else { vec!["CONTAINER", "RULE"] };
        for row in rows {
            let mut cells = object_cells(row.object, has_namespaces);
            cells.extend([
                Cell::new(row.container),
                if is_wide { Cell::new(row.image) } else { image::cell(row.image) },
                Cell::new(row.rule)
                    .or_short(row.rule.rsplit([' ', '/']).next().unwrap_or_default()),
                Cell::new(&age(row.since)).styled(FAINT),
                health_cell(row.health),
                next_cell(row, is_wide),
            ]);
            if is_wide {
                let failure = row.health.filter(|own| own.state == Health::Failed);
                let why = row.why.or(failure.map(|own| own.reason.as_str())).unwrap_or_default();
                cells.extend([row.plugin, row.state, &row.policies.join(", "), why].map(Cell::new));
            }
            table.rows.push(cells);
        }
        table
    }

    /// Ends only with an error in printing. It outlasts an outage of the controller or the cluster.
    async fn watch(
        &self,
        inquirer: Inquirer<'_>,
        selector: &Selector,
        mut shown: Followers,
        mut list_time: Duration,
    ) -> anyhow::Result<()> {
        let mut last_error = shown.controller_error.clone();
        loop {
            sleep(PAUSE.max(list_time * PAUSE_PER_LIST_TIME)).await;
            let start = Instant::now();
            let listed = Followers::ask(inquirer, selector).await;
            let error = listed.as_ref().err().map(|error| format!("{error:#}"));
            if error != last_error {
                warn(&[error.as_ref().map_or("The controller answers again.".into(), |own| {
                    format!("error: {own}")
                })]);
            }
            (last_error, list_time) = (error, Duration::ZERO);
            // A controller that is starting has yet to see some objects, which are not gone.
            if let Ok((newest, answers)) = listed
                && !answers.values().any(|answer| answer.is_starting)
            {
                self.print_changes(&self.rows(&shown), &self.rows(&newest))?;
                (shown, list_time) = (newest, start.elapsed());
            }
        }
    }

    fn print_changes(&self, old: &[Row<'_>], new: &[Row<'_>]) -> anyhow::Result<()> {
        let mut before: HashMap<_, _> = old.iter().map(|row| (row.identity(), row)).collect();
        let is_changed: Vec<_> = new
            .iter()
            .map(|row| {
                before.remove(&row.identity()).is_none_or(|old| old.content() != row.content())
            })
            .collect();
        if self.output == TableFormat::Json {
            let changed: Vec<_> =
                new.iter().zip(is_changed).filter_map(|(row, is)| is.then_some(row)).collect();
            let removed: Vec<_> = before.into_values().collect();
            let is_quiet = changed.is_empty() && removed.is_empty();
            return if is_quiet {
                Ok(())
            } else {
                say_json(&json!({"items": changed, "removed": removed}))
            };
        }
        let table = self.table(new);
        let is_printed = [old.is_empty() && !new.is_empty()].into_iter().chain(is_changed);
        let lines = table.lines(self.output.screen()).zip(is_printed);
        print_lines(lines.filter_map(|(line, is_printed)| is_printed.then_some(line)))?;
        let gone =
            |row: &Row<'_>| format!("{} ({}) is no longer listed.", row.object, row.container);
        warn(&before.into_values().map(gone).collect::<Vec<_>>());
        Ok(())
    }
}

impl<'a> Row<'a> {
    fn identity(&self) -> (&'a ObjectKey, &'a str, &'a str) {
        (self.object, self.container, self.plugin)
    }

    fn content(&self) -> impl PartialEq + use<'a> {
        let (health, next) = (self.health.map(|own| own.state), self.next.map(|own| &own.image));
        (self.image, self.rule, health, next, self.reason)
    }
}

fn health_cell(health: Option<&HealthStatus>) -> Cell {
    let Some(HealthStatus { state, .. }) = health else { return Cell::new("") };
    Cell::new(state.name()).styled(match state {
        Health::Healthy => GOOD,
        Health::Progressing | Health::Soaking => BUSY,
        Health::Failed => BAD,
        Health::Unknown => WAITING,
        Health::NoEvidence => FAINT,
    })
}

fn next_cell(row: &Row<'_>, is_wide: bool) -> Cell {
    match (row.next, row.reason) {
        (Some(Candidate { image, is_refused, why, .. }), _) => {
            let version = if is_wide { image.clone() } else { image::version(image) };
            let tag = version.split('@').next().filter(|tag| !tag.is_empty()).unwrap_or(&version);
            let cell = Cell::new(&format!("{version} {}", why.reason));
            cell.or_short(&format!("{tag} {}", why.reason)).styled(if *is_refused {
                BAD
            } else {
                WAITING
            })
        }
        (None, Some(reason)) => Cell::new(reason).styled(WAITING),
        (None, None) if matches!(row.state, "up to date" | "unhealthy") => Cell::new(""),
        (None, None) => Cell::new(row.state).styled(FAINT),
    }
}
