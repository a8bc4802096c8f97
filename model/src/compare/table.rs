//! Workloads side by side, row by row. The first is the baseline.

use std::borrow::Cow;
use std::collections::BTreeMap;

use strum::IntoEnumIterator;

use super::{Difference, Side, sum};
use crate::ledger::Line;
use crate::metrics::{self, Worse};
use crate::text::Unit;
use crate::{Figure, Workload, counter};

const SYSCALL_ROWS: usize = 8;
const LEAST_SHOWN_SHARE: f64 = 0.005;

#[derive(Clone, Debug)]
pub struct Row {
    /// Its key in JSON.
    pub name: Cow<'static, str>,
    pub title: Cow<'static, str>,
    pub unit: Unit,
    pub worse: Worse,
    /// One for each side, with how it stands to the first.
    pub cells: Vec<(Figure, Difference)>,
}

impl Row {
    /// Whether it is zero or missing on every side.
    pub fn is_blank(&self) -> bool {
        self.cells.iter().all(|(figure, _)| figure.value().is_none_or(|value| value == 0.0))
    }

    fn measured(sides: &[Side], name: Cow<'static, str>, unit: Unit, figure: impl Fn(&Workload) -> Figure) -> Self {
        let cell = |side: &Side| (figure(&side.workload), side.difference(&sides[0], unit, &figure));
        Self { title: name.clone(), name, unit, worse: Worse::Neither, cells: sides.iter().map(cell).collect() }
    }

    fn derived(sides: &[Side], name: &'static str, unit: Unit, figure: impl Fn(&Side) -> Figure) -> Self {
        let cell = |side| (figure(side), Difference::between(&figure(side), &figure(&sides[0])));
        Self {
            name: name.into(),
            title: name.into(),
            unit,
            worse: Worse::Higher,
            cells: sides.iter().map(cell).collect(),
        }
    }
}

/// Every metric, and each event that `--counter` added.
pub fn metric_rows(sides: &[Side]) -> Vec<Row> {
    let built_in = metrics::ALL.iter().map(|metric| Row {
        worse: metric.worse,
        ..Row::measured(sides, metric.name.into(), metric.unit, |workload| metric.of(workload))
    });
    let added = sides.first().into_iter().flat_map(|side| counter::added(&side.workload.span.host));
    let added =
        added.map(|(event, name)| Row::measured(sides, name.into(), Unit::PerSecond, |it| it.counter_rate(event)));
    built_in.chain(added).collect()
}

fn lines_in_use(sides: &[Side]) -> impl Iterator<Item = Line> {
    Line::iter().filter(|line| sides.iter().any(|side| side.workload.ledger_line(*line).value() > Some(0.0)))
}

/// In cores.
pub fn ledger_rows(sides: &[Side]) -> Vec<Row> {
    let row = |line: Line| Row {
        title: line.title().into(),
        worse: if matches!(line, Line::OwnCode | Line::Guest | Line::Unsampled) {
            Worse::Neither
        } else {
            Worse::Higher
        },
        ..Row::measured(sides, line.name().into(), Unit::Cores, |workload| workload.ledger_line(line))
    };
    lines_in_use(sides).map(row).collect()
}

/// Whether a line is a large enough part of some side's time to be worth a row of text. `row` is in cores.
pub fn is_worth_showing(row: &Row, sides: &[Side]) -> bool {
    let mut cells = row.cells.iter().zip(sides);
    cells.any(|((cores, _), side)| cores.value() > Some(LEAST_SHOWN_SHARE * side.workload.busy_cores()))
}

/// The rate of work, then the ledger and its total for each unit of it. Empty without a work counter.
pub fn work_rows(sides: &[Side]) -> Vec<Row> {
    if sides.iter().all(|side| side.work.is_none()) {
        return Vec::new();
    }
    let rate = |side: &Side| side.work.clone().unwrap_or(Figure::missing("no work counter was given"));
    let rate = Row { title: "work".into(), worse: Worse::Lower, ..Row::derived(sides, "per_s", Unit::PerSecond, rate) };
    let line = |line: Line| Row {
        title: line.title().into(),
        ..Row::derived(sides, line.name(), Unit::Nanoseconds, |side| side.ns_per_unit(|it| it.ledger_line(line)))
    };
    let total = |side: &Side| side.ns_per_unit(|it| sum([Figure::Exact(it.runnable_cores()), it.blocked(|_| true)]));
    let total = Row::derived(sides, "total", Unit::Nanoseconds, total);
    [rate].into_iter().chain(lines_in_use(sides).map(line)).chain([total]).collect()
}

/// The rates of the syscalls that are most frequent on any side.
pub fn syscall_rows(sides: &[Side]) -> Vec<Row> {
    let mut peaks = BTreeMap::<_, f64>::new();
    for row in sides.iter().flat_map(|side| side.workload.syscalls()) {
        let peak = peaks.entry(row.syscall.name()).or_default();
        *peak = peak.max(row.per_s.value().unwrap_or(0.0));
    }
    let mut peaks = Vec::from_iter(peaks);
    peaks.sort_by(|a, b| b.1.total_cmp(&a.1));
    let row = |(name, _): (Cow<'static, str>, _)| {
        Row::measured(sides, name.clone(), Unit::PerSecond, |workload| workload.rate_of_calls(&[&name]))
    };
    peaks.into_iter().take(SYSCALL_ROWS).map(row).collect()
}

impl Workload {
    /// Calls a second of the syscalls with these names, through any ABI.
    pub fn rate_of_calls(&self, names: &[impl AsRef<str>]) -> Figure {
        let rows = self.syscalls_where(|syscall| names.iter().any(|name| name.as_ref() == syscall.name()));
        match rows.iter().find(|row| row.per_s.value().is_some()).or(rows.first()) {
            None => self.rate_among_calls(0),
            Some(row) if row.per_s.value().is_none() => row.per_s.clone(),
            Some(_) => sum(rows.into_iter().map(|row| row.per_s)),
        }
    }
}
