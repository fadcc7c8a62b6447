//! Runs components within their limits.
//!
//! A guest can call only the functions of the WIT, which read inputs and collect a plan, and a WASI
//! with no files or network. Each call has a fresh instance, unless the plugin asks to reuse them. Even
//! then, no instance sees the objects of two namespaces.

mod bindings;
mod budget;
mod cache;
mod call;
mod checksum;
mod code_settings;
mod compiler;
mod compiler_slots;
mod engine;
mod guest;
mod imports;
mod instance;
mod output;
mod slots;
mod ticker;
mod trace;

use std::sync::Arc;

use parking_lot::Mutex;
use tagwire_plugin::{Guest, Limits};
use wasmtime::{
    Engine,
    component::{Component, HasSelf, Linker},
};

pub use self::{
    cache::Cache,
    compiler::{CompileError, Compiler, Precompiled, compile},
    engine::Effort,
    trace::{Trace, Traced},
};
use self::{
    call::Call,
    guest::SandboxedGuest,
    instance::{Instance, Prepared},
    slots::Slots,
    ticker::Ticker,
};

/// The version of the WIT package that this host implements.
pub const WIT_VERSION: &str = "1.0.0";

/// The engine and everything else that all plugins share.
pub struct Sandbox {
    engine: Engine,
    linker: Linker<Call>,
    ticker: Ticker,
    slots: Slots<Instance>,
    /// The output of the calls, once [`Self::take_printed`] has switched from logging to keeping
    /// it.
    printed: Mutex<Option<Vec<String>>>,
}

/// A component that is not a plugin for this host.
#[derive(Debug, thiserror::Error)]
pub enum Incompatible {
    /// It lacks the export.
    #[error("it is a component but not a plugin: it does not export tagwire:plugin/reactor")]
    NotAPlugin,
    /// It was built for another major version of the WIT.
    #[error("it was built for WIT version {0}, and this host implements {WIT_VERSION}; rebuild it")]
    Version(String),
    /// It needs an import that the host lacks, or has another type for.
    #[error("it does not fit WIT version {WIT_VERSION}, which this host implements: {0:#}")]
    Link(wasmtime::Error),
}

/// What a plugin's component imports and exports.
#[derive(Debug)]
pub struct Interface {
    /// The version of the WIT that it was built for.
    pub wit_version: String,
    /// The names of the interfaces that it imports.
    pub imports: Vec<String>,
    /// The names of those that it exports.
    pub exports: Vec<String>,
}

impl Sandbox {
    /// Sets up the engine.
    pub fn new() -> anyhow::Result<Arc<Self>> {
        let engine = engine::for_running()?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        bindings::JudgingPlugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |call| call)?;
        let ticker = Ticker::start(engine.clone())?;
        Ok(Arc::new(Self {
            engine,
            linker,
            ticker,
            slots: Slots::new(engine::SLOTS as usize),
            printed: Mutex::default(),
        }))
    }

    /// Returns what each call has printed since the last use of this method. After the first use,
    /// output is kept and no longer logged.
    pub fn take_printed(&self) -> Vec<String> {
        self.printed.lock().replace(Vec::new()).unwrap_or_default()
    }

    /// Checks that `component` is a plugin for this host, without running it.
    pub fn interface(&self, component: &Component) -> Result<Interface, Incompatible> {
        let shape = component.component_type();
        let imports = shape.imports(&self.engine).map(|(name, _)| name.to_owned()).collect();
        let exports: Vec<_> =
            shape.exports(&self.engine).map(|(name, _)| name.to_owned()).collect();
        let version = exports.iter().find_map(|name| name.strip_prefix("tagwire:plugin/reactor@"));
        let wit_version = version.ok_or(Incompatible::NotAPlugin)?.to_owned();
        if wit_version.split('.').next() != WIT_VERSION.split('.').next() {
            return Err(Incompatible::Version(wit_version));
        }
        Ok(Interface { wit_version, imports, exports })
    }

    /// Resolves a component's imports once, so that each call only has to instantiate it.
    pub fn prepare(
        self: &Arc<Self>,
        component: &Component,
        settings: &serde_json::Value,
        limits: Limits,
        trace: Option<Arc<Trace>>,
    ) -> Result<Arc<dyn Guest>, Incompatible> {
        self.interface(component)?;
        let prepared = self.linker.instantiate_pre(component).and_then(Prepared::new);
        let prepared = prepared.map_err(Incompatible::Link)?;
        Ok(Arc::new(SandboxedGuest::new(Arc::clone(self), prepared, settings, limits, trace)))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_version_is_the_one_in_the_wit() {
        let package = format!("\npackage tagwire:plugin@{};", super::WIT_VERSION);
        assert!(include_str!("../../../../wit/plugin.wit").contains(&package));
    }
}
