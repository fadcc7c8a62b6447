//! `tagwire rollback`. It writes with the user's own permissions, so it needs no controller and
//! bypasses all checks. Only an image that came through Git is left for the controller to take back.

mod affected;
mod outlook;

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::Value;
use tagwire_core::{
    ApiError, change_cause,
    directive::{Action, DirectiveSpec, ImagePattern, Target},
    history::{self, Author, History, RollbackTarget},
    object::Object,
    plan::{Guard, Write},
    submission::{self, Submission, Submissions},
    text::printable,
};
use tagwire_k8s::{Api, Verb};

use super::{
    directives::Directives,
    health::{self, Goal},
    image_arg::ImageArg,
    inquire::Inquirer,
    search::{Found, Search},
    targets::{Targets, fetch},
    undo_hint,
};
use crate::{flags::values, output::say};

const CONCURRENT_OBJECTS: usize = 8;

/// A write is retried on a conflict, because the controller may be writing the same object.
const ATTEMPTS: usize = 5;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Go back to this image or tag, which `tagwire explain` lists [default: the one before]
    #[arg(long, value_name = "IMAGE", conflicts_with = "image")]
    to: Option<String>,

    /// Search only this kind; may be repeated [default: workloads, and all that plugins handle]
    #[arg(long, value_name = "KIND", conflicts_with = "objects")]
    kind: Vec<String>,

    /// The reason, which the objects' owners will see
    #[arg(long, value_name = "TEXT", default_value = "tagwire rollback")]
    reason: String,

    /// Show what would be done, and write nothing
    #[arg(long)]
    dry_run: bool,

    /// Wait until the objects are healthy again, and fail if one is not. This needs a running
    /// controller
    #[arg(short, long, conflicts_with = "dry_run")]
    wait: bool,

    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = values::period)]
    timeout: Duration,

    #[command(flatten)]
    targets: Targets,
}

struct RollbackRun<'a> {
    api: &'a Api,
    args: &'a Args,
    directives: &'a Directives<'a>,
    target: RollbackTarget,
    /// Whether one block already covers all the objects.
    is_blocked: bool,
}

/// What was done to one object.
#[derive(Default)]
struct Done {
    summary: String,
    /// The blocks that were created for it.
    blocks: Vec<DirectiveSpec>,
    /// Whether it has yet to go through Git.
    is_submitted: bool,
    /// The object with its status, as the rollback has left it.
    written: Option<Object>,
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    let (targets, (api, namespace)) = (&args.targets, args.targets.connect().await?);
    ensure!(
        args.to.is_some()
            || targets.image.is_some()
            || !targets.objects.is_empty()
            || targets.selector.is_some(),
        "that would undo the last update of every object there; name the bad image with --image"
    );
    let directives = Directives::new(&api, &targets.place.cluster).await;
    let mut image = targets.image(&api, &namespace).await?;
    let mut found = Found::from(targets.named(&api, &namespace).await?);
    let mut search = None;
    if found.items.is_empty() {
        let all = Search::of_workloads(&api, &namespace, targets.selector.as_ref()).await?;
        let all = search.insert(all);
        if !args.kind.is_empty() {
            all.narrow_to(&args.kind).await?;
        } else if let Some(remark) = all.widen(Inquirer::hurried(&api, &namespace)).await {
            say(&remark)?;
        }
        found = find(all, image.as_ref()).await;
    }
    if found.items.is_empty() {
        found.unsearched.iter().try_for_each(|line| say(line))?;
        match image {
            Some(image) => bail!(
                "nothing matched, so nothing was done: no object there has {image}; `tagwire block` keeps it out"
            ),
            None => bail!("nothing matched, so nothing was done: no such object has a history"),
        }
    }
    image = image.map(|image| affected::pin_a_moving_tag(&image, &found.items)).transpose()?;

    let is_blocked = search.is_some() && image.is_some();
    if let Some(search) = search.filter(|_| is_blocked && !args.dry_run) {
        let block = targets.spec(Action::Block, None, image.as_ref());
        directives
            .create("Blocked", &namespace, &DirectiveSpec { reason: args.reason.clone(), ..block })
            .await?;
        // The image may have spread further until the block stopped it.
        found = find(&search, image.as_ref()).await;
    }
    let target = match (&args.to, image) {
        (Some(to), _) => RollbackTarget::To(complete_digest(to, &found.items)?),
        (None, Some(image)) => RollbackTarget::Without(image),
        (None, None) => RollbackTarget::Previous,
    };
    let keys: Vec<_> = found.items.iter().map(|object| (**object.key()).clone()).collect();
    let goal = Goal::RolledBack(Timestamp::now());
    RollbackRun { api: &api, args: &args, directives: &directives, target, is_blocked }
        .all(found)
        .await?;
    if args.wait {
        let waited = health::wait(&api, &keys, goal, args.timeout).await;
        waited.context("the rollback was written, but is not known to be healthy")?;
    }
    Ok(())
}

async fn find(search: &Search<'_>, image: Option<&ImagePattern>) -> Found<Object> {
    search.run(|object| affected::is_affected(&object, image).then_some(object)).await
}

/// A word of hex digits may also be a tag, such as a commit's hash, and then it stays as it is.
fn complete_digest(to: &str, objects: &[Object]) -> anyhow::Result<String> {
    let texts: Vec<_> = objects.iter().map(Object::json).collect();
    let is_a_tag = texts
        .iter()
        .any(|text| text.contains(&format!(":{to}@")) || text.contains(&format!(":{to}\\")));
    match to.parse() {
        Ok(image @ ImageArg::Short { .. }) if !is_a_tag => {
            Ok(image.complete_from(&texts)?.to_string())
        }
        _ => Ok(to.to_owned()),
    }
}

impl RollbackRun<'_> {
    async fn all(&self, Found { items, unsearched, .. }: Found<Object>) -> anyhow::Result<()> {
        let (total, mut done, mut submitted, mut written) = (items.len(), 0, 0, Vec::new());
        let mut results = stream::iter(items)
            .map(async |object| (object.key().clone(), self.roll_back(object).await))
            .buffered(CONCURRENT_OBJECTS);
        while let Some((key, (result, Done { summary, blocks, is_submitted, written: object }))) =
            results.next().await
        {
            written.extend(object);
            let line = result
                .inspect(|()| done += 1)
                .map_or_else(|error| format!("failed: {error:#}"), |()| summary);
            submitted += usize::from(is_submitted);
            say(&printable(&format!("{key}: {line}"), usize::MAX))?;
            for block in blocks {
                undo_hint::say_undo(
                    &self.args.targets.place.cluster,
                    &undo_hint::removal(&key.namespace, &block),
                )?;
            }
        }
        unsearched.iter().try_for_each(|line| say(line))?;
        let unfinished = outlook::report(self.api, written).await?;
        let verb = if self.args.dry_run { "Would roll back" } else { "Rolled back" };
        let rest = if unfinished > 0 {
            format!(", but {unfinished} will not recover without you")
        } else if submitted > 0 {
            format!(
                ", but {submitted} must go through Git first; `tagwire explain` shows how far that is"
            )
        } else {
            String::new()
        };
        say(&format!("{verb} {done} of {total}{rest}"))?;
        ensure!(done == total && unsearched.is_empty(), "not everything was rolled back");
        Ok(())
    }

    async fn roll_back(&self, object: Object) -> (anyhow::Result<()>, Done) {
        let mut done = Done::default();
        (self.retry(object, &mut done).await, done)
    }

    async fn retry(&self, mut object: Object, done: &mut Done) -> anyhow::Result<()> {
        for _ in 1..ATTEMPTS {
            match self.attempt(&object, done).await {
                Err(error)
                    if matches!(
                        error.downcast_ref(),
                        Some(ApiError::Refused { code: 409 | 422, .. })
                    ) =>
                {
                    object = fetch(self.api, object.resource(), object.key()).await?;
                }
                result => return result,
            }
        }
        self.attempt(&object, done).await
    }

    async fn attempt(&self, object: &Object, done: &mut Done) -> anyhow::Result<()> {
        let (outline, json) = (object.outline()?, serde_json::from_str::<Value>(object.json())?);
        let (history, reason) = (History::of(&outline), &self.args.reason);
        let author = Author { name: &self.directives.user, time: Timestamp::now() };
        let rollback = history.roll_back(&json, &self.target, &author, reason).with_context(
            || match history.values().collect::<Vec<_>>()[..] {
                [] => "tagwire knows of no earlier image there".to_owned(),
                ref earlier => {
                    format!("its history has no way there; it has {}", earlier.join(", "))
                }
            },
        )?;
        done.summary = rollback.words.join(", ");
        if self.args.dry_run {
            return Ok(());
        }

        // A value that is not a valid image needs no block, because no plugin can set it.
        for image in
            rollback.left.iter().filter(|_| !self.is_blocked).flat_map(|image| image.parse())
        {
            let (target, images, reason) =
                (Some(Target::of(object.key())), vec![image], reason.clone());
            let block =
                DirectiveSpec { target, images, reason, ..DirectiveSpec::new(Action::Block) };
            self.directives.ensure_for_a_rollback(&object.key().namespace, &block).await?;
            if !done.blocks.contains(&block) {
                done.blocks.push(block);
            }
        }
        let from_git = rollback.fields.iter().any(|field| history.is_from_git(field));
        if from_git {
            let mut all = Submissions::of(&outline);
            for field in &rollback.fields {
                let one = Submission::rollback(field, author.name, reason);
                all.put(one.context("only a whole image can be taken back through Git")?);
            }
            let mut write = Write::of(Vec::new());
            write.annotate(&outline, submission::ANNOTATION, all.to_annotation());
            done.summary.push_str(", once the controller has written that to Git");
            done.is_submitted = true;
            return self.send(object, &write).await.map(drop);
        }
        let mut write = Write::of(rollback.patch);
        let cause = || format!("{} rolled back {} ({reason})", author.name, done.summary);
        if let Some(cause) = change_cause::value(&outline, false, cause) {
            write.annotate(&outline, change_cause::ANNOTATION, cause);
        }
        write.annotate(&outline, history::ANNOTATION, rollback.remaining.into_annotation(&outline));
        done.written = Some(self.send(object, &write).await?);
        if rollback.is_to_the_same_tag {
            done.summary.push_str("; that tag may have the same image by now, so check");
        }
        Ok(())
    }

    async fn send(&self, object: &Object, write: &Write) -> anyhow::Result<Object> {
        let patch = Guard::of(object)?.to_patch(&write.operations())?;
        let written = self.api.write(Verb::JsonPatch, &object.path(), patch).await?;
        Ok(Object::parse(object.resource(), &written, true)?)
    }
}
