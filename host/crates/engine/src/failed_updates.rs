//! What a reconcile does before it asks its plugin, if the object's update has failed: it takes the
//! update back where that is asked for, and else marks the failure in the history.
//!
//! This needs neither the plugin nor a registry, so their outage cannot delay a rollback.

use std::{sync::LazyLock, time::Duration};

use tagwire_core::{
    ApiError, change_cause,
    directive::{Action, DirectiveSpec, Target},
    event::Event,
    history::{self, Change, History, RollbackTarget},
    plan::{Diff, NewImage, Write},
    policy::OnFailure,
    rollout::Phase,
    submission::{self, Submission, Submissions},
    text::printable,
};

use crate::{
    Outcome, Reconcile, annotations, apply,
    checks::{self, Interruption, Proposal},
    journal::Effect,
    store::{Group, Tracker},
};

/// The author of the host's own rollbacks.
pub(crate) const AUTHOR: &str = "tagwire";

const RETRY: Duration = Duration::from_secs(10);

/// One image that is to be taken back.
struct Condemned {
    change: Change,
    /// The rest of a sentence that begins with "since".
    why: String,
    /// Whether no rollout blocks it, so that a Directive must.
    needs_a_block: bool,
}

/// An `Err` ends the reconcile, since the object has been written.
pub(crate) async fn handle(reconcile: &Reconcile<'_>) -> Result<(), Outcome> {
    let failed = reconcile.follower.tracker().filter(|own| own.observation.failure().is_some());
    let is_free = failed.is_none() && reconcile.policies.matching().next().is_none();
    if is_free || reconcile.engine.settings.dry_run {
        return Ok(());
    }
    let nothing = Diff::default();
    let proposal = Proposal::new(reconcile, reconcile.plugin(), reconcile.object(), &nothing)?;
    let failed = failed.filter(|own| proposal.history.last_update().as_ref() == Some(&own.update));
    // Finding an object's images costs more than the rest, and few changes are condemned.
    let running = LazyLock::new(|| proposal.history.running_in(&proposal.outline));
    let changes = proposal.history.last_changes().into_iter();
    let condemned: Vec<_> = changes
        .filter_map(|change| condemn(&proposal, change, failed.as_ref()))
        .filter(|own| running.iter().any(|image| image.change.as_ref() == Some(&own.change)))
        .collect();

    let failure = failed.as_ref().and_then(|own| own.observation.failure());
    let written = match failure {
        _ if !condemned.is_empty() => take_back(reconcile, &condemned, failure).await,
        Some(reason) if !proposal.history.has_failed() => mark(&proposal, reason).await,
        _ => Ok(false),
    };
    match written {
        Ok(false) => Ok(()),
        Ok(true) => {
            // The plugin has yet to see the object as it is now.
            reconcile.follower.retry_after(Duration::from_secs(1));
            Err(Outcome::Loading)
        }
        Err(Interruption::Ended(outcome)) => Err(outcome),
        // The plugin may have a fix, so its plan is still made.
        Err(Interruption::Api(error)) => {
            if !condemned.is_empty() {
                reconcile.report(Event::warning(
                    "RollbackFailed",
                    &format!("the update cannot be taken back: {error}"),
                ));
            }
            reconcile.follower.requeue_after(RETRY);
            Ok(())
        }
    }
}

fn condemn(proposal: &Proposal<'_>, change: Change, failed: Option<&Tracker>) -> Option<Condemned> {
    // A rollback never sets off another.
    if change.is_rollback {
        return None;
    }
    let (image, at) = (&change.field.image.clone(), change.at);
    let choice = annotations::on_failure(&proposal.outline).ok().flatten();
    for policy in proposal.policies.covering(image) {
        let series = proposal.reconcile.follower.peek_at_series(&Group::series(&policy.key, image));
        let is_part = |started: Option<_>| started.is_some_and(|time| at >= time);
        if let Some(rollout) = series.halted(image) {
            let own_choice = choice.filter(|_| rollout.status.phase == Phase::Failed);
            let goes_back =
                own_choice.map_or(rollout.status.rolls_back, |own| own == OnFailure::Rollback);
            // Another shard's rollout may have begun after this one's.
            let started = series.of(image).unwrap_or(rollout).status.started;
            let why = checks::why_halted(rollout, &proposal.object.key().namespace);
            return (goes_back && is_part(started)).then_some(Condemned {
                change,
                why,
                needs_a_block: false,
            });
        } else if series.active().is_some_and(|own| own.is_of(image) && is_part(own.status.started))
        {
            // The rollout must fail first, or it would never learn of the failure.
            return None;
        }
    }
    let by_policy = || proposal.policies.rollout_of(image)?.1.on_failure;
    let failed = failed.filter(|own| own.update.answers_for(image))?;
    let why = format!("it failed: {}", failed.observation.reason());
    (choice.or_else(by_policy) == Some(OnFailure::Rollback)).then_some(Condemned {
        change,
        why,
        needs_a_block: true,
    })
}

/// Returns whether it has written the object.
async fn take_back(
    reconcile: &Reconcile<'_>,
    condemned: &[Condemned],
    failure: Option<&str>,
) -> Result<bool, Interruption> {
    let (plugin, object) = (reconcile.plugin(), reconcile.object());
    let diff = Diff {
        uses: condemned.iter().map(|own| reversal(&own.change)).collect(),
        ..Diff::default()
    };
    let proposal = Proposal::new(reconcile, plugin, object, &diff)?;
    let obstacles = checks::obstacles_to_a_rollback(&proposal).await?;
    if let Some(obstacle) = obstacles.first() {
        reconcile.report(held(&condemned[0].change.field.image, obstacle));
        return Ok(false);
    }

    let mut json = serde_json::from_str(object.json()).map_err(ApiError::decode)?;
    let (mut history, mut patch, mut events) =
        (History::clone(&proposal.history), Vec::new(), Vec::new());
    if let Some(reason) = failure {
        history.mark_failed(reason);
    }
    let submitted = Submissions::of(&proposal.outline);
    let mut submissions = submitted.clone();
    for Condemned { change, why, needs_a_block } in condemned {
        let image = &change.field.image;
        let target = image.parse().ok().map(RollbackTarget::Without);
        let rollback = target
            .and_then(|target| history.roll_back(&json, &target, &reconcile.author(AUTHOR), why));
        let Some(rollback) = rollback else {
            let cause = format!(
                "{image} cannot be taken back, since tagwire knows of no earlier image here"
            );
            reconcile.report(Event::warning("RollbackFailed", &cause));
            continue;
        };
        let for_git =
            rollback.fields.iter().filter(|_| proposal.policies.write_back_of(image).is_some());
        let for_git: Vec<_> =
            for_git.filter_map(|own| Submission::rollback(own, AUTHOR, why)).collect();
        if for_git.iter().any(|own| submitted.find(own).is_some()) {
            continue;
        }
        if *needs_a_block {
            block(reconcile, image, why).await?;
        }
        if !for_git.is_empty() {
            for own in for_git {
                submissions.put(own);
            }
            continue;
        }
        json_patch::patch(&mut json, &rollback.patch).map_err(ApiError::decode)?;
        events.push(Event::warning(
            "RolledBack",
            &format!("Set {}, and left {image}, since {why}", rollback.words.join(", ")),
        ));
        patch.extend(rollback.patch);
        history = rollback.remaining;
    }
    if patch.is_empty() && submissions == submitted {
        return Ok(false);
    }
    let cause = apply::change_cause(reconcile, &proposal.outline, &diff.uses, "rolled back");
    let cause = cause.filter(|_| !patch.is_empty());
    let mut write = Write::of(patch);
    if let Some(cause) = cause {
        write.annotate(&proposal.outline, change_cause::ANNOTATION, cause);
    }
    if submissions != submitted {
        write.annotate(&proposal.outline, submission::ANNOTATION, submissions.to_annotation());
    }
    write.annotate(
        &proposal.outline,
        history::ANNOTATION,
        history.into_annotation(&proposal.outline),
    );
    apply::patch(&proposal, &write).await?;
    for event in events {
        reconcile.record(reconcile.transition(
            plugin,
            diff.uses.clone(),
            Effect::RolledBack(event),
        ));
    }
    Ok(true)
}

/// The Warning that `obstacle` keeps `image` from being taken back.
pub(crate) fn held(image: &str, obstacle: &Event) -> Event {
    let cause = format!("{image} is to be taken back, but {}", obstacle.message);
    Event { remedy: obstacle.remedy.clone(), ..Event::warning("RollbackHeld", &cause) }
}

/// Keeps `image` out of the object, which is leaving it.
pub(crate) async fn block(
    reconcile: &Reconcile<'_>,
    image: &str,
    why: &str,
) -> Result<(), ApiError> {
    let key = reconcile.object().key();
    let block = DirectiveSpec {
        target: Some(Target::of(key)),
        images: image.parse().into_iter().collect(),
        reason: printable(why, 256),
        ..DirectiveSpec::new(Action::Block)
    };
    reconcile
        .engine
        .cluster
        .ensure_directive(&key.namespace, &block.from_a_rollback_by(AUTHOR))
        .await
}

async fn mark(proposal: &Proposal<'_>, reason: &str) -> Result<bool, Interruption> {
    let may_write = checks::may_write(proposal).await?;
    if may_write {
        let mut history = History::clone(&proposal.history);
        history.mark_failed(reason);
        apply::annotate(
            proposal,
            vec![(history::ANNOTATION, history.into_annotation(&proposal.outline))],
        )
        .await?;
    }
    Ok(may_write)
}

/// The change that undoes `change`, as holds and blocks see it.
fn reversal(change: &Change) -> NewImage {
    let mut reversed = Change { because: String::new(), is_rollback: true, ..change.clone() };
    std::mem::swap(&mut reversed.field.image, &mut reversed.field.previous);
    reversed.to_new_image()
}
