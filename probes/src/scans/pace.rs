//! How often the threads may be scanned, given what a scan costs.

use std::time::Duration;

/// A scan that takes longer than this does not end every slot.
const SLOT_ALLOWANCE: Duration = Duration::from_millis(4);
/// Until some thread is seen blocked there is little for more scans to tell apart.
const CALM_GAP: Duration = Duration::from_millis(200);
const CALM_SHARE: f64 = 1.0 / 3.0;
const SHORTEST_GAP: Duration = Duration::from_millis(10);
/// Scans that cannot keep up take what the rest of the agent leaves of this share of a core, but no less than the second.
const AGENT_SHARE: f64 = 0.009;
const LEAST_SHARE: f64 = 0.001;

#[derive(Default)]
pub struct Pace {
    share: f64,
    /// The cost of a scan that is not full, smoothed.
    cost: Duration,
    /// CPU time since the last `observe`.
    spent: Duration,
    /// The share of a core that the rest of the agent takes, smoothed.
    others: f64,
}

impl Pace {
    pub fn new(share: f64) -> Self {
        Self { share, ..Self::default() }
    }

    /// Between looks at sleeping threads, if those fit beside the scans that end the slots.
    pub fn glance_gap(&self, slot: Duration, eager: bool) -> Option<Duration> {
        let share = self.share * if eager { 1.0 } else { CALM_SHARE } - self.cost.div_duration_f64(slot);
        let gap = Duration::try_from_secs_f64(self.cost.as_secs_f64() / share)
            .ok()
            .filter(|gap| share > 0.0 && *gap < slot)?;
        Some(gap.max(if eager { SHORTEST_GAP } else { CALM_GAP }))
    }

    /// Whether every slot can end with a scan.
    pub fn keeps_up(&self) -> bool {
        self.cost <= SLOT_ALLOWANCE.max(Duration::from_secs_f64(self.share))
    }

    pub fn is_due(&self, since_last: Duration) -> bool {
        let share = (AGENT_SHARE - self.others).clamp(LEAST_SHARE, SLOT_ALLOWANCE.as_secs_f64());
        self.keeps_up() || since_last.mul_f64(share) >= self.cost
    }

    pub fn charge(&mut self, cost: Duration, full: bool) {
        self.spent += cost;
        if !full {
            self.cost = if self.cost.is_zero() { cost } else { (self.cost * 3 + cost) / 4 };
        }
    }

    /// `agent` is all that boxtop spent in the slot.
    pub fn observe(&mut self, slot: Duration, agent: Duration) {
        let others = agent.saturating_sub(std::mem::take(&mut self.spent)).div_duration_f64(slot);
        self.others += (others.min(2.0 * AGENT_SHARE) - self.others) / 8.0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOT: Duration = Duration::from_secs(1);
    const SLOTS: u32 = 1000;

    /// How many slots end with a scan, and the agent's share of a core.
    fn simulate(scan_ms: u64, others_ms: u64) -> (u32, f64) {
        let [scan, others] = [scan_ms, others_ms].map(Duration::from_millis);
        let mut pace = Pace::new(crate::Options::default().scan_share);
        let (mut scans, mut since_last) = (0, Duration::ZERO);
        for _ in 0..SLOTS {
            since_last += SLOT;
            let is_due = pace.is_due(since_last);
            if is_due {
                pace.charge(scan, false);
                (scans, since_last) = (scans + 1, Duration::ZERO);
            }
            pace.observe(SLOT, others + scan * is_due.into());
        }
        (scans, (scan * scans + others * SLOTS).div_duration_f64(SLOT * SLOTS))
    }

    #[test]
    fn cheap_scans_end_every_slot_however_busy_the_agent_is() {
        assert_eq!(simulate(3, 30).0, SLOTS);
    }

    #[test]
    fn dear_scans_take_what_is_left_of_one_percent() {
        for (scan_ms, others_ms) in [(10, 6), (20, 7), (100, 6)] {
            let (_, share) = simulate(scan_ms, others_ms);
            assert!((0.008..0.01).contains(&share), "{share} with scans of {scan_ms} ms");
        }
    }

    #[test]
    fn a_busy_agent_still_scans() {
        assert!((45..=55).contains(&simulate(20, 30).0));
    }
}
