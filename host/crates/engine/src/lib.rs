//! Decides what happens to each object: the store, reconciling, the checks and the journal.
//!
//! ```text
//! watches, sources --> store --> work queue --> plugin --> checks --> apply --> journal
//! ```
//!
//! It does no I/O of its own. The controller gives an [`Engine`] the real cluster. `tagwire plan`
//! and `tagwire plugin test` give it an in-memory one, so all three make the same decisions.

#![warn(unreachable_pub)]

pub mod environment;
pub mod journal;
pub mod store;

mod annotations;
mod apply;
mod checks;
mod failed_updates;
mod health;
mod overwrites;
mod reconcile;
#[cfg(test)]
mod testing;
mod worker;
mod write_back;

use std::{sync::Arc, time::SystemTime};

use jiff::Timestamp;
use tagwire_metrics::Metrics;

use self::{
    environment::{Cluster, ImagePuller, Sources},
    journal::Journal,
    store::Store,
};
pub use self::{
    reconcile::{Failure, Indexed, Outcome, Reconcile, Reconciled},
    worker::{Leadership, Workers},
};

/// Everything that is needed to reconcile an object.
pub struct Engine {
    /// The operator's settings.
    pub settings: Settings,
    /// The cached state of the cluster.
    pub store: Arc<Store>,
    /// The API server, for writes and for reads that the store cannot answer.
    pub cluster: Arc<dyn Cluster>,
    /// Fetches inputs from outside the cluster.
    pub sources: Arc<dyn Sources>,
    /// Puts images on nodes.
    pub puller: Arc<dyn ImagePuller>,
    /// Receives each transition.
    pub journal: Arc<dyn Journal>,
    /// Counts reconciles, and times the plugins' calls.
    pub metrics: Arc<Metrics>,
}

/// The operator's settings for reconciling.
#[derive(Clone, Copy, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a switch of its own")]
pub struct Settings {
    /// Whether to say what would be done, and write nothing.
    pub dry_run: bool,
    /// Whether to pre-pull new images for an object without the `tagwire.dev/prepull` annotation.
    pub prepull_by_default: bool,
    /// Whether to let images in without looking at what the registry has.
    pub skip_platform_check: bool,
    /// Whether to let images in without waves, because nothing runs whose health could be judged.
    pub skip_waves: bool,
    /// Whether to treat an object as if no policy had `writeBack`, because Git is not to be written.
    pub skip_write_back: bool,
    /// Whether updates set `kubernetes.io/change-cause`, unless a policy says otherwise.
    pub change_cause: bool,
    /// A fixed time to use instead of the clock, as set by a test case.
    pub now: Option<SystemTime>,
}

impl Engine {
    fn now(&self) -> SystemTime {
        self.settings.now.unwrap_or_else(SystemTime::now)
    }

    fn timestamp(&self) -> Timestamp {
        self.now().try_into().unwrap_or(Timestamp::MAX)
    }
}
