//! A workload's syscalls, and the errors and latencies of the selected one.

use boxtop_model::syscall::errno_name;
use boxtop_model::syscall_table::SyscallRow;
use boxtop_model::text::{Unit, count, percent};
use boxtop_model::{Figure, Workload};
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::help::Topic;
use crate::theme;
use crate::widgets::cursor::Cursor;
use crate::widgets::text::{self, certainty, fit, right, wrap};
use crate::widgets::{Canvas, histogram::histogram, top_of};

const NAME_WIDTH: usize = 19;
const FIGURE_WIDTH: usize = 9;
const HISTOGRAM_HEIGHT: usize = 13;

fn figures(row: &SyscallRow) -> [(&'static str, Unit, &Figure); 4] {
    [
        ("calls", Unit::PerSecond, &row.per_s),
        ("of CPU", Unit::Share, &row.cpu_share),
        ("mean", Unit::Nanoseconds, &row.mean_ns),
        ("p99", Unit::Nanoseconds, &row.p99_ns),
    ]
}

fn name(row: &SyscallRow) -> String {
    format!("{}{}", row.syscall, if row.syscall.is_32_bit() { " (32)" } else { "" })
}

/// Each errno with its share of the traced calls.
fn errors(row: &SyscallRow) -> String {
    let share = |failures: u64| percent(failures as f64 / row.calls.max(failures) as f64);
    let errors = row.errors.iter().map(|(errno, failures)| format!("{} {}", errno_name(*errno), share(*failures)));
    errors.chain((row.denied > 0).then(|| format!("denied {}", share(row.denied)))).collect::<Vec<_>>().join(", ")
}

pub fn draw(canvas: &mut Canvas, mut area: Rect, workload: &Workload, rows: &[SyscallRow], cursor: &mut Cursor) {
    let width = area.width.into();
    let note = workload.syscall_note().map_or(Vec::new(), |note| wrap("", note, theme::CAUTION, width));
    canvas.lines(top_of(&mut area, note.len()), note);
    let Some(selected) = rows.get(cursor.index) else {
        let rate = workload.syscall_rate();
        return canvas.lines(area, wrap("", rate.reason().unwrap_or("No syscall was seen."), theme::MUTED, width));
    };
    let mut heading = Line::from(fit("syscall", NAME_WIDTH));
    heading.extend(figures(selected).into_iter().flat_map(|(title, ..)| right(title, FIGURE_WIDTH)));
    canvas.put(top_of(&mut area, 1), (heading + Span::raw("  filter   errors")).style(theme::COLUMN));
    let height = usize::from(area.height);
    let list = top_of(
        &mut area,
        (rows.len() + 1).next_multiple_of(4).min((height * 3 / 5).max(height.saturating_sub(HISTOGRAM_HEIGHT))),
    );
    let mut below = top_of(&mut area, HISTOGRAM_HEIGHT);
    cursor.draw(canvas, list, rows.len(), |index| {
        let row = &rows[index];
        let mut line = Line::from(fit(name(row), NAME_WIDTH));
        line.extend(figures(row).into_iter().flat_map(|(_, unit, it)| right(text::figure(unit, it), FIGURE_WIDTH)));
        line.extend(fit(Span::styled(if row.misses_cache { "  uncached" } else { "" }, theme::BADGE), 11));
        Line::from(fit(line + Span::styled(errors(row), theme::CAUTION), width))
    });
    let traced = format!("latency, sleep included; {} calls traced", count(selected.calls as f64));
    canvas.section(&mut below, &name(selected), &traced);
    match selected.mean_ns.reason() {
        Some(reason) => canvas.lines(below, wrap("", reason, theme::MUTED, width)),
        None => canvas.lines(below, histogram(&selected.latency, width, below.height.into())),
    }
}

pub fn topic(row: &SyscallRow) -> Topic {
    let reading = |(title, unit, it): (_, Unit, _)| format!("{title}: {} ({})", unit.show(it), certainty(unit, it));
    let mut paragraphs: Vec<_> = figures(row).map(reading).into();
    paragraphs.extend((!row.errors.is_empty()).then(|| format!("Of the traced calls: {}", errors(row))));
    paragraphs.extend(row.misses_cache.then(|| "Uncached: every call runs through its seccomp filters.".to_owned()));
    Topic { title: name(row), paragraphs }
}
