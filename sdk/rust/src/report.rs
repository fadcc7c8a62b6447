//! Standing facts for the object's owner.
//!
//! Repeat them in every call for as long as they hold. Each becomes an Event when it first appears.

use crate::bindings::host;

/// Something is wrong. `reason` is one CamelCase word; `message` names the fault and the mend.
pub fn warning(reason: &str, message: &str) {
    host::report::warning(reason, message);
}

/// Nothing is wrong, but the object cannot move yet.
pub fn waiting(message: &str) {
    host::report::waiting(message);
}
