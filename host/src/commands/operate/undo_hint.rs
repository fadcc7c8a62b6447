//! The command that undoes what a command has just done.

use tagwire_core::directive::DirectiveSpec;

use crate::{flags::cluster::ClusterArgs, output::say};

/// Prints a command, which is to reach the same cluster.
pub(in crate::commands) fn say_undo(cluster: &ClusterArgs, command: &str) -> anyhow::Result<()> {
    say(&format!("To undo: {command}{}", cluster.to_arguments()))
}

/// The command that removes the directive that a command has made for `spec`.
pub(super) fn removal(namespace: &str, spec: &DirectiveSpec) -> String {
    spec.removal(namespace, &spec.name())
}
