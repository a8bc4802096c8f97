//! Looks once at each program that runs, to find sandboxes, VMs, helpers and containers with no telling cgroup.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use boxtop_model::naming::label;
use boxtop_model::naming::program::Program;
use boxtop_model::{Kind, Role};
use rustc_hash::FxHashSet;

use super::Attribution;
use super::places::Place;
use super::rows::Owner;
use super::traits::{Sandbox, Technology, amend, ancestry};
use crate::procfs;
use crate::records::until_nul;
use crate::tasks::{ProcessId, Tasks};

/// As `comm` gives them.
const RUNTIMES: [&str; 5] = ["runc", "crun", "youki", "conmon", "containerd-shim"];

#[derive(Clone, Copy)]
enum Job {
    Program { may_be_init: bool },
    Stub,
}

enum Finding {
    Nothing,
    Program(Program),
    KataVmm(&'static str),
    ContainerInit,
    StubCode(Range<u64>),
}

fn examine(pid: u32, job: Job) -> Finding {
    let Job::Program { may_be_init } = job else {
        return procfs::anonymous_code(pid).map_or(Finding::Nothing, Finding::StubCode);
    };
    let under_kata =
        || matches!(procfs::parent(pid).and_then(procfs::program), Some(Program::Shim { is_kata: true, .. }));
    match procfs::program(pid) {
        Some(Program::Vmm { vmm, .. }) if under_kata() => Finding::KataVmm(vmm),
        Some(program @ (Program::Sentry { .. } | Program::Gofer | Program::Bubblewrap)) => Finding::Program(program),
        _ if may_be_init && procfs::is_namespaces_first(pid) => Finding::ContainerInit,
        program => program.map_or(Finding::Nothing, Finding::Program),
    }
}

fn comm(tasks: &Tasks, id: ProcessId) -> &str {
    tasks.processes.get(&id).and_then(|process| str::from_utf8(until_nul(&process.name)).ok()).unwrap_or_default()
}

fn is_gvisors(comm: &str) -> bool {
    comm == "exe" || comm.starts_with("runsc") || comm.starts_with("gvisor")
}

impl Attribution {
    /// Of its live threads, vCPUs apart.
    pub(super) fn place_of(&mut self, tasks: &Tasks, id: ProcessId) -> Option<Rc<Place>> {
        Some(self.places.of(&self.cgroups, &tasks.crews[&tasks.largest_crew(id, false)?].cgroups))
    }

    /// Between the ends of slots, only processes whose names give a reason are looked at.
    fn job(&mut self, tasks: &Tasks, id: ProcessId, is_thorough: bool) -> Option<(Rc<Place>, Job)> {
        let process = tasks.processes.get(&id).filter(|process| !process.is_kernel && id.pid != 0)?;
        if let Some((sandbox, Role::Stub)) = &process.traits.sandbox {
            return Some((self.place_of(tasks, id).filter(|_| sandbox.stub_code.get().is_none())?, Job::Stub));
        }
        let is_runtimes = process.parent.is_some_and(|parent| RUNTIMES.contains(&comm(tasks, parent)));
        if !is_thorough && !is_runtimes && !Program::is_suggested_by(comm(tasks, id)) {
            return None;
        }
        let place = self.place_of(tasks, id).filter(|place| process.traits.examined_in != Some(place.home))?;
        // A unit's own first process may have a pid namespace too.
        let is_free = place.identity.unit.is_none() || place.life != place.home;
        let entered =
            process.parent.and_then(|parent| self.place_of(tasks, parent)).is_none_or(|above| above.life != place.life);
        let may_be_init = !place.is_boxed() && process.traits.role().is_none() && (is_runtimes || is_free && entered);
        Some((place, Job::Program { may_be_init }))
    }

    pub(super) fn examine(&mut self, tasks: &mut Tasks, is_thorough: bool) {
        let changed: FxHashSet<_> = tasks.changed.iter().map(|crew| tasks.crews[crew].process).collect();
        let mut jobs: Vec<_> =
            changed.into_iter().filter_map(|id| Some((id, self.job(tasks, id, is_thorough)?))).collect();
        // Parents first.
        jobs.sort_by_key(|(id, _)| (id.start_ns, id.pid));
        let work = jobs.iter().map(|(id, (_, job))| (id.pid, *job)).collect();
        let findings = self.guard.map(work, || |(pid, job): &(u32, Job)| examine(*pid, *job));
        let mut found_sandbox = false;
        for ((id, (place, _)), finding) in jobs.into_iter().zip(findings) {
            found_sandbox |= self.note(tasks, id, &place, finding.unwrap_or(Finding::Nothing));
        }
        for id in std::mem::take(&mut self.guests) {
            let is_known =
                tasks.processes.get(&id).is_none_or(|it| matches!(it.traits.role(), Some(Role::Vmm | Role::Sentry)));
            if let Some(place) = self.place_of(tasks, id).filter(|_| !is_known) {
                self.found(tasks, id, &place, Technology::Vmm("kvm"), |_| {});
            }
        }
        if found_sandbox {
            pass_down(tasks);
            // Stubs have only now become known.
            self.examine(tasks, false);
        }
    }

    /// True if it is the root of a new sandbox.
    fn note(&mut self, tasks: &mut Tasks, id: ProcessId, place: &Place, finding: Finding) -> bool {
        let traits = &mut tasks.processes.get_mut(&id).expect("it had a job").traits;
        traits.examined_in = Some(place.home);
        traits.is_emulated = matches!(finding, Finding::Program(Program::QemuUser));
        let is_inside = |tasks: &Tasks, wanted: fn(Technology) -> bool| {
            let mut sandboxes = ancestry(tasks, id).filter_map(|id| tasks.processes.get(&id)?.traits.sandbox.as_ref());
            sandboxes.any(|(sandbox, _)| sandbox.home == place.home && wanted(sandbox.technology))
        };
        let in_vmm = |technology| matches!(technology, Technology::Vmm(_));
        match finding {
            Finding::Program(Program::Sentry { id: name, platform })
                if !is_inside(tasks, |it| it == Technology::Gvisor) =>
            {
                let platform =
                    ["ptrace", "systrap", "kvm", "slimvm"].into_iter().find(|known| platform.as_deref() == Some(known));
                self.found(tasks, id, place, Technology::Gvisor, |sandbox| {
                    sandbox.name = name.map(label);
                    sandbox.platform = platform.map(OnceCell::from).unwrap_or_default();
                })
            }
            Finding::Program(Program::Gofer) => {
                let sandbox = Rc::new(Sandbox::new(Technology::Gvisor, id, place));
                amend(tasks, id, |traits| {
                    traits.sandbox =
                        traits.sandbox.take().filter(|(_, role)| *role == Role::Gofer).or(Some((sandbox, Role::Gofer)))
                });
                false
            }
            Finding::Program(Program::Vmm { vmm, name }) if !is_inside(tasks, in_vmm) => {
                self.found(tasks, id, place, Technology::Vmm(vmm), |sandbox| sandbox.name = name.map(label))
            }
            Finding::KataVmm(vmm) if !is_inside(tasks, in_vmm) => {
                self.found(tasks, id, place, Technology::Vmm(vmm), |sandbox| sandbox.runtime = Some("kata"))
            }
            Finding::Program(Program::Bubblewrap) if !is_inside(tasks, |_| true) => {
                // Programs in containers start it for a moment's work, which is the container's.
                let is_passing = place.is_boxed() && !self.is_whole_of(tasks, place, id, Technology::Bubblewrap);
                !is_passing && self.found(tasks, id, place, Technology::Bubblewrap, |_| {})
            }
            Finding::ContainerInit if !is_inside(tasks, |_| true) => {
                self.found(tasks, id, place, Technology::Namespaces, |_| {})
            }
            Finding::StubCode(code) => {
                if let Some((sandbox, _)) = &tasks.processes[&id].traits.sandbox {
                    // systrap's holds a signal handler; ptrace's is a few instructions.
                    let is_small = code.end - code.start <= rustix::param::page_size() as u64;
                    sandbox.platform.get_or_init(|| if is_small { "ptrace" } else { "systrap" });
                    sandbox.stub_code.get_or_init(|| code);
                    amend(tasks, id, |_| {});
                }
                false
            }
            Finding::Program(Program::NetworkHelper(served)) => {
                self.helpers.wait(id, served);
                false
            }
            // Anyone can run a program of that name, so only the host's root is believed.
            Finding::Program(Program::Dockerd { .. }) if !place.is_boxed() && procfs::is_roots(id.pid) => {
                self.dockerds.retain(|dockerd| *dockerd != id && tasks.is_alive(*dockerd));
                self.dockerds.push(id);
                false
            }
            _ => false,
        }
    }

    fn found(
        &mut self,
        tasks: &mut Tasks,
        id: ProcessId,
        place: &Place,
        technology: Technology,
        more: impl FnOnce(&mut Sandbox),
    ) -> bool {
        let mut sandbox = Sandbox::new(technology, id, place);
        more(&mut sandbox);
        sandbox.is_whole = sandbox.runtime.is_some() || self.is_whole_of(tasks, place, id, technology);
        sandbox.has_row = !sandbox.is_whole && !place.is_boxed();
        let sandbox = Rc::new(sandbox);
        if technology == Technology::Gvisor && sandbox.has_row {
            // The gofer is started just before its Sentry, by the same parent.
            let parent = tasks.processes[&id].parent;
            let gofers =
                tasks.processes.iter().filter(|(_, it)| it.parent == parent && it.traits.role() == Some(Role::Gofer));
            if let Some(gofer) =
                gofers.map(|(gofer, _)| *gofer).filter(|it| it.start_ns <= id.start_ns).max_by_key(|it| it.start_ns)
            {
                amend(tasks, gofer, |traits| traits.sandbox = Some((sandbox.clone(), Role::Gofer)));
            }
        }
        let role = match technology {
            Technology::Gvisor => Role::Sentry,
            Technology::Vmm(_) => Role::Vmm,
            _ => Role::Main,
        };
        amend(tasks, id, |traits| traits.sandbox = Some((sandbox, role)));
        true
    }

    /// Whether the workload in this cgroup is this sandbox, and does not merely run one.
    fn is_whole_of(&mut self, tasks: &Tasks, place: &Place, root: ProcessId, technology: Technology) -> bool {
        let kind = place.identity.kind;
        if place.is_commons() {
            return false;
        }
        let parent = tasks.processes[&root].parent.and_then(|parent| self.place_of(tasks, parent));
        let is_launched = technology == Technology::Gvisor
            && place.is_boxed()
            && parent.is_none_or(|parent| parent.home != place.home);
        if is_launched || kind == Kind::Vm || kind == Kind::Sandbox && technology == Technology::Bubblewrap {
            return true;
        }
        self.processes_in(tasks, Owner::Cgroup(place.home)).all(|other| {
            ancestry(tasks, other).any(|id| id == root)
                || technology == Technology::Gvisor && is_gvisors(comm(tasks, other))
                || comm(tasks, other).starts_with("runc")
        })
    }
}

impl Sandbox {
    fn new(technology: Technology, root: ProcessId, place: &Place) -> Self {
        let (name, runtime, platform, stub_code) = Default::default();
        Self { technology, root, home: place.home, is_whole: false, has_row: false, name, runtime, platform, stub_code }
    }
}

/// Gives processes that were forked before their sandbox was found what they would have inherited.
fn pass_down(tasks: &mut Tasks) {
    let mut oldest_first: Vec<_> = tasks.processes.iter().filter_map(|(id, it)| Some((*id, it.parent?))).collect();
    oldest_first.sort_unstable_by_key(|(id, _)| (id.start_ns, id.pid));
    let root_of = |tasks: &Tasks, id| Some(tasks.processes.get(&id)?.traits.sandbox.as_ref()?.0.root);
    for (id, parent) in oldest_first {
        let (own, parents) = (root_of(tasks, id), root_of(tasks, parent));
        let stands_alone = own == Some(id) || tasks.processes[&id].traits.role() == Some(Role::Gofer);
        if parents.is_some() && own != parents && !stands_alone {
            let sandbox = tasks.processes[&parent].traits.childs_sandbox();
            amend(tasks, id, |traits| traits.sandbox = sandbox);
        }
    }
}
