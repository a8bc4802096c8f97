//! What each slot cost, and what was lost in it.

use std::time::Duration;

use anyhow::Result;
use boxtop_model::sample::Totals;

use super::sampler::Sampler;
use crate::bpf::Bpf;
use crate::bpf::types::{cpu_state, drop_reason};
use crate::bursts::Spending;
use crate::calibration::Costs;
use crate::clock::process_cpu_time;
use crate::cpus::Times;

const DROPS: [(drop_reason, &str); drop_reason::DROP_REASONS.0 as usize] = [
    (drop_reason::DROP_SAMPLES, "timer_samples"),
    (drop_reason::DROP_LIFECYCLE, LOST_LIFECYCLE),
    (drop_reason::DROP_EVENTS, LOST_EVENTS),
    (drop_reason::DROP_TIMINGS, "timings"),
    (drop_reason::DROP_PROCESS_OF_EVENT, "process_of_event"),
];

pub const LOST_EVENTS: &str = "traced_events";
pub const LOST_LIFECYCLE: &str = "lifecycle_events";

/// Running totals at one moment.
pub struct Reading {
    cpus: Vec<cpu_state>,
    machine: Times,
    agent: Duration,
    /// By the reason that they are dropped for.
    missed: [(&'static str, u64); 2],
}

/// The difference between two readings.
pub struct Bill {
    pub totals: Totals,
    /// On the CPU that each hit worst: the per-event hooks, and what stays attached.
    pub hooks: Duration,
    pub fixed: Duration,
    /// Timer interrupts, by CPU.
    pub ticks: Vec<u64>,
    pub spending: Vec<Spending>,
}

impl Reading {
    pub fn take(bpf: &Bpf) -> Result<Self> {
        let agent = process_cpu_time();
        let missed = [(LOST_EVENTS, bpf.missed_syscalls()), (LOST_LIFECYCLE, bpf.missed_lifecycle())];
        Ok(Self { cpus: bpf.cpu_states()?, machine: Times::read()?, agent, missed })
    }

    pub fn since(&self, earlier: &Self, costs: Costs, sampler: &Sampler) -> Bill {
        let budgeted = (f64::from(sampler.budgeted_hz) / f64::from(sampler.hz)).min(1.0);
        let machine = |time: fn(&Times) -> u64| time(&self.machine).saturating_sub(time(&earlier.machine));
        let totals = Totals {
            agent_cpu_ns: self.agent.saturating_sub(earlier.agent).as_nanos() as u64,
            busy_ns: machine(|times| times.busy),
            idle_ns: machine(|times| times.idle),
            irq_ns: machine(|times| times.irq),
            steal_ns: machine(|times| times.steal),
            ..Totals::default()
        };
        let mut bill =
            Bill { totals, hooks: Duration::ZERO, fixed: Duration::ZERO, ticks: Vec::new(), spending: Vec::new() };
        for ((reason, now), (_, then)) in self.missed.into_iter().zip(earlier.missed) {
            bill.totals.dropped.extend((now > then).then(|| (reason.to_owned(), now - then)));
        }
        for (now, then) in self.cpus.iter().zip(&earlier.cpus) {
            let hooks = Duration::from_nanos(now.spent_ns.saturating_sub(then.spent_ns));
            let samples = now.samples.saturating_sub(then.samples) as f64;
            let timer = costs.sample.mul_f64(samples);
            let hurried = Duration::from_nanos(now.hurried_ns.saturating_sub(then.hurried_ns));
            bill.spending.push(Spending { hurried, busy: sampler.period().mul_f64(samples) });
            let lifecycle = costs.of_lifecycle(now).saturating_sub(costs.of_lifecycle(then));
            bill.totals.overhead_ns = bill.totals.overhead_ns.max((hooks + timer + lifecycle).as_nanos() as u64);
            bill.hooks = bill.hooks.max(hooks);
            bill.fixed = bill.fixed.max(timer.mul_f64(budgeted) + lifecycle);
            bill.ticks.push(now.ticks.saturating_sub(then.ticks));
            for (reason, name) in DROPS {
                if let count @ 1.. = now.dropped[reason.0 as usize].saturating_sub(then.dropped[reason.0 as usize]) {
                    *bill.totals.dropped.entry(name.to_owned()).or_default() += count;
                }
            }
        }
        bill
    }
}
