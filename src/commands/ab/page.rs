//! Tables and paragraphs, for a terminal or as Markdown.

use crate::sheet::Sheet;

pub enum Page {
    Plain(Sheet),
    Markdown(String),
}

/// What a command printed, or is called, stays text.
fn escape(text: &str) -> String {
    let escaped = |character| "\\`*_[]<>|&~#!@$".contains(character).then_some('\\').into_iter().chain([character]);
    text.trim().chars().flat_map(escaped).collect()
}

impl Page {
    pub fn new(markdown: bool) -> Self {
        if markdown { Self::Markdown(String::new()) } else { Self::Plain(Sheet::for_stdout()) }
    }

    /// Markdown has a gap after every block.
    pub fn gap(&mut self) {
        if let Self::Plain(sheet) = self {
            sheet.blank();
        }
    }

    pub fn paragraph(&mut self, lead: &str, text: &str) {
        match self {
            Self::Plain(sheet) => sheet.paragraph(lead, text),
            Self::Markdown(page) => *page += &format!("{}\n\n", escape(&format!("{lead}{text}"))),
        }
    }

    /// The first row is the heading.
    pub fn table(&mut self, rows: &[Vec<String>]) {
        match self {
            Self::Plain(sheet) => sheet.table(rows),
            Self::Markdown(page) => {
                for (index, row) in rows.iter().enumerate() {
                    *page += &format!("| {} |\n", row.iter().map(|cell| escape(cell)).collect::<Vec<_>>().join(" | "));
                    if index == 0 {
                        *page += &format!("|---|{}\n", "---:|".repeat(row.len() - 1));
                    }
                }
                page.push('\n');
            }
        }
    }

    pub fn quote(&mut self, lines: &[String]) {
        match self {
            Self::Plain(sheet) => lines.iter().for_each(|line| sheet.table(&[vec![format!("  | {line}")]])),
            Self::Markdown(page) => {
                *page += &lines.iter().map(|line| format!("    {line}\n")).chain(["\n".into()]).collect::<String>()
            }
        }
    }

    pub fn finish(self) -> String {
        match self {
            Self::Plain(sheet) => sheet.finish(),
            Self::Markdown(page) => page,
        }
    }
}
