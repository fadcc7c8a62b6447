//! Stops all writes if a directive cannot be listed or parsed, because it may be a hold.

use std::time::Duration;

use async_trait::async_trait;
use tagwire_core::{
    directive::{Action, Directive, DirectiveSpec},
    event::Event,
    object::{ObjectKey, Outline},
};

use super::{Check, Interruption, Proposal, Verdict};
use crate::{Outcome, Reconcile};

const MAX_TIMER: Duration = Duration::from_hours(24);

pub(super) struct DirectivesAreReadable;

#[async_trait]
impl Check for DirectivesAreReadable {
    fn name(&self) -> &'static str {
        "directives"
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        let directives = match proposal.reconcile.directives().await? {
            Ok(directives) => directives,
            Err(error) => {
                let cause = format!("nothing is written, since there may be a hold: {error}");
                return Ok(Verdict::wait(Event::warning("DirectivesUnavailable", &cause)));
            }
        };
        for Directive { key, spec, .. } in directives.iter().map(AsRef::as_ref) {
            if let Err(error) = spec {
                let cause = format!("nothing is written, since {key} cannot be read: {error}");
                let event = Event::warning("InvalidDirective", &cause);
                return Ok(Verdict::wait(event.with_remedy("fix or delete it")));
            }
        }
        Ok(Verdict::Allow)
    }
}

/// A valid directive that applies to the object.
pub(super) struct Matching<'a> {
    key: &'a ObjectKey,
    pub spec: &'a DirectiveSpec,
}

impl Matching<'_> {
    /// Its name, with its reason, its maker and its end if it has those.
    pub(super) fn describe(&self) -> String {
        let DirectiveSpec { reason, created_by, until, .. } = self.spec;
        let parts = [
            Some(self.key.to_string()),
            (!reason.is_empty()).then(|| format!(" ({reason})")),
            (!created_by.is_empty()).then(|| format!(", made by {created_by}")),
            until.map(|until| format!(", until {until}")),
        ];
        parts.into_iter().flatten().collect()
    }

    /// The command that removes it.
    pub(super) fn removal(&self) -> String {
        self.spec.removal(&self.key.namespace, &self.key.name)
    }
}

/// The directives with this `action` that apply to `object` now.
pub(super) async fn matching<'a>(
    reconcile: &'a Reconcile<'_>,
    object: &Outline<'_>,
    action: Action,
) -> Result<Vec<Matching<'a>>, Interruption> {
    let directives = reconcile.directives().await?.as_ref().map_err(|_| Outcome::Waiting)?;
    let valid = directives.iter().filter_map(|directive| {
        Some(Matching { key: &directive.key, spec: directive.spec.as_ref().ok()? })
    });
    let now = reconcile.now();
    let applies = |Matching { spec, .. }: &Matching<'_>| {
        spec.action == action && !spec.has_expired(now) && spec.covers(object)
    };
    let found: Vec<_> = valid.filter(applies).collect();
    if let Some(until) = found.iter().filter_map(|own| own.spec.until).min() {
        // A timer cannot be set for every time that a directive can name.
        reconcile.follower.requeue_after(now.duration_until(until).unsigned_abs().min(MAX_TIMER));
    }
    Ok(found)
}
