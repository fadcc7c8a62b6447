//! Fields that hold an image: finding one again, and reading a reference out of a longer text.

use json_patch::jsonptr::{Pointer, PointerBuf};
use serde_json::Value;
use tagwire_reference::Reference;

use crate::{directive::ImagePattern, object::Outline};

/// No image reference is longer than this.
pub(crate) const MAX_REFERENCE_BYTES: usize = 1024;

/// The name beside the field at `path`. For an image, that is the name of its container.
pub(crate) fn name_beside<'a>(path: &Pointer, object: &'a Value) -> Option<&'a str> {
    path.parent()?.resolve(object).ok()?["name"].as_str().filter(|name| !name.is_empty())
}

/// The path and the value that a field has in `object`. A container is found by its `name`, because
/// its index may have changed.
pub fn locate<'a>(
    path: &Pointer,
    name: Option<&str>,
    object: &'a Value,
) -> Option<(PointerBuf, &'a Value)> {
    let (container, key) = path.split_back()?;
    let list =
        container.parent().and_then(|list| Some((list, list.resolve(object).ok()?.as_array()?)));
    let path = match name.zip(list) {
        Some((name, (list, items))) => {
            let index = items.iter().position(|item| item["name"] == name)?;
            list.with_trailing_token(index).with_trailing_token(key)
        }
        None => path.to_buf(),
    };
    let value = path.resolve(object).ok()?;
    Some((path, value))
}

/// An image that an object has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImageInUse {
    /// The reference.
    pub image: String,
    /// The name of its container, if it is in a list of containers.
    pub container: Option<String>,
}

/// The images in the fields of `object` whose names say that they hold one.
pub fn images_in(object: &Outline<'_>) -> Vec<ImageInUse> {
    let mut found = Vec::new();
    for (name, json) in object.body().filter(|(name, _)| *name != "status") {
        add_images(name, &serde_json::from_str(json).unwrap_or_default(), None, &mut found);
    }
    found
}

fn add_images(key: &str, value: &Value, container: Option<&str>, found: &mut Vec<ImageInUse>) {
    match value {
        Value::String(text) => {
            let may_hold_one = || key == "reference" || key.to_ascii_lowercase().contains("image");
            let is_whole = key == "image" || text.contains([':', '/']) && may_hold_one();
            if is_whole && text.parse::<Reference>().is_ok() {
                let container = container.filter(|_| key == "image").map(str::to_owned);
                found.push(ImageInUse { image: text.clone(), container });
            }
        }
        Value::Array(items) => items.iter().for_each(|item| add_images(key, item, None, found)),
        Value::Object(members) => {
            let is_a_container = matches!(key, "containers" | "initContainers");
            let name = is_a_container.then(|| value["name"].as_str().unwrap_or_default());
            members.iter().for_each(|(key, member)| add_images(key, member, name, found));
        }
        _ => {}
    }
}

/// Whether a field is missing, null or a blank placeholder.
pub fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
}

/// The runs of characters in `text` that could be image references.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_separator).filter(|word| !word.is_empty())
}

/// `text` with each whole word `old` replaced.
pub(crate) fn replace_word(text: &str, old: &str, new: &str) -> String {
    let replace = |piece: &str| match piece.strip_prefix(old) {
        Some(rest) if rest.chars().all(is_separator) => format!("{new}{rest}"),
        _ => piece.to_owned(),
    };
    text.split_inclusive(is_separator).map(replace).collect()
}

/// The version of `image` that `text` has: `image` itself, or else the only reference to its
/// repository that has a tag or a digest.
pub(crate) fn version_in<'a>(text: &'a str, image: &str) -> Option<&'a str> {
    let has_a_version = |word: &&str| {
        word.parse::<Reference>().is_ok_and(|own| own.tag().is_some() || own.digest().is_some())
    };
    words(text).find(|word| *word == image).or_else(|| {
        let mut versions =
            words(text).filter(has_a_version).filter(|word| is_same_repository(word, image));
        versions.next().filter(|first| versions.all(|other| other == *first))
    })
}

/// The repository of `image`, spelled in full.
pub fn repository_of(image: &str) -> Option<String> {
    Some(image.parse::<Reference>().ok()?.canonical_repository())
}

/// Whether two images are in one repository, however it is spelled.
pub fn is_same_repository(one: &str, other: &str) -> bool {
    repository_of(one).is_some_and(|one| Some(one) == repository_of(other))
}

/// Whether two references certainly name one image: by their digests, or by their tags if neither
/// has a digest.
pub fn is_same_image(one: &str, other: &str) -> bool {
    // This spares the parsing for each member of a large rollout.
    let digests = one.split_once('@').zip(other.split_once('@'));
    if digests.is_some_and(|((_, one), (_, other))| one != other) {
        return false;
    }
    one == other || one.parse::<ImagePattern>().is_ok_and(|one| one.is_exactly(other))
}

/// Whether `actual` is the image `wanted`, perhaps after admission has moved it to a mirror or
/// pinned it to a digest.
pub fn is_or_mirrors(actual: &Value, wanted: &Value) -> bool {
    let parse = |value: &Value| value.as_str()?.parse::<Reference>().ok();
    let name = |image: &Reference| image.repository().rsplit('/').next().map(str::to_owned);
    actual == wanted
        || parse(actual).zip(parse(wanted)).is_some_and(|(actual, wanted)| match wanted.digest() {
            Some(digest) => actual.digest() == Some(digest),
            None => actual.tag() == wanted.tag() && name(&actual) == name(&wanted),
        })
}

fn is_separator(character: char) -> bool {
    !character.is_ascii_alphanumeric() && !"_.:@/-".contains(character)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_whole_words_are_replaced() {
        let text = "a=web:1 b='web:10' c=my/web:1 é\nweb:1";
        assert_eq!(replace_word(text, "web:1", "web:0"), "a=web:0 b='web:10' c=my/web:1 é\nweb:0");
    }

    #[test]
    fn a_text_with_two_versions_of_a_repository_has_no_known_version() {
        assert_eq!(version_in("web web:1 api:1 web:1", "web:2"), Some("web:1"));
        assert_eq!(version_in("web:1 web:0", "web:2"), None);
    }

    #[test]
    fn a_mirror_or_a_pin_is_the_same_image_but_a_lost_pin_is_not() {
        let pinned = format!("r.example/web:1@sha256:{}", "a".repeat(64));
        for (actual, wanted, is_same) in [
            ("mirror.example/r/web:1", "r.example/web:1", true),
            (&pinned, "r.example/web:1", true),
            ("r.example/web:1", &pinned, false),
            ("r.example/api:1", "r.example/web:1", false),
        ] {
            assert_eq!(is_or_mirrors(&json!(actual), &json!(wanted)), is_same, "{actual}");
        }
    }
}
