//! A plan waits until its images are on the nodes: those of its `pull` steps, and its new images
//! if the object or a policy asks for that.

use std::time::Duration;

use async_trait::async_trait;
use tagwire_core::{event::Event, plan::NewImage};

use super::{Check, Interruption, Proposal, Verdict};
use crate::{annotations::PREPULL, environment::PullProgress};

const LOG: &str = "tagwire::controller::reaction::enactment";

/// How often a waiting object is reconciled. This keeps its pulls alive and notices node changes.
const RECHECK: Duration = Duration::from_secs(5);

/// Nodes tend to finish together, so a short delay lets one reconcile handle many results.
const WAKE_DELAY: Duration = Duration::from_millis(100);

pub(super) struct Prepull;

#[async_trait]
impl Check for Prepull {
    fn name(&self) -> &'static str {
        "pre-pulling"
    }

    fn concerns(&self, proposal: &Proposal<'_>, new: &NewImage) -> bool {
        !new.is_inferred && (wants_prepull(proposal) || proposal.requires(new, |own| own.prepull))
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        let Proposal { reconcile, diff, .. } = proposal;
        let mut images: Vec<_> = diff.pulls.iter().collect();
        let wanted = proposal.new_images().filter(|new| self.concerns(proposal, new));
        images.extend(wanted.map(|new| &new.used));
        if images.is_empty() || reconcile.engine.settings.dry_run {
            for used in images {
                tracing::info!(target: LOG, image = %used.image, "dry run: not pulled");
            }
            return Ok(Verdict::Allow);
        }

        let waker = reconcile.follower.waker(WAKE_DELAY);
        let PullProgress { is_done, mut events } =
            reconcile.engine.puller.pull(reconcile.object(), &images, waker).await;
        // A gate may have asked for the same image.
        events.retain(|event| !reconcile.has_reported(event));
        if is_done {
            for event in events {
                reconcile.report(event);
            }
            return Ok(Verdict::Allow);
        }
        reconcile.follower.requeue_after(RECHECK);
        Ok(Verdict::Wait(events))
    }
}

fn wants_prepull(proposal: &Proposal<'_>) -> bool {
    let value = proposal.outline.annotation(PREPULL);
    match value.trim().to_ascii_lowercase().as_str() {
        // An object that is yet to be created has no pods that a rollout could take down.
        "" => proposal.reconcile.engine.settings.prepull_by_default && proposal.exists,
        "true" => true,
        "false" => false,
        _ => {
            let cause = format!(r#"{PREPULL} is {value:?}, which counts as "true""#);
            let event = Event::warning("InvalidPrepull", &cause);
            proposal.reconcile.report(event.with_remedy(r#"write "true" or "false""#));
            true
        }
    }
}
