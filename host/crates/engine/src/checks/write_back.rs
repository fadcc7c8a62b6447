//! Under a policy with `writeBack`, an image that has passed all other checks goes to Git. The plan
//! waits until the GitOps tool has delivered it.

use async_trait::async_trait;
use tagwire_core::{
    event::Event,
    plan::NewImage,
    submission::{Submission, Submissions},
};

use super::{Check, Interruption, Proposal, Verdict};
use crate::write_back;

pub(super) struct WriteBack;

#[async_trait]
impl Check for WriteBack {
    fn name(&self) -> &'static str {
        "Git"
    }

    fn concerns(&self, proposal: &Proposal<'_>, new: &NewImage) -> bool {
        proposal.policies.write_back_of(&new.used.image).is_some()
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        let (reconcile, mut wanted) = (proposal.reconcile, Vec::new());
        for new in proposal.diff.uses.iter().filter(|_| proposal.exists) {
            let image = &new.used.image;
            let (Some(field), Some(policy)) = (&new.field, proposal.policies.write_back_of(image))
            else {
                continue;
            };
            if reconcile.engine.settings.skip_write_back {
                let note = format!("{image} would be committed to {}", policy.1.repository);
                reconcile.record_once(Event::normal("WriteBack", &note));
                continue;
            }
            let submission = Submission::new(field, image, proposal.plugin.name(), &new.because);
            let Some(mut submission) = submission.filter(|_| !proposal.is_for_another_object())
            else {
                let cause = format!(
                    "{image} cannot be written to Git, since {} is not a whole image in an object that a plugin follows",
                    field.place()
                );
                let remedy = format!("leave the object out of {}", policy.0.key);
                return Ok(Verdict::wait(
                    Event::warning("WriteBackFailed", &cause).with_remedy(&remedy),
                ));
            };
            if write_back::has_delivered(&proposal.history, new) {
                continue;
            }
            submission.committed = write_back::is_repeat(proposal, new).then(|| reconcile.now());
            submission.was_unhealthy = reconcile.is_unhealthy();
            submission.signer = reconcile.signer_of(image);
            wanted.push((policy, submission));
        }
        if wanted.is_empty() {
            return Ok(Verdict::Allow);
        }

        let mut all = Submissions::of(&proposal.outline);
        if let Some(rollback) = all.rollbacks(proposal.object).first() {
            let cause = format!("new images wait for the rollback to {}", rollback.image);
            return Ok(Verdict::wait(Event::normal("AwaitingGit", &cause)));
        }
        let stored = all.clone();
        for (_, submission) in &mut wanted {
            match stored.find(submission).filter(|own| own.from == submission.from) {
                Some(known) => *submission = known.clone(),
                None => all.put(submission.clone()),
            }
        }
        if all != stored {
            return Err(write_back::store(proposal, &all).await);
        }
        let mut events = Vec::new();
        for (policy, submission) in wanted {
            events.push(write_back::submit(proposal, policy, &submission).await?);
        }
        Ok(Verdict::Wait(events))
    }
}
