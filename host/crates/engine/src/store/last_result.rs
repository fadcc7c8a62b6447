//! The result of an object's last reconcile, for `tagwire status` and the metrics.

use std::time::SystemTime;

use tagwire_core::{event::Event, inquiry::Candidate};

use crate::Outcome;

/// The result of an object's last reconcile, if that did not leave it up to date.
#[derive(Clone, Debug)]
pub(crate) struct LastResult {
    /// How it ended.
    pub outcome: Outcome,
    /// When its reconciles began to end with this outcome.
    pub since: SystemTime,
    /// The new images that it wanted.
    pub proposed: Vec<String>,
    /// The images that a check has stopped.
    pub candidates: Vec<Candidate>,
    /// The Warnings about calls and steps that failed.
    pub failures: Vec<Event>,
}
