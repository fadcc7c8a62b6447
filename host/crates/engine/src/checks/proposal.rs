//! What a check is given: a plan's effect on one object.

use std::sync::Arc;

use tagwire_core::{
    history::History,
    object::{Object, Outline},
    plan::{Diff, NewImage, Novelty},
    policy::{Policies, Policy, Requirements, RolloutSettings},
};
use tagwire_plugin::Plugin;

use crate::{Outcome, Reconcile};

/// What a plan that has not been checked yet would do to one object.
pub(crate) struct Proposal<'a> {
    pub reconcile: &'a Reconcile<'a>,
    /// The plugin that made the plan.
    pub plugin: &'a Arc<Plugin>,
    /// The object that is written. Unless [`Self::is_for_another_object`], it is being reconciled.
    pub object: &'a Arc<Object>,
    /// With the annotations that `policies` give it.
    pub outline: Outline<'a>,
    pub policies: Arc<Policies>,
    pub history: Arc<History>,
    pub diff: &'a Diff,
    /// Whether the object exists. If not, `object` is what the plan would create.
    pub exists: bool,
}

impl<'a> Proposal<'a> {
    pub(crate) fn new(
        reconcile: &'a Reconcile<'a>,
        plugin: &'a Arc<Plugin>,
        object: &'a Arc<Object>,
        diff: &'a Diff,
    ) -> Result<Self, Outcome> {
        let outline = object.outline().map_err(|_| Outcome::Stale)?;
        let (history, policies) =
            (reconcile.history_of(object, &outline), reconcile.policies_of(&outline));
        let outline = outline.with_defaults(policies.defaults());
        Ok(Self { reconcile, plugin, object, outline, policies, history, diff, exists: true })
    }

    /// Every image that the plan writes, including a last admitted one that it puts back.
    pub(crate) fn images(&self) -> impl Iterator<Item = &str> + Clone {
        self.diff.uses.iter().map(|new| new.used.image.as_str())
    }

    /// The images that have yet to be admitted.
    pub(crate) fn new_images(&self) -> impl Iterator<Item = &NewImage> + Clone {
        self.diff.uses.iter().filter(|new| new.novelty != Novelty::Admitted)
    }

    /// Whether some policy's requirements for `new` satisfy `asks`.
    pub(crate) fn requires(&self, new: &NewImage, asks: impl Fn(&Requirements) -> bool) -> bool {
        self.policies.covering(&new.used.image).any(|policy| asks(&policy.spec.require))
    }

    /// The new images that go in by waves, each with its policy. Those of an object that is yet to be
    /// created do not, since there is nothing that they could break.
    pub(crate) fn rolled_out(
        &self,
    ) -> impl Iterator<Item = (&NewImage, &Policy, &RolloutSettings)> {
        let in_fields = self.new_images().filter(|new| new.field.is_some() && self.exists);
        in_fields.filter_map(|new| {
            let (policy, settings) = self.policies.rollout_of(&new.used.image)?;
            Some((new, policy, settings))
        })
    }

    /// Whether the plan creates, patches or deletes this object while it reconciles another.
    pub(crate) fn is_for_another_object(&self) -> bool {
        self.object.key() != self.reconcile.object().key()
    }

    /// Whether the plan is a gate's own.
    pub(crate) fn is_from_a_gate(&self) -> bool {
        !Arc::ptr_eq(self.plugin, self.reconcile.plugin())
    }
}
