//! The audit log: one line for each transition, marked by the field `transition`.

use tagwire_core::{
    event::{Event, Severity},
    plan::Operation,
    rollout::RolloutStatus,
    text::printable,
};
use tagwire_engine::journal::{Effect, update_failed};

use super::{Entry, LOG_OPERATIONS};

const LOG_CONDITIONS: &str = "tagwire::controller::reaction";
const LOG_FAILURES: &str = "tagwire::apply";
const LOG_HEALTH: &str = "tagwire::controller::health";
const LOG_ROLLOUTS: &str = "tagwire::controller::rollouts";

const MAX_LOGGED_BYTES: usize = 2048;

/// `tracing` needs the level and the target as constants.
macro_rules! audit {
    ($level:ident, $target:expr, $entry:expr, $($rest:tt)+) => {
        tracing::$level!(
            target: $target,
            transition = $entry.transition,
            object = $entry.object.to_string(),
            actor = $entry.actor,
            place = $entry.joined(|own| &own.place),
            from = $entry.joined(|own| &own.from),
            to = $entry.joined(|own| &own.to),
            cause = $entry.joined(|own| &own.cause),
            signer = $entry.joined(|own| &own.signer),
            $($rest)+
        )
    };
}

pub(super) fn log(entry: &Entry, effect: &Effect, event: Option<&Event>) {
    let describe = |operation: &Operation| printable(&operation.to_string(), MAX_LOGGED_BYTES);
    match (effect, event) {
        (Effect::Applied(operation @ (Operation::Write(..) | Operation::Request(..))), _) => {
            audit!(info, LOG_OPERATIONS, entry, change = %describe(operation), "applied");
        }
        (Effect::Skipped(operation), _) => {
            audit!(info, LOG_OPERATIONS, entry, change = %describe(operation), "dry run: not applied");
        }
        (Effect::ApplyFailed(operation, error), _) => {
            let error = update_failed(operation, error).message;
            audit!(warn, LOG_FAILURES, entry, %error, "a step failed");
        }
        (_, Some(Event { severity: Severity::Normal, message, .. })) => {
            audit!(info, LOG_CONDITIONS, entry, reason = %entry.reason, "{message}");
        }
        (_, Some(Event { severity: Severity::Warning, message, .. })) => {
            audit!(warn, LOG_CONDITIONS, entry, reason = %entry.reason, "{message}");
        }
        (_, None) => {
            audit!(info, LOG_HEALTH, entry, "{}", printable(&entry.message, MAX_LOGGED_BYTES));
        }
    }
}

pub(super) fn log_rollout(entry: &Entry, RolloutStatus { phase, wave, .. }: &RolloutStatus) {
    audit!(
        info,
        LOG_ROLLOUTS,
        entry,
        ?phase,
        wave,
        detail = entry.message,
        "a rollout has moved on"
    );
}
