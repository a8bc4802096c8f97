//! The kernel's clocks that `Instant` does not give.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

fn read(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().unwrap_or_default()
}

/// The clock of the BPF programs, which all processes share.
pub fn monotonic_ns() -> u64 {
    read(ClockId::Monotonic).as_nanos() as u64
}

pub fn process_cpu_time() -> Duration {
    read(ClockId::ProcessCPUTime)
}

pub fn thread_cpu_time() -> Duration {
    read(ClockId::ThreadCPUTime)
}

/// The CPU time that `work` takes this thread.
pub fn cpu_time_of<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let before = thread_cpu_time();
    (work(), thread_cpu_time().saturating_sub(before))
}
