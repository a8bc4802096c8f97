//! Where a workload's threads' time went, in thread-seconds a second.

mod waiting;

pub use waiting::{Blocked, Neighbour, Stalls};

use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

use crate::blocked::Wait;
use crate::report::DID_NOT_RUN;
use crate::{Activity, Figure, Key, Workload};

/// Less non-idle thread time than this is housekeeping.
pub const IDLE_CORES: f64 = 0.02;
/// Fewer samples than this can be one hiccup, however few there were in all.
pub(crate) const FEWEST_SAMPLES: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Line {
    OwnCode,
    Syscalls,
    Seccomp,
    Audit,
    PageFaults,
    Softirqs,
    Kernel,
    Guest,
    VmExits,
    Vmm,
    Interception,
    Sentry,
    Gofer,
    /// CPU time of a workload that no sample landed on.
    Unsampled,
    Runqueue,
    Throttled,
    MemoryStall,
    Blocked,
}

impl Line {
    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Its name for people.
    pub fn title(self) -> &'static str {
        match self {
            Self::OwnCode => "own code",
            Self::Seccomp => "seccomp filter",
            Self::PageFaults => "page faults",
            Self::Kernel => "other kernel",
            Self::Guest => "guest code",
            Self::VmExits => "VM exits",
            Self::Vmm => "VMM",
            Self::Sentry => "Sentry",
            Self::Unsampled => "unsampled CPU",
            Self::Runqueue => "run queue",
            Self::MemoryStall => "memory stall",
            _ => self.name(),
        }
    }

    pub fn is_on_cpu(self) -> bool {
        self <= Self::Unsampled
    }

    fn activity(self) -> Option<Activity> {
        Some(match self {
            Self::OwnCode => Activity::OwnCode,
            Self::Syscalls => Activity::Syscall,
            Self::Seccomp => Activity::Seccomp,
            Self::Audit => Activity::Audit,
            Self::PageFaults => Activity::PageFault,
            Self::Softirqs => Activity::Softirq,
            Self::Kernel => Activity::Kernel,
            Self::Guest => Activity::Guest,
            Self::VmExits => Activity::VmExit,
            Self::Vmm => Activity::Vmm,
            Self::Interception => Activity::Interception,
            Self::Sentry => Activity::Sentry,
            Self::Gofer => Activity::Gofer,
            _ => return None,
        })
    }
}

impl Workload {
    /// The lines that are above zero. Those on a CPU add up to its CPU time; idle sleep is in none.
    pub fn ledger(&self) -> Vec<(Line, Figure)> {
        let lines = Line::iter().map(|line| (line, self.ledger_line(line)));
        lines.filter(|(_, figure)| figure.value().is_some_and(|cores| cores > 0.0)).collect()
    }

    pub fn ledger_line(&self, line: Line) -> Figure {
        let cpu = self.cores(Key::CpuNs);
        match line {
            Line::Runqueue => self.queued_and_throttled().0,
            Line::Throttled => self.queued_and_throttled().1,
            Line::MemoryStall => self.blocked(|blocker| blocker.wait == Wait::Memory),
            Line::Blocked => self.blocked(|blocker| blocker.wait != Wait::Memory),
            _ => match line.activity() {
                Some(activity) if cpu > 0.0 => self.activity_share(activity).times(cpu),
                None if self.usage.samples() == 0 => Figure::Exact(cpu),
                _ => Figure::Exact(0.0),
            },
        }
    }

    /// The fraction of its CPU time that went on this.
    pub fn activity_share(&self, activity: Activity) -> Figure {
        match self.cpu_ns() {
            0 => Figure::missing(DID_NOT_RUN),
            _ => Figure::proportion(self.usage.get(Key::Samples(activity)), self.usage.samples()),
        }
    }

    /// Its non-idle thread time: the sum of the ledger.
    pub fn busy_cores(&self) -> f64 {
        self.runnable_cores() + self.blocked(|_| true).value().unwrap_or(0.0)
    }

    /// Time on a CPU or waiting for one.
    pub fn runnable_cores(&self) -> f64 {
        self.cores(Key::CpuNs) + self.cores(Key::WaitNs)
    }

    /// Whether it did too little for anything to have slowed it.
    pub fn is_idle(&self) -> bool {
        self.usage.is_empty() || self.busy_cores() < IDLE_CORES
    }

    /// A line as a fraction of its non-idle thread time.
    pub fn ledger_share(&self, line: Line) -> Figure {
        match self.busy_cores() {
            0.0 => Figure::missing(DID_NOT_RUN),
            busy => self.ledger_line(line).map(|cores| (cores / busy).min(1.0)),
        }
    }

    /// The fraction of its runnable time that a quota took.
    pub fn throttled_share(&self) -> Figure {
        match self.runnable_cores() {
            0.0 => Figure::Exact(0.0),
            runnable => self.ledger_line(Line::Throttled).times(1.0 / runnable),
        }
    }
}
