//! Stops a plan that rests on cached objects which may be out of date.

use async_trait::async_trait;
use tagwire_core::{event::Event, image_field::is_or_mirrors, plan::Replacement};

use super::{Check, Interruption, Proposal, Verdict};
use crate::Outcome;

pub(super) struct WatchesAreCurrent;

#[async_trait]
impl Check for WatchesAreCurrent {
    fn name(&self) -> &'static str {
        "watches"
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        let reconcile = proposal.reconcile;
        if let Some(error) = reconcile.inputs.watch_error() {
            let cause = format!("nothing is written, since an input may be out of date: {error}");
            return Ok(Verdict::wait(Event::warning("WatchDown", &cause)));
        }
        // A watch can also stall without an error. If somebody else has set the current image, it
        // may be newer than the cached tag, and the plan would take it back.
        let last_in_place = reconcile.follower.last_in_place();
        let is_foreign = |field: &Replacement| {
            let admitted = proposal.history.admitted(field);
            !field.was_blank()
                && !last_in_place.contains(&field.hash_with(&field.before))
                && !admitted.is_some_and(|admitted| is_or_mirrors(&field.before, &admitted.value))
        };
        if proposal.diff.uses.iter().filter_map(|new| new.field.as_ref()).any(is_foreign) {
            match reconcile.inputs.confirm_tags(&*reconcile.engine.cluster).await {
                // A host needs only `list` and `watch` on ImageStreams, and its watch is working.
                Err(error) if error.code() == Some(403) => {}
                Ok(true) => {}
                Ok(false) => return Err(Outcome::Stale.into()),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Verdict::Allow)
    }
}
