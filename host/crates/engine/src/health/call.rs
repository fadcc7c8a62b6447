//! Calling one plugin's `health` until it has all of its inputs.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use tagwire_core::{
    ApiError,
    health::Question,
    input::{HttpEndpoint, Inputs, Objection, Query, Reading, Trigger},
    object::{Key, Object},
};
use tagwire_plugin::{CallContext, Judgement, Plugin};
use tokio::time::Instant;

use crate::{Engine, Failure, reconcile::MAX_ROUNDS, store::Store};

/// A list gives a plugin only this many objects. They are the newest, which an update has made.
const MAX_LISTED: usize = 100;

/// The inputs of one plugin. What is fetched for it is dropped after the call, so no pod is kept.
struct HealthInputs {
    store: Arc<Store>,
    plugin: Arc<Plugin>,
    key: Key,
    fetched: Mutex<HashMap<Query, Reading>>,
    missing: Mutex<HashSet<Query>>,
    read: Mutex<HashSet<Trigger>>,
}

/// What the calls for one judgement have read.
#[derive(Default)]
pub(super) struct Reads {
    pub triggers: HashSet<Trigger>,
    /// Whether any of it came from the API server, so that its change would wake nobody.
    pub has_fetched: bool,
}

impl Inputs for HealthInputs {
    fn read(&self, query: &Query) -> Reading {
        let is_unwatched =
            |kind| self.plugin.description.reading(kind).is_some_and(|own| !own.watch);
        let known = match query {
            Query::Objects(within, _) if is_unwatched(&within.kind) => {
                self.store.outside_scope(within)
            }
            _ => {
                self.read.lock().insert(query.trigger());
                self.store.read_for_health(&self.plugin, &self.key, query)
            }
        };
        known.or_else(|| self.fetched.lock().get(query).cloned()).unwrap_or_else(|| {
            self.missing.lock().insert(query.clone());
            Reading::pending()
        })
    }

    fn objection(&self, _: &str) -> Option<Objection> {
        None
    }

    fn endpoint(&self, name: &str) -> Option<Arc<HttpEndpoint>> {
        self.plugin.endpoint(name)
    }
}

impl Engine {
    /// What `plugin` says about `object`, which has its status. `None` while a source that it reads
    /// has no value yet.
    pub async fn call_health(
        &self,
        plugin: &Arc<Plugin>,
        object: &Object,
        question: &Question,
    ) -> Result<Option<Judgement>, Failure> {
        self.call_health_noting(plugin, object, question, &mut Reads::default()).await
    }

    pub(super) async fn call_health_noting(
        &self,
        plugin: &Arc<Plugin>,
        object: &Object,
        question: &Question,
        reads: &mut Reads,
    ) -> Result<Option<Judgement>, Failure> {
        let inputs = Arc::new(HealthInputs {
            store: Arc::clone(&self.store),
            plugin: Arc::clone(plugin),
            key: Arc::clone(object.key()),
            fetched: Mutex::default(),
            missing: Mutex::default(),
            read: Mutex::default(),
        });
        for _ in 0..MAX_ROUNDS {
            let (context, start) =
                (CallContext { now: self.now(), failed_attempts: 0 }, Instant::now());
            let result = plugin.health(object, question, inputs.clone(), context).await;
            self.metrics.call(plugin.name(), "health", start.elapsed());

            reads.triggers.extend(inputs.read.lock().drain());
            let missing = std::mem::take(&mut *inputs.missing.lock());
            if missing.is_empty() {
                return Ok(Some(result?));
            }
            let mut awaits_a_source = false;
            for query in missing {
                if let Query::Source(key) = &query {
                    self.sources.start(key);
                    awaits_a_source = true;
                } else {
                    reads.has_fetched = true;
                    let reading = self.fetch(plugin, &query).await?;
                    inputs.fetched.lock().insert(query, reading);
                }
            }
            if awaits_a_source {
                return Ok(None);
            }
        }
        Err(Failure::Rounds)
    }

    async fn fetch(&self, plugin: &Plugin, query: &Query) -> Result<Reading, ApiError> {
        let (within, labels) = match query {
            Query::Object(within, name) => return self.cluster.read(within, name).await,
            Query::Objects(within, labels) => (within, labels),
            Query::Tag(_) | Query::Source(_) => return Ok(Reading::pending()),
        };
        let resource = self.cluster.discover(&within.kind).await?;
        if let Some(reading) = within.wrong_scope(resource.namespaced) {
            return Ok(reading);
        }
        let reads = plugin.description.reading(&within.kind);
        let mut selector = reads.map(|reads| reads.selector.clone()).unwrap_or_default();
        selector.extend(
            labels
                .iter()
                .map(|(key, value)| kube_core::Expression::Equal(key.clone(), value.clone())),
        );
        let listed =
            self.cluster.newest(&resource, &within.namespace, &selector, MAX_LISTED).await?;
        Ok(Reading::list(&listed))
    }
}
