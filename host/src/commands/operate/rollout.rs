//! `tagwire rollout`. Its state is in the cluster, so it needs a controller only to go on.

mod status;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use kube::core::params::ListParams;
use serde_json::{json, value::RawValue};
use tagwire_core::{
    ApiError,
    directive::ImagePattern,
    object::{Outline, Resource},
    rollout::{Phase, Rollout, RolloutStatus},
};
use tagwire_k8s::{Api, Verb};

use super::{directives::Directives, explain_missing_crds, say_undo, targets::Place};
use crate::output::say;

/// A write is retried on a conflict, because the controller writes the same object.
const ATTEMPTS: usize = 10;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Show how far the newest rollouts are, or how the last update of some objects is going
    #[command(
        after_help = "Examples:\n  tagwire rollout status -n prod\n  tagwire rollout status -n prod --image ghcr.io/acme/web:1.5.0 --wait\n  tagwire rollout status deployment/web --wait"
    )]
    Status(status::Args),

    /// Unblock the image of a failed or aborted rollout, and try it again from the first wave
    #[command(after_help = "Example:\n  tagwire rollout resume -n prod prod-3fa9c1d2e0")]
    Resume(ResumeArgs),

    /// Stop a rollout, block its image, and take it back from the followers that have it
    #[command(
        after_help = "Example:\n  tagwire rollout abort -n prod prod --reason 'corrupts carts'"
    )]
    Abort(AbortArgs),
}

#[derive(Debug, clap::Args)]
pub(crate) struct ResumeArgs {
    /// The rollout, or its policy
    name: String,

    #[command(flatten)]
    selection: Selection,
}

#[derive(Debug, clap::Args)]
pub(crate) struct AbortArgs {
    /// The rollout, or its policy
    name: String,

    /// Let the followers that have the image keep it
    #[arg(long)]
    no_rollback: bool,

    /// The reason, which the followers' owners will see
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,

    #[command(flatten)]
    selection: Selection,
}

#[derive(Debug, clap::Args)]
struct Selection {
    /// Only the rollouts of this image, given as a reference or a digest
    #[arg(long, value_name = "IMAGE")]
    image: Option<ImagePattern>,

    #[command(flatten)]
    place: Place,
}

pub(super) async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Status(args) => status::run(args).await,
        Command::Resume(args) => resume(args).await,
        Command::Abort(args) => abort(args).await,
    }
}

async fn resume(ResumeArgs { name, selection }: ResumeArgs) -> anyhow::Result<()> {
    let (api, namespace) = selection.place.connect().await?;
    let restart = |status: &RolloutStatus| {
        status.phase.is_halted().then(|| status.restarted(Timestamp::now()))
    };
    let changed =
        selection.change(&api, (&namespace, &name), "has failed or been aborted", restart).await?;
    say(&format!("Resumed {}, from its first wave", changed.spec.image))?;
    let keeps = if changed.status.rolls_back { "" } else { " --no-rollback" };
    say_undo(
        &selection.place.cluster,
        &format!("tagwire rollout abort {}{keeps}", changed.to_arguments()),
    )
}

async fn abort(
    AbortArgs { name, no_rollback, reason, selection }: AbortArgs,
) -> anyhow::Result<()> {
    let (api, namespace) = selection.place.connect().await?;
    let user = Directives::new(&api, &selection.place.cluster).await.user;
    let parts = [
        (!user.is_empty()).then(|| format!(" by {user}")),
        reason.map(|reason| format!(": {reason}")),
    ];
    let message = parts.into_iter().flatten().fold("aborted".to_owned(), |all, part| all + &part);
    let end = |status: &RolloutStatus| {
        // One that has halted and left its image in place can still be taken back.
        let can_go_back = status.phase.is_halted() && !status.rolls_back && status.updated > 0;
        let ended = status.ended(Phase::Aborted, &message, Timestamp::now());
        (status.phase.is_active() || can_go_back && !no_rollback)
            .then_some(RolloutStatus { rolls_back: !no_rollback, ..ended })
    };
    let changed = selection.change(&api, (&namespace, &name), "is going on", end).await?;
    let fate = if no_rollback { "keep it" } else { "will be rolled back by the controller" };
    say(&format!("Aborted and blocked {}; the followers that have it {fate}", changed.spec.image))?;
    say_undo(
        &selection.place.cluster,
        &format!("tagwire rollout resume {}", changed.to_arguments()),
    )
}

/// The rollouts in `namespace`, or all and the cluster's if that is empty.
pub(super) async fn list(api: &Api, namespace: &str) -> anyhow::Result<Vec<Rollout>> {
    let mut all = Vec::new();
    for scope in ["any", ""].into_iter().filter(|scope| !scope.is_empty() || namespace.is_empty()) {
        let resource = Resource::guess(Rollout::kind(scope));
        let read =
            |item: Box<RawValue>| Some(Rollout::of(&Outline::parse(&resource, item.get()).ok()?));
        let rollouts = api.typed_as(&resource, namespace);
        all.extend(
            rollouts
                .list_filter_map(ListParams::default(), read)
                .await
                .map_err(explain_missing_crds)?,
        );
    }
    Ok(all)
}

impl Selection {
    /// `name` is that of a rollout or of a policy. With a rollout, those of its image in other shards
    /// are included.
    async fn list(
        &self,
        api: &Api,
        namespace: &str,
        name: Option<&str>,
    ) -> anyhow::Result<Vec<Rollout>> {
        let mut all = list(api, namespace).await?;
        let by_name = all.iter().find(|own| Some(&*own.key.name) == name).cloned();
        all.retain(|own| {
            let is_named = match &by_name {
                Some(one) => {
                    own.key.namespace == one.key.namespace
                        && own.spec.policy == one.spec.policy
                        && own.is_of(&one.spec.image)
                }
                None => name.is_none_or(|name| own.spec.policy == name),
            };
            is_named && self.image.as_ref().is_none_or(|image| image.matches(&own.spec.image))
        });
        Ok(all)
    }

    /// Gives the one rollout that `change` accepts its new status, in every shard. Returns it as it was.
    async fn change(
        &self,
        api: &Api,
        (namespace, name): (&str, &str),
        wanted: &str,
        change: impl Fn(&RolloutStatus) -> Option<RolloutStatus>,
    ) -> anyhow::Result<Rollout> {
        let mut first = None;
        for _ in 0..ATTEMPTS {
            let mut found = self.list(api, namespace, Some(name)).await?;
            found.retain(|own| change(&own.status).is_some());
            let Some(rollout) = found.first() else {
                let hint = if namespace.is_empty() {
                    ""
                } else {
                    "; a ClusterUpdatePolicy's rollouts need -A"
                };
                return first.with_context(|| {
                    format!("nothing was done, since no rollout of {name} {wanted}{hint}")
                });
            };
            let first = first.get_or_insert_with(|| rollout.clone());
            let choices: Vec<_> =
                found.iter().map(|own| format!("{} ({})", own.key.name, own.spec.image)).collect();
            ensure!(
                found
                    .iter()
                    .all(|own| own.is_of(&first.spec.image)
                        && own.key.namespace == first.key.namespace),
                "several rollouts match; name one of {}",
                choices.join(", ")
            );
            let mut has_conflicts = false;
            for Rollout { key, version, status, .. } in &found {
                let operations = json!([
                    {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
                    {"op": "add", "path": "/status", "value": change(status)},
                ]);
                let path =
                    Resource::guess(key.kind.clone()).path(&key.namespace, &key.name) + "/status";
                match api.write(Verb::JsonPatch, &path, operations.to_string().into()).await {
                    Err(ApiError::Refused { code: 409, .. }) => has_conflicts = true,
                    written => drop(written?),
                }
            }
            if !has_conflicts {
                return Ok(first.clone());
            }
        }
        bail!("the rollout keeps changing; run this again")
    }
}
