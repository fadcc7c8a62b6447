//! If a failure would have consequences, the object's health is judged just before its update. One
//! that is unhealthy already must not condemn the new image.

use std::time::Duration;

use async_trait::async_trait;
use tagwire_core::{
    event::Event,
    health::{self, Health},
    object::KeyMistake,
    policy::OnFailure,
};
use tokio::time::sleep;

use super::{Check, Interruption, Proposal, Verdict};
use crate::annotations;

const RECHECK: Duration = Duration::from_secs(5);

/// Just after any change, such as a new annotation, a healthy object counts as progressing until its
/// controller has seen it. That must not excuse a failure.
const SETTLING_TIME: Duration = Duration::from_secs(3);

pub(super) struct Baseline;

#[async_trait]
impl Check for Baseline {
    fn name(&self) -> &'static str {
        "health before the update"
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        let (reconcile, object) = (proposal.reconcile, proposal.object);
        if proposal.is_for_another_object() || !proposal.new_images().any(|new| new.field.is_some())
        {
            return Ok(Verdict::Allow);
        }
        if let Some(mistake) = KeyMistake::find(&proposal.outline, annotations::ON_FAILURE).first()
        {
            return Ok(Verdict::wait(mistake.event(", so new images wait")));
        }
        let has_consequences = match annotations::on_failure(&proposal.outline) {
            Ok(choice) => {
                choice == Some(OnFailure::Rollback) || proposal.rolled_out().next().is_some()
            }
            Err(value) => {
                let cause = format!("{} is {value:?}, so new images wait", annotations::ON_FAILURE);
                let event = Event::warning("InvalidOnFailure", &cause);
                return Ok(Verdict::wait(event.with_remedy("write rollback or halt")));
            }
        };
        if !has_consequences || reconcile.engine.settings.skip_waves {
            return Ok(Verdict::Allow);
        }

        let verdict = loop {
            let verdict = reconcile.engine.health_as_it_is(object.key()).await;
            let is_settling = reconcile.snapshot.changed_at.elapsed() < SETTLING_TIME;
            if !is_settling || !matches!(verdict, health::Verdict::Progressing(_)) {
                break verdict;
            }
            sleep(SETTLING_TIME / 10).await;
        };
        // An object that is only busy with its last update was as healthy as it was before that.
        let was_unhealthy = || {
            let last =
                reconcile.follower.tracker().filter(|own| own.health() == Health::Progressing);
            last.is_none_or(|own| {
                own.update.is_rollback || own.update.changes.iter().any(|own| own.was_unhealthy)
            })
        };
        reconcile.set_unhealthy(match verdict {
            health::Verdict::Healthy(_) | health::Verdict::NoEvidence(_) => false,
            health::Verdict::Progressing(_) => was_unhealthy(),
            health::Verdict::Failed(_) => true,
            health::Verdict::Unknown(reason) => {
                reconcile.follower.requeue_after(RECHECK);
                let cause =
                    format!("new images wait, since a failure would not be noticed: {reason}");
                return Ok(Verdict::wait(Event::warning("HealthUnknown", &cause)));
            }
        });
        Ok(Verdict::Allow)
    }
}
