//! A process, and the crews that its threads form.

use std::sync::Arc;

use boxtop_model::Usage;
use boxtop_model::settings::Seccomp;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::attribution::Traits;
use crate::bpf::types::thread_record;
use crate::cgroups::CgroupIds;

/// Never reused while anything still refers to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CrewId(pub u32);

/// A pid and its start time, which together are never reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessId {
    pub pid: u32,
    pub start_ns: u64,
}

impl ProcessId {
    pub(super) fn of(record: &thread_record) -> Self {
        Self { pid: record.pid, start_ns: record.process_start_ns }
    }
}

#[derive(Default)]
pub struct Process {
    pub parent: Option<ProcessId>,
    /// Its `comm`, as the process chose it.
    pub name: [u8; 16],
    pub is_kernel: bool,
    pub seccomp: Option<Arc<Seccomp>>,
    pub resident_bytes: u64,
    pub open_files_limit: Option<u64>,
    pub traits: Traits,
    /// In the order of `Crew::place`: a process can visit thousands of cgroups a second.
    pub crews: Vec<CrewId>,
    /// Those of them that have threads.
    pub(super) manned: Vec<CrewId>,
}

/// The threads of one process that share their cgroups, and are all vCPUs or all not.
pub struct Crew {
    /// The pid is 0 for events whose process was lost.
    pub process: ProcessId,
    pub cgroups: CgroupIds,
    pub is_vcpu: bool,
    /// Keys of `Tasks::threads`, without those that have exited.
    pub threads: FxHashSet<u64>,
    pub usage: Usage,
    /// Time seen queued behind other crews.
    pub behind: FxHashMap<CrewId, u64>,
    /// Threads that refer to it, exited ones included.
    pub(super) references: u32,
    pub(super) changed_in_slot: u64,
}

impl Crew {
    pub(super) fn place(&self) -> (CgroupIds, bool) {
        (self.cgroups, self.is_vcpu)
    }
}
