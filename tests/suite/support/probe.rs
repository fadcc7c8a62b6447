//! The probe: a real guest that runs the script in each object's annotation.

use std::sync::LazyLock;

use serde_json::{Value, json};
use tagwire_rig::{
    build_guest,
    manifests::{Kind, annotated},
};

pub static PROBE: LazyLock<Vec<u8>> = LazyLock::new(|| build_guest("probe").unwrap());

/// A `NAME.yaml` that makes the probe the plugin `name`, for the objects of `kind` that have a script for it.
pub fn probe_config(name: &str, kind: Kind<'_>, patch: &Value) -> String {
    let handles = json!({"apiVersion": kind.api_version, "kind": kind.name, "annotations": [format!("{name}.example/*")]});
    let mut config = json!({"settings": {"name": name, "handles": [handles]}});
    json_patch::merge(&mut config, patch);
    config.to_string()
}

/// `object` with a script for the `react` of the probe `name`.
pub fn scripted(object: Value, name: &str, script: &Value) -> Value {
    annotated(object, &format!("{name}.example/react"), &script.to_string())
}

/// The same component with another digest: a custom section holds the number.
pub fn numbered(component: &[u8], number: u8) -> Vec<u8> {
    [component, &[0, 3, 1, b'n', number]].concat()
}
