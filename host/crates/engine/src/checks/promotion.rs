//! `require.healthyIn`: an image waits until it has been healthy in another namespace.

use async_trait::async_trait;
use humantime::format_duration;
use tagwire_core::{
    event::Event,
    image_field::is_same_image,
    input::ObjectionKind,
    plan::NewImage,
    policy::{HealthyIn, Policy},
    record::RecordedImage,
};

use super::{Check, Interruption, Proposal, Verdict};
use crate::reconcile::EarlierImage;

pub(super) struct Promotion;

#[async_trait]
impl Check for Promotion {
    fn name(&self) -> &'static str {
        "promotion"
    }

    fn concerns(&self, proposal: &Proposal<'_>, new: &NewImage) -> bool {
        proposal.requires(new, |own| own.healthy_in.is_some())
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        for new in proposal.new_images() {
            for policy in proposal.policies.covering(&new.used.image) {
                let required = policy.spec.require.healthy_in.as_ref();
                if let Some((kind, event)) =
                    required.and_then(|own| judge(proposal, new, policy, own))
                {
                    return Ok(Verdict::object(&new.used.image, kind, event));
                }
            }
        }
        Ok(Verdict::Allow)
    }
}

fn judge(
    proposal: &Proposal<'_>,
    new: &NewImage,
    policy: &Policy,
    required: &HealthyIn,
) -> Option<(ObjectionKind, Event)> {
    let (reconcile, image, namespace) = (proposal.reconcile, &new.used.image, &required.namespace);
    if !reconcile.follower.may_look(policy, namespace, image) {
        let cause = format!(
            "{image} waits, since {} may not look at the namespace {namespace}",
            policy.key
        );
        let remedy =
            format!("give an UpdatePolicy there `shareHealthWith: [{}]`", policy.key.namespace);
        return Some((
            ObjectionKind::Pending,
            Event::warning("HealthNotShared", &cause).with_remedy(&remedy),
        ));
    }
    let stored = match reconcile.image_record(namespace, image) {
        Ok(stored) => stored,
        Err(error) => {
            let cause =
                format!("{image} waits, since its health in {namespace} cannot be told: {error}");
            return Some((ObjectionKind::Pending, Event::warning("RecordUnavailable", &cause)));
        }
    };
    let passes = |own: &RecordedImage| own.was_healthy_for(required.duration());
    // The other namespace may have pinned the tag that this one takes as it is.
    let by_tag = || {
        let unpinned = stored.record.images.iter().filter(|_| !image.contains('@'));
        unpinned
            .into_iter()
            .find(|own| own.image.split_once('@').is_some_and(|(tag, _)| is_same_image(image, tag)))
    };
    let recorded = stored.record.find(image).or_else(by_tag);
    if recorded.is_some_and(passes) {
        return None;
    }

    let known = stored.record.images.iter().map(|own| EarlierImage::of(own, passes(own)));
    reconcile.offer_instead(proposal, new, known.collect());
    let duration = format_duration(required.duration());
    let cause = format!("{image} waits until it has been healthy in {namespace} for {duration}");
    Some(match recorded {
        Some(own) if !own.failed_on.is_empty() => {
            let cause = format!(
                "{image} is not promoted, since it failed on {} or was rolled back there",
                own.failed_on
            );
            (
                ObjectionKind::Refused,
                Event::warning("PromotionRefused", &cause).with_remedy("push another image"),
            )
        }
        Some(_) => (ObjectionKind::Waiting, Event::normal("AwaitingPromotion", &cause)),
        None => {
            let event = Event::normal("AwaitingPromotion", &cause);
            (
                ObjectionKind::Waiting,
                event.with_remedy("it must first run there, in a workload that tagwire follows"),
            )
        }
    })
}
