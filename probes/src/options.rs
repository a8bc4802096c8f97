//! What to measure, and what it may cost.

use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Options {
    pub interval: Duration,
    /// The share of the worst-hit CPU that the timer and the hooks may take together.
    pub budget: f64,
    /// Keep the per-event hooks attached whatever they cost.
    pub exact: bool,
    /// Perf events to count besides the built-in ones.
    pub counters: Vec<String>,
    /// Timer samples a second on each CPU.
    pub sample_hz: u32,
    /// The share of a core that scans of all threads may take. More gives finer blocked time.
    pub scan_share: f64,
    /// Processes that get a row of their own, with their descendants.
    pub pids: Vec<u32>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(1),
            budget: 0.01,
            exact: false,
            counters: Vec::new(),
            // Off the round numbers, so that it does not keep step with a workload's timers.
            sample_hz: 49,
            scan_share: 0.003,
            pids: Vec::new(),
        }
    }
}
