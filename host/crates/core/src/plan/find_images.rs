//! Finds the images in a value that a plan writes, whether or not the plugin has declared them.

use std::collections::HashSet;

use json_patch::jsonptr::{Pointer, PointerBuf};
use serde_json::Value;
use tagwire_reference::Reference;

use super::{ImageUse, NewImage, Novelty, Options, Replacement};
use crate::image_field::{self, MAX_REFERENCE_BYTES};

/// Finding what an image replaces costs a scan of the text. Further images are checked like any
/// other, but get no history.
const MAX_FIELDS_IN_A_TEXT: usize = 8;

/// One value in an object, and what it is about to become.
pub struct ValueChange<'a> {
    /// Where the value is. For a whole object, this is the root.
    pub path: &'a Pointer,
    /// The object before the change.
    pub before: &'a Value,
    /// The object after the change.
    pub after: &'a Value,
    /// The images that the plugin says the change brings in.
    pub declared: &'a [ImageUse],
    /// Whether the plugin says that the value itself is an image.
    pub is_image: bool,
    /// The plugin's reason for the change.
    pub because: &'a str,
}

impl<'a> ValueChange<'a> {
    /// The change of a whole object, by a step with these `options`.
    pub fn of_object(before: &'a Value, after: &'a Value, options: &'a Options) -> Self {
        let (declared, because) = (&options.uses, &options.because);
        Self { path: Pointer::root(), before, after, declared, is_image: false, because }
    }

    /// Every image in the value, including those that it had before.
    pub fn images(&self) -> Vec<NewImage> {
        if !is_desired_state(self.path) && !self.is_image && self.declared.is_empty() {
            return Vec::new();
        }
        let value = self.path.resolve(self.after).unwrap_or(&Value::Null);
        let mut found = Vec::new();
        visit_strings(value, &mut self.path.to_buf(), &mut |path, text| {
            self.find_in(path, text, &mut found);
        });

        let before = self.path.resolve(self.before).unwrap_or(&Value::Null);
        for used in self.declared {
            if found.iter().any(|new| new.used.image == used.image) {
                continue;
            }
            let field = Replacement::new(self.path.to_buf(), None, before, value);
            if is_short(before) && is_short(value) {
                found.push(self.new_image(used.clone(), field));
            } else if before != value {
                found.push(self.new_image(used.clone(), field.narrowed_to(&used.image)));
            }
        }
        found
    }

    fn find_in(&self, path: &Pointer, text: &str, found: &mut Vec<NewImage>) {
        let is_whole = self.is_image || holds_an_image(path, text);
        let container = image_field::name_beside(path, self.after).filter(|_| is_whole);
        let before = image_field::locate(path, container, self.before);
        let before = before.map_or(&Value::Null, |(_, value)| value);
        let field = || Replacement::new(path.to_buf(), container, before, &text.into());

        if is_whole {
            let declared = self.declared.iter().find(|used| used.image == text).cloned();
            let used = declared.unwrap_or_else(|| ImageUse::new(text.to_owned(), None));
            return found.push(self.new_image(used, field()));
        }
        // A field may hold a part of an image, such as its tag.
        let is_a_part_of = |used: &&ImageUse| !text.is_empty() && used.image.contains(text);
        if let Some(used) = self.declared.iter().find(is_a_part_of) {
            if *before != text || path == self.path {
                found.push(self.new_image(used.clone(), field()));
            }
            return;
        }
        let declared = |word: &str| self.declared.iter().find(|used| used.image == word);
        let old_words = image_field::words(before.as_str().unwrap_or_default());
        let mut known: HashSet<_> = old_words.filter(|word| declared(word).is_none()).collect();
        let images = image_field::words(text).filter(|word| known.insert(word)).filter(|word| {
            declared(word).is_some() || (is_desired_state(path) && is_certainly_an_image(word))
        });
        for (index, word) in images.enumerate() {
            let used = declared(word).cloned().unwrap_or_else(|| ImageUse::new(word.into(), None));
            let field = (index < MAX_FIELDS_IN_A_TEXT)
                .then(|| if word == text { field() } else { field().narrowed_to(word) });
            let is_inferred = declared(word).is_none();
            found.push(NewImage { is_inferred, ..self.new_image(used, field) });
        }
    }

    fn new_image(&self, used: ImageUse, field: impl Into<Option<Replacement>>) -> NewImage {
        NewImage {
            used,
            field: field.into(),
            because: self.because.to_owned(),
            operation: 0,
            is_inferred: false,
            novelty: Novelty::New,
            signer: None,
        }
    }
}

fn visit_strings(value: &Value, path: &mut PointerBuf, visit: &mut impl FnMut(&Pointer, &str)) {
    let mut descend = |key: &str, value| {
        path.push_back(key);
        visit_strings(value, path, visit);
        path.pop_back();
    };
    match value {
        Value::Object(members) => members.iter().for_each(|(key, value)| descend(key, value)),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, item)| descend(&index.to_string(), item));
        }
        Value::String(text) => visit(path, text),
        _ => {}
    }
}

/// Whether Kubernetes, or a custom resource that follows its conventions, takes `text` at `path`
/// for an image. In a pod spec, that includes text that tagwire cannot parse.
fn holds_an_image(path: &Pointer, text: &str) -> bool {
    let keys: Vec<_> = path.as_str().rsplit('/').take(4).collect();
    is_desired_state(path)
        && match keys[..] {
            ["image", _, "containers" | "initContainers" | "ephemeralContainers", ..]
            | ["reference", "image", _, "volumes"] => !text.trim().is_empty(),
            ["image", ..] => text.parse::<Reference>().is_ok(),
            _ => false,
        }
}

/// An object's own metadata and its status describe it. Nothing runs an image that they mention.
fn is_desired_state(path: &Pointer) -> bool {
    !path.first().is_some_and(|key| matches!(key.encoded(), "metadata" | "status"))
}

/// Nearly any word is a valid reference, so a word in other text must have a registry and a version.
fn is_certainly_an_image(word: &str) -> bool {
    word.contains('/')
        && word.parse::<Reference>().is_ok_and(|image| {
            image.names_its_registry() && (image.tag().is_some() || image.digest().is_some())
        })
}

/// Whether the history may keep all of `value`.
fn is_short(value: &Value) -> bool {
    match value {
        Value::String(text) => {
            text.len() <= MAX_REFERENCE_BYTES && !text.trim().contains(char::is_whitespace)
        }
        value => !value.is_object() && !value.is_array(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each new image as `PLACE: BEFORE -> AFTER`, with `?` if it was only inferred.
    fn found(before: &Value, after: &Value, declared: &[&str]) -> Vec<String> {
        let declared: Vec<_> =
            declared.iter().map(|image| ImageUse::new((*image).into(), None)).collect();
        let path = Pointer::root();
        let change =
            ValueChange { path, before, after, declared: &declared, is_image: false, because: "" };
        let describe = |new: &NewImage| {
            let (field, mark) =
                (new.field.as_ref().unwrap(), if new.is_inferred { "?" } else { "" });
            format!("{}: {} -> {}{mark}", field.place(), field.before, field.after).replace('"', "")
        };
        change.images().iter().filter(|new| !new.is_in_place()).map(describe).collect()
    }

    #[test]
    fn containers_are_matched_by_name_and_volumes_count() {
        let before = json!({"spec": {"containers": [{"name": "app", "image": "app:1"}]}});
        let after = json!({"spec": {
            "containers": [{"name": "side", "image": "NOT valid"}, {"name": "app", "image": "app:1"}],
            "volumes": [{"image": {"reference": "data:2"}}],
        }});
        assert_eq!(
            found(&before, &after, &[]),
            ["side: null -> NOT valid", "/spec/volumes/0/image/reference: null -> data:2"]
        );
    }

    #[test]
    fn an_image_in_other_text_is_found_without_that_text() {
        let config = |image: &str| json!({"data": {"file": format!("a: b\nrun: '{image}'\n")}});
        let (before, after) = (config("r.example/web:1"), config("r.example/web:2"));
        let change = "/data/file: r.example/web:1 -> r.example/web:2";
        assert_eq!(found(&before, &after, &[]), [format!("{change}?")]);
        assert_eq!(found(&before, &after, &["r.example/web:2"]), [change]);
    }

    #[test]
    fn ordinary_text_metadata_and_status_hold_no_image() {
        let image = "r.example/web:2";
        let after = json!({
            "metadata": {"annotations": {"image": image}},
            "status": {"image": image},
            "data": {"text": "https://r.example/a:1 r.example:8080/path a/b:c 12:30", "image": "A Logo"},
        });
        assert_eq!(found(&json!({}), &after, &[]), [""; 0]);
    }

    #[test]
    fn a_declared_image_leads_to_the_parts_of_it_that_change() {
        let values =
            |tag| json!({"image": {"repository": "r.example/web", "tag": tag}, "note": tag == "2"});
        assert_eq!(found(&values("1"), &values("2"), &["r.example/web:2"]), ["/image/tag: 1 -> 2"]);
        assert_eq!(found(&values("1"), &values("v3"), &["web:3"]), [": null -> web:3"]);
    }
}
