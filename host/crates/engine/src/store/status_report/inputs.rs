//! The inputs that objects follow, and what each resolves to.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use serde::Deserialize;
use serde_json::Value;
use tagwire_core::{
    input::{Collection, Json, ObjectSelector, Query, Reading, Trigger},
    inquiry::InputStatus,
    object::{Key, Kind},
    signature::Verification,
    text::printable,
};

use super::{MAX_TEXT_BYTES, ReadAccess, timestamp};
use crate::store::{PluginState, State, followers::ObjectView};

/// The tags that `objects` follow, those with the most followers first.
pub(super) fn tags<'a>(
    state: &State,
    objects: impl Iterator<Item = (&'a PluginState, ObjectView<'a>)>,
) -> Vec<(InputStatus, ReadAccess)> {
    // Keyed by the reader's namespace too, since one namespace may be denied what another may read.
    let mut followers: HashMap<(&Trigger, &str), (&PluginState, HashSet<&Key>)> = HashMap::new();
    for (plugin_state, view) in objects {
        for trigger in view
            .triggers
            .iter()
            .filter(|trigger| matches!(***trigger, Trigger::Tag(_) | Trigger::Source(_)))
        {
            followers
                .entry((trigger, &view.key.namespace))
                .or_insert((plugin_state, HashSet::new()))
                .1
                .insert(view.key);
        }
    }
    let mut tags: HashMap<_, (InputStatus, ReadAccess)> = HashMap::new();
    for ((trigger, _), (plugin_state, keys)) in &followers {
        if let Some((status, access)) =
            keys.iter().next().and_then(|key| input(state, plugin_state, key, trigger))
        {
            tags.entry((status.input.clone(), status.value.clone(), access.clone()))
                .or_insert((status, access))
                .0
                .followers += keys.len();
        }
    }
    let mut tags: Vec<_> = tags.into_values().collect();
    tags.sort_by_cached_key(|(tag, _)| (Reverse(tag.followers), tag.input.clone()));
    tags
}

pub(super) fn input(
    state: &State,
    plugin_state: &PluginState,
    key: &Key,
    trigger: &Trigger,
) -> Option<(InputStatus, ReadAccess)> {
    let read = |query| state.read(&plugin_state.plugin, &key.namespace, &query);
    let (input, value, since, access) = match trigger {
        Trigger::Checks | Trigger::AnyDirective => return None,
        Trigger::Tag(tag) => {
            let stream_namespace = state
                .streams
                .stream_key(tag, &key.namespace)
                .as_ref()
                .unwrap_or(key)
                .namespace
                .to_string();
            let since = state.streams.moved_at(tag, &key.namespace);
            (
                format!("ImageStreamTag {tag}"),
                describe_reading(read(Query::Tag(tag.clone()))),
                since,
                Some((Kind::image_stream(), stream_namespace)),
            )
        }
        Trigger::Source(source) => {
            let value = state.source_values.get(source);
            (
                source.to_string(),
                describe_reading(value.map(|value| value.reading.clone())),
                value.map(|value| value.since),
                None,
            )
        }
        Trigger::Objects { kind, namespace, which } => {
            let within = Collection::new(kind.clone(), namespace);
            let (mut which, query) = match which {
                ObjectSelector::Named(name) => (name.clone(), Query::Object(within, name.clone())),
                ObjectSelector::Labelled(key, value) => (
                    format!("with {key}={value}"),
                    Query::Objects(within, [(key.clone(), value.clone())].into()),
                ),
                ObjectSelector::All => ("of any name".into(), Query::Objects(within, [].into())),
            };
            if !namespace.is_empty() && **namespace != *key.namespace {
                which = format!("{which} in {namespace}");
            }
            let value = read(query).map_or_else(
                || "missing, or not watched".into(),
                |reading| describe_reading(Some(reading)),
            );
            (
                format!("{} {which}", kind.name()),
                value,
                None,
                Some((kind.clone(), namespace.clone())),
            )
        }
    };
    let [input, value] = [input, value].map(|text| printable(&text, MAX_TEXT_BYTES));
    Some((
        InputStatus { input, value: Some(value), since: since.and_then(timestamp), followers: 0 },
        access,
    ))
}

/// Summarizes a reading. The summary never includes an object's content.
fn describe_reading(reading: Option<Reading>) -> String {
    let json: Value = match reading {
        // A tag list is too long to parse under the store's lock.
        Some(Reading::Present(Json::Answer { name, value, stale }))
            if let Some(length) = value.array_length() =>
        {
            let stale = stale.map(|problem| format!(" (stale: {})", problem.message));
            return format!("{length} {name}{}", stale.unwrap_or_default());
        }
        // An endpoint's answer is for the plugin, and not for whoever may ask about the object.
        Some(Reading::Present(Json::Answer { name: "body", stale, .. })) => {
            let stale = stale.map(|problem| format!(" (stale: {})", problem.message));
            return format!("present{}", stale.unwrap_or_default());
        }
        Some(Reading::Present(json)) => serde_json::from_str(&json.to_string()).unwrap_or_default(),
        Some(Reading::Absent(reason)) => return format!("absent: {reason}"),
        Some(Reading::Unknown(problem)) => return format!("unknown: {}", problem.message),
        None => return "not asked yet".into(),
    };
    if json.get("metadata").is_some() {
        return "present".into();
    }
    if let Ok(verification) = Verification::deserialize(&json["verification"]) {
        return verification.describe(&"an accepted signer");
    }
    let count = |list: &str| Some(format!("{} {list}", json[list].as_array()?.len()));
    let value = json["image"].as_str().or(json["digest"].as_str()).map(str::to_owned);
    let platforms = || {
        Some(
            json["facts"]["platforms"]
                .as_array()?
                .iter()
                .filter_map(Value::as_str)
                .collect::<Vec<_>>()
                .join(", "),
        )
    };
    let value = value.or_else(platforms).or_else(|| count("items")).unwrap_or_default();
    json["stale"]["message"]
        .as_str()
        .map_or(value.clone(), |error| format!("{value} (stale: {error})"))
}
