//! The groups of flags that several commands share.

pub(crate) mod cluster;
pub(crate) mod compile;
pub(crate) mod election;
pub(crate) mod git;
pub(crate) mod leading;
pub(crate) mod listeners;
pub(crate) mod logging;
pub(crate) mod prepull;
pub(crate) mod registries;
pub(crate) mod reporting;
pub(crate) mod signatures;
pub(crate) mod streams;
pub(crate) mod values;
