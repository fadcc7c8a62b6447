//! What a reconcile does about Git before it asks its plugin: it records what has been delivered or
//! reverted, and carries rollbacks there. Neither needs the plugin or a registry.

use std::time::Duration;

use json_patch::{AddOperation, PatchOperation};
use tagwire_core::{
    ApiError,
    event::Event,
    history::{self, History},
    image_field::is_or_mirrors,
    plan::{
        Diff, ImageChange, ImageUse, NewImage, Novelty, Operation, Options, Replacement, Write,
    },
    submission::{self, Change, Submission, Submissions},
};

use super::{store, submit};
use crate::{
    Outcome, Reconcile, apply,
    checks::{self, Interruption, Proposal},
    failed_updates,
    journal::Effect,
};

/// An `Err` ends the reconcile.
pub(crate) async fn handle(reconcile: &Reconcile<'_>) -> Result<(), Outcome> {
    let is_concerned = reconcile.policies.matching().any(|own| own.spec.write_back.is_some())
        || reconcile.object().json().contains(submission::ANNOTATION);
    if !is_concerned || reconcile.engine.settings.skip_write_back {
        return Ok(());
    }
    let nothing = Diff::default();
    let proposal = Proposal::new(reconcile, reconcile.plugin(), reconcile.object(), &nothing)?;
    let steps = async {
        record_deliveries(&proposal).await?;
        record_revert(&proposal).await?;
        join_rollbacks(&proposal).await?;
        carry_rollbacks(&proposal).await
    };
    steps.await.map_err(|error| error.into_outcome(reconcile, reconcile.plugin()))
}

/// Whether `new` has been delivered in another spelling, as by a chart that leaves out the tag of a
/// pinned image.
pub(crate) fn has_delivered(history: &History, new: &NewImage) -> bool {
    new.field.as_ref().is_some_and(|field| {
        is_or_mirrors(&field.before, &field.after)
            && history.admitted(field).is_some_and(|own| own.value == field.after)
    })
}

/// Whether Git has delivered `new` before. Then it is only looked for there, and never written again.
pub(crate) fn is_repeat(proposal: &Proposal<'_>, new: &NewImage) -> bool {
    let history = &proposal.history;
    let was_delivered = |field| {
        history.is_from_git(field)
            && history.admitted(field).is_some_and(|own| own.value == field.after)
    };
    proposal.policies.write_back_of(&new.used.image).is_some()
        && new.field.as_ref().is_some_and(was_delivered)
}

async fn record_deliveries(proposal: &Proposal<'_>) -> Result<(), Interruption> {
    let (reconcile, mut all) = (proposal.reconcile, Submissions::of(&proposal.outline));
    let delivered = all.take_delivered(proposal.object);
    if delivered.is_empty() {
        return Ok(());
    }
    let (rollbacks, updates): (Vec<_>, Vec<_>) = delivered.iter().partition(|own| own.is_rollback);
    let (mut history, mut effects) = (History::clone(&proposal.history), Vec::new());
    if let Some(first) = updates.first() {
        let images: Vec<_> = updates.iter().copied().map(new_image).collect();
        history.record(&images, &reconcile.author(&first.by));
        history.mark_from_git();
        if first.was_unhealthy {
            history.mark_unhealthy_before();
        }
        let mut write = Write::of(Vec::new());
        write.images = images.iter().filter_map(ImageChange::of).collect();
        effects.push((images, Effect::Applied(Operation::Write(write, Options::default()))));
    }
    if let Some(first) = rollbacks.first() {
        let fields: Vec<_> = rollbacks.iter().map(|own| (own.field(), own.image.clone())).collect();
        history.record_rollback(&fields, &reconcile.author(&first.by));
        history.mark_from_git();
    }
    for own in rollbacks {
        let Submission { image, from, because, .. } = own;
        let cause =
            format!("Git has set {} to {image}, and left {from}: {because}", own.field().place());
        effects
            .push((vec![new_image(own)], Effect::RolledBack(Event::warning("RolledBack", &cause))));
    }

    let annotations = vec![
        (submission::ANNOTATION, all.to_annotation()),
        (history::ANNOTATION, history.into_annotation(&proposal.outline)),
    ];
    apply::annotate(proposal, annotations).await?;
    for (images, effect) in effects {
        reconcile.record(reconcile.transition(proposal.plugin, images, effect));
    }
    // The plugin has yet to see the object as it is now.
    reconcile.follower.retry_after(Duration::from_secs(1));
    Err(Outcome::Loading.into())
}

/// Blocks an image that a person has taken out of Git, as after any rollback by hand. This comes before
/// the checks, so that the block cannot keep the history from being written at a second attempt.
async fn record_revert(proposal: &Proposal<'_>) -> Result<(), Interruption> {
    let (reconcile, mut all) = (proposal.reconcile, Submissions::of(&proposal.outline));
    let Some(reverted) = all.take_reverted() else { return Ok(()) };
    failed_updates::block(reconcile, &reverted.image, "reverted in Git").await?;
    let (mut history, field) = (History::clone(&proposal.history), reverted.field());
    if history.admitted(&field).is_some_and(|own| own.image == reverted.image) {
        let back =
            Replacement { before: field.after.clone(), after: field.before.clone(), ..field };
        history.record_rollback(&[(back, reverted.from)], &reconcile.author("Git"));
        history.mark_from_git();
    }
    let annotations = vec![
        (submission::ANNOTATION, all.to_annotation()),
        (history::ANNOTATION, history.into_annotation(&proposal.outline)),
    ];
    apply::annotate(proposal, annotations).await?;
    Err(Outcome::Stale.into())
}

/// Goes back with another object whose line in Git this one shares, unless a hold or a block forbids it.
async fn join_rollbacks(proposal: &Proposal<'_>) -> Result<(), Interruption> {
    let (reconcile, mut all) = (proposal.reconcile, Submissions::of(&proposal.outline));
    let policies = proposal.policies.matching().filter(|own| own.spec.write_back.is_some());
    let shared = policies.flat_map(|policy| reconcile.follower.shared_changes(&policy.key));
    for change in shared.filter(|own| own.is_rollback).collect::<Vec<_>>() {
        let rollback = rollback_for(proposal, &change)?.filter(|own| all.find(own).is_none());
        let Some(rollback) = rollback else { continue };
        let diff = Diff { uses: vec![new_image(&rollback)], ..Diff::default() };
        let asked = Proposal::new(reconcile, proposal.plugin, proposal.object, &diff)?;
        if let Some(obstacle) = checks::obstacles_to_a_rollback(&asked).await?.first() {
            reconcile.report(failed_updates::held(&rollback.from, obstacle));
            continue;
        }
        failed_updates::block(reconcile, &rollback.from, &rollback.because).await?;
        all.put(rollback);
        return Err(store(proposal, &all).await);
    }
    Ok(())
}

/// Only a field that tagwire has a history of is known by its path.
fn rollback_for(proposal: &Proposal<'_>, change: &Change) -> Result<Option<Submission>, ApiError> {
    let last = proposal.history.last_changes().into_iter().map(|own| own.field);
    let container = change.container.as_deref().unwrap_or_default();
    let mut last = last.filter(|own| own.container == container && own.image == change.running());
    let Some(field) = last.next() else { return Ok(None) };
    let path = field.path.try_into().map_err(ApiError::decode)?;
    let (from, image) = (field.image.into(), change.image.as_str().into());
    let field = Replacement::new(path, change.container.as_deref(), &from, &image);
    Ok(Submission::rollback(&field, "tagwire", &change.because))
}

async fn carry_rollbacks(proposal: &Proposal<'_>) -> Result<(), Interruption> {
    for rollback in Submissions::of(&proposal.outline).rollbacks(proposal.object) {
        if let Some(policy) = proposal.policies.write_back_of(&rollback.image) {
            proposal.reconcile.report(submit(proposal, policy, &rollback).await?);
        } else if proposal.policies.problems([].into_iter()).is_empty() {
            // The object has left its policy since the update.
            let json = serde_json::from_str(proposal.object.json()).map_err(ApiError::decode)?;
            let Replacement { path, container, after: value, .. } = rollback.field();
            let found = tagwire_core::image_field::locate(&path, container.as_deref(), &json);
            let add = found.map(|(path, _)| PatchOperation::Add(AddOperation { path, value }));
            apply::patch(proposal, &Write::of(add.into_iter().collect())).await?;
            return Err(Outcome::Stale.into());
        }
    }
    Ok(())
}

fn new_image(submission: &Submission) -> NewImage {
    NewImage {
        used: ImageUse::new(submission.image.clone(), None),
        field: Some(submission.field()),
        because: submission.because.clone(),
        operation: 0,
        is_inferred: false,
        novelty: if submission.is_rollback { Novelty::Admitted } else { Novelty::New },
        signer: submission.signer.clone(),
    }
}
