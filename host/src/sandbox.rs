//! Runs components, each call in a fresh instance and within its limits.
//!
//! A guest reaches nothing but the functions of the WIT, and those only read inputs and collect a
//! plan. Since no instance outlives its call, nothing passes from one object's call to another's.

mod bindings;
mod cache;
mod call;
mod compiler;
mod engine;
mod guest;
mod imports;
mod limits;
mod output;
mod ticker;

use std::sync::Arc;

use tokio::sync::Semaphore;
use wasmtime::{
    Engine,
    component::{Component, HasSelf, Linker},
};

pub use self::{
    cache::Cache,
    call::{Circumstances, Collected},
    compiler::{CompileError, Compiler, Digest, compile},
    guest::{CallError, Guest},
    limits::{Exceeded, Limits},
};
use self::{call::Call, ticker::Ticker};

/// The version of the WIT package that this host implements.
pub const WIT_VERSION: &str = "1.0.0";

/// The engine and everything else that all plugins share.
pub struct Sandbox {
    engine: Engine,
    linker: Linker<Call>,
    ticker: Ticker,
    /// One for each instance that the pool has room for. A full pool would fail a blameless call.
    slots: Arc<Semaphore>,
}

/// A component that is not a plugin for this host.
#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    /// It lacks the export.
    #[error("it is a component but not a plugin: it does not export tagwire:plugin/reactor")]
    NotAPlugin,
    /// It is on another major version.
    #[error("it was built for WIT version {0}, and this host implements {WIT_VERSION}; rebuild it")]
    Version(String),
    /// It needs an import that the host lacks, or has another type for.
    #[error("it does not fit WIT version {WIT_VERSION}, which this host implements: {0:#}")]
    Link(wasmtime::Error),
}

impl Sandbox {
    /// Sets up the engine.
    pub fn new() -> anyhow::Result<Arc<Self>> {
        let engine = engine::for_running()?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        bindings::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |call| call)?;
        let ticker = Ticker::start(engine.clone())?;
        Ok(Arc::new(Self {
            engine,
            linker,
            ticker,
            slots: Arc::new(Semaphore::new(engine::SLOTS as usize)),
        }))
    }

    /// Resolves a component's imports, so that a call has only to claim a slot.
    pub fn prepare(
        self: &Arc<Self>,
        component: &Component,
        settings: &serde_json::Value,
        limits: Limits,
    ) -> Result<Guest, Unfit> {
        let interface = component.component_type();
        let version = interface
            .exports(&self.engine)
            .find_map(|(name, _)| name.strip_prefix("tagwire:plugin/reactor@"))
            .ok_or(Unfit::NotAPlugin)?;
        if version.split('.').next() != WIT_VERSION.split('.').next() {
            return Err(Unfit::Version(version.to_owned()));
        }
        let prepared = self.linker.instantiate_pre(component).and_then(bindings::PluginPre::new);
        Ok(Guest::new(Arc::clone(self), prepared.map_err(Unfit::Link)?, settings, limits))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_version_is_the_one_in_the_wit() {
        let package = format!("\npackage tagwire:plugin@{};", super::WIT_VERSION);
        assert!(include_str!("../../wit/plugin.wit").contains(&package));
    }
}
