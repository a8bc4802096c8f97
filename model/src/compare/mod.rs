//! Whether two workloads differ, by how much, and why.

mod difference;
mod side;
pub mod table;

pub use difference::{Difference, Verdict, mean, quotient, sum};
pub use side::Side;

use strum::IntoEnumIterator;

use crate::Workload;
use crate::ledger::Line;
use crate::text::percent;

/// A ledger line must differ by this share of the busy time to be worth a sentence.
const WORTH_SAYING: f64 = 0.05;

/// One sentence on why `workload` differs from `baseline`, or that it does not.
pub fn why(workload: &Workload, baseline: &Workload) -> String {
    let (name, base) = (&workload.identity.name, &baseline.identity.name);
    if let Some(idle) = [workload, baseline].into_iter().find(|side| side.is_idle()) {
        return format!("{} was idle, so there is nothing to compare.", idle.identity.name);
    }
    for (slower, faster) in [(workload, baseline), (baseline, workload)] {
        let Some(finding) = slower.findings(Some(faster)).into_iter().next() else { continue };
        let (slower, faster) = (&slower.identity.name, &faster.identity.name);
        let cause = format!("{} ({})", finding.title, finding.id);
        return match finding.cost_share {
            Some(_) => format!("Against {faster}, {slower} loses {} of its time to {cause}.", finding.cost()),
            None => format!("{slower} differs from {faster} by {cause}; its cost is not measured."),
        };
    }
    let gap = |line| {
        let (own, theirs) = (workload.ledger_share(line), baseline.ledger_share(line));
        let differs = Difference::between(&own, &theirs).differs();
        Some((line, own.value()?, theirs.value()?))
            .filter(|(_, own, theirs)| differs && (own - theirs).abs() >= WORTH_SAYING)
    };
    match Line::iter().filter_map(gap).max_by(|a, b| (a.1 - a.2).total_cmp(&(b.1 - b.2))) {
        Some((line, own, theirs)) => format!(
            "No cause found. The largest difference is in {}: {} of {name}'s time against {} of {base}'s.",
            line.title(),
            percent(own),
            percent(theirs)
        ),
        None => format!("{name} and {base} spend their time alike: any difference is within noise."),
    }
}
