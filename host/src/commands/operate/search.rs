//! Finding objects among all kinds that tagwire may update.

use std::{collections::BTreeSet, sync::Arc};

use kube::core::params::ListParams;
use serde_json::value::RawValue;
use tagwire_core::{
    ApiError,
    inquiry::InquirySpec,
    object::{Kind, Object, Outline, Resource},
    selector::Selector,
};
use tagwire_k8s::Api;

use super::{inquire::Inquirer, targets::resolve_kind};
use crate::bundled;

const PAGE_SIZE: u32 = 500;

/// Where to look for objects.
pub(super) struct Search<'a> {
    api: &'a Api,
    namespace: &'a str,
    selector: String,
    kinds: BTreeSet<Kind>,
}

/// What a search has found.
pub(super) struct Found<T> {
    pub items: Vec<T>,
    /// Each kind that could not be listed, with the cause.
    pub unsearched: Vec<String>,
    /// The first of those errors, if no kind at all could be listed.
    pub failure: Option<ApiError>,
}

impl<T> From<Vec<T>> for Found<T> {
    fn from(items: Vec<T>) -> Self {
        Self { items, unsearched: Vec::new(), failure: None }
    }
}

impl<'a> Search<'a> {
    /// Among the kinds that the bundled plugins update. This needs no controller.
    pub(super) async fn of_workloads(
        api: &'a Api,
        namespace: &'a str,
        selector: Option<&Selector>,
    ) -> anyhow::Result<Self> {
        let handled = bundled::plugins().await?.iter().flat_map(|own| &own.description.handles);
        Ok(Self {
            api,
            namespace,
            selector: selector.map(ToString::to_string).unwrap_or_default(),
            kinds: handled.filter(|own| !own.read_only).map(|own| own.kind.clone()).collect(),
        })
    }

    /// Narrows it to the kinds that `words` name.
    pub(super) async fn narrow_to(&mut self, words: &[String]) -> anyhow::Result<()> {
        self.kinds.clear();
        for word in words {
            self.kinds.insert(resolve_kind(self.api, word).await?.kind.clone());
        }
        Ok(())
    }

    /// Adds the kinds that the running controller's plugins handle. If it cannot be asked, returns a
    /// remark about that.
    pub(super) async fn widen(&mut self, inquirer: Inquirer<'_>) -> Option<String> {
        match inquirer.ask(InquirySpec::default()).await {
            Ok(answers) => {
                let plugins = answers.into_values().flat_map(|answer| answer.plugins);
                self.kinds.extend(plugins.flat_map(|plugin| plugin.kinds));
                None
            }
            Err(error) => Some(format!(
                "Searching only the kinds that the bundled plugins update, since {error:#}"
            )),
        }
    }

    /// Collects what `keep` returns for each object. Controlled objects are skipped: a ReplicaSet
    /// inherits its Deployment's annotations, and is that Deployment's rollout history.
    pub(super) async fn run<T>(&self, keep: impl Fn(Object) -> Option<T>) -> Found<T> {
        let (mut found, mut has_listed) = (Found::from(Vec::new()), false);
        for kind in &self.kinds {
            match async { self.list(&self.api.discover(kind).await?, &keep).await }.await {
                Ok(items) => {
                    found.items.extend(items);
                    has_listed = true;
                }
                Err(ApiError::NotServed(_)) => {}
                Err(error) => {
                    found.unsearched.push(format!("{}: not searched: {error}", kind.name()));
                    found.failure.get_or_insert(error);
                }
            }
        }
        found.failure.take_if(|_| has_listed);
        found
    }

    async fn list<T>(
        &self,
        resource: &Arc<Resource>,
        keep: impl Fn(Object) -> Option<T>,
    ) -> Result<Vec<T>, ApiError> {
        if !resource.namespaced && !self.namespace.is_empty() {
            return Ok(Vec::new());
        }
        let keep = |item: Box<RawValue>| match Outline::parse(resource, item.get()) {
            Ok(outline) if outline.is_controlled() => None,
            Ok(outline) => keep(outline.to_object(false)).map(Ok),
            Err(error) => Some(Err(ApiError::decode(error))),
        };
        let params = ListParams::default().labels(&self.selector).limit(PAGE_SIZE);
        let objects = self.api.typed_as(resource, self.namespace);
        objects.list_filter_map(params, keep).await?.into_iter().collect()
    }
}
