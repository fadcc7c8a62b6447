//! The other objects that a plan creates, patches or deletes. Each is checked by its own holds,
//! blocks, approvals and gates.

use std::sync::Arc;

use serde_json::{Value, json};
use tagwire_core::{
    ApiError, change_cause,
    directive::{Action, DirectiveSpec},
    event::{Event, Regarding, Severity},
    history::{self, History},
    object::{Object, ObjectKey, Resource},
    plan::{Diff, ImageChange, MAX_NEW_IMAGES, NewImage, Operation, Options, Request, ValueChange},
};
use tagwire_plugin::{Plugin, ReactError};

use crate::{Failure, Reconcile, apply, journal::IMAGE_UPDATED};

/// The object that one request of a plan is for.
pub(super) struct OtherObject {
    /// The object as it is now, or as it would be created.
    pub object: Arc<Object>,
    pub exists: bool,
    /// The images that the request brings into it.
    pub diff: Diff,
    operation: usize,
}

/// The other objects of `diff` that a check may have something to say about.
pub(super) async fn load(
    reconcile: &Reconcile<'_>,
    diff: &Diff,
    directives: &[&DirectiveSpec],
) -> Result<Vec<OtherObject>, Failure> {
    let (mut others, mut created) = (Vec::new(), Vec::new());
    for (operation, step) in diff.operations.iter().enumerate() {
        let Operation::Request(request, options) = step else { continue };
        let (kind, name, body) = match request {
            Request::Create { kind, object } => (kind, name_of(object), object),
            Request::Patch { kind, name, patch } => (kind, name.as_str(), patch),
            Request::Delete { kind, name, .. } => (kind, name.as_str(), &Value::Null),
            Request::Post { .. } => continue,
        };
        let namespace = reconcile.object().key().namespace.clone();
        let key = ObjectKey { kind: kind.clone(), namespace, name: name.into() };
        let is_new = matches!(request, Request::Create { .. });
        if is_new {
            created.push((key.clone(), body));
        }
        let may_be_held = directives.iter().any(|spec| {
            spec.action == Action::Hold && spec.target.as_ref().is_none_or(|own| own.has_key(&key))
        });
        if !may_be_held && images_between(&Value::Null, body, options).is_empty() {
            continue;
        }

        let live = if is_new { None } else { get(reconcile, &key).await? };
        let exists = live.is_some();
        // An earlier step of the same plan may create the object.
        let planned = || created.iter().find(|(own, _)| *own == key).map(|(_, body)| *body);
        let (resource, json) =
            live.unwrap_or_else(|| (Resource::guess(kind.clone()), named(&key, planned())));
        let uses = match request {
            Request::Patch { patch, .. } => {
                let mut patched = json.clone();
                json_patch::merge(&mut patched, patch);
                images_between(&json, &patched, options)
            }
            _ => images_between(&Value::Null, body, options),
        };
        if uses.len() > MAX_NEW_IMAGES {
            return Err(refusal(request, &format!("it has more than {MAX_NEW_IMAGES} images")));
        }
        let object = Object::parse(&resource, &json.to_string(), false)
            .map_err(|error| refusal(request, &error.to_string()))?;
        let diff = Diff { uses, needs_approval: diff.needs_approval, ..Diff::default() };
        others.push(OtherObject { object: Arc::new(object), exists, diff, operation });
    }
    Ok(others)
}

impl OtherObject {
    /// Makes a patch that has passed the checks do what a write of the reconciled object does: it
    /// applies only to the version that was checked, adds to the history, and is announced.
    pub(super) fn complete(&self, reconcile: &Reconcile<'_>, plugin: &Plugin, plan: &mut Diff) {
        let changes: Vec<_> = self.diff.uses.iter().filter_map(ImageChange::of).collect();
        let (Ok(outline), Operation::Request(Request::Patch { patch, .. }, options)) =
            (self.object.outline(), &mut plan.operations[self.operation])
        else {
            return;
        };
        let names_images = !images_between(&Value::Null, patch, options).is_empty();
        if !self.exists || (changes.is_empty() && !names_images) {
            return;
        }
        // Even if the object has the images now, since a rollback may come before the patch.
        let version = outline.resource_version();
        if !version.is_empty() && patch["metadata"].get("resourceVersion").is_none() {
            json_patch::merge(patch, &json!({"metadata": {"resourceVersion": version}}));
        }
        if changes.is_empty() {
            return;
        }
        let mut history = History::of(&outline);
        history.record(&self.diff.uses, &reconcile.author(plugin.name()));
        let mut annotations = json!({history::ANNOTATION: history.into_annotation(&outline)});
        if let Some(cause) = apply::change_cause(reconcile, &outline, &self.diff.uses, "set") {
            annotations[change_cause::ANNOTATION] = cause.into();
        }
        json_patch::merge(patch, &json!({"metadata": {"annotations": annotations}}));

        let changes: Vec<_> = changes.iter().map(|change| change.describe("to")).collect();
        let (key, uid) = (self.object.key(), self.object.uid().to_owned());
        plan.operations.push(Operation::Event(Event {
            regarding: Some(Regarding { kind: key.kind.clone(), name: key.name.to_string(), uid }),
            ..Event::new(Severity::Normal, IMAGE_UPDATED, &format!("Set {}", changes.join(", ")))
        }));
    }
}

fn images_between(before: &Value, after: &Value, options: &Options) -> Vec<NewImage> {
    let mut images = ValueChange::of_object(before, after, options).images();
    images.retain(|new| !new.is_in_place());
    for new in &mut images {
        new.find_its_pod(after);
    }
    images
}

async fn get(
    reconcile: &Reconcile<'_>,
    key: &ObjectKey,
) -> Result<Option<(Arc<Resource>, Value)>, ApiError> {
    let cluster = &reconcile.engine.cluster;
    let resource = match cluster.resource(&key.kind).await {
        // The request will fail in the same way, and the plugin may have said what that means.
        Err(ApiError::NotServed(_) | ApiError::ClusterScoped(_)) => return Ok(None),
        resource => resource?,
    };
    let json = cluster.get(&resource, &key.namespace, &key.name).await?;
    let json =
        json.map(|json| serde_json::from_str(&json)).transpose().map_err(ApiError::decode)?;
    Ok(json.map(|json| (resource, json)))
}

fn name_of(object: &Value) -> &str {
    let text = |key| object["metadata"][key].as_str().filter(|name| !name.is_empty());
    text("name").or_else(|| text("generateName")).unwrap_or("(unnamed)")
}

/// `body`, or else an empty object, with the name and the namespace of `key`.
fn named(key: &ObjectKey, body: Option<&Value>) -> Value {
    let mut object = body.cloned().unwrap_or_default();
    json_patch::merge(
        &mut object,
        &json!({"metadata": {"name": key.name, "namespace": key.namespace}}),
    );
    object
}

fn refusal(request: &Request, cause: &str) -> Failure {
    ReactError::Refused(format!("it cannot {request}: {cause}")).into()
}
