//! `tagwire run`.

use std::{
    future, net::SocketAddr, num::NonZeroU32, path::PathBuf, sync::Arc, thread, time::Duration,
};

use anyhow::Context;
use humantime::parse_duration;
use tagwire_controller::{Controller, Notifier, Settings};
use tagwire_core::selector::Selector;
use tagwire_engine::store::{Scope, StoreSettings};
use tagwire_git::Git;
use tagwire_k8s::election::Election;
use tagwire_metrics::Metrics;
use tagwire_oci::registry::Registries;
use tagwire_plugin_host::loader::{Fetcher, Loader};
use tagwire_source::PollSettings;
use tokio::{
    net::TcpListener,
    runtime::{self, Handle},
};

use crate::flags::{
    cluster::ClusterArgs,
    compile::{CompileArgs, open_directory},
    election::ElectionArgs,
    git::GitArgs,
    listeners::ListenerArgs,
    logging::LoggingArgs,
    prepull::PullArgs,
    registries::{PollArgs, WebhookArgs},
    reporting::ReportingArgs,
    signatures::{SignatureArgs, read_signers},
    streams::StreamArgs,
    values,
};

const LOG: &str = "tagwire::cli::run";

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// A directory of NAME.wasm and NAME.yaml files, reloaded whenever it changes
    #[arg(long, env = "TAGWIRE_PLUGINS", value_name = "DIR")]
    plugins: Option<PathBuf>,

    /// A YAML list of signers, as in a policy's signedBy, one of whom must have signed each plugin
    /// that comes from a registry
    #[arg(long, env = "TAGWIRE_PLUGIN_SIGNERS", value_name = "FILE")]
    plugin_signers: Option<PathBuf>,

    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, env = "TAGWIRE_LISTEN", value_name = "ADDR", default_value = "0.0.0.0:8080", value_parser = values::address)]
    listen: SocketAddr,

    /// Log what would change, and write nothing
    #[arg(long, env = "TAGWIRE_DRY_RUN", value_parser = clap::builder::BoolishValueParser::new())]
    dry_run: bool,

    /// Let new images in without checking that they exist, and are built for the nodes
    #[arg(long, env = "TAGWIRE_NO_PLATFORM_CHECK", value_parser = clap::builder::BoolishValueParser::new())]
    no_platform_check: bool,

    /// Watch only this namespace; may be repeated [default: all]
    #[arg(short, long, env = "TAGWIRE_NAMESPACE", value_name = "NAME", value_delimiter = ',', value_parser = values::namespace)]
    namespace: Vec<String>,

    /// Reconcile only the objects with these labels, as one shard of several
    #[arg(short = 'l', long, env = "TAGWIRE_SELECTOR", value_name = "SELECTOR")]
    selector: Option<Selector>,

    /// A cap on writes to the API server, Events included [default: none]
    #[arg(long, env = "TAGWIRE_MAX_WRITES_PER_SECOND", value_name = "N")]
    max_writes_per_second: Option<NonZeroU32>,

    /// The first back-off delay after drift, when another writer keeps putting an image back
    #[arg(long, env = "TAGWIRE_FIGHT_PAUSE", value_name = "DURATION", default_value = "1m", value_parser = values::period)]
    fight_pause: Duration,

    /// How many objects each plugin reconciles at once, of which one namespace gets three quarters
    #[arg(long, env = "TAGWIRE_WORKERS", value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..))]
    workers: u16,

    /// How often to reconcile every object even if nothing has changed; 0s for never
    #[arg(long, env = "TAGWIRE_RESYNC", value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    resync: Duration,

    /// How often a watch reconnects, which is also how soon a dead connection is noticed; 1s to
    /// 290s
    #[arg(long, env = "TAGWIRE_WATCH_TIMEOUT", value_name = "DURATION", default_value = "1m", value_parser = values::period)]
    watch_timeout: Duration,

    #[command(flatten)]
    election: ElectionArgs,

    #[command(flatten)]
    streams: StreamArgs,

    #[command(flatten)]
    compile: CompileArgs,

    #[command(flatten)]
    registries: PollArgs,

    #[command(flatten)]
    signatures: SignatureArgs,

    #[command(flatten)]
    git: GitArgs,

    #[command(flatten)]
    reporting: ReportingArgs,

    #[command(flatten)]
    webhooks: WebhookArgs,

    #[command(flatten)]
    listeners: ListenerArgs,

    #[command(flatten)]
    pulls: PullArgs,

    #[command(flatten)]
    cluster: ClusterArgs,

    #[command(flatten)]
    logging: LoggingArgs,
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    args.logging.install()?;
    args.election.check()?;
    let settings = args.settings()?;
    let stop = super::stop_signal()?;
    let metrics = Arc::new(Metrics::default());
    let (registries, webhooks) =
        (args.registries.settings(&args.signatures)?, args.webhooks.listener()?);
    let notifier = Notifier::new(registries.authorities.clone())
        .context("cannot set up a client for notifications")?;
    let git = Git::new(args.git.settings(&registries)).context("cannot set up a client for Git")?;
    let (plugins, interval) = (args.plugins.as_deref(), args.registries.poll_interval);
    let signers = args.plugin_signers.as_deref().map(|file| {
        read_signers(file).with_context(|| format!("--plugin-signers {}", file.display()))
    });
    let signers = signers.transpose()?;
    let directory = open_directory(plugins)?;
    let factory = args.compile.factory(plugins)?;
    let api = args.cluster.connect().await?;
    if let Some(cap) = args.max_writes_per_second {
        api.cap_writes(cap);
    }
    let registries = Registries::new(registries, Some(api.clone()), Arc::clone(&metrics))
        .context("cannot set up a client for registries")?;
    let fetcher = Fetcher { registries: Arc::clone(&registries), interval, signers };
    let loader = Loader::new(factory, fetcher, directory, Arc::clone(&metrics));
    let controller = Controller::new(settings, api.clone(), registries, notifier, git, metrics);

    let webhooks = match webhooks {
        Some((address, token)) => {
            let runtime = dedicated_runtime("webhooks")?;
            Some((listen(&runtime, address, "--webhook-listen").await?, runtime, token))
        }
        None => None,
    };
    let webhook_address =
        webhooks.as_ref().map(|(listener, ..)| listener.local_addr()).transpose()?;
    // A dry run takes no part in the election. It writes nothing, and must not keep a real
    // controller from taking the Lease.
    let election = if args.election.leader_elect && !args.dry_run {
        let lease_config =
            args.election.lease_config(&args.scope(), api.default_namespace(), webhook_address);
        let election = Election::new(&api, lease_config, dedicated_runtime("election")?);
        Some(Arc::new(election.context("cannot set up a client for the Lease")?))
    } else {
        None
    };
    let limits = args.listeners.limits();
    if let Some((listener, runtime, token)) = webhooks {
        tracing::info!(target: LOG, address = %listener.local_addr()?, "taking webhooks");
        let max_tags = args.webhooks.max_webhook_tags;
        let receiver = controller.webhook_receiver(token, max_tags, election.clone())?;
        runtime.spawn(receiver.serve(listener, limits));
    }

    let runtime = dedicated_runtime("admin")?;
    let listener = listen(&runtime, args.listen, "--listen").await?;
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!(target: LOG, address = %listener.local_addr()?, dry_run = args.dry_run, version, "listening");
    runtime.spawn(controller.admin().serve(listener, limits));

    Ok(controller.run(loader, election, stop).await?)
}

/// A runtime with a thread of its own, so that its tasks and those of the others cannot delay each
/// other. It lasts as long as the process.
fn dedicated_runtime(name: &str) -> anyhow::Result<Handle> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    let run = move || runtime.block_on(future::pending::<()>());
    thread::Builder::new().name(name.to_owned()).spawn(run).context("cannot start a thread")?;
    Ok(handle)
}

/// A socket is polled by the runtime that creates it, so this binds on `runtime`.
async fn listen(runtime: &Handle, address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    let listener = runtime.spawn(TcpListener::bind(address)).await?;
    listener.with_context(|| format!("cannot listen on {address}; see {flag}"))
}

impl Args {
    fn scope(&self) -> Scope {
        Scope {
            namespaces: self.namespace.clone(),
            selector: self.selector.clone().unwrap_or_default().to_string(),
        }
    }

    fn settings(&self) -> anyhow::Result<Settings> {
        Ok(Settings {
            store: StoreSettings {
                scope: self.scope(),
                streams: self.streams.policy(),
                drift_pause: self.fight_pause,
                list_interval_per_directive: Duration::from_millis(1),
            },
            engine: tagwire_engine::Settings {
                dry_run: self.dry_run,
                prepull_by_default: self.pulls.prepull,
                skip_platform_check: self.no_platform_check,
                skip_waves: self.dry_run,
                skip_write_back: self.dry_run,
                change_cause: self.reporting.change_cause,
                now: None,
            },
            workers: self.workers.into(),
            resync: self.resync,
            watch_timeout: self.watch_timeout,
            polls: PollSettings {
                interval: self.registries.poll_interval,
                min_interval: self.registries.min_poll_interval,
            },
            pulls: self.pulls.settings(),
            records_normal_events: !self.reporting.no_normal_events,
            notifications: self.reporting.notifications()?,
        })
    }
}
