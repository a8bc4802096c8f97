//! The rows of a comparison: metrics, syscalls, settings and ledger lines, aligned across the workloads.

use std::collections::HashMap;

use boxtop_model::compare::{self, Difference, Side, Verdict};
use boxtop_model::metrics::Worse;
use boxtop_model::text::Unit;
use boxtop_model::{Figure, ledger, settings};
use ratatui::text::{Line, Span};
use strum::IntoEnumIterator;

use crate::measure::Measure;
use crate::theme;
use crate::widgets::rule;
use crate::widgets::text::{self, fit, gap, muted, right};

const VALUE_WIDTH: usize = 9;
/// A narrower column has room for the direction of a difference, and not for the ratio.
const WIDTH_FOR_RATIO: usize = 16;

/// The metrics that most often tell why, which must be in sight in a small window. The first two always show.
const FIRST_METRICS: [&str; 9] = [
    "cpu_cores",
    "syscalls_per_s",
    "seccomp_share",
    "branch_miss_ratio",
    "ipc",
    "throttled_share",
    "runqueue_wait_cores",
    "syscall_share",
    "vm_exits_per_s",
];

/// The widths of a table, and how its cells read.
#[derive(Clone, Copy)]
pub struct Shape {
    pub label_width: usize,
    pub width: usize,
    pub columns: usize,
    /// With none, nothing is marked as differing.
    pub baseline: Option<usize>,
    /// Ratios stand in place of figures.
    pub ratios: bool,
}

/// Cells are in the order of the columns, and `None` for a workload that is not alive.
pub enum Row {
    Heading(&'static str, &'static str),
    Figures { measure: Measure, worse: Worse, cells: Vec<Option<(Figure, Difference)>> },
    Setting { title: &'static str, values: Vec<Option<String>> },
}

/// `sides` begin with the baseline, and `places` says which column each belongs in.
pub fn rows(sides: &[Side], places: &[usize], columns: usize, with_blank: bool) -> Vec<Row> {
    let Some(first) = sides.first() else { return Vec::new() };
    let mut rows = Vec::new();
    let add = |rows: &mut Vec<Row>, table: Vec<compare::table::Row>, measure: &dyn Fn(&str) -> Option<Measure>| {
        for row in
            table.into_iter().filter(|row| with_blank || !row.is_blank() || FIRST_METRICS[..2].contains(&&*row.name))
        {
            let cells = in_columns(row.cells, places, columns);
            rows.extend(measure(&row.name).map(|measure| Row::Figures { measure, worse: row.worse, cells }));
        }
    };
    let metrics: HashMap<_, _> =
        Measure::metrics(&first.workload.span.host).into_iter().map(|it| (it.id(), it)).collect();
    let metric = |name: &str| metrics.get(name).cloned();
    let place = |row: &compare::table::Row| FIRST_METRICS.iter().position(|name| *name == row.name);
    let (mut leading, others): (Vec<_>, _) =
        compare::table::metric_rows(sides).into_iter().partition(|row| place(row).is_some());
    leading.sort_by_key(place);
    add(&mut rows, leading, &metric);

    let relayed = sides.iter().any(|side| side.workload.syscall_note().is_some());
    rows.push(Row::Heading(
        "Syscalls",
        if relayed { "to the host: a sandbox's or VM's are its runtime's" } else { "" },
    ));
    add(&mut rows, compare::table::syscall_rows(sides), &|name| Some(Measure::Calls(name.to_owned())));

    rows.push(Row::Heading("Isolation", "and limits"));
    let mut settings = settings::table(sides.iter().map(|side| &side.workload));
    settings.sort_by_key(|row| !row.differs);
    for row in settings.into_iter().filter(|row| with_blank || row.values.iter().flatten().any(|value| value != "none"))
    {
        let values = in_columns(row.values, places, columns).into_iter().map(Option::flatten).collect();
        rows.push(Row::Setting { title: row.title, values });
    }

    rows.push(Row::Heading("More", ""));
    add(&mut rows, others, &metric);

    rows.push(Row::Heading("Ledger", "in cores"));
    let line = |name: &str| ledger::Line::iter().find(|line| line.name() == name).map(Measure::Ledger);
    add(&mut rows, compare::table::ledger_rows(sides), &line);

    let is_heading = |row: &Row| matches!(row, Row::Heading(..));
    let filled: Vec<_> = (0..rows.len()).map(|at| rows.get(at + 1).is_some_and(|next| !is_heading(next))).collect();
    rows.into_iter().zip(filled).filter(|(row, filled)| *filled || !is_heading(row)).map(|(row, _)| row).collect()
}

fn in_columns<T: Clone>(values: Vec<T>, places: &[usize], columns: usize) -> Vec<Option<T>> {
    let mut cells = vec![None; columns];
    places.iter().zip(values).for_each(|(place, value)| cells[*place] = Some(value));
    cells
}

impl Row {
    pub fn id(&self) -> String {
        match self {
            Self::Heading(title, _) | Self::Setting { title, .. } => (*title).to_owned(),
            Self::Figures { measure, .. } => measure.id(),
        }
    }

    pub fn line(&self, shape: Shape) -> Line<'static> {
        let Shape { label_width, width, columns, baseline, .. } = shape;
        let label = |title: String| Line::from(fit(title, label_width - 1)) + gap(1);
        match self {
            Self::Heading(title, note) => rule(title, note, label_width + width * columns),
            Self::Figures { measure, worse, cells } => {
                let mut line = label(measure.label());
                for (column, cell) in cells.iter().enumerate() {
                    let compared = baseline.is_some_and(|baseline| baseline != column);
                    line.extend(figure_cell(cell.as_ref(), measure.unit(), *worse, compared, shape));
                }
                line
            }
            Self::Setting { title, values } => {
                let mut line = label((*title).to_owned());
                let base = baseline.and_then(|baseline| values[baseline].as_ref());
                for value in values {
                    let value = match value {
                        None => muted("-"),
                        Some(value) if base.is_some_and(|base| base != value) => {
                            Span::styled(value.clone(), theme::BADGE.patch(theme::STRONG))
                        }
                        Some(value) => Span::raw(value.clone()),
                    };
                    let value = if value.width() <= VALUE_WIDTH { right(value, VALUE_WIDTH) } else { vec![value] };
                    line.extend(fit(value, width - 1));
                    line.push_span(" ");
                }
                line
            }
        }
    }
}

fn figure_cell(
    cell: Option<&(Figure, Difference)>,
    unit: Unit,
    worse: Worse,
    compared: bool,
    Shape { width, ratios, .. }: Shape,
) -> Vec<Span<'static>> {
    let value_width = VALUE_WIDTH.min(width.saturating_sub(2));
    let Some((figure, difference)) = cell else { return fit(right(muted("-"), value_width), width) };
    let style = match difference.is_worse(worse) {
        Some(true) => theme::WORSE,
        Some(false) => theme::BETTER,
        None => theme::STRONG,
    };
    let ratio = Some(difference.to_string()).filter(|text| !ratios && width >= WIDTH_FOR_RATIO && text.ends_with('×'));
    let value = match difference.to_string() {
        text if ratios && compared => Span::styled(text, if difference.differs() { style } else { theme::MUTED }),
        _ => text::figure(unit, figure),
    };
    let sign = match difference.verdict {
        _ if !compared => gap(0),
        Verdict::Higher => Span::styled(format!(" ▲{}", ratio.unwrap_or_default()), style),
        Verdict::Lower => Span::styled(format!(" ▼{}", ratio.unwrap_or_default()), style),
        Verdict::Same => muted(" ="),
        Verdict::WithinNoise => muted(" ≈"),
        Verdict::Unknown => gap(0),
    };
    fit(Line::from(right(value, value_width)) + sign, width)
}
