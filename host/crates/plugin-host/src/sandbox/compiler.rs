//! Turning a component's bytes into native code.
//!
//! The sandbox's limits do not apply to compiling, and a large component takes hundreds of MiB. So
//! a child process compiles: it can be killed at a deadline, and it does not grow the host's heap.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Read},
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use flate2::read::DeflateDecoder;
use tagwire_core::Digest;
use tokio::{io::AsyncWriteExt, process::Command, task::spawn_blocking};
use wasmtime::component::Component;

use super::{Cache, Effort, Sandbox, compiler_slots::CompilerSlots, engine};

const LOG: &str = "tagwire::sandbox::compiler";

const MAGIC: &[u8] = b"\0asm";
const CORE_MODULE: &[u8] = b"\0asm\x01\0\0\0";

/// Why a file did not become a component.
#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    /// It has no bytes.
    #[error("it is empty")]
    Empty,
    /// It is some other kind of file.
    #[error("it is not WebAssembly")]
    NotWasm,
    /// It is plain WebAssembly.
    #[error("it is a core module, not a component; in Rust, build for the target wasm32-wasip2")]
    CoreModule,
    /// The compiler rejected it.
    #[error("it is incomplete or damaged: {0}")]
    Invalid(String),
    /// The compiler ran out of time.
    #[error("compiling it took longer than {} (--compile-timeout)", humantime::format_duration(*.0))]
    Timeout(Duration),
    /// The compiler could not run, or was killed.
    #[error("the compiler failed: {0}")]
    Compiler(#[from] io::Error),
}

/// A component that was compiled when the binary was built.
#[derive(Debug)]
pub struct Precompiled {
    /// The component's digest.
    pub digest: Digest,
    /// Its native code. It is deflated, since whatever is read of the binary stays resident.
    pub code: &'static [u8],
}

/// Compiles components, or loads them from the cache.
#[derive(Debug)]
pub struct Compiler {
    program: PathBuf,
    timeout: Duration,
    /// Where results are kept, if anywhere.
    pub cache: Option<Cache>,
    /// The components that need no compiling.
    pub precompiled: &'static [Precompiled],
    slots: CompilerSlots,
}

impl Compiler {
    /// `program` is the `tagwire` binary, whose `compile` command calls [`compile`]. It has `timeout`
    /// for each component.
    pub fn new(program: PathBuf, timeout: Duration, cache: Option<Cache>) -> Self {
        Self { program, timeout, cache, precompiled: &[], slots: CompilerSlots::default() }
    }

    /// The component in `wasm`, whose digest is `digest`, compiled with at least this `effort`.
    pub async fn component(
        &self,
        sandbox: &Sandbox,
        wasm: &[u8],
        digest: Digest,
        effort: Effort,
    ) -> Result<Component, CompileError> {
        let mut settings = DefaultHasher::new();
        sandbox.engine.precompile_compatibility_hash().hash(&mut settings);
        let name = format!("{digest}-{:016x}.code", settings.finish());

        if let Some(component) = self.cached(sandbox, &name).await {
            return Ok(component);
        }
        if let Some(Precompiled { code, .. }) =
            self.precompiled.iter().find(|own| own.digest == digest)
        {
            let mut inflated = Vec::new();
            DeflateDecoder::new(*code).read_to_end(&mut inflated)?;
            return self.load(sandbox, name, inflated).await;
        }
        match wasm {
            [] => return Err(CompileError::Empty),
            _ if wasm.starts_with(CORE_MODULE) => return Err(CompileError::CoreModule),
            _ if !wasm.starts_with(MAGIC) => return Err(CompileError::NotWasm),
            _ => {}
        }
        let name = if effort == Effort::Quick { format!("quick-{name}") } else { name };
        let _slot = self.slots.acquire(wasm.len()).await.map_err(io::Error::other)?;
        // Another plugin with the same component may have been ahead in the queue.
        if let Some(component) = self.cached(sandbox, &name).await {
            return Ok(component);
        }
        let compiling = tokio::time::timeout(self.timeout, self.run_child(wasm, effort));
        let code = compiling.await.map_err(|_| CompileError::Timeout(self.timeout))??;
        tracing::debug!(target: LOG, %digest, "compiled a component");
        self.load(sandbox, name, code).await
    }

    /// Loads `code` through a cache file if possible, so that it is mapped and not on the heap.
    async fn load(
        &self,
        sandbox: &Sandbox,
        name: String,
        code: Vec<u8>,
    ) -> Result<Component, CompileError> {
        let code = match self.cache.clone() {
            Some(cache) => {
                let name = name.clone();
                let storing = move || {
                    cache.store(&name, &code);
                    code
                };
                spawn_blocking(storing).await.map_err(io::Error::from)?
            }
            None => code,
        };
        #[expect(unsafe_code, reason = "wasmtime cannot check native code")]
        // SAFETY: these are the bytes that our own child process or build script has compiled.
        let in_memory = || unsafe { Component::deserialize(&sandbox.engine, &code) };
        self.cached(sandbox, &name)
            .await
            .map_or_else(in_memory, Ok)
            .map_err(|error| CompileError::Invalid(format!("{error:#}")))
    }

    async fn cached(&self, sandbox: &Sandbox, name: &str) -> Option<Component> {
        let (cache, engine, name) = (self.cache.clone()?, sandbox.engine.clone(), name.to_owned());
        spawn_blocking(move || cache.load(&engine, &name)).await.ok()?
    }

    async fn run_child(&self, wasm: &[u8], effort: Effort) -> Result<Vec<u8>, CompileError> {
        let mut child = Command::new(&self.program)
            .arg("compile")
            .args((effort == Effort::Quick).then_some("--quick"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        // The child reads everything before it writes, so this cannot deadlock.
        if let Some(mut input) = child.stdin.take() {
            input.write_all(wasm).await?;
        }
        let output = child.wait_with_output().await?;
        let message = String::from_utf8_lossy(&output.stderr);
        match output.status.code() {
            Some(0) => Ok(output.stdout),
            Some(_) => {
                Err(CompileError::Invalid(message.trim().trim_start_matches("error: ").to_owned()))
            }
            None => {
                Err(io::Error::other(format!("{}, perhaps for want of memory", output.status))
                    .into())
            }
        }
    }
}

/// The child process's work: native code for the component in `wasm`.
pub fn compile(wasm: &[u8], effort: Effort) -> anyhow::Result<Vec<u8>> {
    Ok(engine::for_compiling(effort)?.precompile_component(wasm)?)
}
