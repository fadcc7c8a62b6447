//! Applies a plan that has passed the checks: runs its operations in order and handles failures.

mod writer;

use std::{sync::Arc, time::Duration};

use tagwire_core::{
    ApiError, change_cause,
    event::Event,
    history,
    object::{Object, Outline},
    plan::{Diff, ImageChange, Meaning, NewImage, Operation, Options, Write},
};
use tagwire_plugin::Plugin;

use self::writer::Writer;
use crate::{
    Outcome, Reconcile,
    checks::{Interruption, Proposal},
    environment::ApplyError,
    journal::Effect,
    overwrites,
};

/// Applies the plan that `plugin`, which may be a gate, has made for `object`.
pub(crate) async fn apply(
    reconcile: &Reconcile<'_>,
    plugin: &Arc<Plugin>,
    object: &Arc<Object>,
    mut diff: Diff,
) -> Outcome {
    let is_dry_run = reconcile.engine.settings.dry_run;
    let (in_place, pulls) = (std::mem::take(&mut diff.in_place), std::mem::take(&mut diff.pulls));
    let admitted =
        reconcile.transition(plugin, diff.uses.clone(), Effect::Admitted { in_place, pulls });
    // The history goes into the same patch as the images, so that neither lands without the other.
    if !diff.uses.is_empty() && !is_dry_run {
        let Ok(outline) = object.outline() else { return Outcome::Stale };
        if let Some(mut history) = admitted.add_to(&reconcile.history_of(object, &outline)) {
            if reconcile.is_unhealthy() {
                history.mark_unhealthy_before();
            }
            diff.annotate(&outline, history::ANNOTATION, history.into_annotation(&outline));
        }
        if let Some(cause) = change_cause(reconcile, &outline, &diff.uses, "set") {
            diff.annotate(&outline, change_cause::ANNOTATION, cause);
        }
    }
    reconcile.record(admitted);

    let is_gate = !Arc::ptr_eq(plugin, reconcile.plugin());
    if is_dry_run {
        let changes_anything = diff.changes_anything();
        for (operation, images) in with_their_images(diff) {
            if changes_anything || !matches!(operation, Operation::Notify(_)) {
                reconcile.record(reconcile.transition(plugin, images, Effect::Skipped(operation)));
            }
        }
        // In a dry run a gate's write is skipped, so it must not make the gated plan stale.
        return if changes_anything && !is_gate { Outcome::Changed } else { Outcome::Unchanged };
    }

    // A plugin that converges need not be called again for the watch event of its own write.
    let skips_its_own_write = plugin.description.converges && !is_gate && diff.writes_the_object();
    if skips_its_own_write {
        reconcile.follower.begin_write();
    }
    let mut writer = Writer::new(reconcile, plugin, object);
    let outcome = apply_in_order(reconcile, plugin, &mut writer, diff).await;
    let written = (outcome == Outcome::Changed).then(|| writer.object());
    if skips_its_own_write && reconcile.follower.end_write(object, written) {
        reconcile.follower.requeue_after(Duration::ZERO);
    }
    outcome
}

/// The value of `kubernetes.io/change-cause` for a write that brings `images` into `object`, if one is
/// to be written.
pub(crate) fn change_cause(
    reconcile: &Reconcile<'_>,
    object: &Outline<'_>,
    images: &[NewImage],
    verb: &str,
) -> Option<String> {
    let (policies, by_default) =
        (reconcile.policies_of(object), reconcile.engine.settings.change_cause);
    let in_fields = || images.iter().filter(|new| new.field.is_some());
    in_fields().next()?;
    let is_wanted =
        in_fields().any(|new| policies.wants_change_cause(&new.used.image).unwrap_or(by_default));
    change_cause::value(object, is_wanted, || {
        let changes = in_fields().filter_map(ImageChange::of).map(|own| own.describe("to"));
        format!("{verb} {}", changes.collect::<Vec<_>>().join(", "))
    })
}

/// Sets annotations of the host's own, in a write that belongs to no plan.
pub(crate) async fn annotate(
    proposal: &Proposal<'_>,
    annotations: Vec<(&str, String)>,
) -> Result<(), Interruption> {
    let mut write = Write::of(Vec::new());
    for (key, value) in annotations {
        write.annotate(&proposal.outline, key, value);
    }
    patch(proposal, &write).await
}

/// Sends a write of the host's own.
pub(crate) async fn patch(proposal: &Proposal<'_>, write: &Write) -> Result<(), Interruption> {
    let written =
        Writer::new(proposal.reconcile, proposal.plugin, proposal.object).patch(write).await;
    written.map_err(|error| match error {
        ApplyError::Stale => Outcome::Stale.into(),
        ApplyError::Failed(error) | ApplyError::NotSent(error) => error.into(),
    })
}

/// Stops at the first failure, unless that operation and the next are both independent.
async fn apply_in_order(
    reconcile: &Reconcile<'_>,
    plugin: &Arc<Plugin>,
    writer: &mut Writer<'_>,
    diff: Diff,
) -> Outcome {
    let (mut outcome, mut failure) = (Outcome::Unchanged, None);
    for (mut operation, mut images) in with_their_images(diff) {
        let is_independent = operation.options().is_some_and(|options| options.independent);
        if failure.is_some() && !is_independent {
            break;
        }
        let (result, options) = match &mut operation {
            _ if !reconcile.engine.store.is_live(plugin) => return Outcome::Stale,
            Operation::Write(write, options) => {
                let result = writer.patch(write).await;
                if result.is_ok() {
                    overwrites::note_rewrites(reconcile, write, &mut images, writer.object());
                }
                (result, options)
            }
            Operation::Request(request, options) => (writer.request(request).await, options),
            Operation::Notify(_) if outcome != Outcome::Changed => continue,
            Operation::Event(_) | Operation::Notify(_) => {
                reconcile.record(reconcile.transition(plugin, images, Effect::Applied(operation)));
                continue;
            }
        };
        let record = |effect| reconcile.record(reconcile.transition(plugin, images, effect));
        let error = match result {
            Ok(()) => {
                record(Effect::Applied(operation));
                outcome = Outcome::Changed;
                continue;
            }
            Err(ApplyError::Stale) => return Outcome::Stale,
            Err(ApplyError::NotSent(error)) => error,
            Err(ApplyError::Failed(error)) => match meaning(&error, options) {
                Meaning::Success => continue,
                Meaning::Wait(reason) if failure.is_none() => {
                    reconcile.report(Event::waiting(&reason));
                    return Outcome::Waiting;
                }
                Meaning::Wait(_) => break,
                Meaning::Failure => error,
            },
        };
        let is_retryable =
            !options.permanent || failure == Some(Outcome::Failed { permanent: false });
        failure = Some(Outcome::Failed { permanent: !is_retryable });
        record(Effect::ApplyFailed(operation, error));
        if !is_independent {
            break;
        }
    }
    failure.unwrap_or(outcome)
}

fn with_their_images(diff: Diff) -> impl Iterator<Item = (Operation, Vec<NewImage>)> {
    let Diff { operations, mut uses, .. } = diff;
    operations.into_iter().enumerate().map(move |(index, operation)| {
        (operation, uses.extract_if(.., |new| new.operation == index).collect())
    })
}

fn meaning(error: &ApiError, options: &Options) -> Meaning {
    match error {
        ApiError::Refused { code, message } => options.meaning(*code, message),
        _ => Meaning::Failure,
    }
}

#[cfg(test)]
mod tests;
