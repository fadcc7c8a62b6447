//! The engine's [`Cluster`] trait, implemented against a real API server.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use kube::core::{Selector, params::ListParams};
use serde_json::json;
use serde_json::value::RawValue;
use tagwire_core::{
    ApiError,
    directive::{Directive, DirectiveSpec},
    input::ImagePlatform,
    object::{Kind, Newest, Object, Outline, Resource},
    plan::{Guard, Part, Placement, Request, Write},
};
use tagwire_engine::{
    environment::{ApplyError, Cluster, IsWanted},
    store::Scope,
};
use tagwire_k8s::{Api, Verb};
use tagwire_prepull::NodePlatforms;

const PAGE_SIZE: u32 = 200;

pub(crate) struct LiveCluster {
    pub api: Api,
    pub scope: Scope,
    pub nodes: NodePlatforms,
}

#[async_trait]
impl Cluster for LiveCluster {
    async fn discover(&self, kind: &Kind) -> Result<Arc<Resource>, ApiError> {
        self.api.resource(kind).await
    }

    async fn get(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<String>, ApiError> {
        self.api.get(&resource.path(namespace, name)).await
    }

    async fn newest(
        &self,
        resource: &Arc<Resource>,
        namespace: &str,
        selector: &Selector,
        limit: usize,
    ) -> Result<Vec<Object>, ApiError> {
        let mut newest = Newest::new(limit);
        let offer = |item: Box<RawValue>| {
            newest.offer(&Outline::parse(resource, item.get()).ok()?);
            None::<()>
        };
        let params = ListParams::default().labels_from(selector).limit(PAGE_SIZE);
        self.api.typed_as(resource, namespace).list_filter_map(params, offer).await?;
        Ok(newest.by_name())
    }

    async fn directives(&self, namespace: &str) -> Result<Vec<Arc<Directive>>, ApiError> {
        match self.api.directives(namespace).await {
            Err(error) if self.scope.is_expected_denial(&Directive::kind(namespace), &error) => {
                Ok(Vec::new())
            }
            answer => answer,
        }
    }

    async fn node_platforms(&self, pod: &Placement) -> Result<BTreeSet<ImagePlatform>, ApiError> {
        self.nodes.of(pod).await
    }

    async fn ensure_directive(
        &self,
        namespace: &str,
        spec: &DirectiveSpec,
    ) -> Result<(), ApiError> {
        self.api.ensure_directive(namespace, spec).await.map(drop)
    }

    async fn patch(
        &self,
        object: &Object,
        write: &Write,
        is_wanted: IsWanted<'_>,
    ) -> Result<String, ApplyError> {
        let path = match write.part {
            Part::Main => object.path(),
            Part::Status => format!("{}/status", object.path()),
        };
        let body = Guard::of(object).and_then(|guard| Ok(guard.to_patch(&write.operations())?));
        let body = body.map_err(|error| ApplyError::NotSent(ApiError::decode(error)))?;
        self.send(Verb::JsonPatch, &path, body, is_wanted).await
    }

    async fn request(
        &self,
        object: &Object,
        request: &Request,
        is_wanted: IsWanted<'_>,
    ) -> Result<(), ApplyError> {
        let namespace = &object.key().namespace;
        let resource = async |kind| self.api.namespaced(kind).await.map_err(ApplyError::NotSent);
        let (verb, path, body) = match request {
            Request::Create { kind, object } => {
                (Verb::Create, resource(kind).await?.collection_path(namespace), object.to_string())
            }
            Request::Patch { kind, name, patch } => {
                (Verb::MergePatch, resource(kind).await?.path(namespace, name), patch.to_string())
            }
            Request::Delete { kind, name, uid } => {
                // Some kinds would otherwise leave their dependents behind.
                let options =
                    json!({"propagationPolicy": "Background", "preconditions": {"uid": uid}});
                (Verb::Delete, resource(kind).await?.path(namespace, name), options.to_string())
            }
            Request::Post { subresource, body } => {
                (Verb::Create, format!("{}/{subresource}", object.path()), body.to_string())
            }
        };
        self.send(verb, &path, body.into(), is_wanted).await.map(drop)
    }
}

impl LiveCluster {
    /// Sends one write. The wait for a write permit can be long, so `is_wanted` is called after it.
    async fn send(
        &self,
        verb: Verb,
        path: &str,
        body: Vec<u8>,
        is_wanted: IsWanted<'_>,
    ) -> Result<String, ApplyError> {
        let permit = self.api.write_permit().await;
        if !is_wanted() {
            return Err(ApplyError::Stale);
        }
        permit.write(verb, path, body).await.map_err(|error| match error {
            ApiError::Throttled | ApiError::NotLeading => ApplyError::Stale,
            error => ApplyError::Failed(error),
        })
    }
}
