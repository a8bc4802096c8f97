//! Estimates how often something happened from the short windows in which the hooks were attached.

use crate::figure::{RISK, Z_95, student};
use crate::vm_exit::ExitReason;
use crate::{Figure, Key, Usage, seconds};

/// How far the hooks' cost in a real workload may lie from the cost measured at start-up.
const HOOK_COST_DOUBT: f64 = 0.3;
/// A window's time is read from another clock than CPU time, and may exceed it.
const CLOCK_DOUBT: f64 = 0.02;
/// Assumed until there are enough windows to show how much they differ.
const UNKNOWN_SPREAD: f64 = 0.3;
const WINDOWS_FOR_SPREAD: u64 = 3;

/// How to get from events in windows to events in the whole span.
pub struct Extrapolation {
    /// Events outside windows for each one inside; `None` if it never ran in a window.
    factor: Option<f64>,
    /// Half the 95% interval of `factor`, as a fraction of it, without counting noise.
    doubt: f64,
}

impl Extrapolation {
    /// Scales by CPU time, not wall time: the hooks slow a workload down inside the window.
    pub fn of(usage: &Usage) -> Self {
        let traced = seconds(usage.get(Key::WindowNs));
        let untraced = seconds(usage.get(Key::WindowedCpuNs)) - traced;
        if usage.get(Key::WindowedCpuNs) == 0 && traced == 0.0 {
            return Self { factor: Some(0.0), doubt: 0.0 };
        }
        if traced == 0.0 {
            return Self { factor: None, doubt: 0.0 };
        }
        let hooks = seconds(usage.get(Key::WindowHookNs)).min(0.8 * traced);
        let doubt = spread(usage, traced).hypot(HOOK_COST_DOUBT * hooks / (traced - hooks));
        Self { factor: Some(untraced.max(CLOCK_DOUBT * traced) / (traced - hooks)), doubt }
    }

    pub fn is_exact(&self) -> bool {
        self.factor == Some(0.0)
    }

    /// All events, given those counted in wholly traced intervals and those seen in windows.
    pub fn total(&self, counted: u64, in_windows: u64) -> Figure {
        let (known, seen) = ((counted + in_windows) as f64, in_windows as f64);
        match self.factor {
            Some(0.0) => Figure::Exact(known),
            None => Figure::missing("the budget let none of its time be traced; --exact traces all of it"),
            Some(factor) => {
                let value = known + seen * factor;
                // Seeing none is consistent with a mean of three.
                let margin = factor * (Z_95 * seen.sqrt()).max(3.0).hypot(seen * self.doubt);
                Figure::Estimate { value, low: (value - margin).max(known), high: value + margin }
            }
        }
    }
}

fn spread(usage: &Usage, traced_seconds: f64) -> f64 {
    let windows = usage.get(Key::Windows);
    let exits: u64 =
        usage.range(Key::WindowVmExits(ExitReason::FIRST)..=Key::WindowVmExits(ExitReason::LAST)).map(|(_, n)| n).sum();
    let events = (usage.over_syscalls(Key::WindowCalls) + exits) as f64;
    if windows < WINDOWS_FOR_SPREAD || events == 0.0 {
        return UNKNOWN_SPREAD;
    }
    let freedom = (windows - 1) as f64;
    let variance = (usage.get(Key::WindowSpread) as f64 * traced_seconds / (events * events) - 1.0).max(0.0);
    student(RISK, freedom) * (variance / freedom).sqrt()
}
