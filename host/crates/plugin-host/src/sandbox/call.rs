//! The state of one call.

use std::{collections::HashSet, sync::Arc};

use tagwire_core::{
    input::{Inputs, Query},
    object::Key,
    text::printable,
};
use tagwire_plugin::{CallContext, CallOutput, Exceeded, Limits, PlanCall, Readable};
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::{budget::Budget, output::Output, trace::Trace};

// WASI allocates in the host's memory, which the guest's memory limit does not cover.
const MAX_WASI_HANDLES: usize = 1024;
const MAX_RANDOM_BYTES: u64 = 64 << 10;

/// Which export is running, and so which imports it may call.
pub(super) enum Export {
    Describe,
    Index { object: Key, then_react: Option<(Arc<dyn Inputs>, Readable)> },
    Plan { plan_call: PlanCall, object: Key, inputs: Arc<dyn Inputs>, readable: Readable },
}

impl Export {
    /// The namespace of the object, if there is one.
    pub(super) fn namespace(&self) -> &str {
        match self {
            Self::Describe => "",
            Self::Index { object, .. } | Self::Plan { object, .. } => &object.namespace,
        }
    }
}

/// A call of an import that the contract does not allow.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Misuse(pub String);

/// A bug that the guest has reported itself.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Crash(String);

impl Crash {
    /// An Event has room for this beside the plugin's name.
    const MAX_BYTES: usize = 768;

    pub(super) fn new(summary: &str) -> Self {
        Self(printable(summary, Self::MAX_BYTES))
    }
}

/// The data of an instance's store. `memory`, `output` and WASI last as long as the instance.
pub(super) struct Call {
    pub export: Export,
    pub settings: Arc<str>,
    pub context: CallContext,
    pub limits: Limits,
    pub memory: Budget,
    pub text: Budget,
    pub queries: HashSet<Query>,
    pub collected: CallOutput,
    pub output: Output,
    pub trace: Option<Arc<Trace>>,
    /// Most calls never use it.
    wasi: Option<WasiCtx>,
    handles: ResourceTable,
}

impl Call {
    pub(super) fn new(
        export: Export,
        settings: Arc<str>,
        context: CallContext,
        limits: Limits,
        output: Output,
        trace: Option<Arc<Trace>>,
    ) -> Self {
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MAX_WASI_HANDLES);
        Self {
            export,
            settings,
            context,
            limits,
            memory: Budget::new(limits.memory, Exceeded::Memory),
            text: Budget::new(limits.plan_size, Exceeded::PlanSize),
            queries: HashSet::new(),
            collected: CallOutput::default(),
            output,
            trace,
            wasi: None,
            handles,
        }
    }

    /// Readies an instance that has ended a call for another.
    pub(super) fn begin(&mut self, export: Export, context: CallContext) {
        (self.export, self.context) = (export, context);
        self.text = Budget::new(self.limits.plan_size, Exceeded::PlanSize);
        self.queries.clear();
    }

    /// Returns what the call has produced, and lets go of its inputs.
    pub(super) fn end(&mut self) -> CallOutput {
        self.export = Export::Describe;
        std::mem::take(&mut self.collected)
    }

    /// Turns a finished call of `index` into one of `react`, if that is wanted and the object is
    /// kept. Returns the output of `index`.
    pub(super) fn go_on_to_react(&mut self) -> Option<CallOutput> {
        let Export::Index { object, then_react } = &mut self.export else { return None };
        let (inputs, readable) = then_react.take().filter(|_| self.collected.triggers.is_some())?;
        let (plan_call, object) = (PlanCall::React, Arc::clone(object));
        let output = self.end();
        self.begin(Export::Plan { plan_call, object, inputs, readable }, self.context);
        Some(output)
    }
}

impl WasiView for Call {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let build = || {
            WasiCtx::builder()
                .stdout(self.output.clone())
                .stderr(self.output.clone())
                .allow_tcp(false)
                .allow_udp(false)
                .allow_ip_name_lookup(false)
                .max_random_size(MAX_RANDOM_BYTES)
                .build()
        };
        WasiCtxView { ctx: self.wasi.get_or_insert_with(build), table: &mut self.handles }
    }
}
