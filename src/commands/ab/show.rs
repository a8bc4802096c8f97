//! The result, for people.

use std::collections::{BTreeMap, BTreeSet};

use boxtop_model::compare::Side;
use boxtop_model::compare::table::{Row, is_worth_showing, ledger_rows, work_rows};
use boxtop_model::experiment::End;
use boxtop_model::experiment::outcome::{Comparison, Outcome};
use boxtop_model::experiment::saved::Against;
use boxtop_model::experiment::statistics::Verdict;
use boxtop_model::text::{bytes, duration, percent, truncate};

use super::document::{Document, Entry};
use super::page::Page;

const BAR: usize = 12;
const WIDEST_INTERVAL: f64 = 1e4;
const NAME: usize = 40;
const COLUMN_NAME: usize = 18;

fn or_dash<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map_or("-".to_owned(), show)
}

fn seconds(seconds: f64) -> String {
    duration(seconds * 1e9)
}

/// Four significant digits, in whatever unit the command printed.
fn figure(value: f64) -> String {
    format!("{value:.*}", (3.0 - value.log10().floor()).clamp(0.0, 12.0) as usize)
}

fn comparison_cells(comparison: Comparison) -> [String; 3] {
    let ratio = |ratio: f64| match ratio {
        ..0.1 => format!("{ratio:.4}"),
        ..10.0 => format!("{ratio:.2}"),
        _ => format!("{ratio:.1}"),
    };
    let interval = comparison.ratio_low.zip(comparison.ratio_high).filter(|_| comparison.verdict != Verdict::Baseline);
    [
        or_dash(comparison.ratio, |value| format!("{}×", ratio(value))),
        or_dash(interval, |(low, high)| {
            if high / low > WIDEST_INTERVAL {
                "very wide".to_owned()
            } else {
                format!("{}–{}", ratio(low), ratio(high))
            }
        }),
        comparison.verdict.to_string(),
    ]
}

impl Document<'_> {
    pub(super) fn show(&self, sides: &[Result<Side, String>], mut page: Page) -> String {
        page.table(&self.summary());
        page.gap();
        page.paragraph("", &self.method());
        self.conditions(&mut page);
        for Outcome { under, failure, .. } in self.outcomes() {
            if let Some(failure) = failure {
                page.gap();
                let printed = if failure.output.is_empty() { "It printed nothing." } else { "Its last output:" };
                page.paragraph("", &format!("A run failed under {under}: {}. {printed}", failure.reason));
                page.quote(&failure.output);
            }
        }
        if let Some(against) = &self.against {
            since(against, &mut page);
        }
        ledger(&sides.iter().flatten().cloned().collect::<Vec<_>>(), &mut page);
        for (entry, side) in self.results.iter().zip(sides) {
            findings(entry, side.as_ref().ok().zip(sides[0].as_ref().ok()), &mut page);
        }
        page.finish()
    }

    fn outcomes(&self) -> impl Iterator<Item = &Outcome<'_>> {
        self.results.iter().map(|entry| &entry.outcome)
    }

    fn summary(&self) -> Vec<Vec<String>> {
        let has_figure = self.setting.measure.figure.is_some();
        let longest = self.outcomes().filter_map(|outcome| outcome.comparison.ratio).fold(1.0, f64::max);
        let row = |outcome: &Outcome| {
            let [ratio, interval, verdict] = comparison_cells(outcome.comparison);
            let eighths =
                outcome.comparison.ratio.map_or(0, |ratio| (ratio / longest * 8.0 * BAR as f64).ceil() as usize);
            let bar = "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
            vec![
                truncate(outcome.under, NAME),
                if has_figure { or_dash(outcome.figure, figure) } else { or_dash(outcome.run_s, seconds) },
                format!("{bar:<BAR$}"),
                ratio,
                interval,
                if outcome.failure.is_some() { "failed".to_owned() } else { verdict },
                or_dash(outcome.startup_s, seconds),
                or_dash(outcome.memory_bytes, |peak| {
                    format!("{}{}", if outcome.memory_is_sampled { "~" } else { "" }, bytes(peak as f64))
                }),
            ]
        };
        let measure = if has_figure { "Figure" } else { "Run time" };
        let heading = ["Under", measure, "", "Ratio", "95% interval", "Verdict", "Start-up", "Memory"];
        [heading.map(str::to_owned).into()].into_iter().chain(self.outcomes().map(row)).collect()
    }

    fn method(&self) -> String {
        let ended = match self.ended {
            End::Settled => "until the verdicts were settled",
            End::Limit => "up to the limit",
            End::Interrupted => "until interrupted",
            End::Failed => "until a run failed",
        };
        let measure = &self.setting.measure;
        let ratio = match (&measure.figure, measure.higher_is_better) {
            (None, _) => "",
            (_, true) => " A higher figure is better, so the ratio is the baseline's over each one's.",
            (_, false) => " A lower figure is better.",
        };
        let client =
            self.setting.client.as_ref().map_or("", |_| " The measure is the client's, and all else the server's.");
        let margin = percent(self.margin);
        format!("{} rounds in shuffled order, {ended}. \"same\" is within {margin}.{ratio}{client}", self.rounds)
    }

    fn conditions(&self, page: &mut Page) {
        if self.setting.client.is_some() {
            let networks: Vec<_> = self.outcomes().map(|it| format!("{} has {}", it.under, it.network)).collect();
            page.paragraph("Network: ", &networks.join("; "));
        }
        let verified = self.outcomes().filter(|outcome| !outcome.verified.is_empty());
        let verified: Vec<_> = verified.map(|it| format!("{} had {}", it.under, it.verified.join(", "))).collect();
        if !verified.is_empty() {
            page.paragraph("Verified: ", &verified.join("; "));
        }
        let mut missing = BTreeMap::<_, BTreeSet<_>>::new();
        for outcome in self.outcomes().filter(|outcome| outcome.run_s.is_some()) {
            for (name, title) in [("memory_bytes", "No memory"), ("ledger", "No ledger")] {
                if let Some(reason) = outcome.missing.get(name).filter(|reason| *reason != "--no-ledger") {
                    missing.entry((title, reason)).or_default().insert(outcome.under);
                }
            }
        }
        for ((title, reason), under) in missing {
            page.paragraph("", &format!("{title} under {}: {reason}.", Vec::from_iter(under).join(", ")));
        }
    }
}

fn since(against: &Against, page: &mut Page) {
    page.gap();
    let heading = [&format!("Against {}", against.time), "Ratio", "95% interval", "Verdict"].map(str::to_owned);
    let rows = against
        .results
        .iter()
        .map(|it| [truncate(&it.under, NAME)].into_iter().chain(comparison_cells(it.comparison)).collect());
    page.table(&[heading.into()].into_iter().chain(rows).collect::<Vec<_>>());
    page.gap();
    let boot = if against.rebooted { "The host has rebooted since" } else { "The host has not rebooted since" };
    let changed =
        if against.changes.is_empty() { "; its kernel and mitigations are the same." } else { ". What changed:" };
    page.paragraph("", &format!("{boot}{changed}"));
    for change in &against.changes {
        let [before, after] = [&change.before, &change.after].map(|state| state.as_deref().unwrap_or("not listed"));
        page.paragraph(&format!("  {}: ", change.name), &format!("{before} → {after}"));
    }
}

fn ledger(sides: &[Side], page: &mut Page) {
    let Some(first) = sides.first() else { return };
    let in_cores = ledger_rows(sides);
    let shown: Vec<_> = in_cores
        .iter()
        .filter(|row| is_worth_showing(row, sides))
        .map(|row| row.name.clone())
        .chain(["total".into()])
        .collect();
    let (corner, rows) = if first.work.is_some() {
        ("Thread time in a run", work_rows(sides))
    } else {
        ("Thread time, in cores", in_cores)
    };
    let heading = [corner.to_owned()].into_iter().chain(sides.iter().map(|side| truncate(&side.label, COLUMN_NAME)));
    let cells = |row: &Row| {
        [format!("  {}", row.title)]
            .into_iter()
            .chain(row.cells.iter().map(|(figure, _)| row.unit.show(figure)))
            .collect()
    };
    page.gap();
    page.table(
        &[heading.collect()]
            .into_iter()
            .chain(rows.iter().filter(|row| shown.contains(&row.name)).map(cells))
            .collect::<Vec<_>>(),
    );
    page.paragraph("", "The ledger is from further runs, with the probes attached. ~ marks an estimate.");
}

fn findings(Entry { outcome, explanation }: &Entry, sides: Option<(&Side, &Side)>, page: &mut Page) {
    let verdict = outcome.comparison.verdict;
    let Some(findings) = &explanation.findings else { return };
    if let (Some((side, baseline)), true) = (sides, findings.is_empty() && verdict == Verdict::Slower) {
        page.gap();
        page.paragraph("", &format!("Under {}: no cause found. {}", outcome.under, side.largest_gap(baseline)));
    }
    for finding in findings {
        page.gap();
        page.paragraph(
            "",
            &format!("Under {}: {}, {}; cost {}", outcome.under, finding.id, finding.title, finding.cost()),
        );
        page.paragraph("  ", &finding.evidence);
        page.paragraph("  Fix: ", &finding.fix);
    }
}
