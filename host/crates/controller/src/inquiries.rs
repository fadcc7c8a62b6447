//! Answers the Inquiry objects that the commands create.

mod access;

use std::{
    collections::HashMap,
    pin::pin,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::UserInfo;
use kube::core::{
    DynamicObject,
    params::{DeleteParams, ListParams},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tagwire_core::{
    ApiError,
    inquiry::{Answer, ClusterInquiry, ClusterInquirySpec, Inquiry, InquirySpec},
    object::{Key, Resource},
    queue::{Job, Priority, Queue},
};
use tagwire_engine::store::{Scope, StatusRequest, Store};
use tagwire_k8s::Api;

use tokio::{
    sync::Mutex,
    task::spawn_blocking,
    time::{sleep, timeout},
};

use self::access::AccessReviews;
use crate::admin::Readiness;

const LOG: &str = "tagwire::controller::inquiries";

/// The pause between two answers. Each scans every object with the store locked, and a flood of
/// inquiries must not keep it locked.
const PAUSE_BETWEEN_ANSWERS: Duration = Duration::from_millis(100);

/// How many inquiries may be waiting for their turn. One namespace gets three quarters of that.
const CONCURRENT_INQUIRIES: usize = 8;

/// After this long without an answer, the asker is told that one will come. A command that hears
/// nothing concludes that no controller is running.
const ACCEPT_AFTER: Duration = Duration::from_millis(250);

/// An inquiry older than this is deleted. The command deletes its own, unless it is killed first.
const MAX_INQUIRY_AGE: Duration = Duration::from_mins(2);

/// Part of the message with which the admission policy rejects a forged `spec.asker`.
const POLICY_MESSAGE: &str = "spec.asker must be";

pub(crate) struct Responder {
    pub api: Api,
    pub store: Arc<Store>,
    pub scope: Scope,
    pub readiness: Readiness,
    /// Held for each answer, and for the pause after it.
    pub turn: Arc<Mutex<()>>,
}

impl Responder {
    /// Answers each inquiry that the watches put into `queue`.
    pub(crate) async fn answer_all(self: Arc<Self>, queue: Arc<Queue<Key>>) {
        queue.limit_to(CONCURRENT_INQUIRIES);
        while let Some(job) = queue.next().await {
            let responder = Arc::clone(&self);
            tokio::spawn(async move {
                if let Err(error) = responder.process(&job).await {
                    tracing::warn!(target: LOG, %error, "an inquiry was not answered");
                }
                sleep(PAUSE_BETWEEN_ANSWERS).await;
            });
        }
    }

    async fn process(&self, job: &Job<Key>) -> Result<(), ApiError> {
        let (key, shard) = (&job.key, self.scope.name());
        // The inquiry is read untyped, so that an invalid one gets an answer too. It is read with a
        // list, because the controller's role does not allow `get`.
        let inquiries =
            self.api.typed_as::<DynamicObject>(&Resource::guess(key.kind.clone()), &key.namespace);
        let by_name = ListParams::default().fields(&format!("metadata.name={}", key.name));
        let Some(DynamicObject { metadata, data, .. }) = inquiries.list(by_name).await?.pop()
        else {
            return Ok(());
        };

        let age =
            metadata.creation_timestamp.and_then(|time| SystemTime::from(time.0).elapsed().ok());
        if age.is_some_and(|age| age > MAX_INQUIRY_AGE) {
            return inquiries.delete(&key.name, &DeleteParams::default()).await;
        }
        job.requeue_after(Priority::Backlog, MAX_INQUIRY_AGE);
        if !data["status"]["answers"][&shard].is_null() {
            return Ok(());
        }

        // The uid keeps a later inquiry with the same name from getting an earlier asker's answer.
        let set_status = async |status: Value| {
            let patch = json!({"metadata": {"uid": metadata.uid}, "status": status});
            match inquiries.patch_status(&key.name, &patch).await {
                Err(ApiError::Refused { code: 404, .. }) => Ok(()),
                patched => patched,
            }
        };
        let mut attempt = pin!(self.answer_in_turn(&data["spec"], &key.namespace));
        let answer = if let Ok(answer) = timeout(ACCEPT_AFTER, &mut attempt).await {
            answer
        } else {
            tokio::join!(attempt, set_status(json!({"accepted": {&shard: Timestamp::now()}}))).0
        };
        let answer =
            answer.unwrap_or_else(|refusal| Answer { refusal: Some(refusal), ..Answer::default() });
        set_status(json!({"answers": {shard: answer}})).await
    }

    /// The error is a refusal.
    async fn answer_in_turn(&self, spec: &Value, namespace: &str) -> Result<Answer, String> {
        let spec = InquirySpec::deserialize(spec).map_err(|error| error.to_string())?;
        let turn = Arc::clone(&self.turn).lock_owned().await;
        let answer = async {
            self.require_admission_policy(namespace).await?;
            let answer = self.answer(spec, namespace).await;
            answer.map_err(|error| format!("your rights cannot be checked: {error}"))
        };
        let answer = answer.await;
        tokio::spawn(async move {
            sleep(PAUSE_BETWEEN_ANSWERS).await;
            drop(turn);
        });
        answer
    }

    /// Fails unless the admission policy is in force, because nothing else verifies `spec.asker`.
    /// The test is a dry-run create of an inquiry with a forged asker, which the policy must
    /// reject.
    async fn require_admission_policy(&self, namespace: &str) -> Result<(), String> {
        let asker = UserInfo { username: Some("nobody".into()), ..UserInfo::default() };
        let (name, forged) = (
            format!("trial-{:016x}", fastrand::u64(..)),
            InquirySpec { asker, ..InquirySpec::default() },
        );
        let result = match namespace {
            "" => {
                self.api
                    .typed("")
                    .dry_run_create(&ClusterInquiry::new(&name, ClusterInquirySpec(forged)))
                    .await
            }
            _ => self.api.typed(namespace).dry_run_create(&Inquiry::new(&name, forged)).await,
        };
        match result {
            Err(ApiError::Refused { message, .. }) if message.contains(POLICY_MESSAGE) => Ok(()),
            Err(error) => Err(format!("the admission policy for inquiries cannot be tried: {error}")),
            Ok(()) => Err("the admission policy for inquiries is not in force; apply all that `tagwire crds` prints".into()),
        }
    }

    async fn answer(&self, spec: InquirySpec, namespace: &str) -> Result<Answer, ApiError> {
        let reviews = AccessReviews { api: &self.api, asker: &spec.asker };
        let mut kinds = self.store.handled_kinds();
        kinds.retain(|kind| spec.target.as_ref().is_none_or(|target| target.is_of(kind)));

        // The reasons why an object waits are also in its Events, so they need the same permission.
        let may_read_events = reviews.allow("list", ("", "events"), namespace, None).await?;
        let name = spec.target.as_ref().map(|target| target.name.as_str());
        let allowed =
            join_all(kinds.iter().map(|kind| reviews.may_read(kind, namespace, name))).await;
        let mut visible = HashMap::new();
        for (kind, allowed) in kinds.into_iter().zip(allowed) {
            visible.extend(allowed?.map(|is_allowed| (kind, is_allowed && may_read_events)));
        }
        let own_namespace = self.api.default_namespace();
        let may_read_the_log =
            reviews.allow("get", ("", "pods/log"), own_namespace, None).await.unwrap_or(false);

        let (is_starting, sees_any) = (!self.readiness.get(), visible.values().any(|own| *own));
        let (store, asked) = (Arc::clone(&self.store), (spec.clone(), namespace.to_owned()));
        let report = spawn_blocking(move || {
            let (spec, namespace) = (&asked.0, &*asked.1);
            store.status_report(&StatusRequest {
                spec,
                namespace,
                visible: &visible,
                may_read_the_log,
            })
        });
        let (mut answer, required) = report.await.map_err(ApiError::decode)?;
        answer.is_starting = is_starting;

        let mut allowed_by_access = HashMap::new();
        for (input, access) in answer.inputs_mut().zip(required) {
            let Some(access) = access else { continue };
            if !allowed_by_access.contains_key(&access) {
                let allowed = reviews.may_read(&access.0, &access.1, None).await;
                allowed_by_access
                    .insert(access.clone(), allowed.is_ok_and(|allowed| allowed != Some(false)));
            }
            if !allowed_by_access[&access] {
                (input.value, input.since) = (None, None);
            }
        }

        answer.version = env!("CARGO_PKG_VERSION").into();
        answer.selector.clone_from(&self.scope.selector);
        if namespace.is_empty() && sees_any {
            answer.namespaces.clone_from(&self.scope.namespaces);
        }
        Ok(answer)
    }
}
