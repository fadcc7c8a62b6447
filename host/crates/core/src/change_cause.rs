//! The annotation that `kubectl rollout history` shows beside each revision.

use crate::{object::Outline, text::printable};

/// Its key.
pub const ANNOTATION: &str = "kubernetes.io/change-cause";

const PREFIX: &str = "tagwire: ";
const MAX_BYTES: usize = 512;

/// The value for a change of `object` that `text` describes, if one is to be written. A cause that
/// tagwire has written before is always replaced, or it would describe the new revision too.
pub fn value(
    object: &Outline<'_>,
    is_wanted: bool,
    text: impl FnOnce() -> String,
) -> Option<String> {
    (is_wanted || object.annotation(ANNOTATION).starts_with(PREFIX))
        .then(|| printable(&format!("{PREFIX}{}", text()), MAX_BYTES))
}
