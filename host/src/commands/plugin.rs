//! `tagwire plugin`: the commands for plugin authors.

mod inspect;
mod record;
mod ship;
mod test;
mod watch;

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Context;
use bytesize::ByteSize;
use tagwire_core::Digest;
use tagwire_devkit::{
    files,
    project::{Language, Project, write_contract},
};
use tagwire_plugin::{Config, Exceeded, Origin};
use tagwire_plugin_host::{Bundled, Compiled, PluginFactory, sandbox::Effort};

use super::block_on;
use crate::{
    BUNDLED,
    flags::compile::CompileArgs,
    output::{say, step::Step},
};

/// A larger component takes seconds to compile fully. It is most often a whole interpreter.
const LARGE_COMPONENT_BYTES: usize = 1 << 20;

#[derive(Debug, clap::Subcommand)]
pub(super) enum Command {
    /// Create a working project, with test cases, in a new folder
    #[command(after_help = "Example:\n  tagwire plugin new canary --lang python")]
    New {
        /// The name of the plugin, and of the folder
        name: String,

        /// The language
        #[arg(long, ignore_case = true)]
        lang: Language,
    },

    /// Build the project in this folder into NAME.wasm
    Build,

    /// Write the SDK into .tagwire/, for editors and linters. A build also does this
    Sdk,

    /// Write the contract, as plugin.wit and plugin.schema.json, for a language with no SDK
    Wit {
        /// Where to write them
        #[arg(value_name = "DIR", default_value = "wit")]
        folder: PathBuf,
    },

    /// Run test cases in the controller's own sandbox, with no cluster
    #[command(
        after_help = "Examples:\n  tagwire plugin test --watch\n  tagwire plugin test --plugin follow cases/"
    )]
    Test(test::Args),

    /// Print a test case from an object in a cluster, and from all that the plugin reads for it
    #[command(
        after_help = "Examples:\n  tagwire plugin record -n shop deployment/web > tests/web.yaml\n  tagwire plugin record deployment/web --beside follow"
    )]
    Record(Box<record::Args>),

    /// Show what a plugin does, and the permissions that an operator has to grant it
    #[command(
        after_help = "Examples:\n  tagwire plugin inspect canary.wasm\n  tagwire plugin inspect oci://ghcr.io/acme/canary:1"
    )]
    Inspect(inspect::Args),

    /// Push a plugin to a registry, as a Wasm OCI artifact
    #[command(after_help = "Example:\n  tagwire plugin push oci://ghcr.io/acme/canary:1")]
    Push(ship::PushArgs),

    /// Fetch a plugin from a registry
    #[command(after_help = "Example:\n  tagwire plugin pull oci://ghcr.io/acme/canary:1")]
    Pull(ship::PullArgs),
}

pub(super) fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::New { name, lang } => {
            Project::create(current_dir(), &name, lang)?;
            say(&format!("Created {name}/. Next:\n  cd {name}\n  tagwire plugin test"))
        }
        Command::Build => {
            let project = Project::open(current_dir())?;
            build(&project)?;
            let size = ByteSize(fs::metadata(project.component())?.len());
            say(&format!("Built {} ({size})", project.component().display()))
        }
        Command::Sdk => Project::open(current_dir())?.write_sdk(),
        Command::Wit { folder } => {
            write_contract(&folder)?;
            say(&format!("Wrote plugin.wit and plugin.schema.json to {}", folder.display()))
        }
        Command::Record(args) => block_on(record::run(*args)),
        Command::Test(args) => return block_on(test::run(args)),
        Command::Inspect(args) => block_on(inspect::run(args)),
        Command::Push(args) => block_on(ship::push(args)),
        Command::Pull(args) => block_on(ship::pull(args)),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn current_dir() -> &'static Path {
    Path::new(".")
}

/// The plugin that a command works on, compiled and with its configuration.
struct LoadedPlugin {
    wasm: Vec<u8>,
    config: Config,
    compiled: Compiled,
    factory: PluginFactory,
}

impl LoadedPlugin {
    /// `plugin` is a file or the name of a bundled plugin. It defaults to the project in this
    /// folder, which is built if it is out of date. `config` defaults to the YAML file beside the
    /// component.
    async fn load(
        plugin: Option<PathBuf>,
        config: Option<PathBuf>,
        args: &CompileArgs,
    ) -> anyhow::Result<Self> {
        let file = plugin.map_or_else(built_project, Ok)?;
        let (wasm, origin, config) = read_plugin(&file, config)?;
        Self::compile(wasm, origin, config, args)
            .await
            .with_context(|| format!("cannot load {}", file.display()))
    }

    async fn compile(
        wasm: Vec<u8>,
        origin: Origin,
        config: Config,
        args: &CompileArgs,
    ) -> anyhow::Result<Self> {
        let factory = args.factory(None)?;
        let is_large = origin == Origin::Directory && wasm.len() > LARGE_COMPONENT_BYTES;
        let effort = if is_large { Effort::Quick } else { Effort::Full };
        let compiled = compile(&factory, &wasm, origin, &config, effort).await?;
        Ok(Self { wasm, config, compiled, factory })
    }
}

fn read_plugin(file: &Path, config: Option<PathBuf>) -> anyhow::Result<(Vec<u8>, Origin, Config)> {
    let bundled =
        file.to_str().and_then(|name| Bundled(BUNDLED).get(name)).filter(|_| !file.is_file());
    let default_config = || files::beside(file, &["yaml", "yml"]).filter(|_| bundled.is_none());
    let config = read_config(config.or_else(default_config))?;
    Ok(match bundled {
        Some(plugin) => (plugin.wasm.to_vec(), Origin::Bundled, config),
        None => (read(file, |bytes| Ok(bytes.to_vec()))?, Origin::Directory, config),
    })
}

async fn compile(
    factory: &PluginFactory,
    wasm: &[u8],
    origin: Origin,
    config: &Config,
    effort: Effort,
) -> anyhow::Result<Compiled> {
    let limit = config.limits.file_size;
    anyhow::ensure!(wasm.len() as u64 <= limit.as_u64(), Exceeded::FileSize(limit));
    let _step = Step::begin("Compiling it for this machine");
    let compiled = factory.compile_with((wasm, Digest::of(wasm)), origin, effort).await?;
    factory.sandbox.interface(&compiled.component)?;
    Ok(compiled)
}

fn built_project() -> anyhow::Result<PathBuf> {
    let project = Project::open(current_dir())?;
    if project.is_stale()? {
        build(&project)?;
    }
    Ok(project.component())
}

fn build(project: &Project) -> anyhow::Result<()> {
    let _step = Step::begin("Building the component");
    project.build()
}

fn read_config(file: Option<PathBuf>) -> anyhow::Result<Config> {
    let parse =
        |file: PathBuf| read(&file, |bytes| Config::parse(bytes).map_err(anyhow::Error::msg));
    Ok(file.map(parse).transpose()?.unwrap_or_default())
}

fn read<T>(file: &Path, parse: impl FnOnce(&[u8]) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let parsed = fs::read(file).map_err(anyhow::Error::from).and_then(|bytes| parse(&bytes));
    parsed.with_context(|| format!("cannot read {}", file.display()))
}
