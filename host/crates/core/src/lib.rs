//! The values and rules that every other crate shares: objects, plans, directives, policies,
//! rollouts, history and the work queue. Nothing here does I/O.
//!
//! Like all of the host's crates, this is not a stable interface.

#![warn(unreachable_pub)]

pub mod change_cause;
pub mod directive;
pub mod event;
pub mod health;
pub mod history;
pub mod image_field;
pub mod input;
pub mod inquiry;
pub mod object;
pub mod plan;
pub mod policy;
pub mod queue;
pub mod rate_limit;
pub mod record;
pub mod rollout;
pub mod selector;
pub mod signature;
pub mod submission;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod text;
pub mod wire;
pub mod yaml;

mod api_error;
mod digest;
mod platform;
mod schema;
mod weak_map;

pub use self::{api_error::ApiError, digest::Digest, platform::Platform, weak_map::WeakMap};
