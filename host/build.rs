//! Compiles the bundled plugins to components and those to native code, for the binary to embed.

#[path = "crates/plugin-host/src/sandbox/code_settings.rs"]
mod code_settings;

use std::{
    env,
    fmt::Write,
    fs,
    io::Write as _,
    path::{Path, PathBuf},
    process::Command,
};

use flate2::{Compression, write::DeflateEncoder};
use sha2::{Digest, Sha256};
use wasmtime::Engine;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The bundled plugins. Each name is both a cargo package and a folder in `plugins/`.
const BUNDLED: &[&str] = &[
    "build-config",
    "deployer",
    "deployment-config",
    "follow",
    "health",
    "image-triggers",
    "keel",
    "stream-import",
];
const TARGET: &str = "wasm32-wasip2";

fn main() {
    if let Err(error) = embed() {
        println!("cargo::error={error}");
    }
}

fn embed() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // The workspace sets this, so that all its profiles and its tests share one build of the
    // plugins.
    let target_dir =
        env::var_os("TAGWIRE_GUEST_DIR").map_or_else(|| out.join("guests"), PathBuf::from);
    println!("cargo::rerun-if-env-changed=TAGWIRE_GUEST_DIR");
    for input in ["sdk/rust", "wit", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../{input}");
    }

    require_target()?;
    build(&target_dir)?;

    let engine = engine_for(&env::var("TARGET")?);
    let (mut bundled, mut precompiled) = (String::new(), String::new());
    for name in BUNDLED {
        println!("cargo::rerun-if-changed=../plugins/{name}");
        let file = format!("{}.wasm", name.replace('-', "_"));
        let wasm = fs::read(target_dir.join(TARGET).join("guest").join(file))?;
        let digest = format!("Digest({:?})", Sha256::digest(&wasm).as_slice());
        let embedded = include(&out, &format!("{name}.wasm"), &wasm)?;
        write!(bundled, "BundledPlugin {{ name: {name:?}, wasm: {embedded}, digest: {digest} }},")?;
        if let Some(engine) = &engine {
            let code = include(&out, &format!("{name}.code"), &compile(engine, &wasm)?)?;
            write!(precompiled, "Precompiled {{ digest: {digest}, code: {code} }},")?;
        }
    }
    fs::write(out.join("bundled.rs"), format!("&[{bundled}]"))?;
    Ok(fs::write(out.join("precompiled.rs"), format!("&[{precompiled}]"))?)
}

/// Writes a file, and returns the expression that embeds it.
fn include(out: &Path, file: &str, bytes: &[u8]) -> Result<String> {
    fs::write(out.join(file), bytes)?;
    Ok(format!(r#"include_bytes!(concat!(env!("OUT_DIR"), "/{file}"))"#))
}

/// Naming the target keeps the features of this machine's processor out of the code.
fn engine_for(target: &str) -> Option<Engine> {
    let engine = code_settings::config().target(target).and_then(|config| Engine::new(config));
    engine
        .inspect_err(|error| {
            println!("cargo::warning=the bundled plugins will be compiled at each start: {error}");
        })
        .ok()
}

fn compile(engine: &Engine, wasm: &[u8]) -> Result<Vec<u8>> {
    let code = engine.precompile_component(wasm).map_err(|error| format!("{error:#}"))?;
    let mut deflated = DeflateEncoder::new(Vec::new(), Compression::default());
    deflated.write_all(&code)?;
    Ok(deflated.finish()?)
}

fn require_target() -> Result<()> {
    let rustc = Command::new(env::var("RUSTC")?)
        .args(["--print", "target-libdir", "--target", TARGET])
        .output()?;
    if Path::new(String::from_utf8(rustc.stdout)?.trim()).is_dir() {
        Ok(())
    } else {
        Err(format!(
            "the bundled plugins need Rust's {TARGET} target; run `rustup target add {TARGET}`"
        )
        .into())
    }
}

fn build(target_dir: &Path) -> Result<()> {
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--locked", "--profile", "guest", "--target", TARGET, "--target-dir"])
        .arg(target_dir)
        .args(BUNDLED.iter().flat_map(|name| ["--package", name]))
        // These variables are meant for the host's build or for clippy, and must not apply to the
        // plugins.
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if status.success() { Ok(()) } else { Err("the bundled plugins failed to build".into()) }
}
