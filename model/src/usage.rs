//! One part's sparse, additive counts and times.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::blocked::Blocker;
use crate::histogram::{Bucket, Histogram};
use crate::vm_exit::ExitReason;
use crate::{PartId, Syscall};

/// What a number in a [`Usage`] counts. Recordings store variants by position: add at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Key {
    // From the scheduler's accounts of each thread: exact.
    CpuNs,
    /// The part of `CpuNs` that the timer tick found in the kernel.
    SystemNs,
    /// Runnable and not running, whether queued or throttled.
    WaitNs,
    /// Times that a thread was given a CPU.
    Waits,
    VoluntarySwitches,
    InvoluntarySwitches,
    MinorFaults,
    MajorFaults,
    /// Processes started.
    Forks,
    /// CPU time of threads with the store-bypass bit, the indirect-branch bit, or a seccomp filter.
    StoreBypassBitNs,
    IndirectBranchBitNs,
    FilteredNs,
    /// CPU time of its few busiest processes, by pid.
    ProcessCpuNs(u32),

    // From the timer sampler.
    /// Each sample has one activity.
    Samples(Activity),
    /// Samples taken during this syscall, its filter and audit included.
    SamplesIn(Syscall),
    /// Samples whose kernel stack passes through a subsystem. These overlap.
    SamplesThrough(Subsystem),
    SamplesOnEfficiencyCores,
    /// Time seen queued, and not throttled, while that part had the CPU.
    BehindNs(PartId),

    // From scans of sleeping threads.
    /// Time asleep. Idle sleep is kept only for threads that also ran.
    BlockedNs(Blocker),
    /// How many observations `BlockedNs` rests on.
    BlockedSeen(Blocker),

    // From the per-event hooks.
    /// Calls in intervals that were traced throughout. Denied calls are included.
    Calls(Syscall),
    /// Calls seen in the windows of the other intervals.
    WindowCalls(Syscall),
    /// Traced calls that failed with this errno. Denied calls are included.
    Errors(Syscall, u16),
    /// Traced calls that a seccomp filter failed.
    Denied(Syscall),
    /// Each timed call adds the number of calls that it stands for.
    Latency(Syscall, Bucket),
    LatencyNs(Syscall),
    Timed(Syscall),
    /// CPU time in intervals that were not traced throughout.
    WindowedCpuNs,
    /// The part of `WindowedCpuNs` that lay inside windows.
    WindowNs,
    /// The part of `WindowNs` that the hooks took.
    WindowHookNs,
    /// Windows in which it ran.
    Windows,
    /// Sum over windows of events² / seconds of CPU, which gives the variance between windows.
    WindowSpread,
    /// Run-queue waits of 100 µs or more that ended while traced, by length.
    Stalls(Bucket),
    /// A perf event's count; the index is into [`crate::Host::counters`].
    Count(u8),
    /// CPU time for which that event was counting.
    CountedNs(u8),
    /// Traced CPU time for which multiplexing kept it off the PMU.
    UncountedNs(u8),
    VmExits(ExitReason),
    WindowVmExits(ExitReason),
    /// Time from traced exits to the next entry.
    VmExitNs(ExitReason),
    /// How many exits `VmExitNs` covers. An entry may come in a later interval than its exit, or never.
    VmExitsTimed(ExitReason),

    // From its cgroup's files, credited to one part of the workload.
    /// Summed over CPUs, not threads, at whichever level of the hierarchy throttled most.
    ThrottledNs,
    ThrottledPeriods,
    QuotaPeriods,
    /// Time in which some thread was stalled.
    PressureNs(Resource),
    Refaults,
    MemoryLimitHits,
    OomKills,
    ReceivedBytes,
    SentBytes,
    ReceivedPackets,
    SentPackets,
    DroppedPackets,

    /// The part of `WaitNs` of threads that may run on this many CPUs.
    WaitOnCpusNs(u16),
}

impl Key {
    /// Whether two workloads can report the same event, so that a sum would count it twice.
    fn is_shared(self) -> bool {
        matches!(
            self,
            Self::ThrottledNs | Self::ThrottledPeriods | Self::QuotaPeriods | Self::PressureNs(_) | Self::Windows
        )
    }
}

/// What a thread was doing when a timer sample found it on a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Activity {
    OwnCode,
    Syscall,
    Seccomp,
    Audit,
    PageFault,
    Softirq,
    /// Kernel threads, and kernel work for a thread outside any syscall or fault.
    Kernel,
    Guest,
    VmExit,
    Vmm,
    Interception,
    Sentry,
    Gofer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Subsystem {
    Netfilter,
    /// Bridges, veth pairs, tunnels and the like, which a host process does not cross.
    VirtualNetwork,
    /// Reclaiming memory, or reading back what was reclaimed.
    Reclaim,
    CopyUp,
    /// Block I/O, journals and writeback.
    Storage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Resource {
    Cpu,
    Memory,
    Io,
}

/// What a thread that ran and was traced has, so that its usage is allocated once.
const USUAL_KEYS: usize = 32;

/// In the order of its keys, and with no zeros.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage(Vec<(Key, u64)>);

impl Usage {
    fn find(&self, key: Key) -> Result<usize, usize> {
        self.0.binary_search_by_key(&key, |(key, _)| *key)
    }

    pub fn add(&mut self, key: Key, amount: u64) {
        if amount == 0 {
            return;
        }
        match self.find(key) {
            Ok(index) => self.0[index].1 = self.0[index].1.saturating_add(amount),
            Err(index) => {
                self.0.reserve(USUAL_KEYS.saturating_sub(self.0.len()));
                self.0.insert(index, (key, amount));
            }
        }
    }

    pub fn get(&self, key: Key) -> u64 {
        self.find(key).map_or(0, |index| self.0[index].1)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, u64)> {
        self.0.iter().copied()
    }

    pub fn range(&self, keys: RangeInclusive<Key>) -> impl Iterator<Item = (Key, u64)> {
        let first = self.0.partition_point(|(key, _)| key < keys.start());
        self.0[first..].iter().copied().take_while(move |(key, _)| key <= keys.end())
    }

    /// The sum over one of the per-syscall keys, such as `Key::Calls`.
    pub fn over_syscalls(&self, key: fn(Syscall) -> Key) -> u64 {
        self.range(key(Syscall::FIRST)..=key(Syscall::LAST)).map(|(_, amount)| amount).sum()
    }

    /// The buckets of `Key::Latency` or `Key::Stalls`.
    pub fn histogram(&self, key: impl Fn(Bucket) -> Key) -> Histogram {
        let bucket = |(key, count)| match key {
            Key::Latency(_, bucket) | Key::Stalls(bucket) => Some((bucket, count)),
            _ => None,
        };
        Histogram(self.range(key(Bucket::FIRST)..=key(Bucket::LAST)).filter_map(bucket).collect())
    }

    /// All timer samples.
    pub fn samples(&self) -> u64 {
        self.range(Key::Samples(Activity::OwnCode)..=Key::Samples(Activity::Gofer)).map(|(_, count)| count).sum()
    }

    /// Adds a later span of the same part.
    pub fn absorb(&mut self, later: &Self) {
        self.combine(later, |_, own, theirs| own.saturating_add(theirs));
    }

    /// Adds another part over the same span.
    pub fn merge(&mut self, other: &Self) {
        self.combine(
            other,
            |key, own, theirs| if key.is_shared() { own.max(theirs) } else { own.saturating_add(theirs) },
        );
    }

    fn combine(&mut self, other: &Self, both: impl Fn(Key, u64, u64) -> u64) {
        if self.is_empty() {
            return self.clone_from(other);
        }
        // Both are in order and mostly have the same keys, so one walk beats a search for each.
        let (length, mut index) = (self.0.len(), 0);
        for (key, amount) in other.iter() {
            index += self.0[index..length].iter().take_while(|(own, _)| *own < key).count();
            match self.0[..length].get_mut(index).filter(|(own, _)| *own == key) {
                Some((_, total)) => *total = both(key, *total, amount),
                None => self.0.push((key, amount)),
            }
        }
        if self.0.len() > length {
            self.0.sort_by_key(|(key, _)| *key);
        }
    }
}

impl FromIterator<(Key, u64)> for Usage {
    fn from_iter<I: IntoIterator<Item = (Key, u64)>>(entries: I) -> Self {
        let mut entries: Vec<_> = entries.into_iter().filter(|(_, amount)| *amount > 0).collect();
        entries.sort_by_key(|(key, _)| *key);
        entries.dedup_by(|(key, amount), (kept, total)| {
            *total = total.saturating_add(if key == kept { *amount } else { 0 });
            key == kept
        });
        Self(entries)
    }
}
