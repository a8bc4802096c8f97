//! What attribution knows of a process, and what its children inherit.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use boxtop_model::Role;

use super::rows::Owner;
use crate::cgroups::Life;
use crate::tasks::{ProcessId, Tasks};

const DEEPEST_ANCESTRY: usize = 1024;

#[derive(Clone, Default)]
pub struct Traits {
    /// The process that a user named, of which this is one or a descendant.
    pub(super) target: Option<ProcessId>,
    /// The process that got a row by being busy, of which this is one or a forked copy.
    pub(super) busy: Option<ProcessId>,
    pub(super) sandbox: Option<(Rc<Sandbox>, Role)>,
    pub(super) serves: Option<Service>,
    /// It runs under qemu-user.
    pub(super) is_emulated: bool,
    /// Where it was when its present program was looked at.
    pub(super) examined_in: Option<Life>,
}

/// Work for another row. It ends where the process or its child moves to another cgroup.
#[derive(Clone, Copy)]
pub struct Service {
    pub row: Owner,
    pub role: Role,
    pub home: Life,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Technology {
    Gvisor,
    Bubblewrap,
    Vmm(&'static str),
    /// A container that its cgroup's path does not give away.
    Namespaces,
}

pub struct Sandbox {
    pub technology: Technology,
    pub root: ProcessId,
    pub home: Life,
    /// Its cgroup holds nothing else.
    pub is_whole: bool,
    /// It shares a cgroup that is no container's, and so is a row by itself.
    pub has_row: bool,
    pub name: Option<String>,
    pub runtime: Option<&'static str>,
    pub platform: OnceCell<&'static str>,
    /// Where gVisor's own code lies in each stub.
    pub stub_code: OnceCell<Range<u64>>,
}

impl Traits {
    pub fn inherited(&self) -> Self {
        Self { sandbox: self.childs_sandbox(), examined_in: None, ..self.clone() }
    }

    /// A shell that was busy once must not swallow every program that it starts.
    pub fn after_exec(&mut self) {
        (self.busy, self.examined_in) = (None, None);
    }

    pub(super) fn childs_sandbox(&self) -> Option<(Rc<Sandbox>, Role)> {
        self.sandbox.clone().map(|(sandbox, role)| (sandbox, if role == Role::Sentry { Role::Stub } else { role }))
    }

    pub(super) fn role(&self) -> Option<Role> {
        self.sandbox.as_ref().map(|(_, role)| *role)
    }
}

/// It, its parent, and so on, as far as they are known.
pub fn ancestry(tasks: &Tasks, id: ProcessId) -> impl Iterator<Item = ProcessId> {
    std::iter::successors(Some(id), |id| tasks.processes.get(id)?.parent).take(DEEPEST_ANCESTRY)
}

/// Changes a process's traits, and has its crews placed again.
pub fn amend(tasks: &mut Tasks, id: ProcessId, change: impl FnOnce(&mut Traits)) {
    if let Some(process) = tasks.processes.get_mut(&id) {
        change(&mut process.traits);
        let crews = process.crews.clone();
        tasks.displace(crews);
    }
}
