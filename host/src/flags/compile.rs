//! The flags for compiling plugins.

use std::{
    env, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use tagwire_core::Platform;
use tagwire_oci::registry::Registries;
use tagwire_plugin::PluginSet;
use tagwire_plugin_host::{
    Bundled, PluginFactory,
    loader::{Directory, Fetcher, Loader},
    sandbox::{Cache, Compiler, Sandbox},
};

use super::values;
use crate::bundled::{BUNDLED, PRECOMPILED};

const LOG: &str = "tagwire::cli::workbench";

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Compiling")]
pub(crate) struct CompileArgs {
    /// Where to keep compiled and fetched plugins [default: tagwire in $XDG_CACHE_HOME or ~/.cache]
    #[arg(long, env = "TAGWIRE_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,

    /// How long compiling one plugin may take
    #[arg(long, env = "TAGWIRE_COMPILE_TIMEOUT", value_name = "DURATION", default_value = "5m", value_parser = values::period)]
    compile_timeout: Duration,
}

impl CompileArgs {
    /// Creates the plugin factory. Its cache must be outside the `plugins` directory.
    pub(crate) fn factory(&self, plugins: Option<&Path>) -> anyhow::Result<PluginFactory> {
        factory(self.compile_timeout, self.cache(plugins)?)
    }

    /// Loads the plugins that a controller would run. A controller would carry on without a plugin
    /// that fails to load, but this returns an error.
    pub(crate) async fn load_once(
        &self,
        plugins: Option<&Path>,
        registries: &Arc<Registries>,
        platform: Platform,
    ) -> anyhow::Result<PluginSet> {
        let directory = open_directory(plugins)?;
        let fetcher =
            Fetcher { registries: Arc::clone(registries), interval: Duration::MAX, signers: None };
        let mut loader = Loader::new(self.factory(plugins)?, fetcher, directory, Arc::default());
        let plugin_set = loader.load(Some(platform)).await;
        let refused = plugin_set.refused_files();
        ensure!(refused.is_empty(), "{}", refused.join("; "));
        Ok(plugin_set)
    }

    fn cache(&self, plugins: Option<&Path>) -> anyhow::Result<Option<Cache>> {
        if let Some(folder) = &self.cache_dir {
            let cache = open_cache(folder, plugins).map(Some);
            return cache
                .with_context(|| format!("cannot use {} as --cache-dir", folder.display()));
        }
        let base = env::var_os("XDG_CACHE_HOME").filter(|base| !base.is_empty()).map(PathBuf::from);
        let base = base
            .or_else(|| Some(env::home_dir()?.join(".cache")))
            .context("there is no home directory");
        let cache = base.and_then(|base| open_cache(&base.join("tagwire"), plugins));
        Ok(cache
            .inspect_err(
                |error| tracing::info!(target: LOG, %error, "no compile cache; see --cache-dir"),
            )
            .ok())
    }
}

pub(crate) fn factory(timeout: Duration, cache: Option<Cache>) -> anyhow::Result<PluginFactory> {
    let mut compiler = Compiler::new(this_program()?, timeout, cache);
    compiler.precompiled = PRECOMPILED;
    Ok(PluginFactory { sandbox: Sandbox::new()?, compiler, bundled: Bundled(BUNDLED) })
}

pub(crate) fn open_directory(plugins: Option<&Path>) -> anyhow::Result<Option<Directory>> {
    let open = |path: &Path| {
        Directory::open(path.to_owned())
            .with_context(|| format!("cannot read the plugins directory {}", path.display()))
    };
    plugins.map(open).transpose()
}

fn open_cache(folder: &Path, plugins: Option<&Path>) -> anyhow::Result<Cache> {
    let cache = Cache::open(folder)?;
    if let Some(plugins) = plugins {
        let is_inside = folder.canonicalize()?.starts_with(plugins.canonicalize()?);
        ensure!(
            !is_inside,
            "it would hold native code inside the plugins directory, where plugin authors write"
        );
    }
    Ok(cache)
}

/// The path of this executable. On Linux it refers to the running version even after an upgrade has
/// replaced the file.
pub(crate) fn this_program() -> io::Result<PathBuf> {
    let running = Path::new("/proc/self/exe");
    if running.exists() { Ok(running.to_owned()) } else { env::current_exe() }
}
