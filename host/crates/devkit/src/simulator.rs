//! Reconciles objects in memory until nothing changes any more.
//!
//! The store, the checks and the order of operations are the same code that the controller runs.
//! Only the cluster, the nodes and, optionally, the registries are simulated.

mod assumed;
mod cluster;
mod environment;
mod judge;
mod transcript;

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::SystemTime,
};

use async_trait::async_trait;
use tagwire_core::{
    input::{ImagePlatform, Reading, SourceKey, SourceValue, Trigger},
    object::{Key, Kind},
};
use tagwire_engine::{
    Engine, Indexed, Outcome, Reconcile, Reconciled, Settings,
    journal::{Journal, Transition},
    store::{Store, StoreSettings, StreamPolicy},
};
use tagwire_plugin::{CallContext, PluginSet};

pub use self::{
    assumed::{AssumedRepository, assumed_streams},
    cluster::{Objects, Refusal},
    transcript::{Entry, Fact, Transcript, without_history},
};
use self::{
    cluster::SimulatedCluster,
    environment::{InstantPuller, Recorder, RequestedSources},
};
use crate::manifests::Manifest;

/// A plugin may act on what another one wrote, which takes a further pass. This limit is far more
/// than any such chain needs.
const MAX_PASSES: usize = 20;

/// Gives a simulation the values of its sources.
#[async_trait]
pub trait SourceReader: Sync {
    /// Returns what a plugin reads for `key`. If the source must not be polled, the error is its
    /// name, such as a repository.
    async fn read(&self, key: &SourceKey) -> Result<Reading, String>;
}

/// Everything that a simulation starts from.
pub struct Simulation<'a> {
    /// The plugins.
    pub plugin_set: &'a PluginSet,
    /// The objects in the cluster.
    pub objects: Vec<Manifest>,
    /// The requests that the simulated API server refuses.
    pub refusals: Vec<Refusal>,
    /// How ImageStreams are read.
    pub streams: StreamPolicy,
    /// The registries.
    pub sources: &'a dyn SourceReader,
    /// The platforms of the nodes, or `None` to skip the platform check. With no platforms, the
    /// host's own stands in.
    pub nodes: Option<BTreeSet<ImagePlatform>>,
    /// The time and the number of failed attempts that each plugin call sees.
    pub context: CallContext,
}

/// The platform of a test case's images and nodes, unless it names others.
pub(crate) fn default_platform() -> ImagePlatform {
    ImagePlatform::new("linux", "amd64")
}

/// An object, and the name of a plugin that handles it.
type Pair = (Key, Arc<str>);

/// A simulation in progress.
struct Run<'a> {
    engine: Engine,
    cluster: Arc<SimulatedCluster>,
    requested: Arc<RequestedSources>,
    recorder: Arc<Recorder>,
    sources: &'a dyn SourceReader,
    failed_attempts: u32,
}

impl<'a> Simulation<'a> {
    /// Reconciles each object with each plugin, and repeats that until a pass changes nothing.
    pub async fn run(self) -> Transcript {
        let plugin_set = self.plugin_set;
        let run = self.start();
        let mut transcript = Transcript::new(run.cluster.objects());

        // A pair is halted once one of its operations fails, because it would only fail again.
        let (mut halted, mut changing) = (HashSet::new(), Vec::new());
        for _ in 0..MAX_PASSES {
            changing.clear();
            for pair in pairs(run.cluster.keys(), plugin_set) {
                if halted.contains(&pair) {
                    continue;
                }
                let version = run.cluster.version();
                let outcome = run.reconcile(&pair).await;
                let has_changed = run.cluster.version() != version;
                let (facts, has_failed_an_operation) = run.recorder.take();
                if has_failed_an_operation {
                    halted.insert(pair.clone());
                }
                if has_changed {
                    changing.push(pair.clone());
                }
                transcript.add(pair, facts, has_changed || outcome == Outcome::Changed);
            }
            if changing.is_empty() {
                break;
            }
        }
        for pair in changing {
            let message =
                format!("plugin {}: it still makes changes after {MAX_PASSES} reactions", pair.1);
            transcript.add(pair, vec![Fact::Error(message)], true);
        }
        transcript.after = run.cluster.objects();
        transcript
    }

    fn start(self) -> Run<'a> {
        let Self { plugin_set, objects, refusals, streams, sources, nodes, context } = self;
        let settings = Settings {
            now: Some(context.now),
            skip_platform_check: nodes.is_none(),
            skip_waves: true,
            skip_write_back: true,
            ..Settings::default()
        };
        let store = Store::new(StoreSettings { streams, ..StoreSettings::default() });
        store.install(plugin_set);
        // The passes take the place of the work queues.
        store.close();

        let cluster = Arc::new(SimulatedCluster::new(
            &store,
            plugin_set,
            objects,
            refusals,
            nodes.unwrap_or_default(),
        ));
        let (requested, recorder) =
            (Arc::<RequestedSources>::default(), Arc::<Recorder>::default());
        let engine = Engine {
            settings,
            store,
            cluster: cluster.clone(),
            sources: requested.clone(),
            puller: Arc::new(InstantPuller),
            journal: recorder.clone(),
            metrics: Arc::default(),
        };
        Run {
            engine,
            cluster,
            requested,
            recorder,
            sources,
            failed_attempts: context.failed_attempts,
        }
    }
}

impl Run<'_> {
    async fn reconcile(&self, pair: &Pair) -> Outcome {
        let (Ok(outcome) | Err(outcome)) = self.index_and_react(pair).await;
        if outcome == (Outcome::Failed { permanent: false }) {
            self.recorder.add(Fact::Retried);
        }
        outcome
    }

    /// Calls `index` and then `react`. An `Err` holds the outcome of a reconcile that ended before
    /// `react` finished.
    async fn index_and_react(&self, (key, plugin): &Pair) -> Result<Outcome, Outcome> {
        let begin = || {
            Reconcile::begin(&self.engine, plugin, key, self.failed_attempts)
                .ok_or(Outcome::Unchanged)
        };
        let mut reconcile = begin()?;
        let Indexed { triggers, conditions } = reconcile.index(true).await?;
        self.record_all(conditions);
        for trigger in triggers.ok_or(Outcome::Unchanged)? {
            if let Trigger::Tag(tag) = trigger {
                self.recorder.add(Fact::Follows(tag.to_string()));
            }
        }
        loop {
            let Reconciled { outcome, conditions, run_again_after, .. } = reconcile.react().await;
            if outcome != Outcome::Loading || !self.read_requested_sources().await {
                self.record_all(conditions.unwrap_or_default());
                if let Some(delay) = run_again_after {
                    self.recorder.add(Fact::RunAgainAfter(delay));
                }
                return Ok(outcome);
            }
            reconcile = begin()?;
        }
    }

    /// Records every condition, even a repeated one, because the transcript needs all the
    /// conditions of each pair's last reconcile.
    fn record_all(&self, conditions: Vec<Transition>) {
        for condition in conditions {
            self.recorder.record(condition);
        }
    }

    /// Reads the sources that the reconcile requested. Returns whether there was at least one, and
    /// all of them could be read.
    async fn read_requested_sources(&self) -> bool {
        let keys = self.requested.take();
        for key in &keys {
            match self.sources.read(key).await {
                Ok(reading) => {
                    let value = SourceValue {
                        reading,
                        warnings: Vec::new(),
                        fetched_at: None,
                        since: SystemTime::now(),
                    };
                    self.engine.store.set_source_value(key, value);
                }
                Err(name) => {
                    self.recorder.add(Fact::SourceSkipped(name));
                    return false;
                }
            }
        }
        !keys.is_empty()
    }
}

/// Pairs each object with each plugin that handles it. ImageStreams come first, so that they are
/// imported before their followers are reconciled.
fn pairs(mut keys: Vec<Key>, plugin_set: &PluginSet) -> Vec<Pair> {
    let stream = Kind::image_stream();
    keys.sort_by_key(|key| key.kind != stream);
    let all =
        keys.iter().flat_map(|key| plugin_set.plugins.iter().map(move |plugin| (key, plugin)));
    let handled = all.filter(|(key, plugin)| plugin.description.handling(&key.kind).is_some());
    handled.map(|(key, plugin)| (Arc::clone(key), Arc::clone(plugin.name()))).collect()
}
