//! The floor: a bare client that sends the same requests as tagwire, but watches nothing and
//! decides nothing.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{
    fleet::{ALL_DEPLOYMENTS, CROWD, Fleet, in_parallel},
    sources::Streams,
    workload,
};

const IMAGE: &str = "/spec/template/spec/containers/0/image";
const HISTORY: &str = "/metadata/annotations/tagwire.dev~1history";
const HISTORY_LENGTH: usize = 5;
const GUARDED: [&str; 7] = [
    "uid",
    "labels",
    "annotations",
    "ownerReferences",
    "finalizers",
    "deletionTimestamp",
    "generation",
];

/// How long it takes to fetch every Deployment.
pub fn list(fleet: &Fleet) -> Result<Duration> {
    let start = Instant::now();
    fleet.rig.api.text(ALL_DEPLOYMENTS)?;
    Ok(start.elapsed())
}

/// The time from moving `stream`'s tag until a watch has seen the last patch. The patches are
/// prepared beforehand.
pub fn update(fleet: &Fleet<Streams>, stream: &str) -> Result<Duration> {
    let (api, image) = (&fleet.rig.api, workload::new_image(stream));
    let list = match stream {
        CROWD => api.get(&format!("{ALL_DEPLOYMENTS}?labelSelector=stream%3D{stream}"))?,
        _ => json!({"items": [fleet.single()?]}),
    };
    let followers = list["items"].as_array().context("no items")?;
    let requests: Vec<_> = followers.iter().map(|object| request(object, &image)).collect();

    let watch = fleet.watch_deployments()?;
    let moved = fleet.move_with(stream, |streams| streams.move_to(stream, image))?;
    let send = |(path, patch): &(String, String)| api.json_patch_text(path, patch).map(drop);
    match &requests[..] {
        [only] => send(only)?,
        many => in_parallel(many, send)?,
    }
    watch.time(&moved, requests.len().try_into()?)
}

fn request(object: &Value, image: &str) -> (String, String) {
    let (metadata, text) =
        (&object["metadata"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
    let earlier = object.pointer(HISTORY).map(text).unwrap_or_default();
    let mut history: Vec<Value> = serde_json::from_str(&earlier).unwrap_or_default();
    history.insert(0, json!([{"path": IMAGE, "name": "app", "was": object.pointer(IMAGE)}]));
    history.truncate(HISTORY_LENGTH);

    let guard = GUARDED.map(
        |name| json!({"op": "test", "path": format!("/metadata/{name}"), "value": metadata[name]}),
    );
    let changes = [(IMAGE, image.to_owned()), (HISTORY, json!(history).to_string())]
        .map(|(path, value)| json!({"op": "add", "path": path, "value": value}));
    let path = format!(
        "/apis/apps/v1/namespaces/{}/deployments/{}?fieldManager=tagwire&fieldValidation=Ignore",
        text(&metadata["namespace"]),
        text(&metadata["name"])
    );
    (path, guard.into_iter().chain(changes).collect::<Value>().to_string())
}
