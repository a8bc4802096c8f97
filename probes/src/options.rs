//! What to measure, and what it may cost.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use boxtop_model::PartId;
use boxtop_model::profile::Event;

#[derive(Clone, Debug)]
pub struct Options {
    pub interval: Duration,
    /// Ends the first interval after this, if that is sooner, so that a screen has figures early.
    pub first_interval: Option<Duration>,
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
    /// Cgroups that get a row even while they are empty.
    pub cgroups: Vec<String>,
    /// Workloads beyond these are summed in one more row.
    pub most_rows: usize,
    /// Take whole stacks of one event in place of the always-on ones.
    pub profile: Option<LiveProfile>,
}

#[derive(Clone, Debug)]
pub struct LiveProfile {
    pub event: Event,
    /// Samples a second on each CPU.
    pub hz: u32,
    pub focus: Arc<Focus>,
}

/// What a live profile and its caller tell each other. The first interval has no stacks: it shows what there is.
#[derive(Debug, Default)]
pub struct Focus {
    /// Whether each part's stacks are wanted. The caller sets this after each sample.
    pub verdicts: Mutex<HashMap<PartId, bool>>,
    /// Stacks were still being named when the last sample was made, and will come with a later one.
    pub is_behind: AtomicBool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(1),
            first_interval: None,
            budget: 0.01,
            exact: false,
            counters: Vec::new(),
            // Off the round numbers, so that it does not keep step with a workload's timers.
            sample_hz: 49,
            scan_share: 0.003,
            pids: Vec::new(),
            cgroups: Vec::new(),
            most_rows: 16_384,
            profile: None,
        }
    }
}
