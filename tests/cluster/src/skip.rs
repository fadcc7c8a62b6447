//! Skipping a test that this machine cannot run.

use std::io::{self, Write};
use std::{env, thread};

/// Says that the current test is skipped, and why.
///
/// # Panics
///
/// If `CI` is set, since no test may be skipped there.
pub fn skip(reason: &str) {
    let current = thread::current();
    let test = current.name().unwrap_or("a test");
    assert!(env::var_os("CI").is_none(), "{test} cannot be skipped in CI: {reason}");
    // `eprintln!` is captured, and shown only for a test that fails.
    let _ = writeln!(io::stderr(), "SKIPPED: {test}: {reason}");
}
