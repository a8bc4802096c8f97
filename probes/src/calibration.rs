//! Measures what each of boxtop's events costs on this machine. Overhead is these costs times their counts.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::bpf::Bpf;
use crate::bpf::types::{cpu_state, gate_action};
use crate::hooks::{self, Allowance, Hooks};
use crate::perf::{self, Scope};

/// A real workload has pushed the timer's path out of the caches; a tight loop has not.
const COLD_TIMER: u32 = 2;
/// A syscall's cost is two hooks and the slow entry path, in about equal parts.
const REACHING_HOOK: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub struct Costs {
    /// With nothing attached.
    pub null_syscall: Duration,
    /// One timer interrupt, with its program.
    pub sample: Duration,
    /// Reaching one fork, exec, exit or cgroup hook; the programs time themselves.
    lifecycle: Duration,
}

impl Costs {
    /// What those hooks have cost this CPU so far.
    pub fn of_lifecycle(&self, cpu: &cpu_state) -> Duration {
        Duration::from_nanos(self.lifecycle.as_nanos() as u64 * cpu.lifecycle_events + cpu.lifecycle_ns)
    }
}

fn median(mut values: Vec<Duration>) -> Duration {
    values.sort_unstable();
    values.get(values.len() / 2).copied().unwrap_or_default()
}

/// Many short batches, so that the median is of one that nothing interrupted.
pub fn null_syscall() -> Duration {
    const CALLS: u32 = 128;
    let batch = |_| {
        let start = Instant::now();
        (0..CALLS).for_each(|_| _ = std::hint::black_box(rustix::process::getppid()));
        start.elapsed() / CALLS
    };
    median((0..21).map(batch).collect())
}

/// Spins under a fast timer: the longest gaps between readings of the clock are its interrupts.
fn timer_interrupt(bpf: &Bpf) -> Result<Duration> {
    const HZ: u32 = 1000;
    const INTERRUPTS: u32 = 9;
    let _timer = perf::attach(perf::timer(HZ), Scope::ThisThread, &bpf.programs().boxtop_sample)
        .context("not allowed to open a perf timer: boxtop needs CAP_PERFMON, or CAP_SYS_ADMIN where kernel.perf_event_paranoid is above 2")?;
    let longest_gap = |_| {
        let (mut last, mut longest, mut spun) = (Instant::now(), Duration::ZERO, Duration::ZERO);
        while spun < Duration::from_secs(1) / HZ {
            let gap = last.elapsed();
            last += gap;
            spun += gap;
            longest = longest.max(gap);
        }
        longest
    };
    // Preemption and other interrupts only add to a gap, so a low one is the truest.
    let mut gaps: Vec<_> = (0..INTERRUPTS).map(longest_gap).collect();
    gaps.sort_unstable();
    Ok(gaps[gaps.len() / 3])
}

/// Also tells the BPF programs what they cost.
pub fn calibrate(bpf: &Bpf, cpus: &[u32]) -> Result<Costs> {
    let sample = timer_interrupt(bpf)? * COLD_TIMER;
    let unhooked = null_syscall();
    let _hooks = Hooks::attach(bpf)?;
    let gate_all =
        |action| cpus.iter().filter_map(|cpu| hooks::gate(bpf, *cpu, action, Allowance::UNLIMITED)).collect::<Vec<_>>();
    gate_all(gate_action::GATE_OPEN);
    // Under another tracer the slow entry path is already paid for, and little is left to measure.
    let syscall = null_syscall().saturating_sub(unhooked).max(Duration::from_nanos(20));
    let credit = median(
        (0..5).filter_map(|_| hooks::gate(bpf, cpus[0], gate_action::GATE_OPEN, Allowance::UNLIMITED)).collect(),
    );
    gate_all(gate_action::GATE_CLOSE);

    let nanoseconds = |cost: Duration| cost.as_nanos().min(u32::MAX.into()) as u32;
    bpf.set(|globals| {
        globals.controls.syscall_cost_ns = nanoseconds(syscall);
        globals.controls.switch_cost_ns = nanoseconds(syscall + credit);
        globals.controls.record_cost_ns = nanoseconds(syscall * 2);
    });
    Ok(Costs { null_syscall: unhooked, sample, lifecycle: syscall / REACHING_HOOK })
}
