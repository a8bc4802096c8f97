//! Figures from perf events.

use crate::{Figure, Host, Key, Workload};

pub const CYCLES: &str = "cycles";
pub const INSTRUCTIONS: &str = "instructions";
pub const BRANCHES: &str = "branches";
pub const BRANCH_MISSES: &str = "branch-misses";
/// Counted wherever the machine has them; `--counter` adds more.
pub const BUILT_IN: [&str; 4] = [CYCLES, INSTRUCTIONS, BRANCHES, BRANCH_MISSES];

/// How far a workload may differ between the time that was counted and the time that was not.
const UNCOUNTED_DOUBT: f64 = 0.15;

/// The events that `--counter` added, each with the name of its metric.
pub fn added(host: &Host) -> impl Iterator<Item = (&str, String)> {
    let events =
        host.counters.iter().chain(host.missing_counters.keys()).filter(|event| !BUILT_IN.contains(&event.as_str()));
    events.map(|event| {
        (event.as_str(), format!("counter_{}_per_s", event.replace(|c: char| !c.is_ascii_alphanumeric(), "_")))
    })
}

impl Workload {
    /// The event's count, a second, scaled up where it was multiplexed or counted in windows.
    pub fn counter_rate(&self, event: &str) -> Figure {
        let host = &self.span.host;
        let Some(index) = host.counters.iter().position(|name| name == event) else {
            return Figure::missing(
                host.missing_counters.get(event).cloned().unwrap_or_else(|| format!("{event} was not counted")),
            );
        };
        let (usage, index) = (&self.usage, index as u8);
        let unwatched =
            usage.get(Key::WindowedCpuNs).saturating_sub(usage.get(Key::WindowNs)) + usage.get(Key::UncountedNs(index));
        let (count, counted) = (usage.get(Key::Count(index)) as f64, usage.get(Key::CountedNs(index)));
        let total = match (unwatched, counted) {
            (0, _) => Figure::Exact(count),
            (_, 0) => Figure::missing("it did not run while the event was counted; --exact counts all the time"),
            _ => {
                let factor = unwatched as f64 / counted as f64;
                Figure::around(
                    count * (1.0 + factor),
                    factor * (UNCOUNTED_DOUBT * count).hypot(2.0 * count.sqrt()).max(3.0),
                )
            }
        };
        total.times(1.0 / self.span.seconds())
    }

    /// One event for each of another. The two are counted together, so only one error enters.
    pub fn counter_ratio(&self, event: &str, per: &str) -> Figure {
        match (self.counter_rate(event), self.counter_rate(per)) {
            (missing @ Figure::Missing(_), _) | (_, missing @ Figure::Missing(_)) => missing,
            (rate, base) => match base.value() {
                Some(base) if base > 0.0 => rate.times(1.0 / base),
                _ => Figure::missing(format!("no {per} were counted")),
            },
        }
    }
}
