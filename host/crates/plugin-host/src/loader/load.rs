//! One attempt to compile and start a component. It runs in a task of its own, so that no plugin
//! waits for another.

use std::{borrow::Cow, path::PathBuf, sync::Arc};

use anyhow::anyhow;
use tagwire_core::Digest;
use tagwire_plugin::{Config, Origin, Plugin};
use tokio::sync::oneshot::{self, error::TryRecvError};
use tokio_util::task::AbortOnDropHandle;

use super::LoaderContext;

/// A component's bytes. They are read once, so that what is hashed is what is compiled.
pub(super) type Component = (Cow<'static, [u8]>, Digest, Origin);

/// A component under a configuration.
#[derive(Clone, PartialEq)]
pub(super) struct Version {
    pub digest: Digest,
    pub config: Config,
}

/// Dropping it cancels the attempt, and kills its compiler.
pub(super) struct Load {
    pub version: Version,
    /// The file to name if it fails.
    pub file: PathBuf,
    /// The loader's scan that has started it.
    pub scan: u64,
    /// False for a bundled plugin, and if an earlier load of this version found no gate.
    pub may_be_a_gate: bool,
    result: oneshot::Receiver<anyhow::Result<Plugin>>,
    _task: AbortOnDropHandle<()>,
}

impl Load {
    pub(super) fn start(
        context: &LoaderContext,
        (wasm, digest, origin): Component,
        version: Version,
        file: PathBuf,
    ) -> Self {
        let (starter, progress) = (Arc::clone(&context.starter), context.progress.clone());
        let (config, (sender, result)) = (version.config.clone(), oneshot::channel());

        // A description depends on the component and its settings, and on nothing else.
        let settings = Digest::of(config.settings.to_string().as_bytes());
        let mark = format!("{}-{settings}.no-gate", version.digest);
        let may_be_a_gate = origin != Origin::Bundled
            && !context.cache.as_ref().is_some_and(|cache| cache.has_mark(&mark));
        let cache = context.cache.clone().filter(|_| may_be_a_gate);

        let task = tokio::spawn(async move {
            let outcome = starter.compile_and_start((&wasm, digest), origin, config).await;
            if let (Ok(plugin), Some(cache)) = (&outcome, cache)
                && plugin.description.gates.is_empty()
            {
                cache.set_mark(&mark);
            }
            _ = sender.send(outcome);
            progress.send_replace(());
        });
        let (scan, task) = (context.scan, AbortOnDropHandle::new(task));
        Self { version, file, scan, may_be_a_gate, result, _task: task }
    }

    pub(super) fn is_running(&self) -> bool {
        self.result.is_empty()
    }

    pub(super) fn take_result(&mut self) -> Option<anyhow::Result<Plugin>> {
        match self.result.try_recv() {
            Ok(result) => Some(result),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Closed) => Some(Err(anyhow!("loading it was cancelled"))),
        }
    }
}
