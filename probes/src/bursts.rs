//! Holds the hooks to the budget for workloads that run in bursts.
//!
//! A second's allowance is a large part of a short burst. So what the hooks spend in a hurry on a CPU is charged against
//! the time that the CPU was busy, and not against the clock. Light, steady work is never in a hurry, and stays exact.

use std::time::Duration;

/// Hooks are in a hurry when they take more than this many budgets of the time between two ticks.
const HURRY: f64 = 1.5;
/// Of the budget. The timer takes the rest.
const EARNED: f64 = 0.55;
/// A CPU earns as though it were at least this busy, so that a lone burst is soon forgotten.
const LEAST_BUSY: f64 = 0.05;
/// Seconds of a busy CPU's earnings that can be saved up.
const SAVED: f64 = 0.5;

/// What the hooks spent in a hurry on a CPU, and how long it was busy.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spending {
    pub hurried: Duration,
    pub busy: Duration,
}

pub struct Bursts {
    budget: f64,
    /// Seconds, by CPU.
    balances: Vec<f64>,
}

impl Bursts {
    pub fn new(budget: f64) -> Self {
        Self { budget, balances: Vec::new() }
    }

    pub fn hurry_in(&self, tick: Duration) -> Duration {
        Duration::try_from_secs_f64(tick.as_secs_f64() * self.budget * HURRY).unwrap_or(Duration::MAX)
    }

    fn most_saved(&self) -> f64 {
        self.budget * EARNED * SAVED
    }

    pub fn allowance(&self, cpu: u32) -> Duration {
        let balance = self.balances.get(cpu as usize).copied().unwrap_or(self.most_saved());
        Duration::try_from_secs_f64(balance.max(0.0)).unwrap_or(Duration::MAX)
    }

    pub fn are_in_debt(&self) -> bool {
        self.balances.iter().any(|balance| *balance < 0.0)
    }

    /// The agent often wakes on the CPU that raised the alarm, and detaching interrupts that CPU in any case.
    pub fn observe(&mut self, slot: Duration, cpus: &[Spending], answering: Duration) {
        let most_saved = self.most_saved();
        self.balances.resize(cpus.len(), most_saved);
        for (balance, Spending { hurried, busy }) in self.balances.iter_mut().zip(cpus) {
            let earned = self.budget * EARNED * busy.max(&slot.mul_f64(LEAST_BUSY)).as_secs_f64();
            let spent = if hurried.is_zero() { Duration::ZERO } else { *hurried + answering };
            *balance = (*balance - spent.as_secs_f64()).clamp(-most_saved, most_saved) + earned;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOT: Duration = Duration::from_secs(1);
    const BURST: Duration = Duration::from_millis(50);
    /// From the alarm to the detach.
    const OVERRUN: Duration = Duration::from_micros(100);
    const ANSWERING: Duration = Duration::from_micros(300);

    #[test]
    fn a_burst_each_second_loses_under_the_budget_and_is_often_seen() {
        let mut bursts = Bursts::new(0.01);
        let mut slot = || {
            let allowed = bursts.allowance(1).max(bursts.hurry_in(SLOT / 49)) + OVERRUN;
            let hurried = if bursts.are_in_debt() { Duration::ZERO } else { allowed };
            // A neighbour's earnings are not its own.
            let cpus = [Spending { hurried: Duration::ZERO, busy: SLOT }, Spending { hurried, busy: BURST }];
            bursts.observe(SLOT, &cpus, ANSWERING);
            if hurried.is_zero() { hurried } else { hurried + ANSWERING }
        };
        let costs: Vec<_> = (0..60).map(|_| slot()).collect();
        assert!(costs.iter().sum::<Duration>() < (BURST * 60).mul_f64(0.007), "{costs:?}");
        assert!(costs.iter().filter(|cost| !cost.is_zero()).count() >= 20, "{costs:?}");
    }

    #[test]
    fn a_lone_burst_is_soon_forgotten() {
        let mut bursts = Bursts::new(0.01);
        bursts.observe(SLOT, &[Spending { hurried: bursts.allowance(0) + OVERRUN, busy: BURST }], ANSWERING);
        assert!(bursts.are_in_debt());
        bursts.observe(SLOT, &[Spending::default()], Duration::ZERO);
        assert!(!bursts.are_in_debt());
    }
}
