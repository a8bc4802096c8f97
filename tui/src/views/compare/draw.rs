//! Lays the comparison out: why they differ, their ledgers, the table, and charts of the selected row.

use std::collections::BTreeSet;

use ratatui::layout::Rect;
use ratatui::style::Modifier;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::Compare;
use super::table::{Row, Shape};
use crate::keys::Command;
use crate::scene::Scene;
use crate::theme;
use crate::widgets::text::{self, fit, flow, gap, muted, right, wrap};
use crate::widgets::{Canvas, bars, bottom_of, chart, left_of, top_of};

const LEAST_CHART_WIDTH: usize = 38;
const CHART_HEIGHT: usize = 14;
const TOTAL_WIDTH: usize = 6;

impl Compare {
    pub(super) fn draw_all(&mut self, canvas: &mut Canvas, mut area: Rect, scene: &Scene) {
        let (columns, width) = (self.subjects.len(), usize::from(area.width));
        let roomy = usize::from(area.height) >= 20 + 2 * columns;
        self.draw_reasons(canvas, &mut area, roomy);
        top_of(&mut area, roomy.into());
        self.draw_ledgers(canvas, &mut area);
        top_of(&mut area, roomy.into());

        let label_width = if width >= 18 + 17 * columns { 18 } else { 12 };
        let spare = width.saturating_sub(label_width);
        let beside = spare >= 17 * columns + LEAST_CHART_WIDTH + 2;
        let column_width = if beside {
            ((spare - LEAST_CHART_WIDTH - 2).min(spare / 2) / columns).clamp(17, 30)
        } else {
            spare / columns
        };
        let height = usize::from(area.height);
        let (table, charts) = if beside {
            let table = left_of(&mut area, label_width + column_width * columns);
            left_of(&mut area, 2);
            (table, area)
        } else {
            let charts = bottom_of(&mut area, if height < 11 { 0 } else { (height / 3).clamp(5, CHART_HEIGHT) });
            (area, charts)
        };
        self.draw_table(canvas, table, label_width, column_width.max(3));
        self.draw_charts(canvas, charts, scene);
    }

    fn mark(column: usize) -> Span<'static> {
        let (style, mark) = theme::SERIES[column];
        Span::styled(format!("{mark} "), style)
    }

    /// A short window has room only for the selected workload's.
    fn draw_reasons(&self, canvas: &mut Canvas, area: &mut Rect, all: bool) {
        let mut columns: Vec<_> = (0..self.subjects.len()).filter(|column| *column != self.baseline).collect();
        if !all && columns.len() > 2 {
            columns = vec![if self.column == self.baseline { columns[0] } else { self.column }];
        }
        let width = area.width.into();
        let reason = |column: usize| {
            let style = if column == self.column { theme::STRONG } else { theme::PLAIN };
            wrap(Self::mark(column), self.reasons[column].as_deref().unwrap_or_default(), style, width)
        };
        let lines: Vec<_> = columns.into_iter().flat_map(reason).collect();
        canvas.lines(top_of(area, lines.len().min(usize::from(area.height) / 4)), lines);
    }

    fn draw_ledgers(&self, canvas: &mut Canvas, area: &mut Rect) {
        canvas.section(area, "Time spent", "in cores, on one scale");
        let ledgers: Vec<_> = self.workloads.iter().map(|it| it.as_ref().map(|workload| workload.ledger())).collect();
        let scale = ledgers.iter().flatten().map(|ledger| bars::total(ledger)).fold(0.01, f64::max);
        let width = usize::from(area.width);
        let name_width = (0..ledgers.len()).map(|at| self.name(at).width()).max().unwrap_or(0).min(width / 4);
        let bar_width = width.saturating_sub(name_width + 3 + TOTAL_WIDTH);
        for (column, ledger) in ledgers.iter().enumerate() {
            let mut line = Line::from(Self::mark(column));
            line.extend(fit(text::name(self.name(column), name_width), name_width + 1));
            match ledger {
                Some(ledger) => {
                    line.extend(fit(bars::stacked(ledger, scale, bar_width, canvas.colour), bar_width));
                    line.extend(right(format!("{:.2}", bars::total(ledger)), TOTAL_WIDTH));
                }
                None => line.push_span(muted("not running")),
            }
            let row = top_of(area, 1);
            canvas.put(row, line);
            canvas.on_click(row, Command::Pane(column));
        }
        let least = scale / bar_width.max(1) as f64 / 2.0;
        let drawn = ledgers.iter().flatten().flatten().filter(|(_, cores)| cores.value() >= Some(least));
        let lines: BTreeSet<_> = drawn.map(|(line, _)| *line).collect();
        let legend =
            flow(lines.into_iter().map(|line| bars::legend(line, canvas.colour)), width.saturating_sub(name_width + 3));
        let mut room = top_of(area, legend.len().clamp(1, 2));
        left_of(&mut room, name_width + 3);
        canvas.lines(room, legend);
    }

    fn draw_table(&mut self, canvas: &mut Canvas, mut area: Rect, label_width: usize, width: usize) {
        let mut headings = top_of(&mut area, 1);
        canvas.put(left_of(&mut headings, label_width), Span::styled("Figures", theme::HEADING));
        for column in 0..self.subjects.len() {
            let note = match (column == self.baseline, width) {
                (false, _) => "",
                (true, 0..16) => "*",
                (true, _) => " base",
            };
            let name = text::name(self.name(column), width.saturating_sub(3 + note.len()));
            let style = if column == self.column { theme::SELECTED } else { theme::PLAIN };
            let mut heading =
                Line::from(vec![Self::mark(column), Span::styled(name, style.add_modifier(Modifier::BOLD))]);
            heading.spans.insert(0, gap(9_usize.min(width - 2).saturating_sub(heading.width() + note.len())));
            let room = canvas.take(&mut headings, fit(heading + muted(note), width));
            canvas.on_click(room, Command::Pane(column));
        }
        let (columns, rows) = (self.subjects.len(), &self.rows);
        let baseline = self.workloads[self.baseline].is_some().then_some(self.baseline);
        let shape = Shape { label_width, width, columns, baseline, ratios: self.ratios };
        self.cursor.draw(canvas, area, rows.len(), |index| rows[index].line(shape));
    }

    /// Of the selected row, and of those after it while there is room.
    fn draw_charts(&self, canvas: &mut Canvas, mut area: Rect, scene: &Scene) {
        let count = (usize::from(area.height) / (CHART_HEIGHT - 3)).max(1);
        let height = usize::from(area.height) / count;
        let onwards = self.rows.iter().cycle().skip(self.cursor.index).take(self.rows.len());
        for row in onwards.filter(|row| !matches!(row, Row::Heading(..))).take(count) {
            let mut room = top_of(&mut area, height);
            match row {
                Row::Figures { measure, .. } => {
                    canvas.section(&mut room, &measure.label(), "");
                    chart::history(canvas, room, scene, &self.subjects, measure.unit(), |it| measure.of(it));
                }
                Row::Setting { title, values } => {
                    canvas.section(&mut room, title, "");
                    let value = |(column, value): (_, &Option<String>)| {
                        wrap(Self::mark(column), value.as_deref().unwrap_or("-"), theme::PLAIN, room.width.into())
                    };
                    canvas.lines(room, values.iter().enumerate().flat_map(value));
                }
                Row::Heading(..) => {}
            }
        }
    }
}
