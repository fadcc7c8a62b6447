//! Keeps tagwire's own objects up to date: the status of policies, the rollouts and the image records.
//!
//! Each write names the version that it was computed from. So neither a command, nor another shard,
//! nor an earlier leader can be overwritten.

mod records;
mod rollouts;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};
use tagwire_core::{
    ApiError,
    object::{Key, Outline, Resource},
    queue::{Job, Priority, Retry},
};
use tagwire_engine::{
    Workers,
    store::{Group, Store},
};
use tagwire_k8s::{Api, Verb};

use crate::journal::LiveJournal;

const LOG: &str = "tagwire::controller::rollouts";

/// How soon to look again while the watches have not listed.
const UNTIL_LISTED: Duration = Duration::from_secs(1);

pub(crate) struct GroupWorker {
    pub api: Api,
    pub workers: Arc<Workers>,
    pub journal: Arc<LiveJournal>,
    pub shard: String,
    pub leading_since: Timestamp,
}

impl GroupWorker {
    /// Processes the groups that the store queues, until it is closed.
    pub(crate) async fn run(self: Arc<Self>) {
        let queue = self.store().group_queue();
        queue.limit_to(self.workers.per_plugin);
        while let Some(job) = queue.next().await {
            let worker = Arc::clone(&self);
            tokio::spawn(async move { worker.process(&job).await });
        }
    }

    async fn process(&self, job: &Job<Group>) {
        let group = &job.key;
        let result = match group {
            Group::Policy(policy) => self.sync_policy(policy).await.map(|()| None),
            Group::Series { policy, .. } => self.sync_series(group, policy).await,
            Group::Record { repository, .. } => self.sync_record(group, repository).await,
        };
        match result {
            Ok(again) => {
                job.reset_backoff();
                self.store().set_group_error(group, None);
                if let Some(delay) = again {
                    job.requeue_after(Priority::Live, delay);
                }
            }
            Err(ApiError::Refused { code: 409, .. } | ApiError::Throttled) => {
                job.retry(Retry::Eager);
            }
            Err(error) => {
                if job.failures == 0 {
                    tracing::warn!(target: LOG, ?group, %error, "a write has failed; it will be retried");
                }
                self.store().set_group_error(group, Some(error.to_string()));
                job.retry(Retry::Steady);
            }
        }
    }

    async fn sync_policy(&self, key: &Key) -> Result<(), ApiError> {
        let Some((policy, count)) = self.store().policy_with_count(key) else { return Ok(()) };
        let unusable = self.journal.notifications.unusable_in(&policy);
        let status = policy.status_with(&self.shard, count, unusable, Timestamp::now());
        if status == policy.status {
            return Ok(());
        }
        // The watch brings the result. If shards overwrite each other, it makes each write again.
        let patch = json!([{"op": "add", "path": "/status", "value": status}]);
        match self
            .api
            .write(Verb::JsonPatch, &format!("{}/status", path(key)), patch.to_string().into())
            .await
        {
            Err(ApiError::Refused { code: 404, .. }) => Ok(()),
            written => written.map(drop),
        }
    }

    async fn create(&self, key: &Key, spec: Value) -> Result<(), ApiError> {
        let (kind, collection) =
            (&key.kind, Resource::guess(key.kind.clone()).collection_path(&key.namespace));
        let object = json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": {"name": key.name}, "spec": spec});
        self.write(key, Verb::Create, &collection, &object).await
    }

    /// Replaces the `spec` or the `status` of the object, unless it has changed since `version`.
    async fn replace(
        &self,
        key: &Key,
        version: &str,
        (part, value): (&str, Value),
    ) -> Result<(), ApiError> {
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": format!("/{part}"), "value": value},
        ]);
        let subresource = if part == "status" { "/status" } else { "" };
        self.write(key, Verb::JsonPatch, &format!("{}{subresource}", path(key)), &patch).await
    }

    async fn delete(&self, key: &Key, version: &str) -> Result<(), ApiError> {
        let options = json!({"preconditions": {"resourceVersion": version}});
        match self.api.write(Verb::Delete, &path(key), options.to_string().into()).await {
            Ok(_) | Err(ApiError::Refused { code: 404, .. }) => self.store_version(key, None),
            Err(error) => Err(error),
        }
    }

    /// Gives the store the result of a write, or the newer version that has made it fail.
    async fn write(&self, key: &Key, verb: Verb, url: &str, body: &Value) -> Result<(), ApiError> {
        match self.api.write(verb, url, body.to_string().into()).await {
            Ok(written) => self.store_version(key, Some(&written)),
            Err(ApiError::Refused { code: 404, .. }) if matches!(verb, Verb::Create) => {
                Err(ApiError::NotServed(key.kind.clone()))
            }
            Err(ApiError::Refused { code: 404 | 409, message }) => {
                self.store_version(key, self.api.get(&path(key)).await?.as_deref())?;
                Err(ApiError::Refused { code: 409, message })
            }
            Err(error) => Err(error),
        }
    }

    fn store_version(&self, key: &Key, json: Option<&str>) -> Result<(), ApiError> {
        let resource = Resource::guess(key.kind.clone());
        let outline = json
            .map(|json| Outline::parse(&resource, json))
            .transpose()
            .map_err(ApiError::decode)?;
        self.store().set_own_object(key, outline.as_ref());
        Ok(())
    }

    fn store(&self) -> &Store {
        &self.workers.engine.store
    }
}

fn path(key: &Key) -> String {
    Resource::guess(key.kind.clone()).path(&key.namespace, &key.name)
}
