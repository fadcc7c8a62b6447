//! New images wait while an object has what looks like a failed attempt to require approval.

use async_trait::async_trait;
use tagwire_core::object::KeyMistake;

use super::{Check, Interruption, Proposal, Verdict};
use crate::annotations;

pub(super) struct MisplacedApproval;

#[async_trait]
impl Check for MisplacedApproval {
    fn name(&self) -> &'static str {
        "annotations"
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        if proposal.new_images().next().is_none() {
            return Ok(Verdict::Allow);
        }
        let mistakes = KeyMistake::find(&proposal.outline, annotations::APPROVAL);
        let event = mistakes.first().map(|mistake| mistake.event(", so new images wait"));
        Ok(event.map_or(Verdict::Allow, Verdict::wait))
    }
}
