//! The plugins that the build script compiles from `plugins/`.

use std::time::Duration;

use anyhow::Context;
use tagwire_core::Digest;
use tagwire_plugin::{Config, Plugin};
use tagwire_plugin_host::{BundledPlugin, sandbox::Precompiled};
use tokio::sync::OnceCell;

use crate::flags::compile;

/// Only a binary that was built for another kind of processor has to compile them.
const COMPILE_TIMEOUT: Duration = Duration::from_mins(1);

/// The bundled plugins.
pub static BUNDLED: &[BundledPlugin] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

/// Their native code, so that a new pod need not compile them.
pub(crate) static PRECOMPILED: &[Precompiled] =
    include!(concat!(env!("OUT_DIR"), "/precompiled.rs"));

/// The bundled plugins with their default settings, for commands that work with no controller.
pub(crate) async fn plugins() -> anyhow::Result<&'static [Plugin]> {
    static PLUGINS: OnceCell<Vec<Plugin>> = OnceCell::const_new();
    let start = async || {
        let (factory, mut plugins) = (compile::factory(COMPILE_TIMEOUT, None)?, Vec::new());
        for BundledPlugin { name, .. } in BUNDLED {
            plugins.push(factory.start(&factory.bundled(name).await?, Config::default()).await?);
        }
        anyhow::Ok(plugins)
    };
    Ok(PLUGINS.get_or_try_init(start).await.context("the bundled plugins do not start")?)
}
