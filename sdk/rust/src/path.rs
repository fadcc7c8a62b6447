//! Paths to the fields of an object.

use std::fmt::{self, Write};

/// The path to a field, as a JSON Pointer.
///
/// ```
/// use tagwire_sdk::Path;
///
/// assert_eq!(Path::dotted("spec.triggers").join(0).as_str(), "/spec/triggers/0");
/// assert_eq!(Path::annotation("a.example/b").as_str(), "/metadata/annotations/a.example~1b");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(transparent)]
pub struct Path(String);

impl Path {
    /// Reads keys joined by dots, such as `spec.template.spec`.
    pub fn dotted(keys: &str) -> Self {
        keys.split('.').fold(Self(String::with_capacity(keys.len() + 1)), Self::with_key)
    }

    /// One of the object's own annotations.
    pub fn annotation(key: &str) -> Self {
        Self::dotted("metadata.annotations").join(key)
    }

    /// A key or an index below this path. The key may hold any character.
    #[must_use]
    pub fn join(&self, key: impl fmt::Display) -> Self {
        self.clone().with_key(key)
    }

    pub(crate) fn with_key(mut self, key: impl fmt::Display) -> Self {
        self.0.push('/');
        let start = self.0.len();
        _ = write!(self.0, "{key}");
        if self.0[start..].contains(['~', '/']) {
            let key = self.0.split_off(start);
            self.0.push_str(&key.replace('~', "~0").replace('/', "~1"));
        }
        self
    }

    /// Another key of the same parent.
    #[must_use]
    pub fn sibling(&self, key: &str) -> Self {
        Self(self.0.rsplit_once('/').unwrap_or_default().0.to_owned()).join(key)
    }

    /// The JSON Pointer.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}
