//! `tagwire hold` and `resume`.

use std::time::Duration;

use anyhow::ensure;
use jiff::Timestamp;
use tagwire_core::{
    directive::{Action, DirectiveSpec},
    selector::Selector,
};
use tagwire_k8s::Api;

use super::{
    describe,
    directives::Directives,
    directives_for,
    inquire::Inquirer,
    search::{Found, Search},
    targets::{Targets, resolve},
};
use crate::{flags::values, output::say};

#[derive(Debug, clap::Args)]
pub(crate) struct HoldArgs {
    /// The reason, which the objects' owners will see
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    reason: String,

    /// End the hold by itself after this long, such as 30m or 2h [default: never]
    #[arg(long = "for", value_name = "DURATION", value_parser = values::period)]
    duration: Option<Duration>,

    #[command(flatten)]
    targets: Targets,
}

#[derive(Debug, clap::Args)]
pub(crate) struct ResumeArgs {
    /// Remove every hold in the namespace, or with -A in the whole cluster
    #[arg(long, conflicts_with_all = ["objects", "selector", "image"])]
    all: bool,

    #[command(flatten)]
    targets: Targets,
}

pub(super) async fn hold(HoldArgs { reason, duration, targets }: HoldArgs) -> anyhow::Result<()> {
    let (api, namespace) = targets.connect().await?;
    let objects = targets.named(&api, &namespace).await?;
    let mut holds: Vec<_> =
        objects.iter().map(|object| (&*object.key().namespace, Some(&**object.key()))).collect();
    if holds.is_empty() {
        holds.push((&namespace, None));
    }
    let image = targets.image(&api, &namespace).await?;
    let end = duration.map(|duration| Timestamp::now().checked_add(duration)).transpose()?;
    // Rounded up to a whole second.
    let until = end.map(|end| Timestamp::from_second(end.as_second() + 1)).transpose()?;
    let directives = Directives::new(&api, &targets.place.cluster).await;
    for (namespace, key) in holds {
        let spec = targets.spec(Action::Hold, key, image.as_ref());
        directives
            .create("Held", namespace, &DirectiveSpec { reason: reason.clone(), until, ..spec })
            .await?;
    }
    match &targets.selector {
        Some(selector) => say_if_nothing_matches(&api, &namespace, selector).await,
        None => Ok(()),
    }
}

/// A directive with a selector also covers later objects, so it stays even if none matches now.
pub(super) async fn say_if_nothing_matches(
    api: &Api,
    namespace: &str,
    selector: &Selector,
) -> anyhow::Result<()> {
    let mut search = Search::of_workloads(api, namespace, Some(selector)).await?;
    if !search.run(|_| Some(())).await.items.is_empty() {
        return Ok(());
    }
    search.widen(Inquirer::hurried(api, namespace)).await.as_deref().map_or(Ok(()), say)?;
    let Found { items, unsearched, .. } = search.run(|_| Some(())).await;
    match unsearched.first() {
        _ if !items.is_empty() => Ok(()),
        Some(cause) => say(&format!("Nothing that could be searched matches {selector}. {cause}")),
        None => say(&format!(
            "Nothing matches {selector} now, so check it. It covers objects that match later."
        )),
    }
}

pub(super) async fn resume(ResumeArgs { all, targets }: ResumeArgs) -> anyhow::Result<()> {
    let (api, namespace) =
        if all { targets.place.connect().await? } else { targets.connect().await? };
    let image = targets.image(&api, &namespace).await?;
    let mut requested = Vec::new();
    // The objects are not fetched, because a hold can outlive its object.
    for (_, key) in resolve(&api, &namespace, &targets.objects).await? {
        requested.push((
            key.namespace.to_string(),
            targets.spec(Action::Hold, Some(&key), image.as_ref()),
        ));
    }
    if requested.is_empty() {
        requested.push((namespace.clone(), targets.spec(Action::Hold, None, image.as_ref())));
    }

    let writer = Directives::new(&api, &targets.place.cluster).await;
    let directives = directives_for(&api, &namespace).await?;
    let mut removed = 0;
    for directive in directives {
        let Some(spec) = directive.spec.as_ref().ok().filter(|spec| spec.action == Action::Hold)
        else {
            continue;
        };
        let hold_namespace = &*directive.key.namespace;
        let is_requested = requested.iter().any(|(requested_namespace, requested_spec)| {
            requested_namespace == hold_namespace && requested_spec.name() == spec.name()
        });
        if is_requested || (all && (namespace.is_empty() || namespace == hold_namespace)) {
            writer.remove("Resumed", &directive, spec).await?;
            removed += 1;
        } else if !spec.has_expired(Timestamp::now()) {
            say(&format!("Still held: {}", describe(hold_namespace, spec)))?;
        }
    }
    ensure!(removed > 0, "no hold was made with these arguments");
    Ok(())
}
