//! Finds annotations that were probably meant for tagwire, but are misspelt or in the wrong place.

use serde_json::Value;

use super::Outline;
use crate::event::Event;

/// A key is a near miss if this many edits, or fewer, turn it into a known one.
const MAX_TYPING_ERRORS: usize = 2;
const MAX_MISTAKES: usize = 3;

/// A key that has no effect as it is written.
#[derive(Debug, PartialEq, Eq)]
pub struct KeyMistake {
    key: String,
    /// The key that was probably meant.
    meant: String,
    /// Where it is, unless that is among the object's own annotations.
    place: Option<String>,
}

impl KeyMistake {
    /// The reason of its Event.
    pub const REASON: &str = "MisplacedKey";

    /// The mistakes in `object` for one annotation. `pattern` is its key, or a prefix and a `*`.
    pub fn find(object: &Outline<'_>, pattern: &str) -> Vec<Self> {
        let mut found = Vec::new();
        let mut examine = |key: &str, place: Option<&str>| {
            // A key that the object has is in effect, even if a chart has copied it elsewhere too.
            let is_missing = |meant: &String| object.annotation_keys().all(|own| own != meant);
            if let Some(meant) = meant_by(key, pattern).filter(is_missing)
                && found.len() < MAX_MISTAKES
            {
                found.push(Self { key: key.to_owned(), meant, place: place.map(str::to_owned) });
            }
        };
        let misfits = object.annotation_keys().filter(|key| !matches_pattern(pattern, key));
        misfits.for_each(|key| examine(key, None));
        object.label_keys().for_each(|key| examine(key, Some("metadata.labels")));

        // Few objects have such a key below the top, and a scan costs far less than parsing.
        let domain = pattern.split('/').next().unwrap_or(pattern);
        for (name, json) in object.body() {
            if name != "status" && json.contains(domain) {
                let value = serde_json::from_str(json).unwrap_or_default();
                visit_nested_keys(&value, name, &mut examine);
            }
        }
        found
    }

    /// The key as it is written.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The Warning for the object's owner. `consequence` continues the sentence.
    pub fn event(&self, consequence: &str) -> Event {
        let Self { key, meant, place } = self;
        let place = place.as_ref().map(|place| format!(" in {place}")).unwrap_or_default();
        Event::warning(Self::REASON, &format!("{key}{place} has no effect{consequence}"))
            .with_remedy(&format!("write {meant} in the object's own metadata.annotations"))
    }
}

/// Whether `key` is `pattern`, or begins with it if that ends in a `*`.
pub fn matches_pattern(pattern: &str, key: &str) -> bool {
    pattern.strip_suffix('*').map_or(key == pattern, |prefix| key.starts_with(prefix))
}

/// The key that fits `pattern`, if `key` is that or a near miss of it.
fn meant_by(key: &str, pattern: &str) -> Option<String> {
    if matches_pattern(pattern, key) {
        return Some(key.to_owned());
    }
    let known = pattern.trim_end_matches('*');
    // A prefix may be followed by a dot and a name, such as a container's.
    let name = key.find('/').and_then(|slash| Some(slash + key[slash..].find('.')?));
    let (head, name) = key.split_at(name.filter(|_| known != pattern).unwrap_or(key.len()));
    let is_near = head.len().abs_diff(known.len()) <= MAX_TYPING_ERRORS
        && !known.ends_with('/')
        && is_a_typing_error(&head.to_lowercase(), &known.to_lowercase());
    is_near.then(|| format!("{known}{name}"))
}

fn is_a_typing_error(text: &str, known: &str) -> bool {
    // Most keys that get here share their domain with `known`, which adds nothing to the distance.
    let (text, known) = match text.split_once('/').zip(known.split_once('/')) {
        Some(((domain, text), (own, known))) if domain == own => (text, known),
        _ => (text, known),
    };
    // Each character that `known` lacks takes an edit. Counting those is far cheaper than the distance.
    text.chars().filter(|own| !known.contains(*own)).nth(MAX_TYPING_ERRORS).is_none()
        && strsim::osa_distance(text, known) <= MAX_TYPING_ERRORS
}

/// Visits the annotation and label keys of each template in `value`, with their places.
fn visit_nested_keys(value: &Value, path: &str, visit: &mut impl FnMut(&str, Option<&str>)) {
    for map in ["annotations", "labels"] {
        for key in value["metadata"][map].as_object().into_iter().flat_map(|map| map.keys()) {
            visit(key, Some(&format!("{path}.metadata.{map}")));
        }
    }
    let members = value.as_object().into_iter().flatten();
    for (name, member) in members.filter(|(_, member)| member.is_object()) {
        visit_nested_keys(member, &format!("{path}.{name}"), visit);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    fn messages(patch: &Value, pattern: &str) -> Vec<String> {
        let found = KeyMistake::find(&object(patch).outline().unwrap(), pattern);
        found.iter().map(|mistake| mistake.event("").message).collect()
    }

    #[test]
    fn a_near_miss_is_named_with_the_right_key() {
        for (key, pattern, meant) in [
            ("tagwire.dev/aproval", "tagwire.dev/approval", Some("tagwire.dev/approval ")),
            ("Tagwire.dev/Approval", "tagwire.dev/approval", Some("tagwire.dev/approval ")),
            ("tagwire.dev/folow.web", "tagwire.dev/follow*", Some("tagwire.dev/follow.web ")),
            ("tagwire.dev/follow.web", "tagwire.dev/follow*", None),
            ("tagwire.dev/history", "tagwire.dev/approval", None),
            ("tagwire.dev/é", "tagwire.dev/*", None),
        ] {
            let found = messages(&json!({"metadata": {"annotations": {key: "x"}}}), pattern);
            assert_eq!(found.len(), usize::from(meant.is_some()), "{key}");
            assert!(found.iter().zip(meant).all(|(text, meant)| text.contains(meant)), "{found:?}");
        }
    }

    #[test]
    fn a_key_on_a_template_is_a_mistake_unless_the_object_has_it_too() {
        let metadata = json!({"annotations": {"tagwire.dev/approval": "required"}});
        let mut patch = json!({"spec": {"job": {"template": {"metadata": metadata}}}});
        let [message] = &messages(&patch, "tagwire.dev/*")[..] else { panic!() };
        assert!(message.contains("in spec.job.template.metadata.annotations has no"), "{message}");

        patch["metadata"] = metadata;
        assert_eq!(messages(&patch, "tagwire.dev/*"), [""; 0]);
    }
}
