//! The commands that show what the controller is doing, and those that override it.

mod approve;
mod block;
mod directives;
mod explain;
mod followers;
mod get;
mod health;
mod history;
mod hold;
mod image_arg;
mod inquire;
mod rollback;
mod rollout;
mod search;
mod status;
mod targets;
mod ui;
mod undo_hint;

use std::{process::ExitCode, sync::Arc};

use anyhow::anyhow;
use tagwire_core::{
    ApiError,
    directive::{Directive, DirectiveSpec},
    object::ObjectKey,
};
use tagwire_k8s::Api;

pub(super) use self::{inquire::Inquirer, targets::resolve, undo_hint::say_undo};
use crate::output::table::Cell;

#[derive(Debug, clap::Subcommand)]
pub(super) enum Command {
    /// Show which image runs where, how healthy it is, and what is next
    #[command(
        after_help = "Examples:\n  tagwire get -A\n  tagwire get -n shop --image ghcr.io/acme/web -w"
    )]
    Get(get::Args),

    /// Show what has changed, when, why and by whom. This does not need a running controller
    #[command(
        after_help = "Examples:\n  tagwire history -A --since 12h\n  tagwire history deployment/web"
    )]
    History(history::Args),

    /// Open a live page that shows and steers the updates, with your own permissions
    #[command(after_help = "Example:\n  tagwire ui --context prod")]
    Ui(ui::Args),

    /// Show the running controller's plugins, the tags that are followed, and what is waiting
    #[command(after_help = "Examples:\n  tagwire status -n shop\n  tagwire status -A -o json")]
    Status(status::Args),

    /// Show what an object follows, what the running controller has decided, and why
    #[command(after_help = "Example:\n  tagwire explain deployment/web")]
    Explain(explain::Args),

    /// Pause all writes to some objects, until `resume`
    #[command(
        after_help = "Examples:\n  tagwire hold deployment/web --reason 'debugging a leak'\n  tagwire hold -n shop -l tier=payments\n  tagwire hold -A --for 2h"
    )]
    Hold(hold::HoldArgs),

    /// Remove the hold that was created with the same arguments
    #[command(
        after_help = "Examples:\n  tagwire resume deployment/web\n  tagwire resume -n shop --all"
    )]
    Resume(hold::ResumeArgs),

    /// Approve the image that is waiting for approval. Later images need their own approval
    #[command(
        after_help = "Examples:\n  tagwire approve deployment/web\n  tagwire approve -A --image ghcr.io/acme/web@sha256:…"
    )]
    Approve(approve::Args),

    /// Restore earlier images, bypassing all checks, and block the images that they replace
    #[command(
        after_help = "Examples:\n  tagwire rollback deployment/web\n  tagwire rollback deployment/web --to 1.4.2\n  tagwire rollback -A --image ghcr.io/acme/web@sha256:…"
    )]
    Rollback(rollback::Args),

    /// Follow, resume or abort the waves in which an image goes to the followers of a policy
    #[command(subcommand)]
    Rollout(rollout::Command),

    /// Keep tagwire from moving objects to an image
    #[command(
        after_help = "Example:\n  tagwire block ghcr.io/acme/web@sha256:… --reason 'corrupts carts'"
    )]
    Block(block::BlockArgs),

    /// Remove the blocks on an image, including those that rollbacks created
    #[command(after_help = "Example:\n  tagwire unblock ghcr.io/acme/web@sha256:…")]
    Unblock(block::UnblockArgs),
}

pub(super) async fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Get(args) => return get::run(args).await,
        Command::Status(args) => return status::run(args).await,
        Command::Explain(args) => return explain::run(args).await,
        Command::History(args) => history::run(args).await,
        Command::Ui(args) => ui::run(args).await,
        Command::Hold(args) => hold::hold(args).await,
        Command::Resume(args) => hold::resume(args).await,
        Command::Approve(args) => approve::run(args).await,
        Command::Rollback(args) => rollback::run(args).await,
        Command::Rollout(command) => rollout::run(command).await,
        Command::Block(args) => block::block(args).await,
        Command::Unblock(args) => block::unblock(args).await,
    }?;
    Ok(ExitCode::SUCCESS)
}

/// The directives that can apply in `namespace`, or in any if that is empty.
async fn directives_for(api: &Api, namespace: &str) -> Result<Vec<Arc<Directive>>, ApiError> {
    let mut directives = api.directives(namespace).await?;
    directives.extend(match namespace {
        "" => api.all_directives().await?,
        // The user may not be allowed to list ClusterDirectives.
        _ => api.directives("").await.unwrap_or_default(),
    });
    Ok(directives)
}

/// The cells that name an object in a table. In a narrow one, its kind is left out.
fn object_cells(key: &ObjectKey, with_namespace: bool) -> Vec<Cell> {
    let name = Cell::new(&format!("{}/{}", key.kind.name().to_ascii_lowercase(), key.name));
    let namespace = with_namespace.then(|| Cell::new(&key.namespace));
    namespace.into_iter().chain([name.or_short(&key.name)]).collect()
}

/// Describes what a directive covers, such as `Deployment web in shop, for web:2`.
fn describe(namespace: &str, spec: &DirectiveSpec) -> String {
    let what = match &spec.target {
        Some(target) => format!("{} {}", target.kind, target.name),
        None if spec.selector.is_empty() => "everything".to_owned(),
        None => format!("everything with {}", spec.selector),
    };
    let scope = if namespace.is_empty() { "all namespaces" } else { namespace };
    let images: Vec<_> = spec.images.iter().map(ToString::to_string).collect();
    match &images[..] {
        [] => format!("{what} in {scope}"),
        images => format!("{what} in {scope}, for {}", images.join(" and ")),
    }
}

/// Explains the error that missing CRDs cause. A POST to a resource that is not served gets a 404
/// with no details.
fn explain_missing_crds(error: ApiError) -> anyhow::Error {
    match &error {
        ApiError::Refused { code: 404, message } if !message.contains("namespaces") => {
            anyhow!(
                "the cluster lacks tagwire's CRDs; install them with `tagwire crds | kubectl apply -f -`"
            )
        }
        _ => error.into(),
    }
}
