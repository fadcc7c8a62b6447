//! `tagwire hold` stops every write to an object.

use async_trait::async_trait;
use tagwire_core::{directive::Action, event::Event, plan::NewImage};

use super::{Check, Interruption, Proposal, Verdict, directives};

pub(super) struct Hold;

#[async_trait]
impl Check for Hold {
    fn name(&self) -> &'static str {
        "holds"
    }

    fn concerns(&self, _: &Proposal<'_>, _: &NewImage) -> bool {
        true
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        // A hold that names images is for the objects that have one of them, or would get one.
        let diff = proposal.diff;
        let replaced = diff.uses.iter().filter_map(NewImage::previous);
        let in_place = diff.in_place.iter().map(|own| own.used.image.as_str());
        let images: Vec<_> = proposal.images().chain(replaced).chain(in_place).collect();

        for hold in
            directives::matching(proposal.reconcile, &proposal.outline, Action::Hold).await?
        {
            if hold.spec.images.is_empty() || images.iter().any(|image| hold.spec.lists(image)) {
                let event = Event::normal("Held", &format!("it is held by {}", hold.describe()));
                return Ok(Verdict::wait(event.with_remedy(&format!("run `{}`", hold.removal()))));
            }
        }
        Ok(Verdict::Allow)
    }
}
