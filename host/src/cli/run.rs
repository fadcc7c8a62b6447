//! `tagwire run`.

use std::{
    env, io,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use humantime::parse_duration;
use tokio::net::TcpListener;

use super::{
    cluster::ClusterArgs,
    logging::LoggingArgs,
    pulls::PullArgs,
    registries::{RegistryArgs, WebhookArgs},
    values,
};
use crate::{
    admin,
    controller::{Controller, Settings},
    loader::{Directory, Loader},
    metrics::Metrics,
    registry::Registries,
    sandbox::{Cache, Compiler, Sandbox},
    store::{CrossNamespace, StreamPolicy},
    webhook::Receiver,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A directory of NAME.wasm and NAME.yaml files, reloaded whenever it changes
    #[arg(long, env = "TAGWIRE_PLUGINS", value_name = "DIR")]
    plugins: Option<PathBuf>,

    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, env = "TAGWIRE_LISTEN", value_name = "ADDR", default_value = "0.0.0.0:8080", value_parser = values::address)]
    listen: SocketAddr,

    /// Log what would change, and write nothing
    #[arg(long, env = "TAGWIRE_DRY_RUN", value_parser = clap::builder::BoolishValueParser::new())]
    dry_run: bool,

    /// Watch only this namespace; may be repeated [default: all]
    #[arg(short, long, env = "TAGWIRE_NAMESPACE", value_name = "NAME", value_delimiter = ',', value_parser = values::namespace)]
    namespace: Vec<String>,

    /// How many objects each plugin works on at once
    #[arg(long, env = "TAGWIRE_WORKERS", value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..))]
    workers: u16,

    /// Which ImageStreams in other namespaces an object may follow
    #[arg(long, env = "TAGWIRE_CROSS_NAMESPACE", value_name = "RULE", default_value = "shared")]
    cross_namespace: CrossNamespace,

    /// The registry for tags with the reference policy Local, in streams that name no repository
    #[arg(long, env = "TAGWIRE_INTERNAL_REGISTRY", value_name = "HOST", value_parser = values::registry)]
    internal_registry: Option<String>,

    /// How often to react to every object even if nothing has changed; 0s for never
    #[arg(long, env = "TAGWIRE_RESYNC", value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    resync: Duration,

    /// How often a watch reconnects, which is also how soon a dead connection is noticed; 1s to 290s
    #[arg(long, env = "TAGWIRE_WATCH_TIMEOUT", value_name = "DURATION", default_value = "1m", value_parser = values::period)]
    watch_timeout: Duration,

    /// Where to keep compiled plugins [default: tagwire in $XDG_CACHE_HOME or ~/.cache]
    #[arg(long, env = "TAGWIRE_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,

    /// How long compiling one plugin may take
    #[arg(long, env = "TAGWIRE_COMPILE_TIMEOUT", value_name = "DURATION", default_value = "5m", value_parser = values::period)]
    compile_timeout: Duration,

    #[command(flatten)]
    registries: RegistryArgs,

    #[command(flatten)]
    webhooks: WebhookArgs,

    #[command(flatten)]
    pulls: PullArgs,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    logging: LoggingArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    args.logging.install()?;
    let stop = super::stop_signal()?;
    let metrics = Arc::new(Metrics::default());
    let (loader, registries, webhooks) =
        (args.loader(&metrics)?, args.registries.settings()?, args.webhooks.listener()?);
    let api = args.cluster.connect().await?;
    let registries = Registries::new(registries, api.clone(), Arc::clone(&metrics))
        .context("cannot set up a client for registries")?;
    let controller = Controller::new(args.settings(), api, registries, Arc::clone(&metrics));

    if let Some((address, token)) = webhooks {
        let (listener, controller) =
            (listen(address, "--webhook-listen").await?, Arc::clone(&controller));
        tracing::info!(address = %listener.local_addr()?, "taking webhooks");
        tokio::spawn(
            Receiver { token, on_push: Box::new(move |push| controller.announce(push)), metrics }
                .serve(listener),
        );
    }
    let listener = listen(args.listen, "--listen").await?;
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!(address = %listener.local_addr()?, dry_run = args.dry_run, version, "listening");
    tokio::spawn(admin::serve(listener, Arc::clone(&controller)));

    controller.run(loader, stop).await;
    Ok(())
}

async fn listen(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; see {flag}"))
}

impl Args {
    fn settings(&self) -> Settings {
        Settings {
            namespaces: self.namespace.clone(),
            streams: StreamPolicy {
                cross_namespace: self.cross_namespace,
                internal_registry: self.internal_registry.clone(),
            },
            workers: self.workers.into(),
            dry_run: self.dry_run,
            resync: self.resync,
            watch_timeout: self.watch_timeout,
            poll_interval: self.registries.poll_interval,
            poll_floor: self.registries.min_poll_interval,
            pulls: self.pulls.settings(),
        }
    }

    fn loader(&self, metrics: &Arc<Metrics>) -> anyhow::Result<Loader> {
        let open = |path: &PathBuf| {
            Directory::open(path.clone())
                .with_context(|| format!("cannot read the plugins directory {}", path.display()))
        };
        let directory = self.plugins.as_ref().map(open).transpose()?;
        let compiler = Compiler {
            program: this_program()?,
            timeout: self.compile_timeout,
            cache: self.cache()?,
        };
        Ok(Loader::new(Sandbox::new()?, compiler, directory, Arc::clone(metrics)))
    }

    fn cache(&self) -> anyhow::Result<Option<Cache>> {
        if let Some(folder) = &self.cache_dir {
            let cache = self.open_cache(folder);
            return cache
                .map(Some)
                .with_context(|| format!("cannot use {} as --cache-dir", folder.display()));
        }
        let base = env::var_os("XDG_CACHE_HOME").filter(|base| !base.is_empty()).map(PathBuf::from);
        let base = base
            .or_else(|| Some(env::home_dir()?.join(".cache")))
            .context("there is no home directory");
        let cache = base.and_then(|base| self.open_cache(&base.join("tagwire")));
        Ok(cache
            .inspect_err(|error| tracing::info!(%error, "no compile cache; see --cache-dir"))
            .ok())
    }

    fn open_cache(&self, folder: &Path) -> anyhow::Result<Cache> {
        let cache = Cache::open(folder)?;
        if let Some(plugins) = &self.plugins {
            let is_inside = folder.canonicalize()?.starts_with(plugins.canonicalize()?);
            ensure!(
                !is_inside,
                "it would hold native code inside the plugins directory, where plugin authors write"
            );
        }
        Ok(cache)
    }
}

/// On Linux this stays the running version, even after an upgrade has replaced the file.
fn this_program() -> io::Result<PathBuf> {
    let running = Path::new("/proc/self/exe");
    if running.exists() { Ok(running.to_owned()) } else { env::current_exe() }
}
