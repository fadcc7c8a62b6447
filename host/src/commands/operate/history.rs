//! `tagwire history`. Each object keeps its own history, so this needs no controller.

use std::cmp::Reverse;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use tagwire_core::{
    history::{ChangeSummary, History},
    image_field::is_same_repository,
    object::{Key, Object},
    selector::Selector,
};

use super::{
    image_arg::ImageArg,
    inquire::{AnswerTimeout, Inquirer},
    object_cells,
    search::{Found, Search},
    targets::{Place, fetch, resolve},
};
use crate::output::{
    TableFormat, image, say_json,
    table::{BAD, Cell, FAINT, GOOD, Table, WAITING, age},
    warn,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The objects, as KIND/NAME or as KIND followed by names [default: all in the namespace]
    #[arg(value_name = "KIND/NAME", conflicts_with_all = ["selector", "all_namespaces"])]
    objects: Vec<String>,

    /// Only the objects with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<Selector>,

    /// Only the changes of this last while, such as 12h, or since a time such as 2026-03-01T22:00:00Z
    #[arg(long, value_name = "DURATION|TIME", value_parser = past_time)]
    since: Option<Timestamp>,

    /// Only the changes to or from this image. It may be a whole repository, or the first seven digits
    /// of a digest
    #[arg(long, value_name = "IMAGE")]
    image: Option<ImageArg>,

    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: TableFormat,

    #[command(flatten)]
    timeout: AnswerTimeout,

    #[command(flatten)]
    place: Place,
}

/// The histories of some objects.
pub(super) struct Histories {
    found: Vec<(Key, History)>,
    /// What may be missing, and why.
    pub remarks: Vec<String>,
}

/// One change of one object.
#[derive(Serialize)]
pub(super) struct Row<'a> {
    object: &'a Key,
    #[serde(flatten)]
    change: ChangeSummary<'a>,
}

impl Histories {
    /// Those of all objects that have these labels. The controller is only asked for further kinds.
    pub(super) async fn search(
        inquirer: Inquirer<'_>,
        selector: Option<&Selector>,
    ) -> anyhow::Result<Self> {
        let mut search = Search::of_workloads(inquirer.api, inquirer.namespace, selector).await?;
        let remark = search.widen(inquirer).await;
        let Found { items, unsearched, failure } = search.run(|object| history_of(&object)).await;
        match failure {
            Some(error) => Err(error.into()),
            None => {
                Ok(Self { found: items, remarks: remark.into_iter().chain(unsearched).collect() })
            }
        }
    }

    /// Every change, newest first. Those that have no time come last.
    pub(super) fn rows(&self) -> Vec<Row<'_>> {
        let mut rows = Vec::new();
        for (object, history) in &self.found {
            rows.extend(history.summaries().into_iter().map(|change| Row { object, change }));
        }
        rows.sort_by_key(|row| Reverse(row.change.time));
        rows
    }
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    let (api, namespace) = args.place.connect().await?;
    let mut histories = Histories { found: Vec::new(), remarks: Vec::new() };
    if args.objects.is_empty() {
        let inquirer = Inquirer { api: &api, namespace: &namespace, wait: args.timeout.wait };
        histories = Histories::search(inquirer, args.selector.as_ref()).await?;
    }
    for (resource, key) in resolve(&api, &namespace, &args.objects).await? {
        histories.found.extend(history_of(&fetch(&api, &resource, &key).await?));
    }
    let mut rows = histories.rows();
    rows.retain(|Row { change, .. }| {
        let has =
            |wanted: &ImageArg| change.from.iter().chain(&change.to).any(|own| wanted.selects(own));
        change.time >= args.since && args.image.as_ref().is_none_or(has)
    });

    if args.output == TableFormat::Json {
        say_json(&json!({"items": rows, "remarks": histories.remarks}))?;
    } else {
        args.table(&rows).print(args.output.screen())?;
    }
    if rows.is_empty() {
        warn(&["No such change is on record.".into()]);
    }
    warn(&histories.remarks);
    Ok(())
}

impl Args {
    fn table(&self, rows: &[Row<'_>]) -> Table {
        let (is_wide, has_namespaces) =
            (self.output == TableFormat::Wide, self.place.all_namespaces);
        let mut header = vec![if is_wide { "TIME" } else { "AGE" }];
        header.extend(has_namespaces.then_some("NAMESPACE"));
        header.extend(["OBJECT", "CONTAINER", "CHANGE", "FROM", "TO", "BY", "WHY"]);
        header.extend(is_wide.then_some("SIGNER"));

        let mut table = Table::new(header);
        table.optional = vec!["CONTAINER", "FROM"];
        for Row { object, change } in rows {
            let ChangeSummary { place, from, to, time, actor, cause, signer, .. } = *change;
            let (from, to) = (from.unwrap_or_default(), to.unwrap_or_default());
            let time = time.filter(|_| is_wide).map_or_else(|| age(time), |time| time.to_string());
            let mut cells = vec![Cell::new(&time).styled(FAINT)];
            cells.extend(object_cells(object, has_namespaces));
            cells.extend([Cell::new(place), kind_cell(change)]);
            cells.extend(match (is_wide, is_same_repository(from, to)) {
                (true, _) => [Cell::new(from), Cell::new(to)],
                (false, true) => [Cell::new(&image::version(from)), image::cell(to)],
                (false, false) => [image::cell(from), image::cell(to)],
            });
            let why = match change.failure {
                "" => cause.to_owned(),
                failure => format!("{cause}; it failed: {failure}"),
            };
            cells.extend([Cell::new(actor), Cell::new(&why)]);
            cells.extend(is_wide.then(|| Cell::new(signer)));
            table.rows.push(cells);
        }
        table
    }
}

fn kind_cell(change: &ChangeSummary<'_>) -> Cell {
    match change {
        ChangeSummary { is_rollback: true, .. } => Cell::new("rollback").styled(WAITING),
        ChangeSummary { failure: "", .. } => Cell::new("update").styled(GOOD),
        _ => Cell::new("failed").styled(BAD),
    }
}

fn history_of(object: &Object) -> Option<(Key, History)> {
    let history = History::of(&object.outline().ok()?);
    (!history.is_empty()).then(|| (object.key().clone(), history))
}

fn past_time(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || Timestamp::now().checked_sub(humantime::parse_duration(text).ok()?).ok();
    (text.parse().ok().or_else(ago))
        .ok_or("expected a duration such as 12h, or a time such as 2026-03-01T22:00:00Z")
}
