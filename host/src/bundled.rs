//! The plugins that the build script compiles from `plugins/`.

use tagwire_plugin_host::sandbox::Precompiled;

/// The name and the component of each bundled plugin.
pub static BUNDLED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

/// Their native code, so that a new pod need not compile them.
pub(crate) static PRECOMPILED: &[Precompiled] =
    include!(concat!(env!("OUT_DIR"), "/precompiled.rs"));
