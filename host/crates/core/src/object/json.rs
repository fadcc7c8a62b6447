//! An object's JSON, which is split into its members at most once.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use self_cell::self_cell;

use super::members::Parts;

type LazyParts<'a> = OnceLock<Arc<Parts<'a>>>;

self_cell! {
    pub(super) struct Json {
        owner: Box<str>,
        #[not_covariant]
        dependent: LazyParts,
    }
}

impl Json {
    pub(super) fn text(&self) -> &str {
        self.borrow_owner()
    }

    pub(super) fn parts(&self) -> serde_json::Result<Arc<Parts<'_>>> {
        self.with_dependent(|text, parts| {
            if let Some(parts) = parts.get() {
                return Ok(Arc::clone(parts));
            }
            let parsed = Arc::new(Parts::parse(text)?);
            Ok(Arc::clone(parts.get_or_init(|| parsed)))
        })
    }
}

impl From<String> for Json {
    fn from(text: String) -> Self {
        Self::new(text.into(), |_| OnceLock::new())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().fmt(f)
    }
}
