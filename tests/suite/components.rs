//! Tables of cases, run through real components with no cluster.

mod build_config;
mod deployer;
mod deployment_config;
mod image_triggers;
mod sandbox;
