//! A selection that stays on its row as rows move, and the scrolling that keeps it in sight.

use std::ops::Range;

use ratatui::layout::Rect;
use ratatui::text::Line;
use ratatui::widgets::{Scrollbar, ScrollbarOrientation, ScrollbarState, StatefulWidget};

use super::Canvas;
use crate::keys::{Command, Motion};
use crate::theme;

#[derive(Clone, Debug, Default)]
pub struct Cursor {
    pub index: usize,
    offset: usize,
    page: usize,
}

impl Cursor {
    /// Follows the selected row to its new place. If it has gone, the row now in its place is selected.
    pub fn follow(&mut self, place: Option<usize>, rows: usize) {
        self.index = place.unwrap_or(self.index).min(rows.saturating_sub(1));
    }

    pub fn go(&mut self, motion: Motion, rows: usize) {
        self.follow(Some(moved(self.index, motion, self.page)), rows);
    }

    fn visible(&mut self, rows: usize, height: usize) -> Range<usize> {
        self.page = height;
        self.offset = self.offset.min(self.index).max((self.index + 1).saturating_sub(height.max(1)));
        self.offset = self.offset.min(rows.saturating_sub(height));
        self.offset..rows.min(self.offset + height)
    }

    /// Draws the rows that are in sight, and asks for no others.
    pub fn draw<'a>(&mut self, canvas: &mut Canvas, area: Rect, rows: usize, mut line: impl FnMut(usize) -> Line<'a>) {
        for (row, index) in area.rows().zip(self.visible(rows, area.height.into())) {
            canvas.put(row, line(index));
            canvas.on_click(row, Command::Select(index));
            if index == self.index {
                canvas.select(row);
            }
        }
        scrollbar(canvas, area, self.offset, rows);
    }
}

/// Text that scrolls and has no selection.
#[derive(Clone, Debug, Default)]
pub struct Scroll {
    offset: usize,
    page: usize,
}

impl Scroll {
    pub fn go(&mut self, motion: Motion) {
        self.offset = moved(self.offset, motion, self.page);
    }

    pub fn draw(&mut self, canvas: &mut Canvas, area: Rect, lines: Vec<Line>) {
        self.page = area.height.into();
        self.offset = self.offset.min(lines.len().saturating_sub(self.page));
        scrollbar(canvas, area, self.offset, lines.len());
        canvas.lines(area, lines.into_iter().skip(self.offset));
    }
}

fn moved(from: usize, motion: Motion, page: usize) -> usize {
    match motion {
        Motion::Rows(rows) => from.saturating_add_signed(rows),
        Motion::HalfPages(halves) => from.saturating_add_signed(halves * (page as isize / 2).max(1)),
        Motion::First => 0,
        Motion::Last => usize::MAX,
    }
}

/// In the margin to the right of `area`.
fn scrollbar(canvas: &mut Canvas, area: Rect, offset: usize, rows: usize) {
    let margin = Rect { x: area.right(), width: 1, ..area }.intersection(canvas.buffer.area);
    let hidden = rows.saturating_sub(area.height.into());
    if hidden > 0 && !margin.is_empty() {
        let bar = Scrollbar::new(ScrollbarOrientation::VerticalRight).begin_symbol(None).end_symbol(None);
        let mut state = ScrollbarState::new(hidden + 1).position(offset).viewport_content_length(area.height.into());
        bar.track_symbol(None).thumb_symbol("▐").thumb_style(theme::RULE).render(margin, canvas.buffer, &mut state);
    }
}
