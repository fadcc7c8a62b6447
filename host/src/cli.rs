//! The command line.

mod cluster;
mod logging;
mod prepull;
mod pull;
mod pulls;
mod registries;
mod report;
mod run;
mod tag;
mod values;

use std::{
    io::{self, Read, Write},
    process::ExitCode,
};

use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};

use crate::{sandbox, text::printable};

const CRDS: &str = include_str!("../crds/imagestream.yaml");

/// Updates whatever follows an image tag when that tag moves
#[derive(Debug, Parser)]
#[command(name = "tagwire", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run the controller
    #[command(after_help = "Example:\n  tagwire run --plugins ./plugins --dry-run")]
    Run(Box<run::Args>),

    /// Print the CustomResourceDefinitions, for clusters that are not OpenShift
    #[command(after_help = "Example:\n  tagwire crds | kubectl apply -f -")]
    Crds,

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

    /// Pull images onto the cluster's nodes. No controller need be running
    #[command(after_help = "Example:\n  tagwire prepull --selector pool=gpu ghcr.io/acme/model:7")]
    Prepull(prepull::Args),

    /// Compile the component on standard input. The host runs this; its output is private
    #[command(hide = true)]
    Compile,
}

impl Cli {
    /// Runs the command, and prints its error if it fails.
    pub fn run(self) -> ExitCode {
        let result = match self.command {
            Command::Run(args) => block_on(run::run(*args)),
            Command::Crds => print(CRDS.as_bytes()),
            Command::Tag(args) => {
                block_on(tag::run(&args)).and_then(|line| print(format!("{line}\n").as_bytes()))
            }
            Command::Pull(args) => block_on(pull::run(args)),
            Command::Prepull(args) => block_on(prepull::run(args)),
            Command::Compile => compile(),
        };
        match result {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                _ = writeln!(io::stderr(), "error: {}", printable(&format!("{error:#}"), 4096));
                ExitCode::FAILURE
            }
        }
    }
}

fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(command);
    // Dropping it would wait for any guest that is still looping or asleep.
    std::mem::forget(runtime);
    result
}

/// Ends at SIGTERM or Ctrl-C. From this call on, neither kills the process.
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

fn compile() -> anyhow::Result<()> {
    let mut wasm = Vec::new();
    io::stdin().read_to_end(&mut wasm)?;
    print(&sandbox::compile(&wasm)?)
}

/// A reader that has seen enough, such as `head`, is no failure.
fn print(bytes: &[u8]) -> anyhow::Result<()> {
    let mut output = io::stdout().lock();
    match output.write_all(bytes).and_then(|()| output.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}
