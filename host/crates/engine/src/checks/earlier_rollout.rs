//! A newer image waits until the rollout that is going on has ended. Otherwise a steady stream of
//! pushes would keep the last wave waiting for ever.

use async_trait::async_trait;
use tagwire_core::{event::Event, input::ObjectionKind};

use super::{Check, Interruption, Proposal, Verdict};
use crate::reconcile::EarlierImage;

pub(super) struct EarlierRollout;

#[async_trait]
impl Check for EarlierRollout {
    fn name(&self) -> &'static str {
        "earlier rollouts"
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        let reconcile = proposal.reconcile;
        for (new, policy, _) in proposal.rolled_out() {
            let image = &new.used.image;
            let series = reconcile.series(policy, image, None).series;
            let Some(ahead) = series.ahead_of(image) else { continue };

            let known = series.own.iter().filter_map(|own| {
                let (image, source, passes) = (&own.spec.image, &own.spec.source, own == ahead);
                Some(EarlierImage { image, source, first_seen: own.status.started?, passes })
            });
            // The newer image's own rollout, if it has had one, is no bound on the one that goes on.
            reconcile.offer_instead(
                proposal,
                new,
                known.filter(|own| own.image != image).collect(),
            );
            let cause =
                format!("{image} waits until the rollout of {} has ended", ahead.spec.image);
            let remedy = format!("`tagwire rollout abort {}` ends it now", ahead.to_arguments());
            let event = Event::normal("AwaitingRollout", &cause).with_remedy(&remedy);
            return Ok(Verdict::object(image, ObjectionKind::Waiting, event));
        }
        Ok(Verdict::Allow)
    }
}
