//! `tagwire block` and rollbacks keep objects from moving to an image.

use async_trait::async_trait;
use tagwire_core::{directive::Action, event::Event, input::ObjectionKind, plan::NewImage};

use super::{Check, Interruption, Proposal, Verdict, directives};

pub(super) struct Block;

#[async_trait]
impl Check for Block {
    fn name(&self) -> &'static str {
        "blocks"
    }

    fn concerns(&self, _: &Proposal<'_>, _: &NewImage) -> bool {
        true
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        let blocks =
            directives::matching(proposal.reconcile, &proposal.outline, Action::Block).await?;
        for image in proposal.images() {
            let Some(block) = blocks.iter().find(|block| block.spec.lists(image)) else { continue };
            let event =
                Event::normal("Blocked", &format!("{image} is blocked by {}", block.describe()));
            let event =
                event.with_remedy(&format!("push another image, or run `{}`", block.removal()));
            return Ok(Verdict::object(image, ObjectionKind::Refused, event));
        }
        Ok(Verdict::Allow)
    }
}
