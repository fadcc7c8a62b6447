//! Each new image waits for `tagwire approve`, if the object, its plugin or a policy asks for that.

use async_trait::async_trait;
use tagwire_core::{
    directive::{AWAITING_APPROVAL, Action, ImagePattern},
    event::{Event, Severity},
    image_field::is_same_repository,
    input::ObjectionKind,
    plan::NewImage,
    text::shell_word,
};

use super::{Check, Interruption, Proposal, Verdict, directives};
use crate::annotations;

pub(super) struct Approval;

#[async_trait]
impl Check for Approval {
    fn name(&self) -> &'static str {
        "approval"
    }

    fn concerns(&self, proposal: &Proposal<'_>, new: &NewImage) -> bool {
        // A misspelt value must not switch the check off.
        let value = proposal.outline.annotation(annotations::APPROVAL).trim().to_ascii_lowercase();
        proposal.diff.needs_approval
            || !["", "none"].contains(&value.as_str())
            || proposal.requires(new, |own| own.approval)
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        let needs_one = |new: &&NewImage| self.concerns(proposal, new);
        if !proposal.new_images().any(|new| needs_one(&new)) {
            return Ok(Verdict::Allow);
        }
        let reconcile = proposal.reconcile;
        let mut approvals =
            directives::matching(reconcile, &proposal.outline, Action::Approve).await?;
        // `tagwire approve` knows only the object that is reconciled to be waiting.
        if let Some(waiting) =
            reconcile.object().outline().ok().filter(|_| proposal.is_for_another_object())
        {
            approvals.extend(directives::matching(reconcile, &waiting, Action::Approve).await?);
        }
        let approved = || approvals.iter().flat_map(|approval| &approval.spec.images);
        let is_approved = |new: &&NewImage| approved().any(|own| own.is_exactly(&new.used.image));
        let Some(new) = proposal.new_images().filter(needs_one).find(|new| !is_approved(new))
        else {
            return Ok(Verdict::Allow);
        };

        let object = if proposal.exists { proposal.object } else { reconcile.object() };
        let (object, image) = (object.key().to_arguments(), shell_word(&new.used.image));
        let remedy = format!("run `tagwire approve {object} --image {image}`");
        let event = Event::new(Severity::Normal, AWAITING_APPROVAL, "a new image needs approval");
        // Each further candidate costs polls, and none can pass unless somebody has approved it.
        let may_be_next = approved().any(|own| may_follow(own, new, proposal));
        let kind = if may_be_next { ObjectionKind::Waiting } else { ObjectionKind::Pending };
        Ok(Verdict::object(&new.used.image, kind, event.with_remedy(&remedy)))
    }
}

/// Whether `approved` may be another candidate for the field of `new`, and has not been used there.
fn may_follow(approved: &ImagePattern, new: &NewImage, proposal: &Proposal<'_>) -> bool {
    let earlier = new.field.iter().flat_map(|field| proposal.history.earlier_values(field));
    let mut used = earlier.filter_map(|value| value.as_str()).chain(new.previous());
    let is_elsewhere = matches!(approved, ImagePattern::Reference(own) if !is_same_repository(own.repository(), &new.used.image));
    !is_elsewhere && !used.any(|image| approved.is_exactly(image))
}
