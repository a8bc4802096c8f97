//! An explanation on one screen.

use std::collections::BTreeMap;

use boxtop_model::Figure;
use boxtop_model::compare::table::{Row, is_worth_showing, ledger_rows, work_rows};
use boxtop_model::ledger::Line;
use boxtop_model::text::{Unit, percent};

use super::Explanation;
use crate::commands::compare::text::{cells, footer, headings};
use crate::sheet::Sheet;

/// Waits that are a smaller share of its time are left to the JSON.
const LEAST_WAIT: f64 = 0.01;
const BAR: usize = 20;
const LISTED: usize = 3;

impl Explanation<'_> {
    pub(super) fn text(&self, mut sheet: Sheet) -> String {
        let against = self.baseline.map(|baseline| format!(", against {}", baseline.label)).unwrap_or_default();
        sheet.paragraph("", &format!("{} ({}){against}", self.side.label, self.side.workload.identity.kind));
        sheet.table(&self.ledger());
        self.waits(&mut sheet);
        sheet.blank();
        self.findings(&mut sheet);
        sheet.blank();
        self.coverage(&mut sheet);
        sheet.paragraph("", &footer(self.side, self.baseline.is_some()));
        sheet.finish()
    }

    fn ledger(&self) -> Vec<Vec<String>> {
        let share = |figure: &Figure, whole: f64| figure.value().unwrap_or(0.0) / whole.max(f64::MIN_POSITIVE);
        let mut rows = ledger_rows(self.sides);
        let mut per_unit = work_rows(self.sides);
        let is_small = |row: &Row| !is_worth_showing(row, self.sides);
        per_unit.retain(|unit| !rows.iter().any(|row| row.name == unit.name && is_small(row)));
        rows.retain(|row| !is_small(row));

        let mut table = vec![headings("Time, in cores", self.sides)];
        if self.baseline.is_none() {
            table[0].truncate(1);
        }
        for row in &rows {
            let share = share(&row.cells[self.sides.len() - 1].0, self.side.workload.busy_cores());
            let bar = format!("{:<BAR$}", "█".repeat((share * BAR as f64).round() as usize));
            table.push(cells(row).into_iter().chain([percent(share), bar]).collect());
        }
        table.extend((!per_unit.is_empty()).then(|| vec!["For each unit of work".to_owned()]));
        table.extend(per_unit.iter().map(cells));
        table
    }

    fn waits(&self, sheet: &mut Sheet) {
        let workload = &self.side.workload;
        let matters = |cores: &Figure| cores.value() >= Some(LEAST_WAIT * workload.busy_cores());
        let mut list = |lead, items: Vec<(String, Figure)>| {
            let items = items.into_iter().filter(|(_, cores)| matters(cores)).take(LISTED);
            let items: Vec<_> = items.map(|(what, cores)| format!("{what} {}", Unit::Cores.show(&cores))).collect();
            if !items.is_empty() && !workload.is_idle() {
                sheet.paragraph(lead, &items.join(", "));
            }
        };
        list("Queued behind: ", workload.neighbours().into_iter().map(|it| (it.to_string(), it.cores)).collect());
        list("Blocked on: ", workload.blocked_by().into_iter().map(|it| (it.to_string(), it.cores)).collect());
        let waits = [Line::Runqueue, Line::Throttled].iter().any(|line| matters(&workload.ledger_line(*line)));
        if let Some(stalls) = workload.stalls().filter(|_| waits) {
            sheet.paragraph("Stalls: ", &stalls.to_string());
        }
    }

    fn findings(&self, sheet: &mut Sheet) {
        let findings = &self.diagnosis.findings;
        if findings.is_empty() {
            let detail = match self.baseline {
                _ if self.side.workload.is_idle() => "It was idle: measure it under load.".to_owned(),
                Some(baseline) => self.side.largest_gap(baseline),
                None => "`boxtop profile` shows where its code spends the time.".to_owned(),
            };
            sheet.paragraph("", &format!("No cause found. {detail}"));
        }
        for (finding, rank) in findings.iter().zip(1..) {
            let cost = match finding.cost_interval {
                Some([low, high]) => format!("{} of its time ({} to {})", finding.cost(), percent(low), percent(high)),
                None => "cost not measured".to_owned(),
            };
            sheet.paragraph(&format!("{rank}. "), &format!("{}: {}, {cost}", finding.id, finding.title));
            sheet.paragraph("   ", &finding.evidence);
            sheet.paragraph("   Fix: ", &finding.fix);
        }
        let said = |note: &&String| findings.iter().any(|finding| finding.evidence.contains(*note));
        for note in self.diagnosis.notes.iter().filter(|note| !said(note)) {
            sheet.paragraph("Note: ", note);
        }
    }

    fn coverage(&self, sheet: &mut Sheet) {
        let diagnosis = &self.diagnosis;
        if !diagnosis.shared.is_empty() {
            sheet.paragraph("No worse than in the baseline: ", &diagnosis.shared.join(", "));
        }
        match diagnosis.findings.len() {
            0 => sheet.paragraph("Checked: ", &diagnosis.checked.join(", ")),
            _ => sheet.paragraph("Checked: ", &format!("{} other causes, not found", diagnosis.checked.len())),
        }
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for (id, reason) in &diagnosis.not_checked {
            by_reason.entry(reason).or_default().push(*id);
        }
        for (reason, ids) in by_reason {
            sheet.paragraph("Not checked: ", &format!("{} ({reason})", ids.join(", ")));
        }
    }
}
