//! Polling with a deadline.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// Only a failing test waits this long, so it is sized for an overloaded machine.
pub(crate) const PATIENCE: Duration = Duration::from_mins(2);

const INTERVAL: Duration = Duration::from_millis(50);

/// Polls `check` until it gives a value. After two minutes, fails with an error that names `what`.
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> Result<T> {
    poll(what, PATIENCE, || Ok(check()))
}

/// Like [`wait_for`], but an error from `check` ends the wait at once.
pub(crate) fn poll<T>(
    what: &str,
    limit: Duration,
    mut check: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let started = Instant::now();
    loop {
        if let Some(value) = check()? {
            return Ok(value);
        }
        ensure!(started.elapsed() < limit, "timed out after {limit:?} waiting for {what}");
        thread::sleep(INTERVAL);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_names_what_was_awaited() {
        let error = poll::<()>("a miracle", Duration::ZERO, || Ok(None)).unwrap_err();
        assert!(error.to_string().ends_with("waiting for a miracle"));
    }
}
