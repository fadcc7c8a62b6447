//! Decides which plugins should be live, and again whenever the plugins directory changes.
//!
//! Each pass looks at the whole directory and compares contents, so it makes no difference how a
//! file got there. A file that cannot be loaded leaves its previous version serving.

mod bundled;
mod directory;
mod slot;
mod verdicts;

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use futures::future::OptionFuture;
use tokio::sync::watch;

pub use self::{bundled::BUNDLED, directory::Directory};
use self::{
    directory::Files,
    slot::{Slot, Source, Workshop},
    verdicts::{Verdict, Verdicts},
};
use crate::{
    api::Platform,
    metrics::Metrics,
    plugin::{Plugin, Starts},
    sandbox::{Compiler, Sandbox},
};

/// How long to wait before trying again what may have failed by bad luck.
const RETRY_DELAY: Duration = Duration::from_secs(10);

/// Loads and reloads plugins.
pub struct Loader {
    workshop: Workshop,
    directory: Option<Directory>,
    /// By the name of the file, without its extension.
    files: BTreeMap<String, Slot>,
    bundled: HashMap<&'static str, Slot>,
    /// The file that each plugin name belongs to.
    owners: HashMap<Arc<str>, String>,
    live: Vec<Arc<Plugin>>,
    verdicts: Verdicts,
    metrics: Arc<Metrics>,
}

impl Loader {
    /// A loader for the bundled plugins and those in `directory`.
    pub fn new(
        sandbox: Arc<Sandbox>,
        compiler: Compiler,
        directory: Option<Directory>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            workshop: Workshop { sandbox, compiler },
            directory,
            files: BTreeMap::new(),
            bundled: HashMap::new(),
            owners: HashMap::new(),
            live: Vec::new(),
            verdicts: Verdicts::default(),
            metrics,
        }
    }

    /// Waits for a reason to load again: a change in the directory, or news of the platform.
    pub async fn changed(&mut self, platform: &mut watch::Receiver<Option<Platform>>) {
        let may_retry =
            self.files.values().chain(self.bundled.values()).any(Slot::deserves_a_retry);
        let directory = OptionFuture::from(self.directory.as_mut().map(Directory::changed));
        tokio::select! {
            Some(()) = directory => {}
            Ok(()) = platform.changed() => {}
            () = tokio::time::sleep(RETRY_DELAY), if may_retry => {}
            else => std::future::pending().await,
        }
    }

    /// Brings every file up to date, and returns the plugins that should be live on `platform`.
    /// One that has not changed is the same `Arc` as last time.
    pub async fn load(
        &mut self,
        platform: &mut watch::Receiver<Option<Platform>>,
    ) -> Vec<Arc<Plugin>> {
        let mut verdicts = Vec::new();
        let found = match &self.directory {
            Some(directory) => {
                directory.scan().await.map_err(|error| Verdict::fault(directory.path(), &error))
            }
            None => Ok(BTreeMap::new()),
        };
        let found = match found {
            Ok(found) => found,
            Err(fault) => return self.conclude(self.live.clone(), vec![fault]),
        };

        self.load_files(&found, &mut verdicts).await;
        let mut plugins = self.assign_names(&found, &mut verdicts);
        self.load_bundled(&found, &mut plugins, &mut verdicts).await;

        let platform = *platform.borrow_and_update();
        plugins.retain(|plugin| match why_off(plugin, platform) {
            Some(reason) => {
                verdicts.push(Verdict::Off { plugin: plugin.name().to_string(), reason });
                false
            }
            None => true,
        });
        self.conclude(plugins, verdicts)
    }

    async fn load_files(&mut self, found: &BTreeMap<String, Files>, verdicts: &mut Vec<Verdict>) {
        self.files.retain(|stem, _| found.get(stem).is_some_and(|files| files.component.is_some()));
        for (stem, files) in found {
            if let Some(path) = &files.component {
                let slot = self.files.entry(stem.clone()).or_default();
                slot.refresh(&self.workshop, Source::File(path), &files.configs).await;
                verdicts.extend(slot.verdict(stem));
            } else if BUNDLED.iter().all(|(name, _)| name != stem) {
                let cause =
                    "it configures nothing: no .wasm file and no bundled plugin has its name";
                verdicts.extend(files.configs.iter().map(|path| Verdict::fault(path, &cause)));
            }
        }
    }

    /// Of several files with one name, the one that had it keeps it. If none had, none gets it.
    fn assign_names(
        &mut self,
        found: &BTreeMap<String, Files>,
        verdicts: &mut Vec<Verdict>,
    ) -> Vec<Arc<Plugin>> {
        let mut claims: BTreeMap<&Arc<str>, Vec<(&String, &Arc<Plugin>)>> = BTreeMap::new();
        for (stem, plugin) in
            self.files.iter().filter_map(|(stem, slot)| Some((stem, slot.plugin()?)))
        {
            claims.entry(plugin.name()).or_default().push((stem, plugin));
        }
        let path = |stem: &String| {
            found.get(stem).and_then(|files| files.component.clone()).unwrap_or_default()
        };

        let (mut plugins, owners) = (Vec::new(), std::mem::take(&mut self.owners));
        for (name, claimants) in claims {
            let winner = claimants
                .iter()
                .find(|(stem, _)| claimants.len() == 1 || owners.get(name) == Some(stem));
            if let Some(&(stem, plugin)) = winner {
                self.owners.insert(Arc::clone(name), stem.clone());
                plugins.push(Arc::clone(plugin));
            }
            for pair in claimants.windows(2) {
                let (file, other): (PathBuf, PathBuf) = (path(pair[1].0), path(pair[0].0));
                let cause =
                    format!("it and {} are both the plugin {name}; remove one", other.display());
                verdicts.push(Verdict::fault(&file, &cause));
            }
        }
        plugins
    }

    async fn load_bundled(
        &mut self,
        found: &BTreeMap<String, Files>,
        plugins: &mut Vec<Arc<Plugin>>,
        verdicts: &mut Vec<Verdict>,
    ) {
        for &(name, wasm) in BUNDLED {
            if self.owners.contains_key(name) {
                self.bundled.remove(name);
                continue;
            }
            let configs = found.get(name).map_or(&[][..], |files| &files.configs);
            let slot = self.bundled.entry(name).or_default();
            slot.refresh(&self.workshop, Source::Bundled(name, wasm), configs).await;
            verdicts.extend(slot.verdict(name));
            plugins.extend(slot.plugin().cloned());
        }
    }

    fn conclude(&mut self, plugins: Vec<Arc<Plugin>>, verdicts: Vec<Verdict>) -> Vec<Arc<Plugin>> {
        self.verdicts.update(verdicts);
        self.metrics.plugin_faults(self.verdicts.faults());
        self.live.clone_from(&plugins);
        plugins
    }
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
