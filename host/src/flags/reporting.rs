//! The flags for telling people what has happened.

use std::{fs, path::PathBuf};

use anyhow::{Context, anyhow};
use clap::builder::BoolishValueParser;
use tagwire_controller::NotifyConfig;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Reporting")]
pub(crate) struct ReportingArgs {
    /// A YAML file of the endpoints that policies may notify, the default, and where CloudEvents go
    #[arg(long, env = "TAGWIRE_NOTIFY_CONFIG", value_name = "FILE")]
    notify_config: Option<PathBuf>,

    /// Set kubernetes.io/change-cause with each update, unless a policy says otherwise
    #[arg(long, env = "TAGWIRE_CHANGE_CAUSE", value_parser = BoolishValueParser::new())]
    pub change_cause: bool,

    /// Record only Warnings as Events, which halves the requests for an update
    #[arg(long, env = "TAGWIRE_NO_NORMAL_EVENTS", value_parser = BoolishValueParser::new())]
    pub no_normal_events: bool,
}

impl ReportingArgs {
    pub(crate) fn notifications(&self) -> anyhow::Result<NotifyConfig> {
        let Some(file) = &self.notify_config else { return Ok(NotifyConfig::default()) };
        let read = || NotifyConfig::parse(&fs::read(file)?).map_err(|error| anyhow!(error));
        read().with_context(|| format!("--notify-config {}", file.display()))
    }
}
