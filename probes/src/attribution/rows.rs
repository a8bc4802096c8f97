//! A row, its parts, and what it is called.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use boxtop_model::naming::records::Record;
use boxtop_model::naming::{label, short_id};
use boxtop_model::settings::Limits;
use boxtop_model::{Identity, Kind, PartId, Role};
use rustc_hash::FxHashSet;

use super::namespaces::Namespaces;
use super::places::Place;
use super::traits::{Sandbox, Technology};
use crate::cgroups::{Accounts, Cgroup, CgroupIds, Life};
use crate::tasks::{CrewId, ProcessId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    Cgroup(Life),
    /// With its descendants, because a user named it.
    Target(ProcessId),
    /// A busy process or a sandbox.
    Process(ProcessId),
    KernelThreads,
    /// All that found no room for a row of their own.
    Overflow,
}

pub struct Row {
    pub identity: Arc<Identity>,
    /// Where its first crew was.
    pub place: Rc<Place>,
    /// The first lasts as long as the row, and carries the accounts of the whole.
    pub parts: Vec<PartId>,
    pub accounts: Accounts,
    pub facts: Facts,
    pub namespaces: Namespaces,
    /// When the sandbox's own memory was read, and what it was.
    pub sandbox_memory: Option<(Instant, Option<u64>)>,
    /// The pressure and memory cgroups that it has had threads in.
    pub tenancies: FxHashSet<Cgroup>,
}

/// What has been found out beyond its cgroup's path.
#[derive(Default)]
pub struct Facts {
    pub sandbox: Option<Rc<Sandbox>>,
    pub is_emulated: bool,
    /// The `comm` of its process, or of the program inside bubblewrap.
    pub program: Option<String>,
    pub id: Option<String>,
    pub record: Option<Box<Record>>,
    pub monitor: Option<ProcessId>,
}

/// The crews of one part.
pub struct Members {
    pub owner: Owner,
    pub cgroup: String,
    pub role: Role,
    pub crews: FxHashSet<CrewId>,
    /// Of its busiest threads.
    pub ids: Option<CgroupIds>,
    /// When they were read, and for which cgroups.
    pub limits: Option<(Instant, CgroupIds, Limits)>,
    /// Named by the user, so shown even while empty.
    pub is_watched: bool,
}

impl Members {
    pub fn new(owner: Owner, cgroup: String, role: Role) -> Self {
        Self { owner, cgroup, role, crews: FxHashSet::default(), ids: None, limits: None, is_watched: false }
    }
}

impl Row {
    pub fn new(boot: &str, owner: Owner, place: Rc<Place>) -> Self {
        let key = match owner {
            Owner::Cgroup(_) => place.identity.key.clone(),
            Owner::Target(id) | Owner::Process(id) => format!("{boot}-p{}.{}", id.pid, id.start_ns / 1_000_000),
            Owner::KernelThreads => format!("{boot}-kernel"),
            Owner::Overflow => format!("{boot}-overflow"),
        };
        let (parts, accounts, facts, namespaces, tenancies) = Default::default();
        let identity = Arc::new(Identity { key, ..Identity::default() });
        let mut row = Self { identity, place, parts, accounts, facts, namespaces, sandbox_memory: None, tenancies };
        row.rename(owner);
        row
    }

    /// Brings its identity up to date with its facts.
    pub fn rename(&mut self, owner: Owner) {
        let (key, cgroup) = (self.identity.key.clone(), self.place.path.clone());
        let read = &*self.place.identity;
        let mut identity = match owner {
            // Its container is not known, or has gone.
            Owner::Cgroup(_) if self.place.is_monitors() => {
                Identity { key, name: format!("monitor of {}", read.name), kind: Kind::Host, id: None, ..read.clone() }
            }
            Owner::Cgroup(_) => Identity { key, ..read.clone() },
            Owner::Target(id) | Owner::Process(id) => {
                let name = self.facts.program.clone().unwrap_or_else(|| id.pid.to_string());
                let group = read.group.clone().filter(|_| owner == Owner::Process(id));
                Identity { key, name, kind: Kind::Process, group, cgroup, pid: Some(id.pid), ..Identity::default() }
            }
            Owner::KernelThreads => Identity { key, name: "kernel threads".to_owned(), cgroup, ..Identity::default() },
            Owner::Overflow => Identity { key, name: "other workloads".to_owned(), cgroup, ..Identity::default() },
        };
        if let Some(sandbox) = &self.facts.sandbox {
            identity.sandbox = sandbox.label();
            if !matches!(owner, Owner::Target(_)) && (sandbox.is_whole || sandbox.has_row) {
                sandbox.describe(&mut identity, &self.facts);
            }
        }
        if self.facts.is_emulated {
            identity.sandbox.get_or_insert_with(|| "qemu-user".to_owned());
        }
        if let (None, Some(id)) = (&identity.id, &self.facts.id) {
            (identity.name, identity.id) = (label(short_id(id)), Some(label(id)));
        }
        self.facts.record.as_ref().inspect(|record| record.apply(&mut identity));
        if identity != *self.identity {
            self.identity = if identity == *read { self.place.identity.clone() } else { Arc::new(identity) };
        }
    }
}

impl Sandbox {
    fn label(&self) -> Option<String> {
        Some(match (self.technology, self.platform.get()) {
            (Technology::Gvisor, Some(platform)) => format!("gvisor-{platform}"),
            (Technology::Gvisor, None) => "gvisor".to_owned(),
            (Technology::Bubblewrap, _) => "bubblewrap".to_owned(),
            (Technology::Vmm(vmm), _) => vmm.to_owned(),
            (Technology::Namespaces, _) => return None,
        })
    }

    fn describe(&self, identity: &mut Identity, facts: &Facts) {
        let (kind, runtime) = match self.technology {
            Technology::Gvisor => (Kind::Sandbox, Some("runsc")),
            Technology::Bubblewrap => (Kind::Sandbox, Some("bubblewrap")),
            Technology::Vmm(vmm) => (Kind::Vm, Some(vmm)),
            Technology::Namespaces => (Kind::Container, None),
        };
        // A unit or a container has its name already; a VM's scope may hold only the start of one.
        let is_nameless = identity.runtime.is_none() && identity.id.is_none();
        let name = match self.technology {
            Technology::Bubblewrap => facts.program.as_ref().map(|program| format!("bwrap/{program}")),
            _ => self.name.clone(),
        };
        if let Some(name) = name.filter(|_| is_nameless || identity.kind == Kind::Vm && self.runtime.is_none()) {
            identity.name = short_id(&name).to_owned();
            if self.technology != Technology::Bubblewrap {
                identity.id.get_or_insert(name);
            }
        }
        identity.kind = kind;
        identity.runtime =
            self.runtime.or(runtime.filter(|_| is_nameless)).map(str::to_owned).or(identity.runtime.take());
    }
}
