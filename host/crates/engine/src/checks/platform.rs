//! An image that a plugin has found in a registry must exist, and must run where its pod does.

use std::collections::BTreeSet;

use async_trait::async_trait;
use tagwire_core::{
    event::Event,
    image_field::is_blank,
    input::{ImageFacts, ImagePlatform, ObjectionKind, Reading, RegistryOptions},
    plan::{NewImage, Placement},
};
use tagwire_reference::Reference;

use super::{Check, Interruption, Proposal, Verdict};
use crate::annotations::PLATFORM_CHECK;

pub(super) struct Platform;

/// What the registry says about an image.
enum Found {
    Facts(ImageFacts),
    Missing,
    /// A simulation knows nothing about it.
    NotGiven,
    Unreadable(String),
}

/// The image that a new one replaces.
enum Running<'a> {
    /// There is none, or the new one is what its tag points at anyway.
    Nothing,
    Facts(&'a ImageFacts),
    /// The registry no longer has it, so it may have had any platform.
    Unknown,
}

#[async_trait]
impl Check for Platform {
    fn name(&self) -> &'static str {
        "platform"
    }

    fn concerns(&self, proposal: &Proposal<'_>, new: &NewImage) -> bool {
        !is_off(proposal) && source_of(proposal, new).is_some()
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        let reconcile = proposal.reconcile;
        if is_off(proposal) {
            return Ok(Verdict::Allow);
        }
        let from_a_registry = proposal.new_images().filter_map(|new| {
            let (image, options) = source_of(proposal, new)?;
            Some((new, find(proposal, &image, &options), options))
        });
        let from_a_registry: Vec<_> = from_a_registry.collect();
        reconcile.wait_for_sources()?;

        for (new, found, options) in from_a_registry {
            if let Some((kind, event)) = judge(proposal, new, found, &options).await? {
                return Ok(Verdict::object(&new.used.image, kind, event));
            }
        }
        Ok(Verdict::Allow)
    }
}

fn is_off(proposal: &Proposal<'_>) -> bool {
    // A misspelt value must not switch the check off.
    proposal.outline.annotation(PLATFORM_CHECK).trim().eq_ignore_ascii_case("false")
        || proposal.reconcile.engine.settings.skip_platform_check
}

/// The image, and how the plugin has read its repository, if it has.
fn source_of(proposal: &Proposal<'_>, new: &NewImage) -> Option<(Reference, RegistryOptions)> {
    let image: Reference = new.used.image.parse().ok().filter(|_| !new.is_inferred)?;
    let options = proposal.reconcile.inputs.options_for(&(&image).into())?;
    Some((image, options))
}

async fn judge(
    proposal: &Proposal<'_>,
    new: &NewImage,
    found: Found,
    options: &RegistryOptions,
) -> Result<Option<(ObjectionKind, Event)>, Interruption> {
    let image = &new.used.image;
    let refuse = |reason, cause: &str, remedy: &str| {
        let event = Event::warning(reason, &format!("{image} {cause}")).with_remedy(remedy);
        Ok(Some((ObjectionKind::Refused, event)))
    };
    let unreadable = |cause: &str| {
        let cause = format!("{image} waits until its platforms can be checked: {cause}");
        Ok(Some((ObjectionKind::Pending, Event::warning("ImageUnreadable", &cause))))
    };
    let facts = match found {
        Found::Missing => {
            return refuse(
                "ImageMissing",
                "is not in the registry",
                "it is taken once it is pushed",
            );
        }
        Found::Facts(facts) if facts.empty => {
            return refuse(
                "ImageMissing",
                "is an index with no image in it",
                "it is taken once it is complete",
            );
        }
        Found::Unreadable(cause) => return unreadable(&cause),
        Found::Facts(facts) if !facts.platforms.is_empty() => facts,
        // An artifact has no platform.
        Found::Facts(_) | Found::NotGiven => return Ok(None),
    };

    let mut nodes = proposal.reconcile.engine.cluster.node_platforms(&new.used.pod).await?;
    if nodes.is_empty() {
        nodes.insert(stand_in(&new.used.pod));
    }
    if nodes.iter().all(|node| facts.runs_on(node)) {
        return Ok(None);
    }
    let previous = previous_image(new).map(|image| find(proposal, &image, options));
    proposal.reconcile.wait_for_sources()?;
    let running = match &previous {
        Some(Found::Unreadable(cause)) => return unreadable(cause),
        Some(Found::Facts(own)) if own.digest == facts.digest => Running::Nothing,
        Some(Found::Facts(own)) if !own.platforms.is_empty() => Running::Facts(own),
        Some(_) => Running::Unknown,
        None => Running::Nothing,
    };
    match lost_platforms(&facts, &running, &nodes).join(" and ") {
        lost if lost.is_empty() => Ok(None),
        lost => refuse(
            "PlatformMissing",
            &format!("is not built for {lost}, which the pod's nodes use"),
            &format!(
                r#"build it for those, keep the pod off them, or set {PLATFORM_CHECK} to "false""#
            ),
        ),
    }
}

/// The platforms of `nodes` on which the pod would stop working.
fn lost_platforms(
    new: &ImageFacts,
    running: &Running<'_>,
    nodes: &BTreeSet<ImagePlatform>,
) -> Vec<String> {
    let runs_somewhere = nodes.iter().any(|node| new.runs_on(node));
    let is_needed = |node: &ImagePlatform| match running {
        Running::Facts(running) => running.runs_on(node),
        Running::Nothing => !runs_somewhere,
        Running::Unknown => true,
    };
    nodes
        .iter()
        .filter(|node| is_needed(node) && !new.runs_on(node))
        .map(ToString::to_string)
        .collect()
}

/// The host's own platform, as far as the pod's node selector does not name another.
fn stand_in(pod: &Placement) -> ImagePlatform {
    let host = ImagePlatform::of_this_host();
    let selected = |label| pod.node_selector.as_ref()?.get(label);
    ImagePlatform::new(
        selected("kubernetes.io/os").unwrap_or(&host.os),
        selected("kubernetes.io/arch").unwrap_or(&host.architecture),
    )
}

fn previous_image(new: &NewImage) -> Option<Reference> {
    let field = new.field.as_ref().filter(|field| !is_blank(&field.before))?;
    field.image_for(&field.before, &new.used.image)?.parse().ok()
}

fn find(proposal: &Proposal<'_>, image: &Reference, options: &RegistryOptions) -> Found {
    match proposal.reconcile.image_facts(image, options) {
        Reading::Present(json) => ImageFacts::from_reading(&json.to_string())
            .map_or_else(|problem| Found::Unreadable(problem.message), Found::Facts),
        Reading::Absent(_) => Found::Missing,
        Reading::Unknown(problem) if problem.reason == ImageFacts::NOT_GIVEN => Found::NotGiven,
        Reading::Unknown(problem) => Found::Unreadable(problem.message),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts(platforms: &str) -> ImageFacts {
        let platforms = platforms.split(' ').map(|text| text.parse().unwrap()).collect();
        ImageFacts { platforms, ..ImageFacts::default() }
    }

    #[test]
    fn a_platform_is_lost_if_the_nodes_use_it_and_the_running_image_may_have_it() {
        let (both, amd64) = (facts("linux/amd64 linux/arm64/v8"), facts("linux/amd64"));
        for (new, running, nodes, lost) in [
            (&amd64, Running::Facts(&both), "linux/amd64", ""),
            (&amd64, Running::Facts(&both), "linux/amd64 linux/arm64", "linux/arm64"),
            (&amd64, Running::Facts(&amd64), "linux/amd64 linux/arm64", ""),
            (&both, Running::Unknown, "linux/amd64 linux/arm64", ""),
            (&amd64, Running::Unknown, "linux/amd64 linux/arm64", "linux/arm64"),
            (&amd64, Running::Nothing, "linux/amd64 linux/arm64", ""),
            (&amd64, Running::Nothing, "windows/amd64", "windows/amd64"),
        ] {
            let nodes = facts(nodes).platforms.into_iter().collect();
            assert_eq!(lost_platforms(new, &running, &nodes).join(" "), lost, "{nodes:?}");
        }
    }
}
