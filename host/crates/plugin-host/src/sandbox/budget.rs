//! Counting the bytes that one call uses.

use bytesize::ByteSize;
use tagwire_plugin::Exceeded;
use wasmtime::ResourceLimiter;

/// The bytes that a call may still use.
#[derive(Debug)]
pub(super) struct Budget {
    left: u64,
    exceeded: Exceeded,
}

impl Budget {
    pub(super) fn new(limit: ByteSize, exceeded: fn(ByteSize) -> Exceeded) -> Self {
        Self { left: limit.as_u64(), exceeded: exceeded(limit) }
    }

    pub(super) fn left(&self) -> u64 {
        self.left
    }

    pub(super) fn spend(&mut self, bytes: usize) -> Result<(), Exceeded> {
        self.left = self.left.checked_sub(bytes as u64).ok_or(self.exceeded)?;
        Ok(())
    }
}

/// The limit applies to the sum of all memories and tables. Exceeding it traps, because a refused
/// allocation would make the guest abort with no clear cause.
impl ResourceLimiter for Budget {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.spend(desired.saturating_sub(current))?;
        Ok(true)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.spend(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))?;
        Ok(true)
    }
}
