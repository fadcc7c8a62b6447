//! Runs plugins: the WebAssembly sandbox, and the loader that keeps a directory's plugins live.

#![warn(unreachable_pub)]

pub mod loader;
pub mod sandbox;

mod factory;

pub use self::factory::{Bundled, BundledPlugin, Compiled, PluginFactory};
