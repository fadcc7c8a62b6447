//! Lists the objects of a kind, and then watches them.
//!
//! kube's watcher gives each object a copy of its own, which it scans twice. Here a page is split
//! where it lies, in one pass.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, io::copy_buf};
use kube::core::{
    Request, WatchEvent,
    params::{ListParams, WatchParams},
};
use serde_json::value::RawValue;
use tagwire_core::{
    ApiError,
    object::{Malformed, Outline, Page, Resource},
};
use tokio::{task::consume_budget, time::timeout};

use super::{from_kube, not_sent};
use crate::Api;

const LOG: &str = "tagwire::controller::watches";

/// This sets the peak memory of a list.
const PAGE_SIZE: u32 = 200;

/// The API server times out on one page of a list after a minute.
const PAGE_TIMEOUT: Duration = Duration::from_secs(65);

/// kube refuses a longer one.
const MAX_TIMEOUT_SECONDS: u32 = 290;

/// A connection counts as dead if the server has not ended it this long after its timeout.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(5);

/// The objects of one kind that match a selector. Call [`Self::list`] first.
pub struct Watcher {
    client: kube::Client,
    resource: Arc<Resource>,
    requests: Request,
    selector: Option<String>,
    timeout_seconds: u32,
    /// The `resourceVersion` that the next connection starts from.
    version: String,
}

/// What has happened to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// It has been created or modified.
    Applied,
    /// It has been deleted, or no longer matches the selector.
    Deleted,
}

impl Api {
    /// A watcher of `resource` in `namespace`, or everywhere if that is empty. Its connection is
    /// renewed after `timeout`, which also bounds how long it can be dead unnoticed.
    pub fn watcher(
        &self,
        resource: &Arc<Resource>,
        namespace: &str,
        selector: &str,
        timeout: Duration,
    ) -> Watcher {
        let seconds = u32::try_from(timeout.as_secs()).unwrap_or(u32::MAX);
        Watcher {
            client: self.client.clone(),
            resource: Arc::clone(resource),
            requests: Request::new(resource.collection_path(namespace)),
            selector: (!selector.is_empty()).then(|| selector.to_owned()),
            timeout_seconds: seconds.clamp(1, MAX_TIMEOUT_SECONDS),
            version: String::new(),
        }
    }
}

impl Watcher {
    /// Gives `observe` each object that exists now.
    pub async fn list(
        &mut self,
        mut observe: impl FnMut(Outline<'_>) -> Result<(), ApiError>,
    ) -> Result<(), ApiError> {
        let mut params =
            ListParams { label_selector: self.selector.clone(), ..ListParams::default() };
        params.limit = Some(PAGE_SIZE);
        // One buffer serves all pages, since fresh memory costs a page fault for every 4 KiB.
        let mut json = Vec::new();
        loop {
            json.clear();
            let request = self.requests.list(&params).map_err(not_sent)?;
            let client = &self.client;
            let read = async {
                let body = client.request_stream(request).await.map_err(from_kube)?;
                copy_buf(body, &mut json).await.map_err(not_sent)
            };
            timeout(PAGE_TIMEOUT, read).await.map_err(|_| ApiError::Timeout)??;

            let json = str::from_utf8(&json).map_err(ApiError::decode)?;
            let Page { metadata, items } =
                Page::parse(&self.resource, json).map_err(ApiError::decode)?;
            for item in items {
                match item {
                    Ok(object) => observe(object)?,
                    Err(error) => skip(&self.resource, &error),
                }
                consume_budget().await;
            }
            params.continue_token = metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                let version = metadata.resource_version.filter(|own| !own.is_empty());
                self.version = version
                    .ok_or_else(|| ApiError::Decode("the list has no resourceVersion".into()))?;
                return Ok(());
            }
        }
    }

    /// Gives `observe` each change since the list, until an error. Another call goes on from there.
    pub async fn watch(
        &mut self,
        mut observe: impl FnMut(Change, Outline<'_>) -> Result<(), ApiError>,
    ) -> ApiError {
        loop {
            if let Err(error) = self.watch_one_connection(&mut observe).await {
                return error;
            }
        }
    }

    /// Returns `Ok` when the connection has ended, or has been silent for too long.
    async fn watch_one_connection(
        &mut self,
        observe: &mut impl FnMut(Change, Outline<'_>) -> Result<(), ApiError>,
    ) -> Result<(), ApiError> {
        let params = WatchParams {
            label_selector: self.selector.clone(),
            timeout: Some(self.timeout_seconds),
            ..WatchParams::default()
        };
        let patience = Duration::from_secs(self.timeout_seconds.into()) + TIMEOUT_MARGIN;
        let request = self.requests.watch(&params, &self.version).map_err(not_sent)?;
        let connecting = self.client.request_events::<Box<RawValue>>(request);
        let Ok(events) = timeout(patience, connecting).await else { return Ok(()) };
        let mut events = events.map_err(from_kube)?.boxed();

        while let Ok(Some(event)) = timeout(patience, events.next()).await {
            let (change, json) = match event.map_err(from_kube)? {
                WatchEvent::Added(json) | WatchEvent::Modified(json) => (Change::Applied, json),
                WatchEvent::Deleted(json) => (Change::Deleted, json),
                WatchEvent::Bookmark(bookmark) => {
                    self.version = bookmark.metadata.resource_version;
                    continue;
                }
                WatchEvent::Error(status) => {
                    return Err(ApiError::refused(status.code, &status.message));
                }
            };
            match Outline::parse(&self.resource, json.get()) {
                Ok(object) => {
                    self.version =
                        Some(object.resource_version()).filter(|own| !own.is_empty()).ok_or_else(
                            || ApiError::Decode("an object has no resourceVersion".into()),
                        )?;
                    observe(change, object)?;
                }
                Err(error) => skip(&self.resource, &error),
            }
            consume_budget().await;
        }
        Ok(())
    }
}

/// An object that cannot be read must not hide the others.
fn skip(resource: &Resource, error: &Malformed) {
    tracing::warn!(target: LOG, kind = %resource.kind, error = error.to_string(), "skipping an object");
}
