//! Plain text that fits the terminal.

use std::io::{self, IsTerminal};

use boxtop_model::text::wrap;
use ratatui::text::Span;

/// Longer lines are hard to read, however wide the terminal.
const WIDEST: usize = 110;
const NARROWEST: usize = 40;

pub struct Sheet {
    width: usize,
    text: String,
}

fn columns(text: &str) -> usize {
    Span::raw(text).width()
}

impl Sheet {
    fn new(width: usize) -> Self {
        Self { width: width.clamp(NARROWEST, WIDEST), text: String::new() }
    }

    pub fn for_stdout() -> Self {
        let size = io::stdout().is_terminal().then(crossterm::terminal::size).and_then(Result::ok);
        Self::new(size.map_or(WIDEST, |(width, _)| width.into()))
    }

    pub fn blank(&mut self) {
        self.text.push('\n');
    }

    pub fn heading(&mut self, text: &str) {
        self.blank();
        self.paragraph("", text);
    }

    /// Wrapped, with later lines indented as far as `lead` reaches.
    pub fn paragraph(&mut self, lead: &str, text: &str) {
        let indent = " ".repeat(columns(lead));
        let leads = std::iter::once(lead).chain(std::iter::repeat(&*indent));
        for (lead, line) in leads.zip(wrap(text, self.width.saturating_sub(indent.len()))) {
            self.text.extend([lead, &line, "\n"]);
        }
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

    pub fn finish(self) -> String {
        self.text
    }
}
