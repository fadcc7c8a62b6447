//! The status of one object under each plugin.

use tagwire_core::{
    event::{Event, Severity},
    health::Health,
    inquiry::{FollowedPlace, ObjectStatus, PlaceStatus},
    object::{Key, Object, ObjectKey},
    policy::PolicyScope,
};
use tagwire_plugin::Plugin;

use super::{StatusRequest, timestamp};
use crate::{
    Outcome,
    store::{Group, PluginState, State, followers::ObjectView},
};

const MAX_REASONS: usize = 8;

/// A status whose object has yet to be parsed, which is done with the store unlocked.
pub(super) struct Draft {
    pub status: ObjectStatus,
    pub object: Option<Object>,
    followed: Vec<FollowedPlace>,
}

impl Draft {
    pub(super) fn new(state: &State, plugin_state: &PluginState, view: ObjectView<'_>) -> Self {
        Self {
            status: status(state, plugin_state, view),
            object: plugin_state.followers.object(view.key),
            followed: view.places.to_vec(),
        }
    }

    /// Adds the keys that make `plugin` follow the object.
    pub(super) fn add_rules(&mut self, plugin: &Plugin, scope: &PolicyScope) {
        let outline = self.object.as_ref().and_then(|object| object.outline().ok());
        let handles = plugin.description.handling(&self.status.object.kind);
        let Some((outline, handles)) = outline.zip(handles) else { return };
        let policies = scope.resolve(&outline);
        self.status.rules = handles.rule_sources(&outline.with_defaults(policies.defaults()));
        for rule in &mut self.status.rules {
            if let Some(policy) = policies.origin_of(&rule.key) {
                rule.origin = policy.key.to_string();
            }
        }
    }

    /// The status, with what runs in the object.
    pub(super) fn finish(mut self) -> ObjectStatus {
        // A plugin that is content and has never set an image has some other job.
        let has_images = !self.followed.is_empty() || self.status.state != UP_TO_DATE;
        if let Some(Ok(outline)) = self.object.as_ref().filter(|_| has_images).map(Object::outline)
        {
            self.status.places = PlaceStatus::of(&outline, &self.followed);
        }
        self.status
    }
}

const UP_TO_DATE: &str = "up to date";

/// Whether the object waits, has a complaint, or has had an update that failed.
pub(super) fn needs_attention(state: &State, view: ObjectView<'_>) -> bool {
    view.last_result.is_some() || view.events().next().is_some() || is_unhealthy(state, view.key)
}

fn is_unhealthy(state: &State, key: &Key) -> bool {
    state
        .updates
        .tracker(key)
        .is_some_and(|own| !own.update.changes.is_empty() && own.health() == Health::Failed)
}

pub(super) fn status(
    state: &State,
    plugin_state: &PluginState,
    view: ObjectView<'_>,
) -> ObjectStatus {
    let (outcome, events) =
        (view.last_result.map(|own| own.outcome), view.events().collect::<Vec<_>>());
    let label = match outcome {
        Some(outcome) => outcome.name(),
        None if is_unhealthy(state, view.key) => "unhealthy",
        None if events.iter().any(|event| event.severity == Severity::Warning) => "warning",
        None if !events.is_empty() => "waiting",
        None if plugin_state.queue.is_busy_with(view.key) || !view.has_reacted => "pending",
        None => UP_TO_DATE,
    };
    let groups = state.groups.of(view.key).into_iter().flat_map(|own| &own.groups);
    let policy = |group: &Group| match group {
        Group::Policy(policy) => Some(policy.to_string()),
        _ => None,
    };
    let last_events = &events[events.len().saturating_sub(MAX_REASONS)..];
    ObjectStatus {
        health: state.updates.status_of(view.key),
        policies: groups.filter_map(policy).collect(),
        since: view.last_result.and_then(|own| timestamp(own.since)),
        reasons: last_events.iter().map(|event| (*event).into()).collect(),
        proposed: view.last_result.map(|own| own.proposed.clone()).unwrap_or_default(),
        candidates: view.last_result.map(|own| own.candidates.clone()).unwrap_or_default(),
        // The last Event is from whatever ended the reconcile.
        unblock: events.last().map(|event| remedy(event, outcome)).or_else(|| {
            is_unhealthy(state, view.key).then(|| {
                format!("push a fix, or run `tagwire rollback {}`", view.key.to_arguments())
            })
        }),
        ..ObjectStatus::new(view.key, plugin_state.plugin.name(), label)
    }
}

fn remedy(event: &Event, outcome: Option<Outcome>) -> String {
    match (event.remedy.as_deref(), outcome) {
        (Some(remedy), _) => remedy,
        (None, Some(Outcome::Failed { permanent: false })) => {
            "fix that; it is retried after a back-off"
        }
        (None, _) if event.severity == Severity::Warning => {
            "fix that; it is tried again when the object or an input changes"
        }
        (None, _) => "it goes on by itself once that has changed",
    }
    .to_owned()
}

impl StatusRequest<'_> {
    /// Why a plugin that handles the kind of the target does not follow it.
    pub(super) fn not_followed(
        &self,
        state: &State,
        plugin_state: &PluginState,
    ) -> Option<ObjectStatus> {
        let (target, plugin) = (self.spec.target.as_ref()?, &plugin_state.plugin);
        let mut handles = plugin.description.handles.iter();
        let handles = handles.find(|handles| {
            target.is_of(&handles.kind) && self.visible.get(&handles.kind) == Some(&true)
        })?;
        let error = state.handled_watch_error(&handles.kind, self.namespace);
        let unblock = match handles.filter() {
            _ if error.is_some() => Some("fix that; the watch is retried after a back-off".into()),
            _ if !plugin.config.allows(self.namespace) => {
                Some("the plugin is confined to other namespaces".into())
            }
            filter => filter.map(|filter| format!("the plugin looks for a trigger in {filter}")),
        };
        let (kind, name) = (handles.kind.clone(), target.name.as_str().into());
        let key = ObjectKey { kind, namespace: self.namespace.into(), name };
        let state = if error.is_some() { "not watched" } else { "not followed" };
        let reasons = error.map(|error| (&Event::warning("WatchDown", error)).into());
        Some(ObjectStatus {
            reasons: reasons.into_iter().collect(),
            unblock,
            ..ObjectStatus::new(&key, plugin.name(), state)
        })
    }
}
