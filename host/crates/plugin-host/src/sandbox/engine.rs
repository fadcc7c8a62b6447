//! The wasmtime engines, for compiling and for running.

use wasmtime::{Enabled, Engine, OptLevel, PoolingAllocationConfig, RegallocAlgorithm};

use super::code_settings::config;

const LOG: &str = "tagwire::sandbox::engine";

/// How many instances may exist at once. The calls of one plugin take only three.
pub(super) const SLOTS: u32 = 32;

// Python's components are the largest that we know: one memory, and a core instance for each
// shared library. These leave several times that room.
const MEMORIES_PER_SLOT: u32 = 4;
const TABLES_PER_SLOT: u32 = 16;
const CORE_INSTANCES_PER_SLOT: u32 = 256;
const TABLE_ELEMENTS: usize = 200_000;

/// How much of a used slot is zeroed in place. The rest is returned to the kernel, and causes page
/// faults on its next use.
const KEEP_RESIDENT_BYTES: usize = 1 << 20;

/// How much work the compiler puts into the code. One engine runs either kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// The fastest code. The controller runs no other.
    Full,
    /// Slower code in less than half of the time, for a component that is run once.
    Quick,
}

/// The engine for the child process that compiles.
pub(super) fn for_compiling(effort: Effort) -> wasmtime::Result<Engine> {
    let mut config = config();
    if effort == Effort::Quick {
        config.cranelift_opt_level(OptLevel::None);
        config.cranelift_regalloc_algorithm(RegallocAlgorithm::SinglePass);
    }
    Engine::new(&config)
}

/// The engine for calls. Its pool needs about 1 TiB of address space; where that is refused,
/// instances are allocated one by one.
pub(super) fn for_running() -> wasmtime::Result<Engine> {
    Engine::new(config().allocation_strategy(pool())).or_else(|error| {
        tracing::info!(target: LOG, %error, "no room for an instance pool, so calls will be slower");
        Engine::new(&config())
    })
}

fn pool() -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(SLOTS)
        .total_stacks(SLOTS)
        .max_memories_per_component(MEMORIES_PER_SLOT)
        .total_memories(SLOTS * MEMORIES_PER_SLOT)
        .max_tables_per_component(TABLES_PER_SLOT)
        .total_tables(SLOTS * TABLES_PER_SLOT)
        .table_elements(TABLE_ELEMENTS)
        .max_core_instances_per_component(CORE_INSTANCES_PER_SLOT)
        .total_core_instances(SLOTS * CORE_INSTANCES_PER_SLOT)
        // Few warm slots, so that those of swapped-out plugins are reused and not kept resident.
        .max_unused_warm_slots(4)
        .linear_memory_keep_resident(KEEP_RESIDENT_BYTES)
        .table_keep_resident(KEEP_RESIDENT_BYTES)
        .pagemap_scan(Enabled::Auto);
    pool
}
