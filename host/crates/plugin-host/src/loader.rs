//! Decides which plugins should run, at startup and whenever the plugins directory changes.
//!
//! Each pass scans the whole directory and compares contents, so it does not matter how a file was
//! written. A scan only starts loads, and a later one takes their results. While a file is loading,
//! or if it cannot be loaded, its previous version keeps running.

mod directory;
mod load;
mod load_log;
mod names;
mod remote;
mod slot;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use futures::future::OptionFuture;
use tagwire_core::{Digest, Platform};
use tagwire_metrics::Metrics;
use tagwire_plugin::{Config, LoadStatus, Loading, Origin, Plugin, PluginSet, Starts};
use tokio::{sync::watch, time::timeout};

pub use self::{directory::Directory, remote::Fetcher};
use self::{directory::Files, load_log::LoadLog, slot::Slot};
use crate::{
    Bundled, PluginFactory,
    sandbox::{Cache, Effort},
};

/// How long to wait before retrying a load whose failure may be temporary.
const RETRY_DELAY: Duration = Duration::from_secs(10);

/// How many times one update waits for loads: for downloads, for their compilers, and for the bundled
/// plugins that they did not replace.
const ROUNDS: usize = 3;

/// Loads and reloads plugins.
pub struct Loader {
    context: LoaderContext,
    directory: Option<Directory>,
    /// By the name of the file, without its extension.
    files: BTreeMap<String, Slot>,
    bundled: HashMap<&'static str, Slot>,
    progress: watch::Receiver<()>,
    live: PluginSet,
    log: LoadLog,
    metrics: Arc<Metrics>,
}

/// What the slots of all plugins share.
struct LoaderContext {
    starter: Arc<dyn StartPlugin>,
    bundled: Bundled,
    /// The disk cache for fetched components, and for what is known about descriptions.
    cache: Option<Cache>,
    fetcher: Fetcher,
    /// Signalled when a load ends, and when a fetch from a registry has a new result.
    progress: watch::Sender<()>,
    /// The number of the current scan.
    scan: u64,
}

/// Turns a component's bytes into a plugin. The loader's tests do so without a compiler.
#[async_trait]
trait StartPlugin: Send + Sync {
    async fn compile_and_start(
        &self,
        component: (&[u8], Digest),
        origin: Origin,
        config: Config,
    ) -> anyhow::Result<Plugin>;
}

#[async_trait]
impl StartPlugin for PluginFactory {
    async fn compile_and_start(
        &self,
        component: (&[u8], Digest),
        origin: Origin,
        config: Config,
    ) -> anyhow::Result<Plugin> {
        self.start(&self.compile_with(component, origin, Effort::Full).await?, config).await
    }
}

impl Loader {
    /// A loader for the bundled plugins and those in `directory`.
    pub fn new(
        factory: PluginFactory,
        fetcher: Fetcher,
        directory: Option<Directory>,
        metrics: Arc<Metrics>,
    ) -> Self {
        let (bundled, cache) = (factory.bundled, factory.compiler.cache.clone());
        let context = LoaderContext {
            starter: Arc::new(factory),
            bundled,
            cache,
            fetcher,
            progress: watch::Sender::default(),
            scan: 0,
        };
        Self::with_context(context, directory, metrics)
    }

    fn with_context(
        context: LoaderContext,
        directory: Option<Directory>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            progress: context.progress.subscribe(),
            context,
            directory,
            files: BTreeMap::new(),
            bundled: HashMap::new(),
            live: PluginSet::default(),
            log: LoadLog::default(),
            metrics,
        }
    }

    /// Waits until the plugins should be loaded again: the directory or the platform has changed, a
    /// load has ended, a fetch from a registry has a new result, or a retry is due.
    pub async fn changed(&mut self, platform: &mut watch::Receiver<Option<Platform>>) {
        let may_retry = self.slots().any(Slot::should_retry);
        let directory = OptionFuture::from(self.directory.as_mut().map(Directory::changed));
        tokio::select! {
            Some(()) = directory => {}
            Ok(()) = platform.changed() => {}
            Ok(()) = self.progress.changed() => {}
            () = tokio::time::sleep(RETRY_DELAY), if may_retry => {}
        }
    }

    /// Waits for every file to load or fail, and returns the plugins that should be live on
    /// `platform`.
    pub async fn load(&mut self, platform: Option<Platform>) -> PluginSet {
        self.update(platform, Duration::MAX).await
    }

    /// Like [`Self::load`], but stops waiting once no load has ended for `patience`. The others go
    /// on, and [`Self::changed`] tells when they end. A plugin that has not changed is the same `Arc`
    /// as last time.
    pub async fn update(&mut self, platform: Option<Platform>, patience: Duration) -> PluginSet {
        let mut plugin_set = self.scan(platform).await;
        for _ in 0..ROUNDS {
            if plugin_set.loading.is_empty() {
                break;
            }
            let have_all_ended = self.wait_for_loads(patience).await;
            plugin_set = self.scan(platform).await;
            if !have_all_ended {
                break;
            }
        }
        self.publish(plugin_set)
    }

    async fn wait_for_loads(&mut self, patience: Duration) -> bool {
        while self.slots().any(Slot::is_busy) {
            if timeout(patience, self.progress.changed()).await.is_err() {
                return false;
            }
        }
        true
    }

    fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.files.values().chain(self.bundled.values())
    }

    async fn scan(&mut self, platform: Option<Platform>) -> PluginSet {
        self.progress.mark_unchanged();
        self.context.scan += 1;
        let mut statuses = Vec::new();
        let found = match &self.directory {
            Some(directory) => directory
                .scan()
                .await
                .map_err(|error| LoadStatus::refused(directory.path(), &error)),
            None => Ok(BTreeMap::new()),
        };
        let found = match found {
            Ok(found) => found,
            Err(refused) => {
                return PluginSet { not_loaded: vec![refused], ..self.live.clone() };
            }
        };

        self.load_files(&found, &mut statuses).await;
        let mut plugins = names::assign(&self.files, &found, &mut statuses);
        self.load_bundled(&found, &mut plugins, &mut statuses).await;

        plugins.retain(|plugin| match why_off(plugin, platform) {
            Some(reason) => {
                statuses.push(LoadStatus::Off { plugin: plugin.name().to_string(), reason });
                false
            }
            None => true,
        });
        let loading = self.loading(&plugins);
        let mut missing = self.missing(&plugins);
        missing.retain(|(name, _)| loading.iter().all(|loading| loading.name != *name));
        PluginSet { plugins, missing, loading, not_loaded: statuses }
    }

    fn loading(&self, live: &[Arc<Plugin>]) -> Vec<Loading> {
        let files = self.files.iter().map(|(stem, slot)| (stem.as_str(), slot));
        let slots = files.chain(self.bundled.iter().map(|(name, slot)| (*name, slot)));
        slots
            .filter_map(|(name, slot)| slot.loading(name, live_version(name, slot, live)))
            .collect()
    }

    fn missing(&self, live: &[Arc<Plugin>]) -> Vec<(String, Config)> {
        let absent =
            self.files.iter().filter(|(stem, slot)| live_version(stem, slot, live).is_none());
        absent
            .filter_map(|(stem, slot)| Some((stem.clone(), slot.requirement()?.clone())))
            .collect()
    }

    async fn load_files(
        &mut self,
        found: &BTreeMap<String, Files>,
        statuses: &mut Vec<LoadStatus>,
    ) {
        self.files.retain(|stem, _| found.contains_key(stem));
        for (stem, files) in found {
            let slot = self.files.entry(stem.clone()).or_default();
            slot.configure(files).await;
            slot.follow_source(&self.context);
            slot.refresh(&self.context, stem, files).await;
            statuses.extend(slot.statuses(stem, files));
        }
    }

    async fn load_bundled(
        &mut self,
        found: &BTreeMap<String, Files>,
        plugins: &mut Vec<Arc<Plugin>>,
        statuses: &mut Vec<LoadStatus>,
    ) {
        for plugin in self.context.bundled.0 {
            let name = plugin.name;
            // A file of this name is most likely its replacement, so it does not start meanwhile.
            let is_awaited = !self.bundled.contains_key(name)
                && self.files.get(name).is_some_and(|slot| slot.loading(name, None).is_some());
            if is_awaited || plugins.iter().any(|plugin| **plugin.name() == *name) {
                self.bundled.remove(name);
                continue;
            }
            let none = Files::default();
            let (files, slot) =
                (found.get(name).unwrap_or(&none), self.bundled.entry(name).or_default());
            slot.configure(files).await;
            slot.refresh_bundled(&self.context, plugin, files).await;
            statuses.extend(slot.statuses(name, files));
            plugins.extend(slot.plugin().cloned());
        }
    }

    fn publish(&mut self, mut plugin_set: PluginSet) -> PluginSet {
        self.log.log_what_is_new(&mut plugin_set.not_loaded);
        self.log.log_progress(&plugin_set.loading);
        self.metrics.plugin_faults(plugin_set.refused_files().len());
        self.live.clone_from(&plugin_set);
        plugin_set
    }
}

/// The slot's own plugin if that is live. If it has none, the live plugin that has its file's name.
fn live_version<'a>(stem: &str, slot: &Slot, live: &'a [Arc<Plugin>]) -> Option<&'a Arc<Plugin>> {
    live.iter().find(|plugin| match slot.plugin() {
        Some(own) => Arc::ptr_eq(plugin, own),
        None => **plugin.name() == *stem,
    })
}

fn why_off(plugin: &Plugin, platform: Option<Platform>) -> Option<String> {
    let on_openshift = match platform {
        Some(Platform::Kubernetes) => None,
        Some(Platform::OpenShift) => Some("OpenShift's own controller does its job"),
        None => Some("the API server has not said whether this is OpenShift"),
    };
    let unless_enabled = |reason: Option<&str>| {
        let reason = reason.filter(|_| plugin.config.enabled != Some(true))?;
        Some(format!("{reason}; `enabled: true` in its .yaml file starts it"))
    };
    plugin.description.off_because.clone().or_else(|| match plugin.description.starts {
        Starts::Always => None,
        Starts::UnlessOpenshift => unless_enabled(on_openshift),
        Starts::NeverOnOpenshift => on_openshift.map(str::to_owned),
        Starts::WhenEnabled => unless_enabled(Some("it runs only on request")),
    })
}

#[cfg(test)]
mod tests;
