//! Which row and part a crew belongs in.

use std::rc::Rc;
use std::time::Duration;

use boxtop_model::{Key, PartId, Role};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Attribution;
use super::inquiries::Inquiry;
use super::places::Place;
use super::rows::{Members, Owner, Row};
use super::traits::{Sandbox, Technology, Traits};
use crate::cgroups::{CgroupIds, Hierarchy};
use crate::tasks::{Crew, CrewId, Tasks};

/// A process in a shared cgroup gets a row of its own from this share of a core.
const BUSY_SHARE: f64 = 0.02;
/// One row in so many is kept for workloads that are busy, so that idle ones cannot crowd them out.
const ROWS_PER_RESERVED: usize = 8;
/// A workload's cgroups beyond these count as its topmost.
const MOST_PARTS_IN_ROW: usize = 256;

impl Attribution {
    pub(super) fn place_all(
        &mut self,
        tasks: &mut Tasks,
        crews: fn(&Tasks) -> &FxHashSet<CrewId>,
        span: Option<Duration>,
    ) {
        let crews = Vec::from_iter(crews(tasks).iter().copied());
        tasks.displaced.clear();
        for crew in crews {
            self.place(tasks, crew, span);
        }
    }

    pub(super) fn place(&mut self, tasks: &mut Tasks, id: CrewId, span: Option<Duration>) {
        let crew = &tasks.crews[&id];
        let mut place = self.places.of(&self.cgroups, &crew.cgroups);
        let is_busy = span.is_some_and(|span| crew.usage.get(Key::CpuNs) as f64 >= BUSY_SHARE * span.as_nanos() as f64);
        if is_busy {
            tasks.processes.get_mut(&crew.process).expect("it has a crew").traits.busy.get_or_insert(crew.process);
        }
        let (mut owner, mut role) = self.owner(tasks, crew, &place);
        if !self.has_room_for(owner, is_busy) {
            (owner, role, place) = (Owner::Overflow, Role::Main, self.places.of(&self.cgroups, &CgroupIds::default()));
        }
        if self.part_of(id).is_none_or(|part| (self.parts[&part].owner, self.parts[&part].role) != (owner, role)) {
            self.leave(id);
            let is_new_row = !self.rows.contains_key(&owner);
            let part = self.part_for(owner, &place, role, MOST_PARTS_IN_ROW);
            self.parts.get_mut(&part).expect("just made").crews.insert(id);
            self.part_of.insert(id, part);
            if !role.is_outside() {
                self.lodge(owner, crew);
            }
            if let Some(monitors) = place
                .link()
                .filter(|_| is_new_row && !place.is_monitors())
                .and_then(|link| self.early_monitors.remove(&link))
            {
                tasks.displace(self.crews_in(monitors));
            }
        }
        let crew = &tasks.crews[&id];
        if let Some((sandbox, _)) = &tasks.processes[&crew.process].traits.sandbox {
            let is_its = matches!(owner, Owner::Target(_))
                || owner == Owner::Process(sandbox.root)
                || !sandbox.has_row && (sandbox.home == place.home || role == Role::Vcpu);
            if is_its && owner != Owner::Overflow && role != Role::Gofer && !role.is_outside() {
                // It may have earned its row by being busy in the cgroup that it was started from.
                if owner == Owner::Process(sandbox.root) && sandbox.home == place.home {
                    self.rows.get_mut(&owner).expect("it has a part").place = place.clone();
                }
                self.adopt(tasks, owner, sandbox);
            }
        }
    }

    fn has_room_for(&self, owner: Owner, is_busy: bool) -> bool {
        let reserved = if is_busy { 0 } else { self.most_rows.div_ceil(ROWS_PER_RESERVED) };
        matches!(owner, Owner::Target(_) | Owner::KernelThreads)
            || self.rows.len() + reserved < self.most_rows
            || self.rows.contains_key(&owner)
    }

    fn owner(&self, tasks: &Tasks, crew: &Crew, place: &Place) -> (Owner, Role) {
        let process = &tasks.processes[&crew.process];
        let Traits { target, busy, sandbox, serves, .. } = &process.traits;
        let role = match process.traits.role() {
            Some(Role::Vmm) if crew.is_vcpu => Role::Vcpu,
            role => role.unwrap_or_default(),
        };
        let apart = sandbox.as_ref().map(|(sandbox, _)| sandbox).filter(|it| it.has_row && it.home == place.home);
        let service = serves.filter(|it| sandbox.is_none() && it.home == place.home && self.rows.contains_key(&it.row));
        let container = || self.containers.get(&place.link()?).copied();
        if let Some(target) = target {
            (Owner::Target(*target), role)
        } else if let Some(sandbox) = apart {
            (Owner::Process(sandbox.root), role)
        } else if let Some(service) = service {
            (service.row, service.role)
        } else if let Some(container) = place.is_monitors().then(container).flatten() {
            (container, Role::Monitor)
        } else if place.is_commons() && process.is_kernel {
            (Owner::KernelThreads, role)
        } else {
            (busy.filter(|_| place.is_commons()).map_or(Owner::Cgroup(place.home), Owner::Process), role)
        }
    }

    pub(super) fn part_for(&mut self, owner: Owner, place: &Rc<Place>, role: Role, most_parts: usize) -> PartId {
        self.stale.insert(owner);
        let mut new_part = |parts: &mut FxHashMap<_, _>, cgroup: &str, role| {
            let id = PartId(self.next_part);
            self.next_part += 1;
            parts.insert(id, Box::new(Members::new(owner, cgroup.to_owned(), role)));
            id
        };
        let row = self.rows.entry(owner).or_insert_with(|| {
            let mut row = Row::new(&self.places.boot, owner, place.clone());
            row.parts = vec![new_part(&mut self.parts, &row.identity.cgroup, Role::Main)];
            if matches!(owner, Owner::Cgroup(_)) && place.is_boxed() {
                let links = if place.is_monitors() { &mut self.early_monitors } else { &mut self.containers };
                links.extend(place.link().map(|link| (link, owner)));
                self.inquiries.extend((!place.is_monitors()).then(|| (owner, Inquiry::new(!self.begun))));
            }
            row.into()
        });
        let at =
            |path| row.parts.iter().find(|id| self.parts[id].role == role && self.parts[id].cgroup == path).copied();
        let path = if row.parts.len() < most_parts { &*place.path } else { &row.identity.cgroup };
        at(&*place.path).or_else(|| at(path)).unwrap_or_else(|| {
            let id = new_part(&mut self.parts, path, role);
            row.parts.push(id);
            id
        })
    }

    /// Notes the cgroups whose accounts a row may have to share.
    fn lodge(&mut self, owner: Owner, crew: &Crew) {
        let row = self.rows.get_mut(&owner).expect("it has a part");
        for cgroup in [Hierarchy::Unified, Hierarchy::Memory]
            .into_iter()
            .filter_map(|it| self.cgroups.controlling(&crew.cgroups, it))
            .filter(|cgroup| self.cgroups.exists(*cgroup))
        {
            if row.tenancies.insert(cgroup) {
                *self.tenants.entry(cgroup).or_default() += 1;
            }
        }
    }

    /// Makes this the row's sandbox, unless it has a newer or a live one.
    fn adopt(&mut self, tasks: &Tasks, owner: Owner, sandbox: &Rc<Sandbox>) {
        let row = self.rows.get_mut(&owner).expect("it has a part");
        let gives_way = |held: &Rc<Sandbox>| {
            let is_outer = matches!(held.technology, Technology::Namespaces | Technology::Bubblewrap)
                && held.technology != sandbox.technology;
            held.root.start_ns <= sandbox.root.start_ns
                && !Rc::ptr_eq(held, sandbox)
                && (is_outer || !tasks.is_alive(held.root))
        };
        if row.facts.sandbox.as_ref().is_none_or(gives_way) {
            row.facts.sandbox = Some(sandbox.clone());
            row.rename(owner);
            if matches!(sandbox.technology, Technology::Gvisor | Technology::Namespaces)
                && !matches!(owner, Owner::Target(_))
            {
                self.inquiries.insert(owner, Inquiry::new(!self.begun));
            }
        }
    }
}
