//! The flags for logging.

use std::io::{self, IsTerminal};

use anyhow::Context;
use tracing_subscriber::EnvFilter;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Logging")]
pub(crate) struct LoggingArgs {
    /// The format of the log on standard error
    #[arg(long, env = "TAGWIRE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,

    /// A level, or a list of filters such as `info,tagwire::loader=debug`
    #[arg(long, env = "TAGWIRE_LOG_LEVEL", value_name = "FILTER", default_value = "info")]
    log_level: String,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl LoggingArgs {
    pub(crate) fn install(&self) -> anyhow::Result<()> {
        // A bare word that is not a level would be read as a module name, and would silence all
        // other logging.
        for word in self.log_level.split(',').filter(|directive| !directive.contains('=')) {
            word.parse::<tracing::level_filters::LevelFilter>().map_err(|_| {
                anyhow::anyhow!(
                    "--log-level: {word:?} is not off, error, warn, info, debug or trace"
                )
            })?;
        }
        // kube's own logging is off, because it prints whole responses and repeats what the watches
        // report. Naming `kube_client` in `--log-level` turns it back on.
        let filter = format!("kube_client=off,{}", self.log_level);
        let logs = tracing_subscriber::fmt()
            .with_env_filter(EnvFilter::try_new(filter).context("--log-level")?)
            .with_writer(io::stderr)
            .with_target(false);
        match self.log_format {
            Format::Text => logs
                .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
                .init(),
            Format::Json => logs.json().flatten_event(true).with_span_list(false).init(),
        }
        Ok(())
    }
}
