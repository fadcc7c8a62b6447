//! Keeps out an image that a person has rolled back from, where no Directive could be created to
//! block it.

use async_trait::async_trait;
use tagwire_core::input::ObjectionKind;

use super::{Check, Interruption, Proposal, Verdict};
use crate::overwrites::Undone;

pub(super) struct Undo;

#[async_trait]
impl Check for Undo {
    fn name(&self) -> &'static str {
        "undo"
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        let left = Undone::of(&proposal.outline).left;
        let refused = proposal.images().find(|image| left.iter().any(|own| own == image));
        let refuse = |image| Verdict::object(image, ObjectionKind::Refused, Undone::refusal(image));
        Ok(refused.map_or(Verdict::Allow, refuse))
    }
}
