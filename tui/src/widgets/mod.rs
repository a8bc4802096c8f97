//! Pieces that several views draw with.

pub mod bars;
pub mod chart;
pub mod cursor;
pub mod histogram;
pub mod text;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::keys::Command;
use crate::theme;

/// One frame in the making. Whatever falls outside it is dropped, so no size of window can panic.
pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    /// What a click does where. Later entries lie on top.
    pub targets: Vec<(Rect, Command)>,
    pub colour: bool,
}

impl Canvas<'_> {
    pub fn put(&mut self, area: Rect, widget: impl Widget) {
        let area = area.intersection(self.buffer.area);
        if !area.is_empty() {
            widget.render(area, self.buffer);
        }
    }

    pub fn lines<'a>(&mut self, area: Rect, lines: impl IntoIterator<Item = Line<'a>>) {
        area.rows().zip(lines).for_each(|(row, line)| self.put(row, line));
    }

    /// Draws at the left of `area`, takes that room out of it, and returns the room.
    pub fn take<'a>(&mut self, area: &mut Rect, line: impl Into<Line<'a>>) -> Rect {
        let line = line.into();
        let room = left_of(area, line.width());
        self.put(room, line);
        room
    }

    pub fn on_click(&mut self, area: Rect, command: Command) {
        self.targets.push((area, command));
    }

    /// Highlights a row. Its bars keep their colours, which are their meaning.
    pub fn select(&mut self, row: Rect) {
        for position in row.intersection(self.buffer.area).positions() {
            let cell = &mut self.buffer[position];
            let fg = theme::SELECTED.fg.filter(|_| !bars::is_bar(cell.symbol()));
            cell.set_style(Style { fg, ..theme::SELECTED });
        }
    }

    /// Takes the top row of `area` for a title in a rule.
    pub fn section(&mut self, area: &mut Rect, title: &str, note: &str) {
        let row = top_of(area, 1);
        self.put(row, rule(title, note, row.width.into()));
    }
}

pub fn rule(title: &str, note: &str, width: usize) -> Line<'static> {
    let mut line = Line::from(Span::styled(format!("{title} "), theme::HEADING));
    if !note.is_empty() {
        line.push_span(Span::styled(format!("{note} "), theme::MUTED));
    }
    line.push_span(Span::styled("─".repeat(width.saturating_sub(line.width())), theme::RULE));
    line
}

/// Cuts rows off the top of `area`, as many as it has.
pub fn top_of(area: &mut Rect, rows: usize) -> Rect {
    let top = Rect { height: rows.min(area.height.into()) as u16, ..*area };
    (area.y, area.height) = (top.bottom(), area.height - top.height);
    top
}

pub fn bottom_of(area: &mut Rect, rows: usize) -> Rect {
    let height = rows.min(area.height.into()) as u16;
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

pub fn left_of(area: &mut Rect, columns: usize) -> Rect {
    let left = Rect { width: columns.min(area.width.into()) as u16, ..*area };
    (area.x, area.width) = (left.right(), area.width - left.width);
    left
}

pub fn right_of(area: &mut Rect, columns: usize) -> Rect {
    let width = columns.min(area.width.into()) as u16;
    area.width -= width;
    Rect { x: area.right(), width, ..*area }
}
