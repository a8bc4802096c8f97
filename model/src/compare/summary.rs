//! A comparison in one sentence.

use strum::IntoEnumIterator;

use super::{Difference, Side, Verdict};
use crate::findings::Diagnosis;
use crate::ledger::Line;
use crate::text::{Unit, percent};

/// A ledger line must differ by this share of the busy time to be worth a sentence.
const WORTH_SAYING: f64 = 0.05;

impl Side {
    /// Why it differs from `baseline`, or that it does not.
    pub fn why(&self, baseline: &Self) -> String {
        if let Some(idle) = [self, baseline].into_iter().find(|side| side.workload.is_idle()) {
            return format!("{} was idle, so there is nothing to compare.", idle.label);
        }
        let cause = self.first_cause(baseline).or_else(|| baseline.first_cause(self));
        let cause = cause.unwrap_or_else(|| format!("No cause found. {}", self.largest_gap(baseline)));
        self.pace(baseline).map_or(cause.clone(), |pace| format!("{cause} {pace}"))
    }

    fn first_cause(&self, other: &Self) -> Option<String> {
        let finding = Diagnosis::of_sides(self, Some(other)).findings.into_iter().next()?;
        let (name, other, cause) = (&self.label, &other.label, format!("{} ({})", finding.title, finding.id));
        Some(match finding.cost_share {
            Some(_) => format!("Against {other}, {name} loses {} of its time to {cause}.", finding.cost()),
            None => format!("{name} differs from {other} by {cause}; its cost is not measured."),
        })
    }

    /// Where its ledger differs most from the baseline's, whatever the cause.
    pub fn largest_gap(&self, baseline: &Self) -> String {
        let (name, base) = (&self.label, &baseline.label);
        let gap = |line| {
            let (own, theirs) =
                (self.workload.ledger_share(line).value()?, baseline.workload.ledger_share(line).value()?);
            let differs = self.difference(baseline, Unit::Share, |workload| workload.ledger_share(line)).differs();
            (differs && (own - theirs).abs() >= WORTH_SAYING).then_some((line, own, theirs))
        };
        match Line::iter().filter_map(gap).max_by(|a, b| (a.1 - a.2).total_cmp(&(b.1 - b.2))) {
            Some((line, own, theirs)) => format!(
                "The largest difference is in {}: ~{} of the time in {name} against ~{} in {base}.",
                line.title(),
                percent(own),
                percent(theirs)
            ),
            None => format!("{name} and {base} spend their time alike: any difference is within noise."),
        }
    }

    fn pace(&self, baseline: &Self) -> Option<String> {
        let difference = Difference::between(self.work.as_ref()?, baseline.work.as_ref()?);
        Some(match (difference.verdict, difference.ratio.value()) {
            (Verdict::Higher | Verdict::Lower, Some(ratio)) => {
                format!("{} works at ~{} of the baseline's rate.", self.label, percent(ratio))
            }
            (Verdict::Same, _) => "They work at the same rate.".to_owned(),
            (Verdict::WithinNoise, _) => "Their rates of work are within noise of each other.".to_owned(),
            _ => return None,
        })
    }
}
