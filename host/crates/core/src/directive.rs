//! Directives: the holds, blocks and approvals that people create to steer tagwire.

mod command;
mod image;
mod resource;
mod spent;

use std::sync::Arc;

use jiff::Timestamp;

pub use self::{
    image::ImagePattern,
    resource::{Action, ClusterDirectiveObject, DirectiveObject, DirectiveSpec, Target},
    spent::TargetState,
};
use crate::{
    event::Reason,
    object::{Kind, ObjectKey, Outline, Resource},
    selector::Selector,
};

/// The reason of the Event for an image that waits for `tagwire approve`.
pub const AWAITING_APPROVAL: Reason = Reason::of("AwaitingApproval");

/// A Directive or a ClusterDirective as it was found in the cluster, valid or not.
#[derive(Clone, Debug)]
pub struct Directive {
    /// Its kind, namespace and name.
    pub key: Arc<ObjectKey>,
    /// Its spec, or the error from parsing it.
    pub spec: Result<DirectiveSpec, String>,
    /// When it was created.
    pub created: Option<Timestamp>,
    /// Its `resourceVersion`. It is not compared, since only a change of the spec matters.
    pub version: String,
}

impl Directive {
    /// Reads a Directive or a ClusterDirective.
    pub fn of(object: &Outline<'_>) -> Self {
        let spec =
            object.decode::<Option<DirectiveSpec>>("spec").map_err(|error| error.to_string());
        Self {
            key: Arc::clone(object.key()),
            spec: spec.and_then(|spec| spec.ok_or_else(|| "it has no spec".into())),
            created: object.created(),
            version: object.resource_version(),
        }
    }

    /// The kind `Directive`, or `ClusterDirective` if `namespace` is empty.
    pub fn kind(namespace: &str) -> Kind {
        Kind::own(if namespace.is_empty() { "ClusterDirective" } else { "Directive" })
    }

    /// The API resource of [`Self::kind`].
    pub fn resource(namespace: &str) -> Arc<Resource> {
        Resource::guess(Self::kind(namespace))
    }
}

impl PartialEq for Directive {
    fn eq(&self, other: &Self) -> bool {
        (&self.key, &self.spec) == (&other.key, &other.spec)
    }
}

impl DirectiveSpec {
    /// A spec that applies to every object in the directive's scope.
    pub fn new(action: Action) -> Self {
        Self {
            action,
            target: None,
            selector: Selector::default(),
            images: Vec::new(),
            reason: String::new(),
            until: None,
            created_by: String::new(),
        }
    }

    /// The directive's name, derived from its action, target, selector and images. Equivalent
    /// directives get the same name.
    pub fn name(&self) -> String {
        // An object has a single approval that images are added to, so its name ignores them.
        let is_cumulative = self.action == Action::Approve && self.target.is_some();
        let images = if is_cumulative { &[][..] } else { &self.images };
        let identity = serde_json::json!([self.target, self.selector, images]).to_string();
        let hash = crate::text::short_hash(&identity);
        format!("{:?}-{hash}", self.action).to_ascii_lowercase()
    }

    /// Whether its time is up at `now`.
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.until.is_some_and(|until| until <= now)
    }

    /// Whether its target and its selector match `object`.
    pub fn covers(&self, object: &Outline<'_>) -> bool {
        self.target.as_ref().is_none_or(|target| target.names(object))
            && (self.selector.is_empty() || self.selector.matches(&object.labels()))
    }

    /// Whether `image` matches one of its images. See [`ImagePattern::matches`].
    pub fn lists(&self, image: &str) -> bool {
        self.images.iter().any(|pattern| pattern.matches(image))
    }
}

impl Target {
    /// Targets the object with this key, and any later object with the same name.
    pub fn of(key: &ObjectKey) -> Self {
        let (group, kind) = (key.kind.group().to_owned(), key.kind.name().to_owned());
        Self { group, kind, name: key.name.to_string(), uid: None }
    }

    /// Whether `key` has its kind and its name.
    pub fn has_key(&self, key: &ObjectKey) -> bool {
        self.is_of(&key.kind) && *self.name == *key.name
    }

    /// Whether it is of `kind`, in any version.
    pub fn is_of(&self, kind: &Kind) -> bool {
        self.group == kind.group() && self.kind == kind.name()
    }

    fn names(&self, object: &Outline<'_>) -> bool {
        self.has_key(object.key()) && self.uid.as_deref().is_none_or(|uid| uid == object.uid())
    }
}

#[cfg(test)]
mod tests;
