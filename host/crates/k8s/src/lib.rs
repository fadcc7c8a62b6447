//! Talks to the Kubernetes API server: requests, discovery, watches, Events and leader election.

#![warn(unreachable_pub)]

pub mod election;
pub mod events;

mod api;

pub use self::api::{Api, Change, REQUEST_TIMEOUT, Typed, Verb, Watcher, WritePermit};
