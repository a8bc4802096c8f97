//! A comparison for people, and the pieces of it that `explain` shares.

use boxtop_model::compare::Side;
use boxtop_model::compare::table::{Row, ledger_rows, metric_rows, syscall_rows, work_rows};
use boxtop_model::settings;
use boxtop_model::text::{duration, percent, truncate_start};

use crate::sheet::Sheet;

const HEADING: usize = 20;

pub(super) fn show(sides: &[Side], mut sheet: Sheet) -> String {
    let mut table = vec![headings("", sides)];
    let sections = [
        ("Metrics", metric_rows(sides)),
        ("Time, in cores", ledger_rows(sides)),
        ("For each unit of work", work_rows(sides)),
        ("Syscalls", syscall_rows(sides)),
    ];
    for (title, rows) in sections {
        let rows: Vec<_> = rows.iter().filter(|row| !row.is_blank()).map(cells).collect();
        table.extend((!rows.is_empty()).then(|| vec![title.to_owned()]).into_iter().chain(rows));
    }
    sheet.table(&table);

    let mut differing = settings::table(sides.iter().map(|side| &side.workload));
    differing.retain(|row| row.differs);
    if !differing.is_empty() {
        sheet.paragraph("", "Settings that differ");
    }
    for row in differing {
        let values: Vec<_> = row.values.iter().map(|value| value.as_deref().unwrap_or("-")).collect();
        sheet.paragraph(&format!("  {}: ", row.title), &values.join(" | "));
    }
    sheet.blank();
    for side in sides {
        if let Some(note) = side.workload.syscall_note() {
            sheet.paragraph("", &format!("Syscalls of {}: {note}", side.label));
        }
    }
    for side in &sides[1..] {
        sheet.paragraph("", &side.why(&sides[0]));
    }
    sheet.paragraph("", &footer(&sides[sides.len() - 1], true));
    sheet.finish()
}

pub fn headings(corner: &str, sides: &[Side]) -> Vec<String> {
    // A workload that is set against its own past is told apart by the time alone.
    let time =
        |side: &Side| Some(side.label.strip_prefix(&sides[0].workload.identity.name)?.strip_prefix(" at ")?.to_owned());
    let is_one_workload = sides.iter().all(|side| time(side).is_some());
    let heading = |(index, side): (usize, &Side)| {
        [time(side).filter(|_| is_one_workload).unwrap_or_else(|| truncate_start(&side.label, HEADING))]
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

pub fn footer(side: &Side, is_compared: bool) -> String {
    let span = &side.workload.span;
    let noise = if is_compared { "; \"noise\" is a difference that the samples cannot tell from none" } else { "" };
    let dropped: u64 = span.totals.dropped.values().sum();
    let dropped = if dropped > 0 { format!(" {dropped} events were lost.") } else { String::new() };
    format!(
        "Measured for {} at {} Hz, which cost {} of the worst-hit CPU.{dropped} ~ marks an estimate{noise}.",
        duration(span.ns as f64),
        span.host.sample_hz,
        percent(span.overhead_share()),
    )
}
