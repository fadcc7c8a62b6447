//! Stops a plan if a policy cannot be read or understood, or if two disagree.

use async_trait::async_trait;

use super::{Check, Interruption, Proposal, Verdict};

pub(super) struct PoliciesAreUnderstood;

#[async_trait]
impl Check for PoliciesAreUnderstood {
    fn name(&self) -> &'static str {
        "policies"
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        let problems = proposal.policies.problems(proposal.images());
        Ok(if problems.is_empty() { Verdict::Allow } else { Verdict::Wait(problems) })
    }
}
