//! The last update in a history, which is what health is judged for.

use jiff::{SignedDuration, Timestamp};
use json_patch::jsonptr::PointerBuf;

use super::{Entry, History};
use crate::{
    health::UpdatedImage,
    image_field::{images_in, is_blank, is_or_mirrors, is_same_image},
    object::Outline,
    plan::{ImageUse, NewImage, Novelty, Replacement},
    text::printable,
};

/// Changes of different fields that come this close together cannot be told apart by their effects.
const TOGETHER: SignedDuration = SignedDuration::from_mins(1);

const MAX_FAILURE_BYTES: usize = 256;

/// The last change of one field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// The field, with its new and its old image.
    pub field: UpdatedImage,
    /// When it was made.
    pub at: Timestamp,
    /// The plugin's reason.
    pub because: String,
    /// Whether it was a rollback.
    pub is_rollback: bool,
    /// Whether the object was unhealthy before it.
    pub was_unhealthy: bool,
    /// The plugin, the user or the field manager that made it.
    pub actor: String,
    /// Whether it came through Git.
    pub is_from_git: bool,
}

impl Change {
    /// Its container's name, or else its path.
    pub fn place(&self) -> &str {
        if self.field.container.is_empty() { &self.field.path } else { &self.field.container }
    }

    /// The change as a plan has it.
    pub fn to_new_image(&self) -> NewImage {
        let UpdatedImage { image, previous, path, container } = &self.field;
        let field = Replacement::new(
            PointerBuf::parse(path).unwrap_or_default(),
            Some(container.as_str()).filter(|name| !name.is_empty()),
            &previous.as_str().into(),
            &image.as_str().into(),
        );
        NewImage {
            used: ImageUse::new(image.clone(), None),
            field: Some(field),
            because: self.because.clone(),
            operation: 0,
            is_inferred: false,
            novelty: if self.is_rollback { Novelty::Admitted } else { Novelty::New },
            signer: None,
        }
    }
}

/// An image that an object has now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Running {
    /// The reference as tagwire wrote it, even if admission has moved it to a mirror.
    pub image: String,
    /// The change that brought it, unless somebody else has set it.
    pub change: Option<Change>,
}

impl Running {
    /// Whether it is `image`, and an update has brought it at `time` or later.
    pub fn is_update_to(&self, image: &str, time: Option<Timestamp>) -> bool {
        let is_such =
            |change: &Change| !change.is_rollback && time.is_some_and(|time| change.at >= time);
        self.change.as_ref().is_some_and(is_such) && is_same_image(image, &self.image)
    }
}

/// The newest changes of an object's images.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Update {
    /// One for each field.
    pub changes: Vec<Change>,
    /// When the last of them was made.
    pub at: Timestamp,
    /// Whether they are a rollback.
    pub is_rollback: bool,
}

impl Update {
    /// Whether a failure of the update would be the fault of `image`.
    pub fn answers_for(&self, image: &str) -> bool {
        let brought = |own: &Change| is_same_image(&own.field.image, image);
        !self.is_rollback && self.changes.iter().any(|own| brought(own) && !own.was_unhealthy)
    }
}

impl History {
    /// The last change of each field, newest first. The first release's entries have no time, and
    /// are left out.
    pub fn last_changes(&self) -> Vec<Change> {
        self.newest_of_each_field().filter_map(change).collect()
    }

    /// The images that `object` has.
    pub fn running_in(&self, object: &Outline<'_>) -> Vec<Running> {
        let is_result = |image: &str, change: &Change| {
            is_or_mirrors(&image.into(), &change.field.image.as_str().into())
        };
        let (mut images, changes): (Vec<_>, _) =
            (images_in(object).into_iter().map(|own| own.image).collect(), self.last_changes());
        // A field may hold only a part of an image, or have a name that says nothing.
        if changes.iter().any(|change| !images.iter().any(|image| is_result(image, change))) {
            let json = serde_json::from_str(object.to_object(false).json()).unwrap_or_default();
            images.extend(self.images_in(&json));
        }
        let mut running: Vec<Running> = Vec::new();
        for image in images {
            let change = changes.iter().find(|change| is_result(&image, change)).cloned();
            let image = change.as_ref().map_or(image, |change| change.field.image.clone());
            if running.iter().all(|own| own.image != image) {
                running.push(Running { image, change });
            }
        }
        running
    }

    /// The last update, if there is one.
    pub fn last_update(&self) -> Option<Update> {
        let mut changes = self.last_changes();
        let &Change { at, is_rollback, .. } = changes.first()?;
        changes
            .retain(|own| own.is_rollback == is_rollback && at.duration_since(own.at) < TOGETHER);
        Some(Update { changes, at, is_rollback })
    }

    /// Whether the last change is marked as failed.
    pub fn has_failed(&self) -> bool {
        self.failure().is_some()
    }

    /// Why the last change has failed, if it is marked so.
    pub fn failure(&self) -> Option<&str> {
        self.entries().next().map(|entry| &*entry.failed).filter(|reason| !reason.is_empty())
    }

    /// Marks the last change as failed, so that a later controller still reports it.
    pub fn mark_failed(&mut self, reason: &str) {
        for entry in self.0.iter_mut().take(1).flatten() {
            entry.failed = printable(reason, MAX_FAILURE_BYTES);
        }
    }

    /// Marks the last change as one that came through Git.
    pub fn mark_from_git(&mut self) {
        self.0.iter_mut().take(1).flatten().for_each(|entry| entry.git = true);
    }

    /// Whether the last change of `field` came through Git.
    pub fn is_from_git(&self, field: &Replacement) -> bool {
        self.entries().find(|entry| entry.is_for(field)).is_some_and(|entry| entry.git)
    }

    /// Marks the last change as one that was made to an unhealthy object.
    pub fn mark_unhealthy_before(&mut self) {
        self.0.iter_mut().take(1).flatten().for_each(|entry| entry.was_unhealthy = true);
    }
}

fn change(entry: &Entry) -> Option<Change> {
    let previous = Some(&entry.was).filter(|was| !is_blank(was));
    let field = UpdatedImage {
        image: entry.image_for(entry.to.as_ref()?)?,
        previous: previous.and_then(|was| entry.image_for(was)).unwrap_or_default(),
        path: entry.path.to_string(),
        container: entry.name.clone().unwrap_or_default(),
    };
    Some(Change {
        field,
        at: entry.at?,
        because: entry.why.clone(),
        is_rollback: entry.rollback,
        was_unhealthy: entry.was_unhealthy,
        actor: entry.by.clone(),
        is_from_git: entry.git,
    })
}
