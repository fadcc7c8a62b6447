//! A stand-in for BuildConfig's `instantiate` subresource, which a CRD cannot have.
//!
//! It keeps OpenShift's rules, on objects in the real API server: what it refuses and with which
//! code and words, how it rewrites the config's status, and that it saves that before the Build.

use std::sync::Arc;

use anyhow::Result;
use axum::{
    Router,
    extract::{Path, State},
    http::StatusCode,
    routing::post,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tagwire_cluster::{Api, ApiError};
use tagwire_rig::{Namespace, manifests::IMAGE_STREAM};

use super::openshift::{BUILD, BUILD_CONFIG};

const ATTEMPTS_ON_CONFLICT: u32 = 3;

/// What goes wrong with the next request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It is refused before anything is saved.
    Refuse,
    /// The config is saved, and the Build cannot be created.
    LoseBuild,
    /// All is done, and the answer is a gateway's timeout.
    TimeOut,
    /// All is done, and no answer comes.
    Hang,
}

pub struct Instantiate {
    api: Api,
    shop: Namespace,
    pub next_fault: Mutex<Option<Fault>>,
}

impl Instantiate {
    pub fn new(api: Api, shop: Namespace) -> Arc<Self> {
        Arc::new(Self { api, shop, next_fault: Mutex::default() })
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        let path = self.shop.path(BUILD_CONFIG, "{name}/instantiate");
        Router::new().route(&path, post(serve)).with_state(Arc::clone(self))
    }

    fn instantiate(&self, name: &str, request: &Value, fault: Option<Fault>) -> Result<Value> {
        if fault == Some(Fault::Refuse) {
            return Err(refusal(403, "exceeded quota"));
        }
        let mut attempt = 1;
        let config = loop {
            match self.save_config(name, request) {
                Err(error) if code(&error) == 409 && attempt < ATTEMPTS_ON_CONFLICT => attempt += 1,
                saved => break saved?,
            }
        };
        if fault == Some(Fault::LoseBuild) {
            return Err(refusal(500, "etcdserver: request timed out"));
        }
        let mut build = BUILD.named(&format!("{name}-{}", config["status"]["lastVersion"]));
        build["spec"] = json!({"triggeredBy": request["triggeredBy"]});
        self.shop.create(&build)
    }

    fn save_config(&self, name: &str, request: &Value) -> Result<Value> {
        let mut config = self.shop.get(BUILD_CONFIG, name)?;
        let paused = &config["metadata"]["annotations"]["openshift.io/build-config.paused"];
        if paused.as_str().is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Err(refusal(
                400,
                &format!("can't instantiate from BuildConfig shop/{name}: BuildConfig is paused"),
            ));
        }
        let version = config["status"]["lastVersion"].as_u64().unwrap_or_default();
        if request["lastVersion"].as_u64().is_some_and(|expected| expected != version) {
            return Err(refusal(
                400,
                "the LastVersion on the build config does not match the build request",
            ));
        }
        let (from, image) = (&request["from"], &request["triggeredByImage"]["name"]);
        let mut recorded = config["status"]["imageChangeTriggers"].as_array().into_iter().flatten();
        if recorded.any(|entry| {
            entry["from"]["name"] == from["name"] && entry["lastTriggeredImageID"] == *image
        }) {
            return Err(refusal(
                500,
                &format!(
                    "build config shop/{name} has already instantiated a build for imageid {image}"
                ),
            ));
        }

        let triggers = config["spec"]["triggers"].as_array().into_iter().flatten();
        let entries: Value = (triggers.filter(|trigger| trigger["type"] == "ImageChange"))
            .map(|trigger| {
                let source = trigger["imageChange"].get("from").unwrap_or(&config["spec"]["strategy"]["sourceStrategy"]["from"]);
                let (image, time) = if source == from {
                    (image.clone(), Some(format!("{:.0}", jiff::Timestamp::now())))
                } else {
                    (self.resolve(source), None)
                };
                json!({"from": {"name": source["name"]}, "lastTriggeredImageID": image, "lastTriggerTime": time})
            })
            .collect();
        config["status"] = json!({"lastVersion": version + 1, "imageChangeTriggers": entries});
        self.api.replace(&self.shop.path(BUILD_CONFIG, name), &config)
    }

    fn resolve(&self, source: &Value) -> Value {
        let head = || {
            let (stream, tag) = source["name"].as_str()?.split_once(':')?;
            let stream = self.shop.get(IMAGE_STREAM, stream).ok()?;
            let entry =
                stream["status"]["tags"].as_array()?.iter().find(|entry| entry["tag"] == tag)?;
            Some(entry["items"][0]["dockerImageReference"].clone())
        };
        head().unwrap_or_default()
    }
}

async fn serve(
    State(server): State<Arc<Instantiate>>,
    Path(name): Path<String>,
    body: String,
) -> (StatusCode, String) {
    let fault = server.next_fault.lock().take();
    let work = move || server.instantiate(&name, &serde_json::from_str(&body)?, fault);
    let error = match (tokio::task::spawn_blocking(work).await.unwrap(), fault) {
        (_, Some(Fault::Hang)) => std::future::pending().await,
        (_, Some(Fault::TimeOut)) => refusal(504, "the request did not complete in time"),
        (Ok(build), _) => return (StatusCode::CREATED, build.to_string()),
        (Err(error), _) => error,
    };
    let message = error
        .downcast_ref::<ApiError>()
        .map_or_else(|| error.to_string(), |error| error.message.clone());
    let status =
        json!({"kind": "Status", "status": "Failure", "code": code(&error), "message": message});
    (StatusCode::from_u16(code(&error)).unwrap(), status.to_string())
}

fn refusal(code: u16, message: &str) -> anyhow::Error {
    ApiError { code, message: message.to_owned() }.into()
}

fn code(error: &anyhow::Error) -> u16 {
    error.downcast_ref::<ApiError>().map_or(500, |error| error.code)
}
