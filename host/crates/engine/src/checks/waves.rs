//! An image goes in only when its rollout has a place for the object.

use std::sync::Arc;

use async_trait::async_trait;
use tagwire_core::{
    event::Event,
    input::{Objection, ObjectionKind},
    plan::NewImage,
    policy::{Policy, RolloutSettings},
    record::source_of,
    rollout::{Rollout, RolloutSpec},
};

use super::{Check, Interruption, Proposal, Verdict};
use crate::{store::PlaceRequest, write_back};

pub(super) struct Waves;

#[async_trait]
impl Check for Waves {
    fn name(&self) -> &'static str {
        "waves"
    }

    fn concerns(&self, proposal: &Proposal<'_>, new: &NewImage) -> bool {
        proposal.rolled_out().any(|(own, ..)| own.used.image == new.used.image)
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        // Every image asks for its place, so that the rollouts of two choose the same first wave.
        let objections: Vec<_> = proposal
            .rolled_out()
            // A revert in Git must not reopen a rollout that is over.
            .filter(|(new, ..)| !write_back::is_repeat(proposal, new))
            .filter_map(|(new, policy, settings)| {
                let event = why_not_yet(proposal, new, policy, settings)?;
                Some(Objection {
                    image: new.used.image.clone(),
                    event,
                    kind: ObjectionKind::Pending,
                })
            })
            .collect();
        Ok(if objections.is_empty() { Verdict::Allow } else { Verdict::Object(objections) })
    }
}

fn why_not_yet(
    proposal: &Proposal<'_>,
    new: &NewImage,
    policy: &Policy,
    settings: &RolloutSettings,
) -> Option<Event> {
    let (reconcile, image) = (proposal.reconcile, &new.used.image);
    if reconcile.engine.settings.skip_waves {
        let note = format!("{image} would go in by the waves of {}", policy.key);
        reconcile.record_once(Event::normal("Waves", &note));
        return None;
    }
    let request = (!proposal.is_for_another_object()).then(|| PlaceRequest {
        image: image.clone(),
        previous: new.previous().unwrap_or_default().to_owned(),
        source: source_of(image, &new.because),
    });
    let (can_be_a_member, view) = (request.is_some(), reconcile.series(policy, image, request));
    let (rollout, name) = (view.series.of(image), Rollout::member_name(proposal.object.key()));
    if rollout.is_some_and(|own| own.admits(&name, settings.timing(), reconcile.now())) {
        return None;
    }
    // Objects that share a line in Git move as one, in the wave of the first.
    let git = proposal.policies.write_back_of(image).map(|(own, _)| &own.key);
    let shared = git.map(|own| reconcile.follower.shared_changes(own)).unwrap_or_default();
    if shared.iter().any(|own| own.image == *image) {
        return None;
    }

    Some(match view.write_error {
        _ if !can_be_a_member => {
            let cause = format!(
                "{image} waits for the last wave of {}, since no plugin follows this object itself",
                policy.key
            );
            Event::warning("AwaitingWave", &cause)
                .with_remedy("leave it out of that policy's selector")
        }
        Some(error) => {
            let cause = format!("{image} waits, since its rollout cannot be written: {error}");
            Event::warning("RolloutUnavailable", &cause)
        }
        // It is the same from before the first wave, so that a follower gets one Event for its wait.
        None => {
            let future =
                || RolloutSpec::of(&policy.key, image, &view.shard).key(&policy.key.namespace);
            let key = rollout.map_or_else(future, |own| Arc::clone(&own.key));
            let remedy = format!(
                "`tagwire rollout status {}` shows what that waits for",
                Rollout::arguments_for(&key)
            );
            Event::normal("AwaitingWave", &format!("{image} waits for its turn in a rollout"))
                .with_remedy(&remedy)
        }
    })
}
