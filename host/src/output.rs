//! Writing results to standard output.

pub(crate) mod image;
pub(crate) mod progress;
pub(crate) mod pull_report;
pub(crate) mod step;
pub(crate) mod table;

use std::io::{self, Write};

use tagwire_core::text::printable_lines;

/// The value of `--output`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
}

/// The value of `--output`, for a command that prints a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum TableFormat {
    /// A table that fits the terminal
    Text,
    /// More columns, with nothing cut
    Wide,
    Json,
}

impl TableFormat {
    pub(crate) fn screen(self) -> table::Screen {
        let screen = table::Screen::of_stdout();
        table::Screen { width: screen.width.filter(|_| self == Self::Text), ..screen }
    }
}

/// Prints `text` and a newline. The text may be untrusted, so it is made safe for a terminal first.
pub(crate) fn say(text: &str) -> anyhow::Result<()> {
    print(format!("{}\n", printable_lines(text)).as_bytes())
}

pub(crate) fn say_json(value: &serde_json::Value) -> anyhow::Result<()> {
    print(format!("{value:#}\n").as_bytes())
}

/// Prints `lines` on standard error, safe for a terminal.
pub(crate) fn warn(lines: &[String]) {
    _ = lines.iter().try_for_each(|line| writeln!(io::stderr(), "{}", printable_lines(line)));
}

/// Writes to standard output. A closed pipe, as after `| head`, is not an error.
pub(crate) fn print(bytes: &[u8]) -> anyhow::Result<()> {
    let mut output = io::stdout().lock();
    match output.write_all(bytes).and_then(|()| output.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}
