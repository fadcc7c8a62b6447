//! `require.minAge`: an image waits until tagwire has known it for long enough.

use std::time::Duration;

use async_trait::async_trait;
use tagwire_core::{event::Event, input::ObjectionKind, plan::NewImage, record::RecordedImage};

use super::{Check, Interruption, Proposal, Verdict};
use crate::reconcile::EarlierImage;

pub(super) struct MinAge;

#[async_trait]
impl Check for MinAge {
    fn name(&self) -> &'static str {
        "minimum age"
    }

    fn concerns(&self, proposal: &Proposal<'_>, new: &NewImage) -> bool {
        proposal.requires(new, |own| own.min_age.is_some())
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        let (reconcile, now) = (proposal.reconcile, proposal.reconcile.now());
        for new in proposal.new_images() {
            let image = &new.used.image;
            let ages = proposal
                .policies
                .covering(image)
                .filter_map(|own| Some((own.spec.require.min_age?, own)));
            let Some((span, policy)) = ages.max_by_key(|(span, _)| Duration::from(*span)) else {
                continue;
            };
            let (min_age, stored) =
                match reconcile.image_record(&proposal.object.key().namespace, image) {
                    Ok(stored) => (Duration::from(span), stored),
                    Err(error) => {
                        let cause = format!("{image} waits, since its age cannot be told: {error}");
                        return Ok(Verdict::object(
                            image,
                            ObjectionKind::Pending,
                            Event::warning("RecordUnavailable", &cause),
                        ));
                    }
                };
            let is_old_enough = |own: &RecordedImage| own.age(now) >= min_age;
            match stored.record.find(image) {
                Some(seen) if is_old_enough(seen) => continue,
                Some(_) => {}
                None => reconcile.sight(new),
            }

            let waits = stored.record.images.iter().map(|own| min_age.saturating_sub(own.age(now)));
            if let Some(next) = waits.filter(|wait| !wait.is_zero()).min() {
                reconcile.follower.requeue_after(next);
            }
            let known =
                stored.record.images.iter().map(|own| EarlierImage::of(own, is_old_enough(own)));
            reconcile.offer_instead(proposal, new, known.collect());
            let cause = format!(
                "{image} waits until tagwire has known it for {span}, as {} requires",
                policy.key
            );
            return Ok(Verdict::object(
                image,
                ObjectionKind::Waiting,
                Event::normal("AwaitingAge", &cause),
            ));
        }
        Ok(Verdict::Allow)
    }
}
