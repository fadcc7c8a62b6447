//! Stops a plan if two plugins want different values in one field.
//!
//! The plugin that wrote first has nothing more to write, so the field keeps its value.

use std::time::Duration;

use async_trait::async_trait;
use tagwire_core::{event::Event, plan::Claim};
use tokio::time::{Instant, sleep};

use super::{Check, Interruption, Proposal, Verdict};
use crate::Outcome;

/// How long a write waits for another plugin to finish planning for the same object.
const MAX_WAIT: Duration = Duration::from_millis(500);
const RECHECK_INTERVAL: Duration = Duration::from_millis(5);

pub(super) struct Conflict;

#[async_trait]
impl Check for Conflict {
    fn name(&self) -> &'static str {
        "other plugins"
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        let Proposal { diff, .. } = proposal;
        if !diff.changes_anything() || diff.claims.is_empty() || proposal.is_from_a_gate() {
            return Ok(Verdict::Allow);
        }
        let (follower, claims) = (&proposal.reconcile.follower, &proposal.diff.claims);
        let deadline = Instant::now() + MAX_WAIT;
        let mut others = follower.compare_claims(claims, true);
        while others.may_change && Instant::now() < deadline {
            sleep(RECHECK_INTERVAL).await;
            others = follower.compare_claims(claims, false);
        }
        let Some((Claim { path, .. }, other)) = others.conflict else { return Ok(Verdict::Allow) };

        let own = proposal.plugin.name();
        let cause = format!(
            "the plugins {own} and {other} want different values in {path}, so {own} changes nothing"
        );
        let event = Event::warning("PluginConflict", &cause);
        Ok(Verdict::wait(event.with_remedy("remove the trigger of one of them")))
    }

    fn outcome(&self) -> Outcome {
        Outcome::Conflict
    }
}
