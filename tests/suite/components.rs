//! Tables of cases, run through real components with no cluster.

mod image_triggers;
mod sandbox;
