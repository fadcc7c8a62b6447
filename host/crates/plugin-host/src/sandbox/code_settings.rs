//! The engine's settings that shape native code. The binary's build script includes this file, so
//! that the code which it embeds fits the engine.

use wasmtime::Config;

pub(super) fn config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true);
    // Guests are stripped, so a backtrace would be a list of numbers.
    config.wasm_backtrace_max_frames(None).generate_address_map(false);
    // Only a native debugger or profiler reads these, and they are a tenth of the mapped code.
    config.debug_symbols(false).native_unwind_info(false);
    config
}
