//! Decides, a slot of time ahead, when the per-event hooks may be attached.

use std::time::Duration;

use crate::bursts::{Bursts, Spending};

/// Of what the timer leaves of the budget, how much a window aims to spend, and where the alarm ends it.
/// The rest covers the time from the alarm to the detach.
const AIM: f64 = 0.5;
const ALARM: f64 = 0.7;
/// Attaching walks every thread; it may take this much of the budget, on the agent's CPU.
const ATTACHING: f64 = 0.15;
/// An attach soon after a detach waits for the kernel to finish the detach.
const SETTLING: Duration = Duration::from_millis(50);
const SHORTEST_WINDOW: Duration = Duration::from_micros(500);
/// How much of the worst recent cost is remembered from one slot to the next.
const MEMORY: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    /// From the start of the slot.
    pub after: Duration,
    /// `None` to stay attached into the next slot.
    pub length: Option<Duration>,
    /// What the hooks may cost any one CPU before the window is cut short.
    pub allowance: Duration,
}

/// What a slot turned out to cost.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub traced: Duration,
    /// On the CPU that each hit worst: the per-event hooks, and what stays attached.
    pub hooks: Duration,
    pub fixed: Duration,
    /// The agent's CPU time in attaching and detaching.
    pub attaching: Duration,
    /// Its CPU time in answering an alarm.
    pub answering: Duration,
    /// By CPU.
    pub spending: Vec<Spending>,
}

pub struct Governor {
    budget: f64,
    bursts: Bursts,
    /// Share of a CPU that the hooks take while attached.
    load: f64,
    fixed_share: f64,
    /// Seconds spent beyond the allowance, on a workload's CPU and on the agent's.
    debt: f64,
    attach_debt: f64,
}

impl Governor {
    pub fn new(budget: f64, timer_share: f64, bursts: Bursts) -> Self {
        Self { budget, bursts, load: 0.0, fixed_share: timer_share, debt: 0.0, attach_debt: 0.0 }
    }

    fn spare(&self, slot: Duration) -> f64 {
        (self.budget - self.fixed_share).max(0.0) * slot.as_secs_f64()
    }

    /// A window's length is fixed beforehand and its start is `random`, from 0 to 1, so that it is a fair sample.
    pub fn plan(&self, slot: Duration, attached: bool, random: f64) -> Option<Plan> {
        let spare = self.spare(slot) - self.debt;
        if spare <= 0.0 || (!attached && self.attach_debt > 0.0) {
            return None;
        }
        let allowance = Duration::from_secs_f64(spare * ALARM);
        // Until a burst is paid for, windows are as short as in the worst of storms.
        let load = if self.bursts.are_in_debt() { 1.0 } else { self.load };
        let affordable = if attached { spare * ALARM } else { spare * AIM } / load;
        if affordable >= slot.as_secs_f64() {
            return Some(Plan { after: Duration::ZERO, length: None, allowance });
        }
        let length = Duration::from_secs_f64(spare * AIM / load).max(SHORTEST_WINDOW);
        let latest = slot.saturating_sub(length);
        let earliest = SETTLING.min(latest);
        let after = if attached { Duration::ZERO } else { earliest + (latest - earliest).mul_f64(random) };
        Some(Plan { after, length: Some(length), allowance })
    }

    pub fn allowance_in_hurry(&self, cpu: u32) -> Duration {
        self.bursts.allowance(cpu)
    }

    pub fn observe(&mut self, slot: Duration, outcome: &Outcome) {
        self.bursts.observe(slot, &outcome.spending, outcome.answering);
        self.fixed_share = outcome.fixed.div_duration_f64(slot);
        self.debt = (self.debt + outcome.hooks.as_secs_f64() - self.spare(slot)).clamp(0.0, 10.0 * self.spare(slot));
        let for_attaching = self.budget * ATTACHING * slot.as_secs_f64().max(1.0);
        self.attach_debt = (self.attach_debt + outcome.attaching.as_secs_f64() - for_attaching).max(0.0);
        if !outcome.traced.is_zero() {
            self.load = outcome.hooks.div_duration_f64(outcome.traced).max(self.load * MEMORY).min(1.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOT: Duration = Duration::from_secs(1);
    const TIMER: Duration = Duration::from_millis(2);

    /// Runs slots in which attached hooks take these shares of a CPU; gives each one's coverage and overhead.
    fn simulate(budget: f64, loads: &[f64], attaching: Duration) -> Vec<(f64, f64)> {
        let (mut governor, mut attached) = (Governor::new(budget, 0.002, Bursts::new(budget)), true);
        let slot = |load: &f64| {
            let plan = governor.plan(SLOT, attached, 0.5);
            let traced =
                plan.map_or(Duration::ZERO, |plan| plan.length.unwrap_or(SLOT).min(plan.allowance.div_f64(*load)));
            attached = traced == SLOT;
            let attaching = if attached || plan.is_none() { Duration::ZERO } else { attaching };
            let outcome =
                Outcome { traced, hooks: traced.mul_f64(*load), fixed: TIMER, attaching, ..Outcome::default() };
            governor.observe(SLOT, &outcome);
            (traced.as_secs_f64(), (outcome.hooks + TIMER).as_secs_f64())
        };
        loads.iter().map(slot).collect()
    }

    #[test]
    fn a_quiet_host_is_traced_throughout() {
        assert!(simulate(0.01, &[0.002; 20], Duration::ZERO).iter().all(|(coverage, _)| *coverage == 1.0));
    }

    #[test]
    fn a_storm_is_traced_in_windows_within_the_budget_and_exact_counting_returns() {
        let slots = simulate(0.01, &[[0.5; 10], [0.001; 10]].concat(), Duration::ZERO);
        assert!(slots.iter().all(|(coverage, overhead)| *coverage > 0.005 && *overhead <= 0.01), "{slots:?}");
        assert_eq!(slots[19].0, 1.0);
    }

    #[test]
    fn slow_attaching_spaces_the_windows_out_unless_the_budget_is_raised() {
        let windows = |budget| {
            simulate(budget, &[0.5; 40], Duration::from_millis(8))
                .iter()
                .filter(|(coverage, _)| *coverage > 0.0)
                .count()
        };
        assert!((7..=9).contains(&windows(0.01)), "{}", windows(0.01));
        assert_eq!(windows(0.1), 40);
    }
}
