//! Damps a tag that keeps going back and forth, as when two replicas of a registry disagree. Each
//! change would cause a rollout.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use tagwire_core::{event::Event, input::ObjectionKind, plan::Novelty};

use super::{Check, Interruption, Proposal, Verdict};

/// A field may go back to an image that it has left this many times within the window. One return
/// is how people revert a tag, and a second is how they undo that.
const MAX_RETURNS: usize = 2;
const WINDOW: Duration = Duration::from_mins(30);

pub(super) struct Flapping;

#[async_trait]
impl Check for Flapping {
    fn name(&self) -> &'static str {
        "flapping"
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        let Proposal { reconcile, history, .. } = proposal;
        // An ImageStream has one value, so each of its moves is somebody's decision.
        if !reconcile.inputs.has_read_a_source() {
            return Ok(Verdict::Allow);
        }
        for new in proposal.new_images().filter(|new| new.novelty == Novelty::New) {
            let Some(field) = &new.field else { continue };
            let is_a_return = history.earlier_values(field).any(|value| *value == field.after);
            let Some(&start) = history.returns(field).get(MAX_RETURNS - 1).filter(|_| is_a_return)
            else {
                continue;
            };
            let age = reconcile.engine.now().duration_since(SystemTime::from(start));
            if let Some(rest) = WINDOW.checked_sub(age.unwrap_or_default()) {
                reconcile.follower.requeue_after(rest);
                let cause = format!(
                    "the registry keeps switching between images, so {} waits for up to {} minutes",
                    new.used.image,
                    WINDOW.as_secs() / 60
                );
                let remedy = "make the registry's replicas and caches agree, or push a new image";
                let event = Event::warning("TagFlapping", &cause).with_remedy(remedy);
                return Ok(Verdict::object(&new.used.image, ObjectionKind::Pending, event));
            }
        }
        Ok(Verdict::Allow)
    }
}
