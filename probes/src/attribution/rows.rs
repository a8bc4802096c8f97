//! Which row a crew belongs in, and what that row is called.

use std::path::Path;

use boxtop_model::text::clean;
use boxtop_model::{Identity, Kind};

use crate::bpf::types::{thread_flag, thread_record};
use crate::cgroups::{Cgroup, Cgroups};
use crate::records::until_nul;
use crate::tasks::{Crew, Process, ProcessId, has_flag};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    Cgroup(Option<Cgroup>),
    Process(ProcessId),
    KernelThreads,
}

/// What attribution knows of a process.
#[derive(Clone, Default)]
pub struct Traits {
    /// The process that a user named, of which this is one or a descendant.
    pub target: Option<ProcessId>,
    /// The process that got a row by being busy, of which this is one or a forked copy.
    pub busy: Option<ProcessId>,
}

impl Traits {
    pub fn inherited(&self) -> Self {
        self.clone()
    }

    /// A shell that was busy once must not swallow every program that it starts.
    pub fn after_exec(&mut self) {
        self.busy = None;
    }
}

pub fn is_vcpu(record: &thread_record) -> bool {
    has_flag(record, thread_flag::THREAD_IN_GUEST)
}

/// Whether unrelated programs share this cgroup, so that a busy one deserves a row of its own.
pub fn is_commons(cgroups: &Cgroups, cgroup: Option<Cgroup>) -> bool {
    let path = cgroup.map(|cgroup| cgroups.path(cgroup)).unwrap_or_default();
    Path::new(&path)
        .file_name()
        .and_then(|name| name.to_str())
        .is_none_or(|name| name.starts_with("session-") && name.ends_with(".scope"))
}

pub fn owner(cgroups: &Cgroups, crew: &Crew, process: &Process) -> Owner {
    let cgroup = cgroups.naming(&crew.cgroups);
    let in_commons = || is_commons(cgroups, cgroup);
    match (process.traits.target, process.traits.busy) {
        (Some(target), _) => Owner::Process(target),
        _ if process.is_kernel && in_commons() => Owner::KernelThreads,
        (_, Some(busy)) if in_commons() => Owner::Process(busy),
        _ => Owner::Cgroup(cgroup),
    }
}

/// `boot` keeps keys apart in a recording that spans a reboot.
pub fn identity(boot: &str, owner: Owner, cgroup: String, process: Option<&Process>) -> Identity {
    match owner {
        Owner::Cgroup(found) => {
            let (tree, id) = found.map_or((0, 0), |found| (found.hierarchy_id, found.id));
            Identity { key: format!("{boot}-c{tree}.{id}"), name: cgroup.clone(), cgroup, ..Identity::default() }
        }
        Owner::Process(ProcessId { pid, start_ns }) => Identity {
            key: format!("{boot}-p{pid}.{}", start_ns / 1_000_000),
            name: process.map_or_else(|| pid.to_string(), |process| clean(until_nul(&process.name))),
            kind: Kind::Process,
            cgroup,
            pid: Some(pid),
            ..Identity::default()
        },
        Owner::KernelThreads => {
            Identity { key: format!("{boot}-kernel"), name: "kernel threads".to_owned(), cgroup, ..Identity::default() }
        }
    }
}
