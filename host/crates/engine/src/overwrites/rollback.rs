//! A rollback that a person makes without tagwire: `kubectl rollout undo`, or an edit back to an
//! image in the history.
//!
//! An undo of a Deployment also restores its earlier annotations, the history among them. So the
//! store keeps the version from before a possible undo, until this has seen it.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tagwire_core::{
    directive::{Action, DirectiveSpec, Target},
    event::Event,
    history::{self, Admitted, History},
    image_field::is_blank,
    object::{FieldManager, Object, Outline},
    plan::{NewImage, Replacement},
};

use super::{was_in_place, writer_of};
use crate::{
    Outcome, annotations, apply,
    checks::{self, Interruption, Proposal},
    journal::Effect,
};

const ANNOTATION: &str = "tagwire.dev/undone";

/// A host that did not see an undo happen cannot know which image was undone. If the undo is more
/// recent than this, the host assumes that it was the image that the plugin wants.
const MAX_UNSEEN_UNDO_AGE: Duration = Duration::from_hours(24);

/// An undo that changed no image is blamed for a lost annotation if it is more recent than this.
const MAX_SEEN_UNDO_AGE: Duration = Duration::from_mins(5);

const MAX_LEFT_IMAGES: usize = 16;

/// The annotation that says that an undo has been handled, so that it blocks no later image.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Undone {
    at: Option<Timestamp>,
    /// The images that were undone, if no Directive could be created to block them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left: Vec<String>,
}

impl Undone {
    pub(crate) fn of(object: &Outline<'_>) -> Self {
        serde_json::from_str(&object.annotation(ANNOTATION)).unwrap_or_default()
    }

    /// The Event for a plan that would bring back an image in [`Self::left`].
    pub(crate) fn refusal(image: &str) -> Event {
        Event::normal("Blocked", &format!("{image} was left by `kubectl rollout undo`"))
            .with_remedy("push another image, or set this one yourself")
    }
}

/// One field that a person has rolled back.
struct RolledBack {
    /// From the value that they left to the current one.
    field: Replacement,
    /// The image that they left.
    left: String,
    /// The image that is there now.
    image: String,
    writer: FieldManager,
}

/// Looks for a rollback that has not been handled yet. It blocks the images that were left, records
/// the rollback, and ends the reconcile. Returns true if the record has to wait, as under a hold.
pub(super) async fn honour(proposal: &Proposal<'_>) -> Result<bool, Interruption> {
    let reconcile = proposal.reconcile;
    let previous = reconcile.snapshot.previous.as_ref();
    let earlier = previous.and_then(|previous| previous.outline().ok());
    let earlier_history = earlier.as_ref().map(History::of);

    let mut found = Vec::new();
    for (new, field) in proposal.diff.fields().filter(|(_, field)| !field.was_blank()) {
        found.extend(find(proposal, new, field, previous.zip(earlier_history.as_ref())).await?);
    }
    let undo = found.iter().filter(|own| own.writer.is_an_undo()).find_map(|own| own.writer.time);
    let (undo, lost) = lost_safeguards(proposal, earlier.as_ref(), undo).await?;
    if found.is_empty() && lost.is_empty() {
        return Ok(false);
    }
    if reconcile.engine.settings.dry_run {
        for own in &found {
            reconcile.add_condition(Vec::new(), Effect::Refused(Undone::refusal(&own.left)));
        }
        return Err(Outcome::Waiting.into());
    }

    let mut undone = Undone::of(earlier.as_ref().unwrap_or(&proposal.outline));
    undone.at = undo.or(undone.at);
    undone.left.splice(..0, block(proposal, &found).await?);
    undone.left.truncate(MAX_LEFT_IMAGES);
    if !checks::may_write(proposal).await? {
        return Ok(true);
    }

    let mut history = earlier_history
        .filter(|_| undo.is_some())
        .unwrap_or_else(|| History::clone(&proposal.history));
    if let Some(first) = found.first() {
        let fields: Vec<_> =
            found.iter().map(|own| (own.field.clone(), own.image.clone())).collect();
        history.record_rollback(&fields, &reconcile.author(&first.writer.manager));
    }
    let mut changes = lost.clone();
    changes.push((history::ANNOTATION, history.into_annotation(&proposal.outline)));
    changes.push((ANNOTATION, json!(undone).to_string()));
    apply::annotate(proposal, changes).await?;
    reconcile.follower.forget_previous(proposal.object);

    for (key, _) in lost {
        let cause = format!("`kubectl rollout undo` removed {key}, and tagwire put it back");
        let event = Event::warning("AnnotationRestored", &cause)
            .with_remedy("remove it if it is not wanted");
        reconcile.record_once(event);
    }
    Err(Outcome::Stale.into())
}

/// The rollback of `field`, if a person has made one.
async fn find(
    proposal: &Proposal<'_>,
    new: &NewImage,
    field: &Replacement,
    previous: Option<(&Object, &History)>,
) -> Result<Option<RolledBack>, Interruption> {
    let history = &proposal.history;
    let recorded =
        history.overwritten(field).filter(|_| !new.is_in_place() || history.is_from_before(field));
    let known = left_in(previous, history, new, field).or(recorded);
    let last_in_place = proposal.reconcile.follower.last_in_place();
    let was_in_place = was_in_place(new, field, &last_in_place);
    let is_unseen =
        last_in_place.is_empty() && !new.is_in_place() && proposal.object.may_have_undo();
    if known.is_none() && !was_in_place && !is_unseen {
        return Ok(None);
    }

    let Some(writer) = writer_of(proposal.reconcile, field).await? else { return Ok(None) };
    let is_new_undo = writer.is_an_undo() && Undone::of(&proposal.outline).at != writer.time;
    let is_edit_back =
        writer.is_an_edit() && history.earlier_values(field).any(|old| *old == field.before);
    let wanted = || Admitted { value: field.after.clone(), image: new.used.image.clone() };
    let left = match known {
        Some(left) if writer.is_an_undo() || is_edit_back => left,
        None if was_in_place
            && (is_new_undo || is_edit_back)
            && (writer.is_an_undo() || !history.is_rolled_back(field)) =>
        {
            wanted()
        }
        None if is_unseen
            && is_new_undo
            && may_be_an_unseen_undo(proposal, field, &writer).await? =>
        {
            wanted()
        }
        _ => return Ok(None),
    };
    let image = field.image_for(&field.before, &new.used.image).unwrap_or_default();
    let field = Replacement { before: left.value, after: field.before.clone(), ..field.clone() };
    Ok(Some(RolledBack { field, left: left.image, image, writer }))
}

/// What `field` held in the version before a possible undo, if tagwire has not changed it since.
fn left_in(
    previous: Option<(&Object, &History)>,
    history: &History,
    new: &NewImage,
    field: &Replacement,
) -> Option<Admitted> {
    let (object, earlier_history) = previous?;
    let value = field.value_in(object);
    let is_our_change = history.overwritten(field).is_none()
        && history.earlier_values(field).next() == Some(&value)
        && history.admitted(field) != earlier_history.admitted(field);
    if is_blank(&value) || value == field.before || is_our_change {
        return None;
    }
    let earlier = Replacement { before: value.clone(), ..field.clone() };
    let admitted =
        earlier_history.admitted(field).filter(|_| earlier_history.overwritten(&earlier).is_none());
    admitted.or_else(|| Some(Admitted { image: field.image_for(&value, &new.used.image)?, value }))
}

/// Whether `writer` is recent, and did not simply create the object under the same name as an undo.
async fn may_be_an_unseen_undo(
    proposal: &Proposal<'_>,
    field: &Replacement,
    writer: &FieldManager,
) -> Result<bool, Interruption> {
    let live = proposal.reconcile.live_object().await?;
    // An undo comes to own only what it changes, and a container's name is not among that.
    let name = field.path.parent().map(|container| container.with_trailing_token("name"));
    let is_the_creator = live["metadata"]["generation"] == 1
        || (proposal.history.is_empty() && name.is_some_and(|name| writer.owns(live, &name)));
    Ok(!is_the_creator && is_younger(proposal, writer.time, MAX_UNSEEN_UNDO_AGE))
}

/// The safeguards that an undo has removed since the `earlier` version, and the time of that undo.
/// `undo` is given if one has changed an image.
async fn lost_safeguards(
    proposal: &Proposal<'_>,
    earlier: Option<&Outline<'_>>,
    undo: Option<Timestamp>,
) -> Result<(Option<Timestamp>, Vec<(&'static str, String)>), Interruption> {
    let Some(earlier) = earlier else { return Ok((undo, Vec::new())) };
    let lost = annotations::SAFEGUARDS.map(|key| (key, earlier.annotation(key)));
    let lost: Vec<_> = lost
        .into_iter()
        .filter(|(key, value)| !value.is_empty() && proposal.outline.annotation(key) != *value)
        .collect();
    if undo.is_some() || lost.is_empty() {
        return Ok((undo, lost));
    }
    let body = |object: &Outline<'_>| object.decode::<Value>("spec").ok();
    if body(earlier) == body(&proposal.outline) {
        return Ok((None, Vec::new()));
    }
    let time =
        FieldManager::last_undo(proposal.reconcile.live_object().await?).and_then(|own| own.time);
    let is_new = time != Undone::of(earlier).at && is_younger(proposal, time, MAX_SEEN_UNDO_AGE);
    Ok(if is_new { (time, lost) } else { (None, Vec::new()) })
}

fn is_younger(proposal: &Proposal<'_>, time: Option<Timestamp>, limit: Duration) -> bool {
    let now = proposal.reconcile.engine.now();
    time.is_some_and(|time| now.duration_since(SystemTime::from(time)).unwrap_or_default() < limit)
}

/// Blocks the images that were left. Returns those for which no Directive can be created.
async fn block(proposal: &Proposal<'_>, found: &[RolledBack]) -> Result<Vec<String>, Interruption> {
    let (cluster, key) = (&proposal.reconcile.engine.cluster, proposal.object.key());
    let mut unblocked = Vec::new();
    for RolledBack { left, writer, .. } in found {
        // Text that is no image needs no block, because no plugin can set it.
        let Ok(image) = left.parse() else { continue };
        let reason =
            if writer.is_an_undo() { "kubectl rollout undo" } else { "rolled back by hand" };
        let block = DirectiveSpec {
            target: Some(Target::of(key)),
            images: vec![image],
            reason: reason.into(),
            ..DirectiveSpec::new(Action::Block)
        }
        .from_a_rollback_by(&format!("tagwire, for the field manager {}", writer.manager));
        match cluster.ensure_directive(&key.namespace, &block).await {
            Err(error) if error.is_permanent() => unblocked.push(left.clone()),
            answer => answer?,
        }
    }
    Ok(unblocked)
}
