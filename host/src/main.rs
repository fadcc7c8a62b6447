//! The `tagwire` command.

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    tagwire::cli::Cli::parse().run()
}
