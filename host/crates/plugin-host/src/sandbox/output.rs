//! A guest's standard output and error.

use std::{mem::take, sync::Arc};

use bytes::Bytes;
use bytesize::ByteSize;
use parking_lot::Mutex;
use tagwire_core::text::printable_lines;
use tokio::io::AsyncWrite;
use wasmtime_wasi::{
    cli::{IsTerminal, StdoutStream},
    p2::{OutputStream, Pollable, StreamResult},
};

/// How much a guest may write at once.
const CHUNK_BYTES: usize = 64 << 10;

const MAX_TRACE_BYTES: usize = 16 << 10;

/// Collects what one call prints, up to a limit, and the trace of its crash.
#[derive(Clone)]
pub(super) struct Output(Arc<Mutex<Collected>>);

struct Collected {
    printed: Vec<u8>,
    limit: ByteSize,
    is_cut: bool,
    trace: String,
}

impl Output {
    pub(super) fn new(limit: ByteSize) -> Self {
        let (printed, trace) = Default::default();
        Self(Arc::new(Mutex::new(Collected { printed, limit, is_cut: false, trace })))
    }

    /// Returns what has been printed, and the trace. The next call starts with neither.
    pub(super) fn take(&self) -> (String, String) {
        let Collected { printed, limit, is_cut, trace } = &mut *self.0.lock();
        let text = String::from_utf8_lossy(&take(printed)).trim().to_owned();
        let text =
            if take(is_cut) { format!("{text}\n[cut at {limit} (limits.output)]") } else { text };
        (text, take(trace))
    }

    /// It is kept apart, so that no amount of printing pushes it out.
    pub(super) fn set_trace(&self, trace: &str) {
        let kept = &trace[..trace.floor_char_boundary(MAX_TRACE_BYTES)];
        self.0.lock().trace = printable_lines(kept.trim_end());
    }
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let Collected { printed, limit, is_cut, .. } = &mut *self.0.lock();
        let room = usize::try_from(limit.as_u64()).unwrap_or(usize::MAX) - printed.len();
        *is_cut |= bytes.len() > room;
        printed.extend_from_slice(&bytes[..bytes.len().min(room)]);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(CHUNK_BYTES)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl StdoutStream for Output {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 writes here, and it is not linked.
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}
