//! One component and its `NAME.yaml`, through all their versions.

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytesize::ByteSize;

use super::{directory, verdicts::Verdict};
use crate::{
    plugin::{Config, Origin, Plugin, StartError},
    sandbox::{CallError, CompileError, Compiler, Digest, Exceeded, Sandbox},
};

const MAX_CONFIG_SIZE: ByteSize = ByteSize::mib(4);

/// What turns bytes into a plugin.
pub struct Workshop {
    pub sandbox: Arc<Sandbox>,
    pub compiler: Compiler,
}

#[derive(Clone, Copy)]
pub enum Source<'a> {
    File(&'a Path),
    Bundled(&'static str, &'static [u8]),
}

#[derive(Default)]
pub struct Slot {
    /// The last version that loaded.
    plugin: Option<Arc<Plugin>>,
    /// The last configuration that could be read.
    config: Config,
    fault: Option<Verdict>,
    /// What the fault is certain to repeat for. Without this, it may have been bad luck.
    hopeless: Option<(Digest, Config)>,
    is_unlucky: bool,
}

impl Slot {
    pub fn plugin(&self) -> Option<&Arc<Plugin>> {
        self.plugin.as_ref()
    }

    pub fn deserves_a_retry(&self) -> bool {
        self.is_unlucky
    }

    /// Why what is on disk is not what is running.
    pub fn verdict(&self, name: &str) -> Option<Verdict> {
        let disabled = || Verdict::Off {
            plugin: name.to_owned(),
            reason: "its .yaml file disables it".into(),
        };
        self.fault.clone().or_else(|| (self.config.enabled == Some(false)).then(disabled))
    }

    pub async fn refresh(&mut self, workshop: &Workshop, source: Source<'_>, configs: &[PathBuf]) {
        self.is_unlucky = false;
        match self.read_config(configs).await {
            Ok(config) => self.config = config,
            Err(fault) => {
                (self.fault, self.hopeless) = (Some(fault), None);
                return;
            }
        }
        if self.config.enabled == Some(false) {
            (self.plugin, self.fault, self.hopeless) = (None, None, None);
        } else if let Err(cause) = self.load(workshop, source).await {
            let file = match source {
                Source::File(path) => path,
                Source::Bundled(name, _) => {
                    configs.first().map_or(Path::new(name), PathBuf::as_path)
                }
            };
            self.fault = Some(Verdict::fault(file, &cause));
            self.restrict_survivor();
        }
    }

    async fn read_config(&self, configs: &[PathBuf]) -> Result<Config, Verdict> {
        let path = match configs {
            [] => return Ok(Config::default()),
            [path] => path,
            [path, other, ..] => {
                return Err(Verdict::fault(
                    path,
                    &format!("{} is there too; remove one", other.display()),
                ));
            }
        };
        let config = match directory::read(path, MAX_CONFIG_SIZE).await {
            // Most likely it is being written. Taking it at its word would lift every restriction.
            Ok(Some(bytes)) if bytes.is_empty() && self.config != Config::default() => {
                Err("it is empty; delete it to go back to the defaults".to_owned())
            }
            Ok(Some(bytes)) => Config::parse(&bytes),
            Ok(None) => Err(format!("it is larger than {MAX_CONFIG_SIZE}")),
            Err(error) => Err(error.to_string()),
        };
        config.map_err(|cause| Verdict::fault(path, &cause))
    }

    async fn load(&mut self, workshop: &Workshop, source: Source<'_>) -> anyhow::Result<()> {
        let hopeless = self.hopeless.take();
        // Read once, so that the bytes that are hashed are the bytes that are compiled.
        let (wasm, origin) = match source {
            Source::Bundled(_, wasm) => (Cow::Borrowed(wasm), Origin::Bundled),
            Source::File(path) => {
                let limit = self.config.limits.file_size;
                (
                    directory::read(path, limit).await?.ok_or(Exceeded::FileSize(limit))?.into(),
                    Origin::Directory,
                )
            }
        };
        let attempt = (Digest::of(&wasm), self.config.clone());
        if self
            .plugin
            .as_ref()
            .is_some_and(|plugin| plugin.digest == attempt.0 && plugin.config == attempt.1)
        {
            self.fault = None;
            return Ok(());
        }
        if hopeless.as_ref() == Some(&attempt) {
            self.hopeless = hopeless;
            return Ok(());
        }

        let started = async {
            let component =
                workshop.compiler.component(&workshop.sandbox, &wasm, attempt.0).await?;
            anyhow::Ok(
                Plugin::start(&workshop.sandbox, &component, attempt.0, origin, attempt.1.clone())
                    .await?,
            )
        };
        match started.await {
            Ok(plugin) => {
                (self.plugin, self.fault) = (Some(Arc::new(plugin)), None);
                Ok(())
            }
            Err(error) => {
                self.is_unlucky = may_be_bad_luck(&error);
                self.hopeless = (!self.is_unlucky).then_some(attempt);
                Err(error)
            }
        }
    }

    /// The previous version keeps serving, but a withdrawn grant or namespace applies to it too.
    fn restrict_survivor(&mut self) {
        self.plugin = self.plugin.take().and_then(|survivor| {
            let restricted = survivor.permitted_by(self.config.clone()).ok()?;
            Some(if restricted.config == survivor.config { survivor } else { Arc::new(restricted) })
        });
    }
}

/// A starved machine can make a sound plugin miss its deadline, or fail to start the compiler.
fn may_be_bad_luck(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(CompileError::Compiler(_)))
        || matches!(
            error.downcast_ref(),
            Some(StartError::Describe(CallError::Limit(Exceeded::Time(_))))
        )
}
