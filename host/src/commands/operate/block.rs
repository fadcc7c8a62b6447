//! `tagwire block` and `unblock`.

use anyhow::ensure;
use tagwire_core::{
    directive::{Action, DirectiveSpec, ImagePattern, Target},
    selector::Selector,
};
use tagwire_k8s::Api;

use super::{
    directives::Directives,
    directives_for,
    hold::say_if_nothing_matches,
    image_arg::ImageArg,
    targets::{fetch, resolve},
};
use crate::{
    flags::{cluster::ClusterArgs, values},
    output::say,
};

#[derive(Debug, clap::Args)]
struct BlockTarget {
    /// An image reference, or a digest. A digest may be cut to seven digits
    image: ImageArg,

    /// Only for these objects
    #[arg(value_name = "KIND/NAME", conflicts_with_all = ["selector", "all_namespaces"])]
    objects: Vec<String>,

    /// Only for the objects with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<Selector>,

    /// Only in this namespace [default: in all]
    #[arg(short, long, value_name = "NAME", value_parser = values::namespace)]
    namespace: Option<String>,

    /// In all namespaces, which is the default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,

    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Debug, clap::Args)]
pub(crate) struct BlockArgs {
    /// The reason, which the objects' owners will see
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    reason: String,

    #[command(flatten)]
    target: BlockTarget,
}

#[derive(Debug, clap::Args)]
pub(crate) struct UnblockArgs {
    /// Remove only the block that was created with the same arguments, and not narrower ones
    #[arg(long)]
    only: bool,

    #[command(flatten)]
    target: BlockTarget,
}

impl BlockTarget {
    /// The namespace to look in; empty for all. An object that is named is in the context's.
    fn namespace<'a>(&'a self, api: &'a Api) -> &'a str {
        let default = if self.objects.is_empty() { "" } else { api.default_namespace() };
        self.namespace.as_deref().unwrap_or(default)
    }

    /// The blocks of `image` that the arguments describe, each with its namespace.
    async fn blocks(
        &self,
        api: &Api,
        image: &ImagePattern,
    ) -> anyhow::Result<Vec<(String, DirectiveSpec)>> {
        let block =
            DirectiveSpec { images: vec![image.clone()], ..DirectiveSpec::new(Action::Block) };
        if self.objects.is_empty() {
            let selector = self.selector.clone().unwrap_or_default();
            return Ok(vec![(self.namespace(api).to_owned(), DirectiveSpec { selector, ..block })]);
        }
        let keys = resolve(api, self.namespace(api), &self.objects).await?.into_iter();
        Ok(keys
            .map(|(_, key)| {
                (
                    key.namespace.to_string(),
                    DirectiveSpec { target: Some(Target::of(&key)), ..block.clone() },
                )
            })
            .collect())
    }
}

pub(super) async fn block(BlockArgs { reason, target }: BlockArgs) -> anyhow::Result<()> {
    let api = target.cluster.connect().await?;
    let namespace = target.namespace(&api);
    for (resource, key) in resolve(&api, namespace, &target.objects).await? {
        fetch(&api, &resource, &key).await?;
    }
    let image = target.image.resolve(&api, namespace).await?;
    let directives = Directives::new(&api, &target.cluster).await;
    for (namespace, spec) in target.blocks(&api, &image).await? {
        directives
            .create("Blocked", &namespace, &DirectiveSpec { reason: reason.clone(), ..spec })
            .await?;
    }
    if image.digest().is_none() {
        say(
            "An image that is named by its digest alone, as in an ImageStream, is blocked only by that digest.",
        )?;
    }
    match &target.selector {
        Some(selector) => say_if_nothing_matches(&api, namespace, selector).await,
        None => Ok(()),
    }
}

pub(super) async fn unblock(UnblockArgs { only, target }: UnblockArgs) -> anyhow::Result<()> {
    let api = target.cluster.connect().await?;
    let namespace = target.namespace(&api);
    let image = target.image.resolve(&api, namespace).await?;
    let requested = target.blocks(&api, &image).await?;
    let matches_image = |blocked: &ImagePattern| {
        *blocked == image
            || image.matches(&blocked.to_string())
            || blocked.matches(&image.to_string())
    };
    let is_requested = |own_namespace: &str, own: &DirectiveSpec| {
        requested.iter().any(|(namespace, spec)| {
            if only {
                own_namespace == namespace && own.name() == spec.name()
            } else {
                (spec.target.is_none() || own.target == spec.target)
                    && (spec.selector.is_empty() || own.selector == spec.selector)
            }
        })
    };

    let (writer, mut removed) = (Directives::new(&api, &target.cluster).await, 0);
    for directive in directives_for(&api, namespace).await? {
        let blocks_it = |spec: &&DirectiveSpec| {
            spec.action == Action::Block && spec.images.iter().any(matches_image)
        };
        let Some(spec) = directive.spec.as_ref().ok().filter(blocks_it) else { continue };
        let own_namespace = &*directive.key.namespace;
        let is_within = namespace.is_empty()
            || own_namespace == namespace
            || requested.iter().any(|(requested, _)| requested == own_namespace);
        if !is_within || !is_requested(own_namespace, spec) {
            say(&format!("Still blocked: {}", super::describe(own_namespace, spec)))?;
            continue;
        }
        ensure!(
            spec.images.iter().all(matches_image),
            "{} blocks other images too; edit it with kubectl",
            directive.key
        );
        writer.remove("Unblocked", &directive, spec).await?;
        removed += 1;
    }
    ensure!(removed > 0, "{image} is not blocked there");
    Ok(())
}
