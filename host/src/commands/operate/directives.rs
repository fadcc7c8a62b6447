//! Creating and removing directives from the command line.

use anyhow::ensure;
use jiff::Timestamp;
use tagwire_core::directive::{Directive, DirectiveSpec};
use tagwire_k8s::Api;

use super::{describe, explain_missing_crds, inquire::who_am_i, undo_hint};
use crate::{flags::cluster::ClusterArgs, output::say};

/// Creates and removes directives in the name of the user, and says what it has done.
pub(super) struct Directives<'a> {
    api: &'a Api,
    cluster: &'a ClusterArgs,
    /// Empty if the API server will not say.
    pub user: String,
}

impl<'a> Directives<'a> {
    pub(super) async fn new(api: &'a Api, cluster: &'a ClusterArgs) -> Self {
        let user = who_am_i(api).await.ok().and_then(|user| user.username).unwrap_or_default();
        Self { api, cluster, user }
    }

    /// Creates the block of a rollback, unless it exists.
    pub(super) async fn ensure_for_a_rollback(
        &self,
        namespace: &str,
        block: &DirectiveSpec,
    ) -> anyhow::Result<()> {
        let block = block.clone().from_a_rollback_by(&self.user);
        self.api.ensure_directive(namespace, &block).await.map(drop).map_err(explain_missing_crds)
    }

    /// Creates a directive unless it exists. Returns whether it is new.
    async fn ensure(&self, namespace: &str, spec: &DirectiveSpec) -> anyhow::Result<bool> {
        let spec = DirectiveSpec { created_by: self.user.clone(), ..spec.clone() };
        self.api.ensure_directive(namespace, &spec).await.map_err(explain_missing_crds)
    }

    /// Creates a directive, and prints `verb`, what it covers, and how to undo that. One that exists
    /// takes the new reason and the new end.
    pub(super) async fn create(
        &self,
        verb: &str,
        namespace: &str,
        spec: &DirectiveSpec,
    ) -> anyhow::Result<()> {
        let is_new = self.ensure(namespace, spec).await?;
        let old = if is_new { None } else { self.stored(namespace, spec).await? };
        let replaced = old.filter(|old| {
            // A block that a person asks for stays, even if a rollback has made the same one before.
            old.is_from_a_rollback()
                || old.until != spec.until
                || !["", &old.reason].contains(&spec.reason.as_str())
        });
        if replaced.is_some() {
            let spec = DirectiveSpec { created_by: self.user.clone(), ..spec.clone() };
            self.api.renew_directive(namespace, &spec).await?;
        }

        let end = spec.until.map(|until| format!(", until {until}")).unwrap_or_default();
        let is_unchanged = !is_new && replaced.is_none();
        let already = if is_unchanged { " (already)" } else { "" };
        let has_lost_its_end = spec.until.is_some()
            && self.stored(namespace, spec).await?.is_some_and(|stored| stored.until.is_none());
        let end = if has_lost_its_end { "" } else { &end };
        say(&format!("{verb} {}{end}{already}", describe(namespace, spec)))?;
        let undo = replaced.and_then(|old| old.creation(namespace, Timestamp::now()));
        undo_hint::say_undo(
            self.cluster,
            &undo.unwrap_or_else(|| undo_hint::removal(namespace, spec)),
        )?;
        ensure!(
            !has_lost_its_end,
            "it will not expire, because the cluster's CRDs are too old; \
             run `tagwire crds | kubectl apply -f -`, and then this command again"
        );
        Ok(())
    }

    /// Deletes a directive, and prints `verb`, what it covered, and how to undo that.
    pub(super) async fn remove(
        &self,
        verb: &str,
        directive: &Directive,
        spec: &DirectiveSpec,
    ) -> anyhow::Result<()> {
        let namespace = &directive.key.namespace;
        self.api.delete_directive(&directive.key).await?;
        say(&format!("{verb} {}", describe(namespace, spec)))?;
        spec.creation(namespace, Timestamp::now())
            .map_or(Ok(()), |undo| undo_hint::say_undo(self.cluster, &undo))
    }

    async fn stored(
        &self,
        namespace: &str,
        spec: &DirectiveSpec,
    ) -> anyhow::Result<Option<DirectiveSpec>> {
        let (name, all) = (spec.name(), self.api.directives(namespace).await?);
        Ok(all.iter().find(|own| *own.key.name == name).and_then(|own| own.spec.clone().ok()))
    }
}
