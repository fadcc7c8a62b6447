//! Text in columns.

use std::{
    env,
    io::{IsTerminal, stdout},
};

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use tagwire_core::text::printable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::print;

pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const BUSY: Style = AnsiColor::Cyan.on_default();
pub(crate) const WAITING: Style = AnsiColor::Yellow.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();
pub(crate) const FAINT: Style = Style::new().dimmed();

const GAP: &str = "  ";

/// No column is cut to less than this.
const MIN_WIDTH: usize = 6;

/// The last column may hold a sentence. Beyond this width, it gets only what the others leave.
const LAST_WIDTH: usize = 24;

/// What standard output can show.
#[derive(Clone, Copy, Default)]
pub(crate) struct Screen {
    /// `None` if lines may have any length.
    pub width: Option<usize>,
    pub has_colour: bool,
}

impl Screen {
    pub(crate) fn of_stdout() -> Self {
        let width = terminal_size::terminal_size_of(stdout()).map(|(width, _)| width.0.into());
        let is_plain = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self { width, has_colour: stdout().is_terminal() && !is_plain }
    }
}

/// One line of untrusted text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cell {
    text: String,
    /// What stands in for the text if the table is too wide.
    short: Option<String>,
    style: Style,
}

impl Cell {
    /// An empty text is shown as a dash, so that every row has all of its columns.
    pub(crate) fn new(text: &str) -> Self {
        let style = if text.is_empty() { FAINT } else { Style::new() };
        let text = if text.is_empty() { "-".into() } else { printable(text, usize::MAX) };
        Self { text, short: None, style }
    }

    pub(crate) fn or_short(self, short: &str) -> Self {
        Self { short: Some(printable(short, usize::MAX)).filter(|own| !own.is_empty()), ..self }
    }

    pub(crate) fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }

    fn text_within(&self, width: usize) -> &str {
        self.short.as_deref().filter(|_| self.text.width() > width).unwrap_or(&self.text)
    }

    fn render(&self, width: usize, has_colour: bool) -> String {
        let mut text = self.text_within(width).to_owned();
        if text.width() > width {
            let mut used = 1;
            text.retain(|c| {
                used += c.width().unwrap_or_default();
                used <= width
            });
            text.push('…');
        }
        let (style, padding) = (
            if has_colour { self.style } else { Style::new() },
            width.saturating_sub(text.width()),
        );
        format!("{style}{text}{style:#}{:padding$}", "")
    }
}

/// Rows below a header.
pub(crate) struct Table {
    header: Vec<Cell>,
    pub rows: Vec<Vec<Cell>>,
    /// The columns that a narrow screen does without, in that order.
    pub optional: Vec<&'static str>,
}

impl Table {
    pub(crate) fn new<'a>(header: impl IntoIterator<Item = &'a str>) -> Self {
        let header = header.into_iter().map(|name| Cell::new(name).styled(Style::new().bold()));
        Self { header: header.collect(), rows: Vec::new(), optional: Vec::new() }
    }

    /// Prints the header and the rows, unless there are none.
    pub(crate) fn print(&self, screen: Screen) -> anyhow::Result<()> {
        if self.rows.is_empty() { Ok(()) } else { print_lines(self.lines(screen)) }
    }

    /// The header's line, and then each row's.
    pub(crate) fn lines(&self, screen: Screen) -> impl Iterator<Item = String> {
        let widths = self.widths(screen.width);
        self.all().map(move |row| {
            let cells = row.iter().zip(&widths).filter(|(_, width)| **width > 0);
            let cells = cells.map(|(cell, width)| cell.render(*width, screen.has_colour));
            cells.collect::<Vec<_>>().join(GAP).trim_end().to_owned()
        })
    }

    fn all(&self) -> impl Iterator<Item = &Vec<Cell>> {
        [&self.header].into_iter().chain(&self.rows)
    }

    /// To fit, columns first take their short forms, then the optional ones go, and only then is the
    /// widest one cut. One that goes has no width.
    fn widths(&self, limit: Option<usize>) -> Vec<usize> {
        let measure = |room: usize| -> Vec<usize> {
            let widest =
                |column: usize| self.all().map(|row| row[column].text_within(room).width()).max();
            (0..self.header.len()).filter_map(widest).collect()
        };
        let (full, last) = (measure(usize::MAX), self.header.len() - 1);
        let Some(limit) = limit.map(|limit| limit + GAP.len()) else { return full };
        let total = |widths: &[usize]| -> usize {
            widths.iter().filter(|own| **own > 0).map(|own| own + GAP.len()).sum()
        };
        let (mut widths, short) = (full.clone(), measure(0));
        widths[last] = widths[last].min(LAST_WIDTH);
        let mut optional = (self.optional.iter())
            .filter_map(|name| self.header.iter().position(|own| own.text == *name));
        while total(&widths) > limit {
            let saving = |column: &usize| widths[*column].saturating_sub(short[*column]);
            let widest = (0..=last).max_by_key(|column| widths[*column]).unwrap_or(last);
            if let Some(column) = (0..=last).filter(|own| saving(own) > 0).max_by_key(saving) {
                widths[column] = short[column];
            } else if let Some(column) = optional.next() {
                widths[column] = 0;
            } else if widths[widest] > MIN_WIDTH {
                widths[widest] -= 1;
            } else {
                break;
            }
        }
        widths[last] = full[last].min(widths[last] + limit.saturating_sub(total(&widths)));
        widths
    }
}

/// Prints lines that a [`Table`] has made safe.
pub(crate) fn print_lines(lines: impl Iterator<Item = String>) -> anyhow::Result<()> {
    print(lines.map(|line| line + "\n").collect::<String>().as_bytes())
}

/// Formats `rows` below `header`, in full and with no colour. Returns an empty string if there are no
/// rows.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let cell = |text: String| Cell {
        text: printable(&text, usize::MAX),
        short: None,
        style: Style::new(),
    };
    let mut table = Table::new(header);
    table.rows.extend(rows.into_iter().map(|row| row.map(cell).into()));
    if table.rows.is_empty() {
        return String::new();
    }
    table.lines(Screen::default()).collect::<Vec<_>>().join("\n")
}

/// The time since `since`, in one coarse unit, like kubectl's AGE column.
pub(crate) fn age(since: Option<Timestamp>) -> String {
    match since.map(|since| Timestamp::now().duration_since(since).as_secs().max(0)) {
        None => "-".into(),
        Some(seconds @ ..120) => format!("{seconds}s"),
        Some(seconds @ ..7200) => format!("{}m", seconds / 60),
        Some(seconds @ ..172_800) => format!("{}h", seconds / 3600),
        Some(seconds) => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row_at(width: usize) -> String {
        let mut table = Table::new(["NAME", "IMAGE", "WHY"]);
        let image = Cell::new("registry.example/web:1").or_short("web:1");
        table.rows.push(vec![Cell::new("日本語の名前"), image, Cell::new("it is held\x1b[2J")]);
        table.lines(Screen { width: Some(width), has_colour: false }).last().unwrap()
    }

    #[test]
    fn a_narrow_screen_gets_short_forms_first_and_then_cut_cells() {
        assert_eq!(row_at(80), r"日本語の名前  registry.example/web:1  it is held\u{1b}[2J");
        assert_eq!(row_at(45), r"日本語の名前  web:1  it is held\u{1b}[2J");
        assert_eq!(row_at(27), "日本語の…  web:1  it is he…");
    }
}
