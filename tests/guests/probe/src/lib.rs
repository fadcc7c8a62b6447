//! A plugin for tests. Its settings are its description, and each object carries a script of what
//! to do in `index` and in `react`.
//!
//! It calls the bindings directly, to send what the SDK never would.

use std::{
    hint::black_box,
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use serde::Deserialize;
use tagwire_sdk::{
    __private::{
        export_plugin,
        exports::tagwire::plugin::{
            gate::{self, Verdict},
            health,
            reactor::{Failure, Guest},
        },
        tagwire::plugin::{context, inputs, plan, report, triggers},
    },
    Value, json, serde_json,
};

/// One action of a script. Paths, names and options are passed on as they are.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Action {
    Itself,
    Loop,
    Sleep,
    Trap,
    Recurse,
    Hoard,
    /// Never frees 1 MiB.
    Leak,
    Flood,
    /// Reports how often this instance has counted.
    Count,
    Print(String),
    Fail(String),
    FailPermanently(String),
    /// Fails with a list of whatever WASI let it reach.
    Escape,
    Repeat(u32, Box<Action>),
    /// Subscribes to this many different tags.
    FollowMany(u32),
    /// Sets the image at a path from a stream's tag.
    Follow(String, String, String),
    SetImage(String, String),
    SetField(String, Value),
    RemoveField(String),
    Create(Value, Value),
    Patch(String, String, String, Value),
    Delete(String, String, String, Value),
    Post(String, Value),
    Pull(Value),
    Event(String, String),
    Warning(String, String),
    Notify(String, String),
    RunAgainAfter(u64),
    RequireApproval,
    Refuse(String),
    Objection(String),
    /// Copies `data.value` of the named ConfigMap to a path.
    CopyValue(String, String),
    /// Writes the names of the ConfigMaps that have these labels to a path.
    ListNames(Value, String),
}

struct Probe;

impl Guest for Probe {
    fn describe() -> Result<String, String> {
        let mut description = json!({"name": "probe", "version": "1"});
        let settings: Value = serde_json::from_str(&context::settings()).unwrap();
        for (key, value) in settings.as_object().into_iter().flatten() {
            match key.as_str() {
                "script" => run(&value.to_string()).map_err(|failure| format!("{failure:?}"))?,
                _ => description[key] = value.clone(),
            }
        }
        Ok(description.to_string())
    }

    fn index(object: String) -> Result<(), Failure> {
        run(&script(&object, "index").unwrap_or_else(|| r#"["itself"]"#.to_owned()))
    }

    fn react(object: String) -> Result<(), Failure> {
        run(&script(&object, "react").unwrap_or_else(|| "[]".to_owned()))
    }
}

/// It waits while the annotation `NAME.example/wait` gives a reason.
impl gate::Guest for Probe {
    fn gate(object: String, _: String) -> Result<Verdict, Failure> {
        run(&script(&object, "gate").unwrap_or_else(|| "[]".to_owned()))?;
        Ok(script(&object, "wait").map_or(Verdict::Allow, Verdict::Wait))
    }
}

/// It is healthy, with the reason in the annotation `NAME.example/reason`.
impl health::Guest for Probe {
    fn health(object: String, _: String) -> Result<health::Verdict, Failure> {
        run(&script(&object, "health").unwrap_or_else(|| "[]".to_owned()))?;
        Ok(health::Verdict::Healthy(script(&object, "reason").unwrap_or_default()))
    }
}

/// The annotation `NAME.example/CALL`, so that two probes can have different scripts.
fn script(object: &str, call: &str) -> Option<String> {
    let settings: Value = serde_json::from_str(&context::settings()).unwrap();
    let key = format!("{}.example/{call}", settings["name"].as_str().unwrap_or("probe"));
    let object: Value = serde_json::from_str(object).unwrap();
    object["metadata"]["annotations"][key].as_str().map(str::to_owned)
}

fn run(script: &str) -> Result<(), Failure> {
    serde_json::from_str::<Vec<Action>>(script).unwrap().iter().try_for_each(act)
}

fn act(action: &Action) -> Result<(), Failure> {
    match action {
        Action::Itself => triggers::itself(),
        Action::Loop => loop {
            black_box(());
        },
        Action::Sleep => std::thread::sleep(Duration::from_hours(1)),
        Action::Trap => panic!("the probe was told to trap"),
        Action::Recurse => _ = recurse(0),
        Action::Hoard => loop {
            black_box(Vec::<u8>::with_capacity(16 << 20)).leak();
        },
        Action::Leak => _ = black_box(Vec::<u8>::with_capacity(1 << 20)).leak(),
        Action::Flood => loop {
            println!("{}", "flood ".repeat(100));
        },
        Action::Count => {
            static COUNT: AtomicU32 = AtomicU32::new(1);
            report::waiting(&COUNT.fetch_add(1, Ordering::Relaxed).to_string());
        }
        Action::Print(text) => println!("{text}"),
        Action::Fail(message) => return Err(Failure::Retryable(message.clone())),
        Action::FailPermanently(message) => return Err(Failure::Permanent(message.clone())),
        Action::Escape => return Err(Failure::Permanent(format!("reached {:?}", reachable()))),
        Action::Repeat(times, action) => (0..*times).try_for_each(|_| act(action))?,
        Action::FollowMany(count) => {
            (0..*count).for_each(|tag| triggers::stream_tag(None, "web", &tag.to_string()));
        }
        Action::Follow(path, stream, tag) => {
            if let Some(tag) = present(inputs::stream_tag(None, stream, tag)) {
                plan::set_image(path, tag["image"].as_str().unwrap(), "{}");
            }
        }
        Action::RequireApproval => plan::require_approval(),
        Action::Refuse(image) => plan::refuse(image, "it was told to"),
        Action::Objection(image) => _ = inputs::objection(image),
        Action::SetImage(path, image) => plan::set_image(path, image, "{}"),
        Action::SetField(path, value) => plan::set_field(path, &value.to_string(), "{}"),
        Action::RemoveField(path) => plan::remove_field(path, "{}"),
        Action::Create(object, options) => plan::create(&object.to_string(), &options.to_string()),
        Action::Patch(version, kind, name, patch) => {
            plan::patch(version, kind, name, &patch.to_string(), "{}");
        }
        Action::Delete(version, kind, name, options) => {
            plan::delete(version, kind, name, None, &options.to_string());
        }
        Action::Post(subresource, body) => plan::post(subresource, &body.to_string(), "{}"),
        Action::Event(reason, message) => {
            plan::event(plan::Severity::Normal, reason, message, None);
        }
        Action::Pull(image) => plan::pull(&image.to_string()),
        Action::Warning(reason, message) => report::warning(reason, message),
        Action::Notify(endpoint, text) => plan::notify(endpoint, text, r#"{"data": [1]}"#),
        Action::RunAgainAfter(milliseconds) => plan::run_again_after(*milliseconds),
        Action::CopyValue(name, path) => {
            let value = match inputs::object("v1", "ConfigMap", name) {
                inputs::Reading::Absent(_) => json!("absent"),
                inputs::Reading::Unknown(_) => json!("unknown"),
                found @ inputs::Reading::Present(_) => {
                    present(found).unwrap()["data"]["value"].take()
                }
            };
            plan::set_field(path, &value.to_string(), "{}");
        }
        Action::ListNames(labels, path) => {
            if let Some(list) = present(inputs::objects("v1", "ConfigMap", &labels.to_string())) {
                let items = list["items"].as_array().unwrap().iter();
                let names: Vec<_> =
                    items.filter_map(|item| item["metadata"]["name"].as_str()).collect();
                plan::set_field(path, &json!(names.join(",")).to_string(), "{}");
            }
        }
    }
    Ok(())
}

fn present(reading: inputs::Reading) -> Option<Value> {
    match reading {
        inputs::Reading::Present(json) => serde_json::from_str(&json).ok(),
        _ => None,
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) + 1 } else { depth }
}

fn reachable() -> Vec<&'static str> {
    let attempts = [
        ("environment", std::env::vars_os().next().is_some()),
        ("files", std::fs::read_dir("/").is_ok() || std::fs::read_dir(".").is_ok()),
        ("tcp", std::net::TcpListener::bind("127.0.0.1:0").is_ok()),
        ("udp", std::net::UdpSocket::bind("127.0.0.1:0").is_ok()),
    ];
    attempts.into_iter().filter_map(|(what, reached)| reached.then_some(what)).collect()
}

export_plugin!(Probe with_types_in tagwire_sdk::__private);
