//! Draws the table, the summary of the selected row under it, and the menu of columns.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear};

use super::column::{self, Column};
use super::order::Entry;
use super::{Menu, Overview};
use crate::keys::Command;
use crate::scene::{Row, Scene};
use crate::theme;
use crate::views::detail::summary;
use crate::widgets::text::{self, fit, gap, muted};
use crate::widgets::{Canvas, bottom_of, left_of, right_of, rule, top_of};

/// Room for a mark.
const GUTTER: usize = 2;
const MENU_WIDTH: usize = 48;

impl Overview {
    pub(super) fn draw_all(&mut self, canvas: &mut Canvas, whole: Rect, scene: &Scene) {
        let mut area = whole;
        let preview_rows = match area.height {
            ..14 => 0,
            14..26 => 5,
            26..44 => 8,
            _ => 11,
        };
        let unused_rows = usize::from(area.height).saturating_sub(self.most_entries + 3);
        let preview = bottom_of(&mut area, unused_rows.max(preview_rows));
        self.draw_table(canvas, area, scene);
        self.draw_preview(canvas, preview, scene);
        if let Some(mut menu) = self.menu.take() {
            canvas.on_click(whole, Command::Back);
            self.draw_menu(canvas, whole, &mut menu, scene);
            self.menu = Some(menu);
        }
    }

    fn draw_table(&mut self, canvas: &mut Canvas, mut area: Rect, scene: &Scene) {
        let sorted_by = self.order.column.id();
        let window = usize::from(area.width).saturating_sub(GUTTER);
        let columns = column::fit(scene, &self.chosen, &sorted_by, window);
        let mut headings = top_of(&mut area, 1);
        left_of(&mut headings, GUTTER);
        for (column, width) in &columns {
            let (id, title, _) = column.describe();
            let rising = self.order.reversed != matches!(column, Column::Name | Column::Kind);
            let arrow = if rising { "▴" } else { "▾" };
            let heading = match (id == sorted_by, column) {
                (true, Column::Measure(_)) => Span::styled(format!("{arrow}{title}"), theme::HEADING),
                (true, _) => Span::styled(format!("{title}{arrow}"), theme::HEADING),
                (false, _) => Span::styled(title, theme::COLUMN),
            };
            let aligned = if matches!(column, Column::Measure(_)) { text::right } else { fit };
            left_of(&mut headings, column.margin(window));
            let room = canvas.take(&mut headings, aligned(heading, *width));
            canvas.on_click(room, Command::SortBy(id));
        }

        let (colour, mut cursor) = (canvas.colour, self.cursor.clone());
        let first_target = canvas.targets.len();
        cursor.draw(canvas, area, self.entries.len(), |index| {
            self.line(self.entries[index], &columns, window, scene, colour)
        });
        for target in first_target..canvas.targets.len() {
            if let (mut row, Command::Select(index)) = canvas.targets[target] {
                canvas.on_click(left_of(&mut row, GUTTER), Command::Pane(index));
            }
        }
        if self.entries.is_empty() {
            let why =
                if self.order.filter.is_empty() { "Nothing ran." } else { "Nothing matches; Esc clears the filter." };
            canvas.put(area, Line::from(vec![gap(GUTTER), muted(why)]));
        }
        self.cursor = cursor;
        self.shown = columns.into_iter().map(|(column, _)| column).collect();
    }

    fn line(
        &self,
        entry: Entry,
        columns: &[(Column, usize)],
        window: usize,
        scene: &Scene,
        colour: bool,
    ) -> Line<'static> {
        let workload = scene.workload(entry.row);
        let mark = self.marks.iter().zip(theme::SERIES).find(|(mark, _)| mark.key() == workload.identity.key);
        let mut line = Line::from(fit(mark.map_or(gap(0), |(_, (style, mark))| Span::styled(mark, style)), GUTTER));
        for (column, width) in columns {
            let cell = match column {
                Column::Name => {
                    let lead = muted(entry.branch.lead());
                    let style = match entry.row {
                        Row::Group(_) => theme::STRONG,
                        _ if workload.is_idle() => theme::MUTED,
                        _ => theme::PLAIN,
                    };
                    let name = text::name(&workload.identity.name, width.saturating_sub(lead.width()));
                    let name = Line::from(vec![lead, Span::styled(name, style)]);
                    let pid = workload.identity.pid.map(|pid| muted(format!(" {pid}")));
                    let pid = pid.filter(|pid| name.width() + pid.width() <= *width);
                    name.into_iter().chain(pid).collect()
                }
                _ => column.cell(scene, entry.row, *width, colour),
            };
            line.push_span(gap(column.margin(window)));
            line.extend(fit(cell, *width));
        }
        line
    }

    fn draw_preview(&self, canvas: &mut Canvas, mut area: Rect, scene: &Scene) {
        let mut title = top_of(&mut area, 1);
        let mut status = Line::default();
        if !self.order.filter.is_empty() {
            status.extend([muted(" filter "), Span::styled(self.order.filter.clone(), theme::CAUTION)]);
        }
        status.push_span(muted(if self.order.hide_idle { " idle hidden," } else { "" }));
        status.push_span(muted(if self.marks.is_empty() {
            String::new()
        } else {
            format!(" {} marked,", self.marks.len())
        }));
        status.push_span(muted(format!(" {}/{}", self.entries.len().min(self.cursor.index + 1), self.entries.len())));
        canvas.put(right_of(&mut title, status.width()), status);
        let Some(workload) = self.entry().map(|entry| scene.workload(entry.row)) else { return };

        let (width, height) = (usize::from(area.width), usize::from(area.height));
        let set = column::badges(workload).into_iter().filter(|(.., set)| *set).map(|(_, word, _)| word.to_owned());
        let facts: Vec<_> = summary::facts(&workload.identity).into_iter().chain(set).collect();
        let name = text::name(&workload.identity.name, width / 2);
        canvas.put(title, Line::from(fit(rule(&name, &facts.join(" · "), title.width.into()), title.width.into())));

        let mut lines = summary::ledger_legend(workload, width, canvas.colour);
        lines.truncate(1 + height / 7);
        let findings = workload.findings(None);
        let spaced = height > 10;
        let paragraphs = findings.iter().flat_map(|finding| {
            let mut paragraphs = summary::finding(finding, width.min(160));
            paragraphs[0].splice(..0, spaced.then(Line::default));
            paragraphs
        });
        // A paragraph is shown whole or not at all, except that the first evidence is worth its start.
        for (index, paragraph) in paragraphs.enumerate() {
            if index >= 2 && lines.len() + paragraph.len() > height {
                break;
            }
            lines.extend(paragraph);
        }
        if findings.is_empty() {
            lines.push(muted(if workload.is_idle() { "Idle." } else { "No finding." }).into());
        }
        canvas.lines(area, lines);
    }

    fn draw_menu(&self, canvas: &mut Canvas, mut area: Rect, menu: &mut Menu, scene: &Scene) {
        let columns = Column::all(scene);
        let frame = top_of(&mut right_of(&mut area, MENU_WIDTH), columns.len() + 2);
        let title = if menu.sorts { " Sort by " } else { " Columns: Space turns one on or off " };
        let block = Block::bordered().border_type(BorderType::Rounded).border_style(theme::RULE);
        let inside = block.inner(frame);
        canvas.put(frame, Clear);
        canvas.put(frame, block.title(Span::styled(title, theme::HEADING)));
        menu.cursor.draw(canvas, inside, columns.len(), |index| {
            let column = &columns[index];
            let (id, title, _) = column.describe();
            let (shown, chosen) = (self.is_shown(column), self.chosen.get(&id) == Some(&true));
            let sign = match menu.sorts {
                true if id == self.order.column.id() => " ▾ ",
                true => "   ",
                false if shown || chosen => " [x] ",
                false => " [ ] ",
            };
            let note = match column.unavailable(scene) {
                Some(_) => Span::styled("not on this host", theme::CAUTION),
                None if chosen && !shown => Span::styled("no room", theme::CAUTION),
                None => muted(id),
            };
            Line::from_iter([Span::styled(sign, theme::ACCENT)].into_iter().chain(fit(title, 12)).chain([note]))
        });
    }
}
