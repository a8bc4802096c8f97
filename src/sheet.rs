//! Plain text that fits the terminal.

use std::io::{self, IsTerminal};

use boxtop_model::compare::Side;
use boxtop_model::compare::table::Row;
use boxtop_model::text::{duration, percent, truncate};
use ratatui::text::Span;

/// Longer lines are hard to read, however wide the terminal.
const WIDEST: usize = 110;
const NARROWEST: usize = 40;
const HEADING: usize = 20;

pub struct Screen {
    width: usize,
    text: String,
}

fn columns(text: &str) -> usize {
    Span::raw(text).width()
}

impl Screen {
    pub fn new(width: usize) -> Self {
        Self { width: width.clamp(NARROWEST, WIDEST), text: String::new() }
    }

    pub fn for_stdout() -> Self {
        let size = io::stdout().is_terminal().then(crossterm::terminal::size).and_then(Result::ok);
        Self::new(size.map_or(WIDEST, |(width, _)| width.into()))
    }

    pub fn blank(&mut self) {
        self.text.push('\n');
    }

    /// Wrapped, with later lines indented as far as `lead` reaches.
    pub fn paragraph(&mut self, lead: &str, text: &str) {
        let indent = columns(lead);
        let mut used = indent;
        self.text += lead;
        for (index, word) in text.split_whitespace().enumerate() {
            if index > 0 {
                let fits = used + 1 + columns(word) <= self.width;
                self.text += &if fits { " ".to_owned() } else { format!("\n{:indent$}", "") };
                used = if fits { used + 1 } else { indent };
            }
            self.text += word;
            used += columns(word);
        }
        self.blank();
    }

    /// The first column is set left and the others right. A row of one cell is a heading.
    pub fn table(&mut self, rows: &[Vec<String>]) {
        let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| columns(cell)).max();
        let widths: Vec<_> = (0..).map_while(width).collect();
        for row in rows {
            let pad = |(column, (cell, width)): (usize, (&String, &usize))| match (column, width - columns(cell)) {
                (0, gap) => format!("{cell}{:gap$}", ""),
                (_, gap) => format!("  {:gap$}{cell}", ""),
            };
            self.text += row.iter().zip(&widths).enumerate().map(pad).collect::<String>().trim_end();
            self.blank();
        }
    }

    pub fn footer(&mut self, sides: &[Side]) {
        let Some(span) = sides.last().map(|side| &side.workload.span) else { return };
        let noise =
            if sides.len() > 1 { "; \"noise\" is a difference that the samples cannot tell from none" } else { "" };
        let dropped: u64 = span.totals.dropped.values().sum();
        let dropped = if dropped > 0 { format!(" {dropped} events were lost.") } else { String::new() };
        self.paragraph(
            "",
            &format!(
                "Measured for {} at {} Hz, which cost {} of the worst-hit CPU.{dropped} ~ marks an estimate{noise}.",
                duration(span.ns as f64),
                span.host.sample_hz,
                percent(span.overhead_share()),
            ),
        );
    }

    pub fn finish(self) -> String {
        self.text
    }
}

/// The sides' names. A long one keeps its end, which is what tells two cgroups apart.
pub fn headings(corner: &str, sides: &[Side]) -> Vec<String> {
    let reversed = |text: &str| text.chars().rev().collect::<String>();
    let heading = |(index, side): (usize, &Side)| {
        [reversed(&truncate(&reversed(&side.label), HEADING))]
            .into_iter()
            .chain((index > 0).then(|| "ratio".to_owned()))
    };
    [corner.to_owned()].into_iter().chain(sides.iter().enumerate().flat_map(heading)).collect()
}

pub fn cells(row: &Row) -> Vec<String> {
    let figures = row.cells.iter().enumerate().flat_map(|(index, (figure, difference))| {
        [row.unit.show(figure)].into_iter().chain((index > 0).then(|| difference.to_string()))
    });
    [format!("  {}", row.title)].into_iter().chain(figures).collect()
}
