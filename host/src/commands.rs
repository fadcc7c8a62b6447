//! The command line.

mod operate;
mod plan;
mod plugin;
mod prepull;
mod pull;
mod rbac;
mod run;
mod tag;
mod tags;
mod verify;

use std::{
    io::{self, Read, Write},
    process::ExitCode,
};

use clap::{CommandFactory, Parser, Subcommand};
use tagwire_core::text::printable;
use tagwire_plugin_host::sandbox::{self, Effort};
use tokio::signal::unix::{SignalKind, signal};

use crate::{flags::leading, output::print, panics};

const CRDS: [&str; 6] = [
    include_str!("../../deploy/chart/files/imagestream.yaml"),
    include_str!("../../deploy/chart/crds/directives.yaml"),
    include_str!("../../deploy/chart/crds/inquiries.yaml"),
    include_str!("../../deploy/chart/crds/policies.yaml"),
    include_str!("../../deploy/chart/crds/rollouts.yaml"),
    include_str!("../../deploy/chart/files/inquiry-policy.yaml"),
];

const LEADING_FLAGS: &str =
    "As with kubectl, -n, -A, --context and --kubeconfig may also come before the command.";

/// Updates whatever follows an image tag when that tag moves
#[derive(Debug, Parser)]
#[command(name = "tagwire", version, after_help = LEADING_FLAGS)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run the controller
    #[command(after_help = "Example:\n  tagwire run --plugins ./plugins --dry-run")]
    Run(Box<run::Args>),

    #[command(flatten)]
    Operate(Box<operate::Command>),

    /// Print the CustomResourceDefinitions, and the admission policy that they need
    #[command(after_help = "Example:\n  tagwire crds | kubectl apply -f -")]
    Crds {
        /// Leave out ImageStream, which OpenShift serves itself
        #[arg(long)]
        no_image_streams: bool,
    },

    /// Print the minimum RBAC that a set of plugins needs
    #[command(
        after_help = "Example:\n  tagwire rbac --plugins ./plugins -n shop --lease-name tagwire | kubectl apply -f -"
    )]
    Rbac(Box<rbac::Args>),

    /// Show what the plugins would do to the objects in some files, with no cluster
    #[command(after_help = plan::AFTER_HELP)]
    Plan(Box<plan::Args>),

    /// Show which tag a rule would choose, and why it passes over the others, with no cluster
    #[command(after_help = tags::AFTER_HELP)]
    Tags(Box<tags::Args>),

    /// Check an image's signatures as the controller would, with no cluster
    #[command(after_help = verify::AFTER_HELP)]
    Verify(Box<verify::Args>),

    /// Write, test and publish plugins
    #[command(subcommand)]
    Plugin(Box<plugin::Command>),

    /// Point a tag of an ImageStream at an image, or at the image of another tag
    #[command(
        after_help = "Examples:\n  tagwire tag --scheduled ghcr.io/acme/web:main web:staging\n  tagwire tag web:staging web:prod"
    )]
    Tag(tag::Args),

    /// Pull images onto this node, one at a time
    #[command(
        after_help = "Example:\n  tagwire pull --cri-endpoint unix:///run/containerd/containerd.sock nginx:1.27"
    )]
    Pull(pull::Args),

    /// Pull images onto the cluster's nodes. This does not need a running controller
    #[command(after_help = "Example:\n  tagwire prepull --selector pool=gpu ghcr.io/acme/model:7")]
    Prepull(prepull::Args),

    /// Print completions for a shell
    #[command(after_help = "Example:\n  source <(tagwire completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },

    /// Compile the component on standard input. The host runs this, and the output format is
    /// internal
    #[command(hide = true)]
    Compile {
        #[arg(long)]
        quick: bool,
    },
}

impl Cli {
    /// Parses the process's arguments. If they are wrong, it says so and exits.
    pub fn from_arguments() -> Self {
        Self::parse_from(leading::subcommand_first(std::env::args_os().collect()))
    }

    /// Runs the command, and prints its error if it fails.
    pub fn run(self) -> ExitCode {
        self.command.run().unwrap_or_else(|error| {
            _ = writeln!(io::stderr(), "error: {}", printable(&format!("{error:#}"), 4096));
            ExitCode::FAILURE
        })
    }
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(args) => block_on(run::run(*args)),
            Self::Operate(command) => return block_on(operate::run(*command)),
            Self::Crds { no_image_streams } => {
                print(CRDS[usize::from(no_image_streams)..].join("---\n").as_bytes())
            }
            Self::Rbac(args) => block_on(rbac::run(*args)),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "tagwire", &mut script);
                print(&script)
            }
            Self::Plan(args) => return block_on(plan::run(*args)),
            Self::Tags(args) => return block_on(tags::run(*args)),
            Self::Verify(args) => return block_on(verify::run(*args)),
            Self::Plugin(command) => return plugin::run(*command),
            Self::Tag(args) => block_on(tag::run(&args)),
            Self::Pull(args) => block_on(pull::run(args)),
            Self::Prepull(args) => block_on(prepull::run(args)),
            Self::Compile { quick } => compile(if quick { Effort::Quick } else { Effort::Full }),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

pub(crate) fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    panics::exit_on_panic();
    // One worker thread keeps up with an API server, and a second one spends more CPU on wake-ups
    // than on work. Slow plugin calls get threads of their own.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let result = runtime.block_on(command);
    // Dropping the runtime would wait for any plugin call that is still looping or sleeping.
    std::mem::forget(runtime);
    result
}

/// Returns a future that completes at SIGTERM or Ctrl-C. After this call, neither signal kills the
/// process.
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

fn compile(effort: Effort) -> anyhow::Result<()> {
    // The host would take an abort for a lack of memory, and try again.
    panics::exit_on_panic();
    let mut wasm = Vec::new();
    io::stdin().read_to_end(&mut wasm)?;
    print(&sandbox::compile(&wasm, effort)?)
}
