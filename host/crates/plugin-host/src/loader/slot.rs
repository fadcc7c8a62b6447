//! The load state of one component and its `NAME.yaml`, which is kept across reloads.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use bytesize::ByteSize;
use tagwire_core::Digest;
use tagwire_plugin::{
    CallError, Config, Exceeded, LoadStatus, Loading, Origin, Plugin, StartError,
};
use tokio::time::Instant;

use super::{
    LoaderContext, RETRY_DELAY,
    directory::{self, Files},
    load::{Component, Load, Version},
    remote::Remote,
};
use crate::{BundledPlugin, sandbox::CompileError};

const MAX_CONFIG_SIZE: ByteSize = ByteSize::mib(4);

#[derive(Clone, Copy)]
enum Location<'a> {
    File(&'a Path),
    Bundled(&'static BundledPlugin),
}

#[derive(Default)]
pub(super) struct Slot {
    /// The last version that loaded.
    plugin: Option<Arc<Plugin>>,
    /// The scan that started the load with which `plugin` got its present name.
    named_in_scan: u64,
    load: Option<Load>,
    /// The last configuration that could be read.
    config: Config,
    /// Whether any configuration could be read yet.
    was_configured: bool,
    /// Whether `config` matches what is on disk now.
    is_configured: bool,
    remote: Option<Remote>,
    /// Whether `remote` was waiting for its first answer when this scan reached it. The answer can
    /// come at any moment, and a gate must not count as neither loading nor loaded.
    is_fetching: bool,
    refusal: Option<LoadStatus>,
    failure: Option<Failure>,
}

/// The last load, if it failed.
struct Failure {
    version: Version,
    /// `None` if a retry cannot fix it.
    retry_at: Option<Instant>,
}

impl Slot {
    pub(super) fn plugin(&self) -> Option<&Arc<Plugin>> {
        self.plugin.as_ref()
    }

    pub(super) fn named_in_scan(&self) -> u64 {
        self.named_in_scan
    }

    pub(super) fn should_retry(&self) -> bool {
        self.load.is_none() && self.failure.as_ref().is_some_and(|last| last.retry_at.is_some())
    }

    /// Whether it is waiting for a compiler or for its first download.
    pub(super) fn is_busy(&self) -> bool {
        self.load.as_ref().is_some_and(Load::is_running)
            || self.remote.as_ref().is_some_and(Remote::is_fetching)
    }

    /// What is on its way, while `previous` is live. A retry does not count, or else a plugin that
    /// keeps failing would keep holding updates.
    pub(super) fn loading(&self, name: &str, previous: Option<&Arc<Plugin>>) -> Option<Loading> {
        let (stage, may_be_a_gate) = match &self.load {
            Some(load) if self.failure.is_none() => ("compiling", load.may_be_a_gate),
            _ if self.is_fetching => ("fetching", true),
            _ => return None,
        };
        let (name, config) = (name.to_owned(), self.config.clone());
        Some(Loading { name, stage, config, may_be_a_gate, previous: previous.cloned() })
    }

    /// The configuration, if it marks the plugin as required and does not disable it. A file that
    /// has never parsed may say that, and so counts as required in every namespace.
    pub(super) fn requirement(&self) -> Option<&Config> {
        let is_required = !self.was_configured || (self.config.required && !self.is_disabled());
        is_required.then_some(&self.config)
    }

    /// The reasons why the version on disk, or in the registry, is not running.
    pub(super) fn statuses(
        &self,
        name: &str,
        files: &Files,
    ) -> impl Iterator<Item = LoadStatus> + use<> {
        let disabled = || LoadStatus::Off {
            plugin: name.to_owned(),
            reason: "its .yaml file disables it".into(),
        };
        let unfetched = self.remote.as_ref().and_then(Remote::error);
        let unfetched = unfetched.map(|cause| LoadStatus::refused(files.config_or(name), &cause));
        self.refusal
            .clone()
            .or_else(|| self.is_disabled().then(disabled))
            .into_iter()
            .chain(unfetched)
    }

    /// Takes the result of a finished load, and reads the configuration. Call this before
    /// [`Self::refresh`] or [`Self::refresh_bundled`].
    pub(super) async fn configure(&mut self, files: &Files) {
        self.finish_load();
        let read = self.read_config(&files.configs).await;
        self.is_configured = read.is_ok();
        match read {
            Ok(config) => (self.config, self.was_configured) = (config, true),
            Err(refusal) => (self.refusal, self.failure) = (Some(refusal), None),
        }
    }

    /// Starts or stops polling a registry, to match the configuration's `source`.
    pub(super) fn follow_source(&mut self, context: &LoaderContext) {
        let config = &self.config;
        match config.source.as_ref().filter(|_| !self.is_disabled()) {
            Some(image) if self.remote.as_ref().is_some_and(|own| own.is_for(image, config)) => {}
            Some(image) => self.remote = Some(Remote::follow(context, image, config)),
            None => self.remote = None,
        }
        self.is_fetching = self.remote.as_ref().is_some_and(Remote::is_fetching);
    }

    /// Loads the component for `stem`: its `.wasm` file, or the cached copy of its `source`.
    pub(super) async fn refresh(&mut self, context: &LoaderContext, stem: &str, files: &Files) {
        let config_file = files.config_or(stem);
        match (&files.component, &self.remote) {
            (Some(path), None) => self.refresh_from(context, Location::File(path), path).await,
            (None, Some(_)) if self.is_fetching => {
                self.load = None;
                self.expect_new_version();
            }
            (None, Some(remote)) => match remote.copy() {
                Some(copy) => self.refresh_from(context, Location::File(&copy), config_file).await,
                None => self.keep_previous(None),
            },
            (Some(path), Some(_)) => {
                let cause =
                    format!("it has a `source`, and {} is there too; remove one", path.display());
                self.keep_previous(Some(LoadStatus::refused(config_file, &cause)));
            }
            (None, None) => {
                let cause = "it configures nothing: it has no `source`, and no .wasm file and no \
                             bundled plugin has its name";
                let is_expected = self.is_disabled() || context.bundled.get(stem).is_some();
                self.plugin = None;
                self.keep_previous(
                    (!is_expected).then(|| LoadStatus::refused(config_file, &cause)),
                );
            }
        }
    }

    pub(super) async fn refresh_bundled(
        &mut self,
        context: &LoaderContext,
        plugin: &'static BundledPlugin,
        files: &Files,
    ) {
        self.refresh_from(context, Location::Bundled(plugin), files.config_or(plugin.name)).await;
    }

    async fn refresh_from(
        &mut self,
        context: &LoaderContext,
        location: Location<'_>,
        reported_file: &Path,
    ) {
        if !self.is_configured {
            return;
        }
        if self.is_disabled() {
            (self.plugin, self.load, self.refusal, self.failure) = (None, None, None, None);
            return;
        }
        match self.read_component(location).await {
            Ok(component) => self.load(context, component, reported_file),
            Err(cause) => self.keep_previous(Some(LoadStatus::refused(reported_file, &cause))),
        }
    }

    /// Records `refusal` and keeps the previous version, when there is no component to load.
    fn keep_previous(&mut self, refusal: Option<LoadStatus>) {
        if self.is_configured {
            (self.load, self.refusal, self.failure) = (None, refusal, None);
            self.permit_previous(self.config.clone());
        }
    }

    fn is_disabled(&self) -> bool {
        self.config.enabled == Some(false)
    }

    async fn read_config(&self, configs: &[PathBuf]) -> Result<Config, LoadStatus> {
        let path = match configs {
            [] => return Ok(Config::default()),
            [path] => path,
            [path, other, ..] => {
                return Err(LoadStatus::refused(
                    path,
                    &format!("{} is there too; remove one", other.display()),
                ));
            }
        };
        let config = match directory::read(path, MAX_CONFIG_SIZE).await {
            // An empty file is most likely still being written. Accepting it would lift every
            // restriction.
            Ok(Some(bytes)) if bytes.is_empty() && self.config != Config::default() => {
                Err("it is empty; delete it to go back to the defaults".to_owned())
            }
            Ok(Some(bytes)) => Config::parse(&bytes),
            Ok(None) => Err(format!("it is larger than {MAX_CONFIG_SIZE}")),
            Err(error) => Err(error.to_string()),
        };
        config.map_err(|cause| LoadStatus::refused(path, &cause))
    }

    async fn read_component(&self, location: Location<'_>) -> anyhow::Result<Component> {
        let limit = self.config.limits.file_size;
        Ok(match location {
            Location::Bundled(plugin) => (plugin.wasm.into(), plugin.digest, Origin::Bundled),
            Location::File(path) => {
                let wasm = directory::read(path, limit).await?.ok_or(Exceeded::FileSize(limit))?;
                let digest = Digest::of(&wasm);
                (wasm.into(), digest, Origin::Directory)
            }
        })
    }

    /// Starts to load `component`, unless that version is live, is loading or has failed.
    fn load(&mut self, context: &LoaderContext, component: Component, file: &Path) {
        let version = Version { digest: component.1, config: self.config.clone() };
        self.load.take_if(|load| load.version != version);

        // A change of permissions alone needs no load.
        let current = self.plugin.as_ref().filter(|plugin| plugin.digest == version.digest);
        let permitted =
            current.and_then(|plugin| plugin.with_permissions(self.config.clone()).ok());
        if permitted.is_some_and(|plugin| plugin.config == self.config) {
            return self.keep_previous(None);
        }

        let is_due =
            if let Some(last) = self.failure.as_ref().filter(|last| last.version == version) {
                let is_due = last.retry_at.is_some_and(|time| time <= Instant::now());
                self.permit_previous(self.config.clone());
                is_due
            } else {
                self.expect_new_version();
                true
            };
        if is_due && self.load.is_none() {
            self.load = Some(Load::start(context, component, version, file.to_owned()));
        }
    }

    fn finish_load(&mut self) {
        let Some(result) = self.load.as_mut().and_then(Load::take_result) else { return };
        let Some(Load { version, file, scan, .. }) = self.load.take() else { return };
        match result {
            Ok(plugin) => {
                if self.plugin.as_ref().is_none_or(|previous| previous.name() != plugin.name()) {
                    self.named_in_scan = scan;
                }
                (self.plugin, self.refusal, self.failure) = (Some(Arc::new(plugin)), None, None);
            }
            Err(error) => {
                let retry_at = is_transient(&error).then(|| Instant::now() + RETRY_DELAY);
                self.failure = Some(Failure { version, retry_at });
                self.refusal = Some(LoadStatus::refused(&file, &error));
            }
        }
    }

    /// Until the new version is ready, the previous one loses what the configuration withdraws, and
    /// gains no namespace, where it would act on its old settings.
    fn expect_new_version(&mut self) {
        if self.is_configured {
            (self.refusal, self.failure) = (None, None);
        }
        if let Some(previous) = &self.plugin {
            self.permit_previous(previous.config.narrowed_to(&self.config));
        }
    }

    /// The previous version keeps serving with the permissions of `config`, if those are enough.
    fn permit_previous(&mut self, config: Config) {
        self.plugin = self.plugin.take().and_then(|previous| {
            let permitted = previous.with_permissions(config).ok()?;
            Some(if permitted.config == previous.config { previous } else { Arc::new(permitted) })
        });
    }
}

/// Whether a retry may succeed. On an overloaded machine, a working plugin can miss its deadline,
/// and the compiler can fail to start.
fn is_transient(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(CompileError::Compiler(_)))
        || matches!(
            error.downcast_ref(),
            Some(StartError::Describe(CallError::Limit(Exceeded::Time(_))))
        )
}
