//! What files say about a row at the end of a slot: limits, accounts, namespaces and traffic.

use std::time::{Duration, Instant};

use boxtop_model::settings::{Account, Limits};
use boxtop_model::{Key, PartId, Role, Usage};
use rustc_hash::FxHashMap;

use super::rows::Owner;
use super::{Attribution, sandbox_memory};
use crate::cgroups::{CgroupIds, Hierarchy, Life, Owned, Statement, slow_limits};
use crate::clock::monotonic_ns;
use crate::tasks::{Crew, ProcessId, Tasks};

const LIMITS_KEPT: Duration = Duration::from_secs(15);
const SANDBOX_MEMORY_KEPT: Duration = Duration::from_secs(20);
/// For this long a process may still be setting itself up.
const NEW: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Readings {
    /// Of the whole row.
    pub statement: Statement,
    /// Of each own part that has, or just had, threads: its limits, and its throttling if that is known.
    pub parts: FxHashMap<PartId, (Limits, Option<Usage>)>,
    pub network_owner: Option<String>,
}

/// Live threads count first: a runtime's passing helpers are in half-joined cgroups.
fn weight(crew: &Crew) -> (bool, u64) {
    (!crew.threads.is_empty(), crew.usage.get(Key::CpuNs) + crew.usage.get(Key::WaitNs))
}

fn is_new(process: ProcessId) -> bool {
    Duration::from_nanos(monotonic_ns().saturating_sub(process.start_ns)) < NEW
}

impl Attribution {
    /// The own parts that have threads or usage, each with the cgroups of its busiest crew; the busiest last.
    fn active_parts(&mut self, tasks: &Tasks, owner: Owner) -> Vec<(PartId, CgroupIds)> {
        let mut active = Vec::new();
        for id in &self.rows[&owner].parts {
            let members = self.parts.get_mut(id).expect("it is a row's");
            let busiest = members.crews.iter().map(|crew| &*tasks.crews[crew]).max_by_key(|crew| weight(crew));
            let heaviest = busiest.map(weight).unwrap_or_default();
            if heaviest.0 || members.ids.is_none() {
                members.ids = busiest.map(|crew| crew.cgroups);
            }
            let is_active = !members.role.is_outside() && (members.is_watched || heaviest != (false, 0));
            active.extend(members.ids.filter(|_| is_active).map(|ids| (heaviest, *id, ids)));
        }
        active.sort_unstable();
        active.into_iter().map(|(_, id, ids)| (id, ids)).collect()
    }

    pub(super) fn read(&mut self, tasks: &Tasks, owner: Owner) -> Readings {
        let mut readings = Readings::default();
        if owner == Owner::Overflow {
            return readings;
        }
        let active = self.active_parts(tasks, owner);
        if let Some((_, ids)) = active.last() {
            let owned = self.owned(owner, ids);
            let row = self.rows.get_mut(&owner).expect("it has parts");
            readings.statement = row.accounts.read(&self.cgroups, &mut self.files, owned);
            if self.begun && row.accounts.only_began(&readings.statement) {
                self.unread.insert(owner);
            }
        }
        for (id, ids) in active {
            let kept = &mut self.parts.get_mut(&id).expect("it is a row's").limits;
            let exists = self.cgroups.naming(&ids).is_none_or(|cgroup| self.cgroups.exists(cgroup));
            let is_young = self.rows[&owner].namespaces.witness.is_none_or(is_new);
            kept.take_if(|(read_at, read_for, _)| {
                exists && (is_young || read_at.elapsed() > LIMITS_KEPT || *read_for != ids)
            });
            let (.., limits) =
                kept.get_or_insert_with(|| (Instant::now(), ids, slow_limits(&self.cgroups, &mut self.files, &ids)));
            let (quota, throttling) = self.throttling.read(&self.cgroups, &mut self.files, &ids);
            readings.parts.insert(id, (Limits { quota, ..limits.clone() }, throttling));
        }
        self.read_namespaces(tasks, owner, &mut readings);
        self.read_sandbox_memory(tasks, owner);
        readings
    }

    /// There was no time to read a row that ran.
    pub(super) fn lapse(&mut self, tasks: &Tasks, owner: Owner) {
        for (_, ids) in self.active_parts(tasks, owner) {
            self.throttling.lapse(&self.cgroups, &self.files, &ids);
        }
        let row = self.rows.get_mut(&owner).expect("it ran");
        row.accounts.lapse();
        row.namespaces.lapse();
    }

    /// Its own cgroup where that has the controller; else the one that its threads are in, if no other row's are.
    fn owned(&self, owner: Owner, ids: &CgroupIds) -> Owned {
        let own = |controller| {
            let Owner::Cgroup(home) = owner else { return None };
            let held = self.cgroups.controlling(ids, controller).filter(|_| home != Life::ROOT)?;
            let is_alone = self.tenants.get(&held) == Some(&1);
            let mut lineage = self.cgroups.lineage(held).peekable();
            let nearest = lineage.peek().copied().filter(|_| is_alone);
            lineage.find(|cgroup| self.cgroups.life(*cgroup) == home).or(nearest)
        };
        Owned { pressure: own(Hierarchy::Unified), memory: own(Hierarchy::Memory) }
    }

    fn read_namespaces(&mut self, tasks: &Tasks, owner: Owner, readings: &mut Readings) {
        let held = self.rows[&owner].namespaces.witness.filter(|id| tasks.is_alive(*id));
        let crews = self.crews_in(owner).map(|crew| &*tasks.crews[&crew]).filter(|crew| !crew.threads.is_empty());
        // A gofer has a network namespace apart, bubblewrap's first process stays outside, and runc's are entering.
        let stands_for_it = |crew: &&Crew| {
            let process = &tasks.processes[&crew.process];
            let is_outer_bwrap = process.name.starts_with(b"bwrap\0")
                && process.traits.sandbox.as_ref().is_some_and(|(it, _)| it.root == crew.process);
            !process.is_kernel
                && !matches!(process.traits.role(), Some(Role::Gofer | Role::Stub))
                && !is_outer_bwrap
                && !process.name.starts_with(b"runc:[")
        };
        let rank = |crew: &&Crew| {
            (
                weight(crew).1 > 0 && !is_new(crew.process),
                Some(crew.process) == held,
                weight(crew),
                !crew.process.start_ns,
            )
        };
        let witness = crews.filter(stands_for_it).max_by_key(rank).map(|crew| crew.process);
        let namespaces = &mut self.rows.get_mut(&owner).expect("it is being read").namespaces;
        let before = namespaces.network;
        witness.inspect(|witness| namespaces.follow(*witness, is_new(*witness)));
        let network = namespaces.network.filter(|_| witness.is_some());
        if let Some(left) = before.filter(|left| network != Some(*left) && self.networks.get(left) == Some(&owner)) {
            self.networks.remove(&left);
        }
        let Some(network) = network else { return };

        // Traffic goes to one of the rows that share a namespace, so that sums are right.
        let is_pause =
            |owner| self.rows.get(&owner).and_then(|row| row.facts.record.as_ref()).is_some_and(|it| it.is_pause());
        let keeps_it = |holder: &Owner| {
            let namespaces = self.rows.get(holder).map(|row| &row.namespaces).filter(|it| it.network == Some(network));
            namespaces.and_then(|it| it.witness).is_some_and(|id| tasks.is_alive(id))
                && (!is_pause(*holder) || is_pause(owner))
        };
        let holder = self.networks.get(&network).copied().filter(keeps_it).unwrap_or(owner);
        self.stale.extend(self.networks.insert(network, holder).filter(|before| *before != holder));
        readings.network_owner = (holder != owner).then(|| self.rows[&holder].identity.name.clone());
        let namespaces = &mut self.rows.get_mut(&owner).expect("it is being read").namespaces;
        if holder != owner {
            namespaces.lapse();
        } else if let Some(traffic) = namespaces.read_traffic() {
            readings.statement.usage.absorb(&traffic);
            readings.statement.accounts.insert(Account::Network);
        }
    }

    fn read_sandbox_memory(&mut self, tasks: &Tasks, owner: Owner) {
        let row = &self.rows[&owner];
        let Some(sandbox) = &row.facts.sandbox else { return };
        if row.sandbox_memory.is_some_and(|(read_at, _)| read_at.elapsed() < SANDBOX_MEMORY_KEPT)
            && !is_new(sandbox.root)
        {
            return;
        }
        let role = |id: ProcessId| Some((id.pid, tasks.processes[&id].traits.role()?));
        let is_own = |(pid, role): &(u32, Role)| {
            matches!(role, Role::Sentry | Role::Gofer) || (*pid, *role) == (sandbox.root.pid, Role::Vmm)
        };
        let processes: std::collections::BTreeSet<_> =
            self.processes_in(tasks, owner).filter_map(role).filter(is_own).collect();
        if !processes.is_empty() {
            let sizes = self
                .guard
                .map(Vec::from_iter(processes), || |(pid, role): &(u32, Role)| sandbox_memory::of(*pid, *role));
            // Whole MiB, so that the settings seldom change.
            let bytes = sizes
                .into_iter()
                .map(Option::flatten)
                .sum::<Option<u64>>()
                .map(|bytes| (bytes + (1 << 19)) >> 20 << 20);
            self.rows.get_mut(&owner).expect("it is being read").sandbox_memory = Some((Instant::now(), bytes));
        }
    }
}
