//! The checks that a plan must pass before any of it is applied.
//!
//! They run in the order of [`ALL`], and the first that does not allow the plan ends the reconcile.
//! The plan is then dropped, so the plan that is finally applied is always fresh. A check that
//! cannot decide must not allow the plan.
//!
//! A check that objects to single images, and not to the whole plan, says which. A plugin that has
//! other candidates is then asked for a plan without those.

mod approval;
mod baseline;
mod block;
mod conflict;
mod directives;
mod drift;
mod earlier_rollout;
mod flapping;
mod gates;
mod halted_rollout;
mod hold;
mod min_age;
mod misplaced_approval;
mod other_objects;
mod platform;
mod policies;
mod prepull;
mod promotion;
mod proposal;
mod report;
mod signature;
mod undo;
mod watches;
mod waves;
mod write_back;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tagwire_core::{
    ApiError,
    event::Event,
    input::{Objection, ObjectionKind},
    object::Object,
    plan::{Diff, NewImage},
};
use tagwire_plugin::Plugin;

pub(crate) use self::{drift::IMAGE_CONTESTED, halted_rollout::why_halted, proposal::Proposal};
use crate::{Outcome, Reconcile, journal::Effect};

/// The checks, in order. Directives come early. Checks that make requests or have side effects come
/// last, so that no work is wasted on a plan that an earlier check stops. Signatures, age, promotion
/// and the platform come before approval, so that nobody is asked to approve an image that cannot go in.
const ALL: &[&dyn Check] = &[
    &conflict::Conflict,
    &directives::DirectivesAreReadable,
    &policies::PoliciesAreUnderstood,
    &hold::Hold,
    &block::Block,
    &undo::Undo,
    &halted_rollout::HaltedRollout,
    &misplaced_approval::MisplacedApproval,
    &earlier_rollout::EarlierRollout,
    &signature::Signature,
    &min_age::MinAge,
    &promotion::Promotion,
    &platform::Platform,
    &approval::Approval,
    &flapping::Flapping,
    &drift::Drift,
    &gates::Gates,
    &watches::WatchesAreCurrent,
    &waves::Waves,
    &prepull::Prepull,
    &baseline::Baseline,
    &write_back::WriteBack,
];

/// No watch shows a change of another object, such as the removal of its annotation.
const OTHER_OBJECT_RECHECK: Duration = Duration::from_secs(30);

/// One condition for applying a plan.
#[async_trait]
pub(crate) trait Check: Sync {
    /// What `tagwire explain` calls it.
    fn name(&self) -> &'static str;

    /// Whether anybody has asked for it to judge `new`. If not, `explain` lists it only when it stops
    /// the image, since "passed" would suggest more than is true.
    fn concerns(&self, _proposal: &Proposal<'_>, _new: &NewImage) -> bool {
        false
    }

    /// Judges a plan that changes or pulls something. If the verdict can change while the object
    /// does not, the check must read through the reconcile's inputs or ask to be run again.
    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption>;

    /// The outcome of a reconcile that this check stops.
    fn outcome(&self) -> Outcome {
        Outcome::Waiting
    }
}

/// A check's decision about a plan. Each Event has the reason, the cause and any remedy.
#[derive(Debug)]
pub(crate) enum Verdict {
    /// The plan may go on to the next check.
    Allow,
    /// The plan must wait, for these reasons.
    Wait(Vec<Event>),
    /// These images of the plan do not pass.
    Object(Vec<Objection>),
}

/// Why a check reached no verdict. The plan is not applied.
#[derive(Debug)]
pub(crate) enum Interruption {
    /// A request failed. The reconcile fails with it, and is retried.
    Api(ApiError),
    /// The reconcile ends with this outcome. Any cause has already been recorded.
    Ended(Outcome),
}

impl Verdict {
    fn wait(event: Event) -> Self {
        Self::Wait(vec![event])
    }

    fn object(image: &str, kind: ObjectionKind, event: Event) -> Self {
        Self::Object(vec![Objection { image: image.to_owned(), event, kind }])
    }
}

impl Interruption {
    /// How the reconcile ends. A failure is recorded as one of `plugin`.
    pub(crate) fn into_outcome(self, reconcile: &Reconcile<'_>, plugin: &Arc<Plugin>) -> Outcome {
        match self {
            Self::Api(ApiError::Throttled) => Outcome::Stale,
            Self::Api(error) => reconcile.fail(plugin, error.into()),
            Self::Ended(outcome) => outcome,
        }
    }
}

impl From<ApiError> for Interruption {
    fn from(error: ApiError) -> Self {
        Self::Api(error)
    }
}

impl From<Outcome> for Interruption {
    fn from(outcome: Outcome) -> Self {
        Self::Ended(outcome)
    }
}

/// Checks the plan that `plugin` has made for `object`, for each object that it writes. An `Err` is
/// how the reconcile ends.
pub(crate) async fn run(
    reconcile: &Reconcile<'_>,
    plugin: &Arc<Plugin>,
    object: &Arc<Object>,
    diff: &mut Diff,
) -> Result<(), Outcome> {
    if !diff.changes_anything() && diff.pulls.is_empty() {
        return Ok(());
    }
    if diff.acts_elsewhere() {
        reconcile.inputs.follow_any_directive();
    }
    let directives = reconcile.directives().await?.iter().flatten();
    let directives: Vec<_> = directives.filter_map(|own| own.spec.as_ref().ok()).collect();
    let others = other_objects::load(reconcile, diff, &directives).await;
    let others = others.map_err(|failure| reconcile.fail(plugin, failure))?;

    let mut proposals = vec![Proposal::new(reconcile, plugin, object, diff)?];
    for other in &others {
        let proposal = Proposal::new(reconcile, plugin, &other.object, &other.diff)?;
        proposals.push(Proposal { exists: other.exists, ..proposal });
    }
    for check in ALL {
        for proposal in &proposals {
            let verdict = check.check(proposal).await;
            let verdict = verdict.map_err(|error| error.into_outcome(reconcile, plugin))?;
            report::note_candidates(proposal, *check, &verdict);
            if !record(proposal, verdict) {
                return Err(check.outcome());
            }
        }
    }
    drop(proposals);
    reconcile.name_signers(diff);
    for other in &others {
        other.complete(reconcile, plugin, diff);
    }
    Ok(())
}

/// Whether the host may write its own annotations on the object: this is no dry run, and the object
/// is certainly not held.
pub(crate) async fn may_write(proposal: &Proposal<'_>) -> Result<bool, Interruption> {
    let allows = |verdict| matches!(verdict, Verdict::Allow);
    Ok(!proposal.reconcile.engine.settings.dry_run
        && allows(directives::DirectivesAreReadable.check(proposal).await?)
        && allows(hold::Hold.check(proposal).await?))
}

/// Why the host may not take an update back now. It obeys holds and blocks, and no other check, since
/// the image has run before.
pub(crate) async fn obstacles_to_a_rollback(
    proposal: &Proposal<'_>,
) -> Result<Vec<Event>, Interruption> {
    for check in [&directives::DirectivesAreReadable as &dyn Check, &hold::Hold, &block::Block] {
        match check.check(proposal).await? {
            Verdict::Allow => {}
            Verdict::Wait(events) => return Ok(events),
            Verdict::Object(all) => return Ok(all.into_iter().map(|own| own.event).collect()),
        }
    }
    Ok(Vec::new())
}

/// Adds the Events of `verdict` to the reconcile's conditions. Returns whether it allows the plan.
fn record(proposal: &Proposal<'_>, verdict: Verdict) -> bool {
    let reconcile = proposal.reconcile;
    let about = |event: Event| {
        if !proposal.is_for_another_object() {
            return event;
        }
        reconcile.follower.requeue_after(OTHER_OBJECT_RECHECK);
        event.about(proposal.object.key())
    };
    match verdict {
        Verdict::Allow => return true,
        Verdict::Wait(events) => {
            for event in events {
                reconcile.add_condition(proposal.diff.uses.clone(), Effect::Waiting(about(event)));
            }
        }
        Verdict::Object(objections) => {
            for objection in objections {
                reconcile.add_objection(
                    proposal,
                    Objection { event: about(objection.event), ..objection },
                );
            }
        }
    }
    reconcile.add_proposed(proposal.new_images());
    false
}

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;
