//! A rollout that has failed, or that a person has aborted, blocks its image for its policy.

use async_trait::async_trait;
use tagwire_core::{
    event::Event,
    input::ObjectionKind,
    rollout::{Phase, Rollout, RolloutStatus},
};

use super::{Check, Interruption, Proposal, Verdict};

pub(super) struct HaltedRollout;

#[async_trait]
impl Check for HaltedRollout {
    fn name(&self) -> &'static str {
        "failed rollouts"
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        for image in proposal.images() {
            for policy in proposal.policies.covering(image) {
                let view = proposal.reconcile.series(policy, image, None);
                if let Some(error) = view.read_error {
                    let cause =
                        format!("nothing is written, since {image} may have failed: {error}");
                    return Ok(Verdict::wait(Event::warning("WatchDown", &cause)));
                }
                if let Some(rollout) = view.series.halted(image) {
                    let cause = format!(
                        "{image} is blocked, since {}",
                        why_halted(rollout, &proposal.object.key().namespace)
                    );
                    let remedy = format!(
                        "push another image, or run `tagwire rollout resume {}`",
                        rollout.to_arguments()
                    );
                    let event = Event::warning("RolloutHalted", &cause).with_remedy(&remedy);
                    return Ok(Verdict::object(image, ObjectionKind::Refused, event));
                }
            }
        }
        Ok(Verdict::Allow)
    }
}

/// For the owner of an object in `namespace`, who is not told what happened in other namespaces.
pub(crate) fn why_halted(rollout: &Rollout, namespace: &str) -> String {
    let RolloutStatus { phase, failed_on, message, .. } = &rollout.status;
    match failed_on.split_once('/') {
        _ if *phase == Phase::Aborted => format!("its rollout was {message}"),
        Some((own, object)) if own == namespace => format!("it failed on {object}: {message}"),
        _ => "it failed in another namespace".into(),
    }
}
