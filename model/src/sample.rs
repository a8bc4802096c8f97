//! What the probes measured over a span of time. A live host and a recording yield the same thing.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::ordmap::DiffItem;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::profile::Stacks;
use crate::{Host, Identity, Role, Settings, Usage};

/// Never reused within one run of the probes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PartId(pub u32);

/// The threads of one workload that share a cgroup and a role.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    /// Parts with the same `identity.key` fold into one workload.
    pub identity: Arc<Identity>,
    /// At or below the workload's cgroup, unless the role is outside it.
    pub cgroup: String,
    pub role: Role,
    pub settings: Arc<Settings>,
    pub threads: u32,
    /// The workload's whole charge, on one of its parts; resident memory on a part with no cgroup of its own.
    pub memory_bytes: Option<u64>,
    /// Resident memory of this part's processes.
    pub resident_bytes: u64,
}

/// Every part that was alive. Successive rosters share what did not change.
pub type Roster = imbl::OrdMap<PartId, Arc<Part>>;

/// Each part that was added, changed or removed, as it was and as it is. What the two share costs no time.
pub fn differences<'a>(
    old: &'a Roster,
    new: &'a Roster,
) -> impl Iterator<Item = (PartId, Option<&'a Arc<Part>>, Option<&'a Arc<Part>>)> {
    old.diff(new).map(|change| match change {
        DiffItem::Add(id, part) => (*id, None, Some(part)),
        DiffItem::Update { old, new } => (*old.0, Some(old.1), Some(new.1)),
        DiffItem::Remove(id, part) => (*id, Some(part), None),
    })
}

/// Additive deltas and the settings in force, never rates, so that any span is a sum of samples.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    pub end: Timestamp,
    pub span_ns: u64,
    pub host: Arc<Host>,
    pub totals: Totals,
    pub roster: Roster,
    /// Only parts that did something.
    pub usage: BTreeMap<PartId, Usage>,
    pub stacks: Stacks,
}

/// Deltas that belong to the machine or to boxtop, not to a workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    /// Time for which the per-event hooks counted.
    pub traced_ns: u64,
    /// Time in which threads' accounts were not all read, as on a host with very many threads.
    pub unscanned_ns: u64,
    /// What boxtop's BPF programs and timer cost the worst-hit CPU.
    pub overhead_ns: u64,
    pub agent_cpu_ns: u64,
    /// From `/proc/stat`, summed over CPUs.
    pub busy_ns: u64,
    pub idle_ns: u64,
    pub irq_ns: u64,
    pub steal_ns: u64,
    /// Events that were lost, by reason.
    pub dropped: BTreeMap<String, u64>,
}

impl Totals {
    fn absorb(&mut self, later: &Self) {
        self.traced_ns += later.traced_ns;
        self.unscanned_ns += later.unscanned_ns;
        self.overhead_ns += later.overhead_ns;
        self.agent_cpu_ns += later.agent_cpu_ns;
        self.busy_ns += later.busy_ns;
        self.idle_ns += later.idle_ns;
        self.irq_ns += later.irq_ns;
        self.steal_ns += later.steal_ns;
        for (reason, count) in &later.dropped {
            *self.dropped.entry(reason.clone()).or_default() += count;
        }
    }
}

impl Sample {
    /// Extends this span by the one that follows it. Parts that ended in between stay.
    pub fn absorb(&mut self, later: &Self) {
        self.end = later.end;
        self.span_ns += later.span_ns;
        self.host = later.host.clone();
        self.totals.absorb(&later.totals);
        self.stacks.absorb(&later.stacks);
        for (id, usage) in &later.usage {
            self.usage.entry(*id).or_default().absorb(usage);
        }
        let mut roster = later.roster.clone();
        for change in self.roster.diff(&later.roster) {
            if let DiffItem::Remove(id, part) = change {
                roster.insert(*id, part.clone());
            }
        }
        self.roster = roster;
    }

    /// The sum of consecutive samples, oldest first.
    pub fn sum<'a>(samples: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let mut samples = samples.into_iter();
        let mut sum = samples.next()?.clone();
        samples.for_each(|sample| sum.absorb(sample));
        Some(sum)
    }
}

/// The one way back from a view to the source of its samples.
#[derive(Clone, Debug, PartialEq)]
pub enum Control {
    /// Keep the per-event hooks attached whatever they cost, or hand them back to the governor.
    Exact(bool),
    /// Give this process and its descendants a row of their own.
    Tag(u32),
    /// Give the cgroup at this path a row, even while it is empty.
    Watch(String),
}
