//! JSON Patch tests that make a patch fail if the object has changed since the plan was made.
//!
//! `resourceVersion` would be the obvious guard, but it changes with every status update, so
//! frequent updates would starve the write. The guard tests only what the plugin could see.

use json_patch::{PatchOperation, jsonptr::PointerBuf};

use crate::object::{Malformed, Object, Status};

/// The metadata fields that a plugin can see and that change without raising the generation.
const METADATA: [&str; 6] =
    ["uid", "labels", "annotations", "ownerReferences", "finalizers", "deletionTimestamp"];

/// JSON Patch `test` operations for one version of an object.
#[derive(Debug, PartialEq, Eq)]
pub struct Guard<'a>(Vec<(PointerBuf, &'a str)>);

impl<'a> Guard<'a> {
    /// The guard for `object`.
    pub fn of(object: &'a Object) -> Result<Self, Malformed> {
        let outline = object.outline()?;
        // The server compares strings byte for byte, escapes included, so the values are kept
        // exactly as it sent them. It treats a test for null as a test that the member is missing.
        let metadata = |name: &str| {
            let value = outline.metadata(name).unwrap_or("null");
            (PointerBuf::from_tokens(["metadata", name]), value)
        };
        let has_subresource = object.resource().has_status;

        let tests = match object.status() {
            Status::Shown => ["uid", "resourceVersion"].map(metadata).into(),
            Status::Missing if !has_subresource => ["uid", "resourceVersion"].map(metadata).into(),
            // The generation tracks the rest of the object only if there is a status subresource.
            _ if has_subresource && outline.metadata("generation").is_some() => {
                METADATA.into_iter().chain(["generation"]).map(metadata).collect()
            }
            _ => {
                let body =
                    outline.body().map(|(name, value)| (PointerBuf::from_tokens([name]), value));
                METADATA.into_iter().map(metadata).chain(body).collect()
            }
        };
        Ok(Self(tests))
    }

    /// The JSON Patch that makes `changes` if the guard holds.
    pub fn to_patch(&self, changes: &[PatchOperation]) -> serde_json::Result<Vec<u8>> {
        let tests = self.0.iter().map(|(path, value)| {
            let path = serde_json::to_string(path)?;
            Ok(format!(r#"{{"op":"test","path":{path},"value":{value}}}"#))
        });
        let all = tests.chain(changes.iter().map(serde_json::to_string));
        Ok(format!("[{}]", all.collect::<serde_json::Result<Vec<_>>>()?.join(",")).into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{deployment, resource};

    #[test]
    fn the_guard_notices_what_the_plugin_could_see_and_nothing_else() {
        let status = json!({"metadata": {"resourceVersion": "8"}, "status": {"replicas": 2}});
        let status_and_generation = json!({"metadata": {"resourceVersion": "8", "generation": 2}, "status": {"replicas": 2}});
        let spec = json!({"metadata": {"resourceVersion": "8", "generation": 2}, "spec": {"a": 1}});
        let label = json!({"metadata": {"resourceVersion": "8", "labels": {"a": "b"}}});
        let adopted = json!({"metadata": {"resourceVersion": "8", "ownerReferences": [{}]}});
        let recreated = json!({"metadata": {"uid": "u2"}});

        for (has_subresource, sees_status, change, holds) in [
            (true, false, &status, true),
            (true, false, &spec, false),
            (true, false, &label, false),
            (true, false, &adopted, false),
            (true, false, &recreated, false),
            (true, true, &status, false),
            (false, false, &status_and_generation, true),
            (false, false, &spec, false),
        ] {
            let version = |patch: &Value| {
                Object::parse(&resource(has_subresource), &deployment(patch), sees_status).unwrap()
            };
            let (before, after) = (version(&json!({})), version(change));
            assert_eq!(
                Guard::of(&before).unwrap() == Guard::of(&after).unwrap(),
                holds,
                "{change}"
            );
        }
    }
}
