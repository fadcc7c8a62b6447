//! `tagwire run`: connects the engine to a real cluster, real registries and real plugins.
//!
//! [`Controller`] starts the tasks, and hands each only what it needs.

#![warn(unreachable_pub)]

mod admin;
mod cluster;
mod controller;
mod groups;
mod inquiries;
mod journal;
mod liveness;
mod notifications;
mod notifier;
mod platform;
mod plugins;
mod puller;
mod sources;
mod spent_directives;
mod watches;
mod write_back;

pub use self::{
    admin::Admin,
    controller::{Controller, Settings},
    notifications::NotifyConfig,
    notifier::Notifier,
};
