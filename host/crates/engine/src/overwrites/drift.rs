//! Drift: another writer has replaced the image that was running, and not as a rollback.

use std::time::Duration;

use json_patch::jsonptr::PointerBuf;
use tagwire_core::{
    event::Event,
    history::{self, Admitted, History},
    image_field::is_same_repository,
    object::FieldManager,
    plan::{Diff, Edit, ImageUse, NewImage, Novelty, Options, Replacement, Step, Want},
    text::shell_word,
};

use super::{Rewrite, was_in_place, writer_of};
use crate::{
    Outcome, Reconcile, apply,
    checks::{self, Interruption, Proposal},
};

/// The field manager of the controller and of the commands.
const OWN_MANAGER: &str = "tagwire";

/// One field that has drifted.
pub(crate) struct Drift {
    /// From the other writer's value to the one that was running.
    field: Replacement,
    /// The image that was running.
    image: String,
    /// Whether it may go back in without being judged again.
    is_admitted: bool,
    writer: String,
}

/// The fields of `proposal` that have drifted. If the plugin accepts what another writer has put
/// there, that becomes the admitted image instead, and the reconcile ends.
pub(super) async fn find(
    proposal: &Proposal<'_>,
    rewrites: &[Rewrite],
) -> Result<Vec<Drift>, Interruption> {
    let Proposal { reconcile, history, .. } = proposal;
    let (last_in_place, mut found) = (reconcile.follower.last_in_place(), Vec::new());
    for (new, field) in proposal.diff.fields() {
        // A value that the field never had is somebody's new choice, unless the plugin disagrees.
        let admitted = history.overwritten(field).filter(|admitted| {
            field.was_blank() || admitted.value == field.after || history.is_from_before(field)
        });
        let (Admitted { value, image }, is_recorded) = match admitted {
            _ if rewrites.iter().any(|rewrite| rewrite.explains(field)) => continue,
            Some(admitted) if new.is_in_place() => {
                adopt(proposal, new, field, &admitted).await?;
                continue;
            }
            Some(admitted) => (admitted, true),
            None if was_in_place(new, field, &last_in_place) && !history.is_rolled_back(field) => {
                (Admitted { value: field.after.clone(), image: new.used.image.clone() }, false)
            }
            None => continue,
        };
        // An earlier release's `tagwire rollback` leaves no record of itself.
        let writer = writer_of(reconcile, field).await?;
        if writer.as_ref().is_some_and(|writer| writer.manager == OWN_MANAGER) {
            continue;
        }
        let is_admitted = is_recorded
            && is_same_repository(&image, &new.used.image)
            && is_our_record(reconcile).await?;
        let writer = describe_writer(writer);
        found.push(Drift {
            field: Replacement { after: value, ..field.clone() },
            image,
            is_admitted,
            writer,
        });
    }
    Ok(found)
}

/// Whether tagwire wrote the history. A manifest that was exported with one proves no admission.
async fn is_our_record(reconcile: &Reconcile<'_>) -> Result<bool, Interruption> {
    let path = PointerBuf::from_tokens(["metadata", "annotations", history::ANNOTATION]);
    let owner = FieldManager::of(reconcile.live_object().await?, &path);
    Ok(owner.is_none_or(|owner| owner.manager == OWN_MANAGER))
}

/// Records an earlier image that the plugin is content with, as after a change of its rule. The
/// image that it replaced must not come back with the next update that has to wait.
async fn adopt(
    proposal: &Proposal<'_>,
    new: &NewImage,
    field: &Replacement,
    admitted: &Admitted,
) -> Result<(), Interruption> {
    let reconcile = proposal.reconcile;
    // A plugin that has a complaint may only be unable to name a better image.
    if reconcile.has_a_complaint() || !checks::may_write(proposal).await? {
        return Ok(());
    }
    let manager = writer_of(reconcile, field).await?;
    let mut history = History::clone(&proposal.history);
    let name = manager.as_ref().map_or("", |manager| &manager.manager);
    history.adopt(field, &new.used.image, &reconcile.author(name));
    apply::annotate(
        proposal,
        vec![(history::ANNOTATION, history.into_annotation(&proposal.outline))],
    )
    .await?;

    let cause = format!(
        "{} replaced {} with the earlier {}, which stays because the plugin accepts it",
        describe_writer(manager),
        admitted.image,
        new.used.image
    );
    let remedy = format!("`tagwire rollback {}` undoes that", proposal.object.key().to_arguments());
    let event = Event::warning("ImageReplaced", &cause).with_remedy(&remedy);
    reconcile.record_once(event);
    Err(Outcome::Stale.into())
}

impl Drift {
    pub(super) fn is_corrected_by(&self, new: &NewImage) -> bool {
        new.field.as_ref() == Some(&self.field)
    }

    pub(super) fn novelty(&self) -> Novelty {
        if self.is_admitted { Novelty::Admitted } else { Novelty::WasInPlace }
    }

    /// Applies a plan that has passed the checks, and says which of `drift` that has corrected.
    pub(crate) async fn apply(reconcile: &Reconcile<'_>, drift: &[Self], diff: Diff) -> Outcome {
        let is_corrected = |drift: &&Self| diff.uses.iter().any(|new| drift.is_corrected_by(new));
        let corrected: Vec<_> = drift.iter().filter(is_corrected).collect();
        let outcome = apply::apply(reconcile, reconcile.plugin(), reconcile.object(), diff).await;
        if outcome == Outcome::Changed && !reconcile.engine.settings.dry_run {
            for event in corrected.iter().filter_map(|drift| drift.restored_event(reconcile)) {
                reconcile.record_once(event);
            }
        }
        outcome
    }

    /// Puts the last admitted images back, while the plugin's own plan cannot be applied. Returns
    /// whether they are back, or will be tried again.
    pub(crate) async fn restore(reconcile: &Reconcile<'_>, drift: &[Self]) -> bool {
        let can_restore = |drift: &&Self| drift.is_admitted && !drift.field.is_embedded;
        let steps: Vec<_> = drift.iter().filter(can_restore).map(Self::step).collect();
        let outcome = match Diff::new(steps, reconcile.object()) {
            Ok(diff) if diff.changes_anything() => {
                Self::check_and_apply(reconcile, drift, diff).await
            }
            _ => Outcome::Waiting,
        };
        if outcome == Outcome::Stale {
            reconcile.follower.requeue_after(Duration::from_secs(1));
        } else if matches!(outcome, Outcome::Failed { .. }) {
            reconcile.follower.requeue_after(Duration::from_secs(30));
        }
        if reconcile.has_reported_reason(checks::IMAGE_CONTESTED) {
            return true;
        }
        for drift in drift.iter().filter(|drift| !drift.field.was_blank()) {
            if !can_restore(&drift) || !matches!(outcome, Outcome::Changed | Outcome::Stale) {
                let cause = format!("{}, and tagwire cannot put that back yet", drift.cause());
                reconcile.report_first(Event::warning("ImageReplaced", &cause));
            }
        }
        outcome != Outcome::Waiting
    }

    async fn check_and_apply(reconcile: &Reconcile<'_>, drift: &[Self], mut diff: Diff) -> Outcome {
        diff.claims.clear();
        for new in &mut diff.uses {
            new.novelty = Novelty::Admitted;
        }
        let (plugin, object) = (reconcile.plugin(), reconcile.object());
        if let Err(outcome) = checks::run(reconcile, plugin, object, &mut diff).await {
            return outcome;
        }
        let outcome = Self::apply(reconcile, drift, diff).await;
        if outcome == Outcome::Changed && !reconcile.engine.settings.dry_run {
            reconcile.follower.record_write();
            // The plugin has yet to see the image that is there now.
            reconcile.follower.requeue_after(Duration::ZERO);
        }
        outcome
    }

    fn step(&self) -> Step {
        let Replacement { path, after, .. } = self.field.clone();
        let want =
            if after == self.image { Want::Image(self.image.clone()) } else { Want::Value(after) };
        let mut options = Options::default();
        options.because = "the last admitted image".into();
        options.uses = vec![ImageUse::new(self.image.clone(), None)];
        Step::Edit(Edit { path, want }, options)
    }

    fn cause(&self) -> String {
        let other = self.field.before.as_str().unwrap_or("another value");
        format!("{} replaced {} with {other}", self.writer, self.image)
    }

    /// Filling in a blank placeholder is routine, and gets no Warning.
    fn restored_event(&self, reconcile: &Reconcile<'_>) -> Option<Event> {
        let other = self.field.before.as_str().filter(|_| !self.field.was_blank())?;
        let (object, other) = (reconcile.object().key().to_arguments(), shell_word(other));
        let event = Event::warning(
            "ImageRestored",
            &format!("{}, and tagwire put that back", self.cause()),
        );
        Some(event.with_remedy(&format!(
            "to go back and stay there, run `tagwire rollback {object} --to {other}`"
        )))
    }
}

/// Names a writer in a message.
pub(crate) fn describe_writer(writer: Option<FieldManager>) -> String {
    writer.map_or_else(
        || "another writer".into(),
        |own| format!("the field manager {:?}", own.manager),
    )
}
