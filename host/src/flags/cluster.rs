//! The flags that say which cluster to reach.

use std::{ffi::OsStr, path::PathBuf};

use anyhow::Context;
use kube::config::{KubeConfigOptions, Kubeconfig};
use tagwire_core::text::shell_word;
use tagwire_k8s::Api;

const LOG: &str = "tagwire::cli::cluster";

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, env = "TAGWIRE_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context [default: its current one]
    #[arg(long, env = "TAGWIRE_CONTEXT", value_name = "NAME")]
    context: Option<String>,
}

impl ClusterArgs {
    /// The flags that make another command, or kubectl, reach the same cluster. Each has a space
    /// before it.
    pub(crate) fn to_arguments(&self) -> String {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.to_string_lossy().into_owned());
        let flag = |name, value: Option<String>| Some(format!(" --{name} {}", shell_word(&value?)));
        [flag("kubeconfig", kubeconfig), flag("context", self.context.clone())]
            .into_iter()
            .flatten()
            .collect()
    }

    /// The same cluster, even after somebody has switched the kubeconfig's current context.
    pub(crate) fn pinned(&self) -> Self {
        let file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let context = self.context.clone().or_else(|| file.ok()?.current_context);
        Self { context, ..self.clone() }
    }

    pub(crate) fn context(&self) -> Option<&str> {
        self.context.as_deref()
    }

    /// The variables that make another run of this program reach the same cluster.
    pub(crate) fn to_environment(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        let kubeconfig =
            self.kubeconfig.as_ref().map(|own| ("TAGWIRE_KUBECONFIG", own.as_os_str()));
        kubeconfig.into_iter().chain(self.context().map(|own| ("TAGWIRE_CONTEXT", own.as_ref())))
    }

    pub(crate) async fn connect(&self) -> anyhow::Result<Api> {
        let options =
            KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                let file = Kubeconfig::read_from(path).map_err(flattened);
                let file = file.with_context(|| format!("cannot read {}", path.display()))?;
                kube::Config::from_custom_kubeconfig(file, &options).await.map_err(flattened)
            }
            (None, Some(_)) => kube::Config::from_kubeconfig(&options).await.map_err(flattened),
            (None, None) => kube::Config::infer().await.map_err(flattened),
        };
        let config =
            config.context("cannot tell which cluster to use; see --kubeconfig and --context")?;
        tracing::info!(target: LOG, server = %config.cluster_url, "using a cluster");
        Api::new(config).map_err(flattened).context("cannot set up a client for the cluster")
    }
}

/// Drops an error's chain of sources. kube's messages already include them, so they would be
/// printed twice.
fn flattened(error: impl std::error::Error) -> anyhow::Error {
    anyhow::anyhow!("{error}")
}
