//! Where a workload's threads' time went, in thread-seconds a second.

use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

use crate::blocked::Wait;
use crate::report::DID_NOT_RUN;
use crate::{Activity, Figure, Key, Workload};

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
            Line::MemoryStall => self.blocked(|wait| wait == Wait::Memory),
            Line::Blocked => self.blocked(|wait| !matches!(wait, Wait::Memory | Wait::Idle)),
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

    /// The scheduler counts both as one wait. The sampler sees only the queue, so the rest was throttling.
    fn queued_and_throttled(&self) -> (Figure, Figure) {
        let wait = self.cores(Key::WaitNs);
        if self.usage.get(Key::ThrottledNs) == 0 {
            return (Figure::Exact(wait), Figure::Exact(0.0));
        }
        let behind = |(key, ns)| matches!(key, Key::BehindNs(_)).then_some(ns);
        let queued = self.usage.iter().filter_map(behind).sum::<u64>() as f64 / 1e9 / self.span.seconds();
        let one_sample = 1.0 / f64::from(self.span.host.sample_hz.max(1)) / self.span.seconds();
        let margin = 2.0 * (queued * one_sample).sqrt().max(one_sample);
        let queued = queued.min(wait);
        let part = |cores| Figure::around(cores, margin).map(|cores| cores.min(wait));
        (part(queued), part(wait - queued))
    }

    fn blocked(&self, wanted: impl Fn(Wait) -> bool) -> Figure {
        let (mut ns, mut seen) = (0, 0);
        for (key, amount) in self.usage.iter() {
            match key {
                Key::BlockedNs(blocker) if wanted(blocker.wait) => ns += amount,
                Key::BlockedSeen(blocker) if wanted(blocker.wait) => seen += amount,
                _ => {}
            }
        }
        let cores = ns as f64 / 1e9 / self.span.seconds();
        Figure::around(cores, 2.0 * cores / (seen.max(1) as f64).sqrt())
    }

    /// The fraction of its runnable time that a quota took.
    pub fn throttled_share(&self) -> Figure {
        match self.cores(Key::CpuNs) + self.cores(Key::WaitNs) {
            0.0 => Figure::Exact(0.0),
            runnable => self.ledger_line(Line::Throttled).times(1.0 / runnable),
        }
    }
}
