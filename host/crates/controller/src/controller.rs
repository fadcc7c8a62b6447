//! The controller's life cycle: start-up, leader election and shutdown.

use std::{convert::Infallible, sync::Arc, time::Duration};

use jiff::Timestamp;
use tagwire_core::{object::Key, queue::Queue};
use tagwire_engine::{
    Engine, Leadership, Workers,
    store::{Scope, Store, StoreSettings},
};
use tagwire_git::Git;
use tagwire_k8s::{
    Api, REQUEST_TIMEOUT,
    election::{Campaign, Election, LeaseLost},
};
use tagwire_metrics::Metrics;
use tagwire_oci::{
    registry::Registries,
    webhook::{Leader, Receiver, Relay},
};
use tagwire_plugin::PluginSet;
use tagwire_plugin_host::loader::Loader;
use tagwire_prepull::{NodePlatforms, Prepuller, PullSettings};
use tagwire_source::PollSettings;
use tokio::{
    runtime::Handle,
    time::{sleep, timeout},
};
use tokio_util::task::TaskTracker;

use crate::{
    Admin, Notifier, NotifyConfig,
    admin::Readiness,
    cluster::LiveCluster,
    groups::GroupWorker,
    inquiries::Responder,
    journal::LiveJournal,
    liveness::Liveness,
    plugins::PluginManager,
    puller::NodePuller,
    sources::LiveSources,
    spent_directives::Sweeper,
    watches::{WatchContext, Watches},
    write_back::GitWorker,
};

const LOG: &str = "tagwire::controller";

// Shutdown first drains the workers, and then gives each remaining stage `FINISH_TIME`. The next
// start finds any work that was left undone.
const DRAIN_TIME: Duration = Duration::from_secs(2);
const FINISH_TIME: Duration = Duration::from_secs(3);

/// The controller's settings, which come from the flags of `tagwire run`.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Which objects the store keeps, and how it reads them.
    pub store: StoreSettings,
    /// How objects are reconciled.
    pub engine: tagwire_engine::Settings,
    /// How many objects each plugin may reconcile at once.
    pub workers: usize,
    /// How often every object is reconciled even if nothing has changed; zero means never.
    pub resync: Duration,
    /// How long a watch's connection lasts before it reconnects.
    pub watch_timeout: Duration,
    /// How often sources are polled.
    pub polls: PollSettings,
    /// How images are pre-pulled onto nodes.
    pub pulls: PullSettings,
    /// Whether Normal Events are recorded, and not only Warnings.
    pub records_normal_events: bool,
    /// Who is told what, with no plugin.
    pub notifications: NotifyConfig,
}

/// The controller. It owns the state that its tasks share.
pub struct Controller {
    settings: Settings,
    api: Api,
    store: Arc<Store>,
    sources: Arc<LiveSources>,
    prepuller: Arc<Prepuller>,
    notifier: Arc<Notifier>,
    git: Arc<Git>,
    metrics: Arc<Metrics>,
    inquiries: Arc<Queue<Key>>,
    leadership: Leadership,
    readiness: Readiness,
}

impl Controller {
    /// Creates a controller. It watches nothing until [`Self::run`] is called.
    pub fn new(
        settings: Settings,
        api: Api,
        registries: Arc<Registries>,
        notifier: Notifier,
        git: Git,
        metrics: Arc<Metrics>,
    ) -> Self {
        let store = Store::new(settings.store.clone());
        let shard = settings.store.scope.name();
        Self {
            prepuller: Arc::new(Prepuller::new(
                &settings.pulls,
                &shard,
                api.clone(),
                Arc::clone(&registries),
            )),
            sources: Arc::new(LiveSources::new(settings.polls, Arc::clone(&store), registries)),
            notifier: Arc::new(notifier),
            git: Arc::new(git),
            inquiries: Queue::round_robin_by(|key| &key.namespace),
            leadership: Leadership::default(),
            readiness: Readiness::default(),
            settings,
            api,
            store,
            metrics,
        }
    }

    /// Returns the server for the health probes and the metrics. Call this on the runtime that runs
    /// the controller.
    pub fn admin(&self) -> Admin {
        Admin {
            liveness: Liveness::of(Handle::current()),
            scrape: Arc::default(),
            readiness: self.readiness.clone(),
            leadership: self.leadership.clone(),
            metrics: Arc::clone(&self.metrics),
            store: Arc::clone(&self.store),
            sources: Arc::clone(&self.sources),
            api: self.api.clone(),
        }
    }

    /// Returns the server for webhooks that carry `token`. A standby forwards them to the leader.
    pub fn webhook_receiver(
        &self,
        token: String,
        max_tags: usize,
        election: Option<Arc<Election>>,
    ) -> reqwest::Result<Receiver> {
        let (leadership, sources) = (self.leadership.clone(), Arc::clone(&self.sources));
        let relay = Relay::new(move || match &election {
            Some(election) if !leadership.is_leading() => {
                Leader::Elsewhere(election.leader_address())
            }
            _ => Leader::Here,
        })?;
        let on_push = Box::new(move |push: &_| sources.announce(push));
        Ok(Receiver { token, max_tags, on_push, relay, metrics: Arc::clone(&self.metrics) })
    }

    /// Runs until `stop` completes, and then finishes the work in progress. With an `election`, the
    /// controller acts only while it holds the Lease, and returns at once if it loses the Lease.
    pub async fn run(
        &self,
        loader: Loader,
        election: Option<Arc<Election>>,
        stop: impl Future<Output = ()>,
    ) -> Result<(), LeaseLost> {
        let journal = Arc::new(LiveJournal::start(
            &self.settings,
            &self.api,
            self.leadership.clone(),
            Arc::clone(&self.notifier),
            Arc::clone(&self.metrics),
        ));
        tokio::spawn(wake_followers(Arc::clone(&self.store), Arc::clone(&self.metrics)));

        // The watches keep running during the drain, so that the last reconciles do not read stale
        // inputs.
        let watches = Watches::new(self.watch_context());
        let plugins = PluginManager {
            watches: &watches,
            workers: Arc::new(self.workers(&journal)),
            tasks: TaskTracker::new(),
            readiness: &self.readiness,
        };
        let work = async {
            tokio::select! {
                never = plugins.keep_current(loader, self.api.clone()) => match never {},
                never = watches.follow_policies() => match never {},
                never = resync(&self.store, self.settings.resync) => match never {},
                () = stop => tracing::info!(target: LOG, "stopping"),
            }
            self.drain(&plugins.tasks, &journal).await;
        };
        let campaign = election.map(Campaign::start);
        tokio::select! {
            lost = self.lead(campaign.as_ref(), &watches, &plugins.workers, &journal) => return Err(lost),
            () = work => {}
        }
        if let Some(campaign) = campaign {
            campaign.resign().await;
        }
        Ok(())
    }

    fn watch_context(&self) -> WatchContext {
        WatchContext {
            api: self.api.clone(),
            store: Arc::clone(&self.store),
            scope: self.scope().clone(),
            inquiries: (!self.settings.engine.dry_run).then(|| Arc::clone(&self.inquiries)),
            timeout: self.settings.watch_timeout,
            metrics: Arc::clone(&self.metrics),
        }
    }

    fn workers(&self, journal: &Arc<LiveJournal>) -> Workers {
        let engine = Engine {
            settings: self.settings.engine,
            store: Arc::clone(&self.store),
            cluster: Arc::new(LiveCluster {
                api: self.api.clone(),
                scope: self.scope().clone(),
                nodes: NodePlatforms::new(self.api.clone()),
            }),
            sources: self.sources.clone(),
            puller: Arc::new(NodePuller(Arc::clone(&self.prepuller))),
            journal: journal.clone(),
            metrics: Arc::clone(&self.metrics),
        };
        Workers { engine, leadership: self.leadership.clone(), per_plugin: self.settings.workers }
    }

    async fn lead(
        &self,
        campaign: Option<&Campaign>,
        watches: &Watches,
        workers: &Arc<Workers>,
        journal: &Arc<LiveJournal>,
    ) -> LeaseLost {
        let Some(campaign) = campaign else {
            self.on_elected(workers, journal);
            return std::future::pending().await;
        };
        campaign.elected().await;
        // List everything again. A watch may have stalled, and the previous leader may have acted
        // on newer state than this replica has seen.
        watches.align(&self.store.require_relist());
        self.on_elected(workers, journal);
        campaign.lost().await
    }

    fn on_elected(&self, workers: &Arc<Workers>, journal: &Arc<LiveJournal>) {
        self.leadership.set_leading();
        self.store.resync();
        if !self.settings.engine.dry_run {
            tokio::spawn(remove_leftover_pods(Arc::clone(&self.prepuller), self.scope().watched()));
            let sweeper = Sweeper { api: self.api.clone(), store: Arc::clone(&self.store) };
            tokio::spawn(sweeper.run(self.settings.resync));
            let responder = Responder {
                api: self.api.clone(),
                store: Arc::clone(&self.store),
                scope: self.scope().clone(),
                readiness: self.readiness.clone(),
                turn: Arc::default(),
            };
            tokio::spawn(Arc::new(responder).answer_all(Arc::clone(&self.inquiries)));

            let (api, workers, shard) =
                (self.api.clone(), Arc::clone(workers), self.scope().name());
            let (store, git) = (Arc::clone(&self.store), Arc::clone(&self.git));
            let git = GitWorker::new(api.clone(), store, git, self.settings.polls.interval);
            let (readiness, journal) = (self.readiness.clone(), Arc::clone(journal));
            tokio::spawn(async move {
                // Until then, a plugin or a follower that is missing would look like one that is gone.
                readiness.wait().await;
                tokio::spawn(Arc::clone(&workers).watch_health());
                tokio::spawn(Arc::new(git).run());
                Arc::new(GroupWorker {
                    api,
                    workers,
                    journal,
                    shard,
                    leading_since: Timestamp::now(),
                })
                .run()
                .await;
            });
        }
    }

    async fn drain(&self, workers: &TaskTracker, journal: &LiveJournal) {
        self.readiness.set(false);
        self.store.close();
        workers.close();
        if timeout(DRAIN_TIME, workers.wait()).await.is_err() {
            // With no live plugins, each reconcile ends before its next operation.
            self.store.install(&PluginSet::default());
            _ = timeout(FINISH_TIME, workers.wait()).await;
        }
        _ = tokio::join!(journal.flush(FINISH_TIME), timeout(FINISH_TIME, self.prepuller.stop()));
    }

    fn scope(&self) -> &Scope {
        &self.settings.store.scope
    }
}

async fn wake_followers(store: Arc<Store>, metrics: Arc<Metrics>) {
    while let Some(woken) = store.wake_next_followers().await {
        metrics.wakeups(woken);
    }
}

/// Reconciles every follower once per `period`. This retries permanent failures, and keeps their
/// Events from expiring.
async fn resync(store: &Store, period: Duration) -> Infallible {
    while !period.is_zero() {
        sleep(period).await;
        store.resync();
    }
    std::future::pending().await
}

async fn remove_leftover_pods(prepuller: Arc<Prepuller>, namespaces: Vec<String>) {
    prepuller.remove_leftovers(&namespaces).await;
    // If the previous leader was killed, its last request to create a pod may still have been in
    // flight.
    sleep(REQUEST_TIMEOUT).await;
    prepuller.remove_leftovers(&namespaces).await;
}
