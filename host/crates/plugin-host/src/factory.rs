//! Compiles and starts plugins.

use std::sync::Arc;

use anyhow::Context;
use tagwire_core::Digest;
use tagwire_plugin::{Config, Origin, Plugin};
use wasmtime::component::Component;

use crate::sandbox::{CompileError, Compiler, Effort, Sandbox, Trace};

/// Creates plugins from components, with a compiler and the sandbox that it compiles for.
pub struct PluginFactory {
    /// Runs components.
    pub sandbox: Arc<Sandbox>,
    /// Compiles them.
    pub compiler: Compiler,
    /// The components that are built into the binary.
    pub bundled: Bundled,
}

/// The plugins that are built into the binary.
#[derive(Clone, Copy, Default)]
pub struct Bundled(pub &'static [BundledPlugin]);

/// One of those.
pub struct BundledPlugin {
    /// Its name.
    pub name: &'static str,
    /// Its component.
    pub wasm: &'static [u8],
    /// The digest of `wasm`. Computing it at run time would make all of `wasm` resident.
    pub digest: Digest,
}

impl Bundled {
    /// The plugin with this name.
    pub fn get(self, name: &str) -> Option<&'static BundledPlugin> {
        self.0.iter().find(|own| own.name == name)
    }
}

/// A component that is ready to start.
pub struct Compiled {
    /// Its native code.
    pub component: Component,
    /// The digest of its file.
    pub digest: Digest,
    /// Where it comes from.
    pub origin: Origin,
    /// Where its calls are recorded, if anywhere.
    pub trace: Option<Arc<Trace>>,
}

impl PluginFactory {
    /// Compiles `wasm`, or loads it from the compile cache.
    pub async fn compile(&self, wasm: &[u8], origin: Origin) -> Result<Compiled, CompileError> {
        self.compile_with((wasm, Digest::of(wasm)), origin, Effort::Full).await
    }

    /// The same, with at least this `effort`, for a component whose digest is known.
    pub async fn compile_with(
        &self,
        (wasm, digest): (&[u8], Digest),
        origin: Origin,
        effort: Effort,
    ) -> Result<Compiled, CompileError> {
        let component = self.compiler.component(&self.sandbox, wasm, digest, effort).await?;
        Ok(Compiled { component, digest, origin, trace: None })
    }

    /// The bundled plugin with this name.
    pub async fn bundled(&self, name: &str) -> anyhow::Result<Compiled> {
        let plugin = self.bundled.get(name).with_context(|| {
            let names: Vec<_> = self.bundled.0.iter().map(|own| own.name).collect();
            format!("{name:?} is not one of the bundled plugins: {}", names.join(", "))
        })?;
        Ok(self.compile_with((plugin.wasm, plugin.digest), Origin::Bundled, Effort::Full).await?)
    }

    /// Starts a compiled component under `config`.
    pub async fn start(&self, compiled: &Compiled, config: Config) -> anyhow::Result<Plugin> {
        let Compiled { component, digest, origin, trace } = compiled;
        let guest =
            self.sandbox.prepare(component, &config.settings, config.limits, trace.clone())?;
        Ok(Plugin::start(guest, *digest, *origin, config).await?)
    }
}
