//! What the page reads.

use std::{borrow::Cow, sync::Arc};

use axum::{extract::State, http::Uri, response::Response};
use jiff::Timestamp;
use k8s_openapi::api::{
    authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec},
    core::v1::Event,
};
use kube::core::params::ListParams;
use serde::Serialize;
use serde_json::{Value, json};
use tagwire_core::{
    ApiError,
    directive::{Action, Directive},
    inquiry::PluginStatus,
    object::Object,
    rollout::Rollout,
    selector::Selector,
};
use tagwire_k8s::Api;

use super::{
    super::{
        describe, directives_for,
        explain::Explanation,
        followers::{Followers, is_about_a_missing_namespace},
        history::Histories,
        inquire::{Answers, who_am_i},
        rollout,
        targets::{fetch, resolve},
    },
    Failure, Session, reply,
};
use crate::flags::values;

/// The page shows the newest changes only. `tagwire history` has no limit.
const MAX_CHANGES: usize = 5000;
const MAX_EVENTS: u32 = 500;

/// Who the user is, and where the page should begin.
pub(super) async fn session(State(session): State<Arc<Session>>) -> Result<Response, Failure> {
    let Session { api, cluster, namespace, .. } = &*session;
    let namespace = match namespace {
        Some(chosen) => chosen,
        None if may_ask_about_all(api).await? => "",
        None => api.default_namespace(),
    };
    let user = who_am_i(api).await?.username;
    reply(&json!({"user": user, "context": cluster.context(), "namespace": namespace}))
}

#[derive(Serialize)]
struct Overview {
    #[serde(flatten)]
    followers: Followers,
    /// By the name of the shard.
    plugins: Vec<(String, Vec<PluginStatus>)>,
    rollouts: Listed,
    directives: Listed,
}

/// A list that the user may lack the right to, although they may see the rest.
#[derive(Serialize)]
struct Listed {
    items: Vec<Value>,
    error: Option<String>,
}

impl Listed {
    fn of<T>(result: anyhow::Result<Vec<T>>, show: impl Fn(&T) -> Option<Value>) -> Self {
        let items = result.iter().flatten().filter_map(show).collect();
        Self { items, error: result.err().map(|error| format!("{error:#}")) }
    }
}

pub(super) async fn overview(
    State(session): State<Arc<Session>>,
    uri: Uri,
) -> Result<Response, Failure> {
    let namespace = namespace(&uri)?;
    let (listed, rollouts, directives) = tokio::join!(
        followers(&session, &namespace),
        rollout::list(&session.api, &namespace),
        directives_for(&session.api, &namespace),
    );
    let (followers, answers) = listed?;
    let show_rollout =
        |own: &Rollout| Some(json!({"object": own.key, "spec": own.spec, "status": own.status}));
    reply(&Overview {
        followers,
        plugins: answers.into_iter().map(|(shard, answer)| (shard, answer.plugins)).collect(),
        rollouts: Listed::of(rollouts, show_rollout),
        directives: Listed::of(directives.map_err(Into::into), |own| show_directive(own)),
    })
}

/// From the controller, or else from the cluster alone.
pub(super) async fn followers(
    session: &Session,
    namespace: &str,
) -> anyhow::Result<(Followers, Answers)> {
    let (inquirer, all) = (session.inquirer(namespace), Selector::default());
    match Followers::ask(inquirer, &all).await {
        Err(error) if !is_about_a_missing_namespace(&error) => {
            Ok((Followers::search(inquirer, &all, &error).await?, Answers::new()))
        }
        answered => answered,
    }
}

pub(super) async fn history(
    State(session): State<Arc<Session>>,
    uri: Uri,
) -> Result<Response, Failure> {
    let histories = Histories::search(session.inquirer(&namespace(&uri)?), None).await?;
    let (mut rows, mut remarks) = (histories.rows(), histories.remarks.clone());
    if rows.len() > MAX_CHANGES {
        rows.truncate(MAX_CHANGES);
        remarks.push(format!("These are the newest {MAX_CHANGES}. `tagwire history` lists all."));
    }
    reply(&json!({"items": rows, "remarks": remarks}))
}

pub(super) async fn object(
    State(session): State<Arc<Session>>,
    uri: Uri,
) -> Result<Response, Failure> {
    let (api, namespace) = (&session.api, namespace(&uri)?);
    let object = get(api, &namespace, &parameter(&uri, "object")).await?;
    let (explanation, events, directives) = tokio::join!(
        Explanation::of(&object, session.inquirer(&namespace)),
        events_of(api, &object),
        directives_for(api, &namespace),
    );
    let outline = object.outline()?;
    let covers_it =
        |own: &&Arc<Directive>| own.spec.as_ref().is_ok_and(|spec| spec.covers(&outline));
    let mut view = explanation?.to_json();
    view["events"] = json!(Listed::of(events.map_err(Into::into), show_event));
    view["directives"] = json!(Listed::of(directives.map_err(Into::into), |own| {
        show_directive(Some(own).filter(covers_it)?)
    }));
    reply(&view)
}

/// The object that `KIND/NAME` stands for.
pub(super) async fn get(api: &Api, namespace: &str, object: &str) -> anyhow::Result<Object> {
    let resolved = resolve(api, namespace, &[object.to_owned()]).await?;
    let [(resource, key)] = &resolved[..] else { anyhow::bail!("name one object") };
    fetch(api, resource, key).await
}

async fn events_of(api: &Api, object: &Object) -> Result<Vec<Event>, ApiError> {
    let params = ListParams::default().fields(&format!("involvedObject.uid={}", object.uid()));
    api.typed(&object.key().namespace).list(params.limit(MAX_EVENTS)).await
}

fn show_event(event: &Event) -> Option<Value> {
    event.reporting_component.as_ref().filter(|own| own.starts_with("tagwire.dev/"))?;
    Some(json!({
        "time": event.last_timestamp,
        "isWarning": event.type_.as_deref() == Some("Warning"),
        "reason": event.reason,
        "message": event.message,
        "count": event.count,
    }))
}

fn show_directive(Directive { key, spec, created, .. }: &Directive) -> Option<Value> {
    let spec = spec.as_ref().ok();
    let spec =
        spec.filter(|own| own.action != Action::Approve && !own.has_expired(Timestamp::now()))?;
    Some(
        json!({"object": key, "spec": spec, "created": created, "covers": describe(&key.namespace, spec)}),
    )
}

async fn may_ask_about_all(api: &Api) -> Result<bool, ApiError> {
    let attributes = ResourceAttributes {
        verb: Some("create".into()),
        group: Some("tagwire.dev".into()),
        resource: Some("clusterinquiries".into()),
        ..ResourceAttributes::default()
    };
    let spec =
        SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
    let review =
        api.typed("").review(&SelfSubjectAccessReview { spec, ..Default::default() }).await?;
    Ok(review.status.is_some_and(|status| status.allowed))
}

/// Empty if it is missing.
fn parameter<'a>(uri: &'a Uri, name: &str) -> Cow<'a, str> {
    let mut pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    pairs.find(|(own, _)| own == name).map(|(_, value)| value).unwrap_or_default()
}

/// Empty for all.
fn namespace(uri: &Uri) -> Result<String, Failure> {
    checked_namespace(&parameter(uri, "namespace"))
}

pub(super) fn checked_namespace(text: &str) -> Result<String, Failure> {
    if text.is_empty() {
        return Ok(String::new());
    }
    values::namespace(text).map_err(|cause| Failure::bad_request(format!("{text:?} is {cause}")))
}
