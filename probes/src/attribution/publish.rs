//! Turns the crews' usage into parts' at the end of a slot, and keeps the roster current.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use boxtop_model::naming::label;
use boxtop_model::sample::{Roster, Totals};
use boxtop_model::settings::{Account, Limits};
use boxtop_model::{Key, Part, PartId, Role, Usage};
use rustc_hash::FxHashMap;

use super::activity::recast;
use super::describe::{Description, describe};
use super::readings::Readings;
use super::rows::Owner;
use super::traits::{Technology, is_alive};
use super::{Attribution, REMAINDER};
use crate::clock::thread_cpu_time;
use crate::records::until_nul;
use crate::tallies;
use crate::tasks::Tasks;

/// CPU time for reading files, targets and the busiest rows first: in a slot, and at the start.
const FILES_IN_SLOT: Duration = Duration::from_millis(25);
const FILES_AT_START: Duration = Duration::from_millis(150);
/// Limits, memory and traffic change without a thread running, so each slot reads a few idle rows.
const IDLE_ROWS_IN_SLOT: usize = 4;
const UNREAD_ROWS_IN_SLOT: usize = 8;

type Used = BTreeMap<PartId, Usage>;

impl Attribution {
    pub fn end_slot(
        &mut self,
        tasks: &mut Tasks,
        span: Duration,
        traced_throughout: bool,
        totals: &mut Totals,
    ) -> (Roster, Used) {
        self.settle(tasks, Some(span));
        self.rotate();
        let mut usage = self.gather(tasks, traced_throughout);
        let mut runnable: FxHashMap<_, _> =
            self.stale.drain().filter(|it| self.rows.contains_key(it)).map(|owner| (owner, 0)).collect();
        for (part, used) in &usage {
            *runnable.entry(self.parts[part].owner).or_default() += used.get(Key::CpuNs) + used.get(Key::WaitNs);
        }
        let mut runnable = Vec::from_iter(runnable);
        runnable.sort_by_cached_key(|(owner, ns)| {
            let parts = &self.rows[owner].parts;
            let is_named = matches!(owner, Owner::Target(_)) || parts.iter().any(|id| self.parts[id].is_watched);
            (!is_named, Reverse(*ns), parts[0])
        });

        let allowed = if self.begun { FILES_IN_SLOT } else { FILES_AT_START };
        let began = (Instant::now(), thread_cpu_time());
        let mut is_late = false;
        for (owner, runnable_ns) in runnable {
            self.follow_processes(tasks, owner);

            // CPU time takes a syscall to read, and cannot be ahead of the clock.
            is_late = is_late || began.0.elapsed() > allowed && thread_cpu_time() - began.1 > allowed;
            let readings = if is_late {
                if runnable_ns > 0 {
                    self.lapse(tasks, owner);
                    *totals.dropped.entry("cgroup_reads".to_owned()).or_default() += 1;
                }
                self.unread.insert(owner);
                None
            } else {
                self.unread.remove(&owner);
                Some(self.read(tasks, owner))
            };

            self.publish(owner, tasks, readings, &mut usage);
        }
        self.files.next_slot();

        let in_rows_ns = usage.values().map(|used| used.get(Key::CpuNs)).sum();
        usage.entry(REMAINDER).or_default().add(Key::CpuNs, self.remainder.cpu_ns(totals, in_rows_ns));
        usage.retain(|_, used| !used.is_empty());
        (self.roster.clone(), usage)
    }

    /// Takes the next idle rows in turn, and now and then clears out what was kept about cgroups that have gone.
    fn rotate(&mut self) {
        for _ in 0..IDLE_ROWS_IN_SLOT {
            self.stale.extend(self.rotation.pop_front());
        }
        self.stale.extend(self.unread.iter().take(UNREAD_ROWS_IN_SLOT));
        if self.rotation.is_empty() {
            self.rotation.extend(self.rows.keys());
        }
        if self.tidied.elapsed() > Duration::from_secs(30) {
            self.tidied = Instant::now();
            self.places.forget_removed(&self.cgroups);
            self.throttling.forget_removed(&self.cgroups);
            let (cgroups, tenants) = (&self.cgroups, &mut self.tenants);
            tenants.retain(|cgroup, _| cgroups.is_known(*cgroup));
            self.rows.values_mut().for_each(|row| row.tenancies.retain(|cgroup| cgroups.is_known(*cgroup)));
        }
    }

    fn gather(&self, tasks: &Tasks, traced_throughout: bool) -> Used {
        let mut usage = Used::new();
        for id in &tasks.changed {
            let crew = &tasks.crews[id];
            let used = usage.entry(self.part_of[id]).or_default();
            used.absorb(&crew.usage);
            for (ahead, ns) in &crew.behind {
                self.part_of.get(ahead).inspect(|ahead| used.add(Key::BehindNs(**ahead), *ns));
            }
        }
        for (part, used) in &mut usage {
            let members = &self.parts[part];
            if members.role != Role::Main {
                let has_vcpus = self.rows[&members.owner].parts.iter().any(|id| self.parts[id].role == Role::Vcpu);
                *used = recast(used, members.role, has_vcpus);
            }
            *used = tallies::close_slot(used, traced_throughout);
        }
        usage
    }

    /// Keeps what a row's identity takes from its processes up to date.
    fn follow_processes(&mut self, tasks: &Tasks, owner: Owner) {
        let crews = || self.crews_in(owner).map(|crew| &tasks.crews[&crew]);
        let facts = &self.rows[&owner].facts;
        let cpu_ns = |emulated| {
            crews()
                .filter(|it| tasks.processes[&it.process].traits.is_emulated == emulated)
                .map(|it| it.usage.get(Key::CpuNs) + 1)
                .sum::<u64>()
        };
        let (emulated, native) = (cpu_ns(true), cpu_ns(false));
        let is_idle = emulated + native < 1_000_000 && self.roster.contains_key(&self.rows[&owner].parts[0]);
        let is_emulated = if is_idle { facts.is_emulated } else { emulated > native };

        // A cgroup that goes on to run something else is no longer that sandbox.
        let has_moved_on = facts.sandbox.as_ref().is_some_and(|sandbox| {
            let is_later = |id: crate::tasks::ProcessId| {
                (!sandbox.is_whole || id.start_ns > sandbox.root.start_ns)
                    && tasks.processes[&id].traits.sandbox.is_none()
            };
            !is_alive(tasks, sandbox.root) && self.processes_in(tasks, owner).any(is_later)
        });
        let in_bwrap = facts.sandbox.as_ref().is_some_and(|it| it.technology == Technology::Bubblewrap);
        let named_after = match owner {
            Owner::Target(id) => Some(id),
            _ if in_bwrap => crews()
                .map(|it| it.process)
                .filter(|id| !tasks.processes[id].name.starts_with(b"bwrap\0"))
                .min_by_key(|id| id.start_ns)
                .filter(|_| facts.program.is_none()),
            Owner::Process(id) => Some(id),
            _ => None,
        };
        let program =
            named_after.and_then(|id| tasks.processes.get(&id)).map(|process| label(until_nul(&process.name)));

        let row = self.rows.get_mut(&owner).expect("it is stale or ran");
        let is_news = program.is_some() && program != row.facts.program || is_emulated != row.facts.is_emulated;
        (row.facts.is_emulated, row.facts.program) = (is_emulated, program.or(row.facts.program.take()));
        if has_moved_on {
            (row.facts.sandbox, row.sandbox_memory) = (None, None);
            if !row.place.is_boxed() {
                row.facts = Default::default();
            }
        }
        if is_news || has_moved_on || row.facts.sandbox.is_some() {
            row.rename(owner);
        }
    }

    /// Brings a row's parts up to date in the roster, where they stand while they have threads or usage.
    fn publish(&mut self, owner: Owner, tasks: &Tasks, readings: Option<Readings>, usage: &mut Used) {
        let row = &self.rows[&owner];
        let was_read = readings.is_some();
        let Readings { mut statement, parts: mut limited, network_owner } = readings.unwrap_or_default();
        // The first part carries the throttling of the whole, so that a sum over time is right as parts come and go.
        let throttling = limited.values().try_fold(Usage::default(), |mut most, (_, throttling)| {
            most.merge(throttling.as_ref()?);
            Some(most)
        });
        if let Some(throttling) = throttling.filter(|_| !limited.is_empty()) {
            statement.usage.absorb(&throttling);
            statement.accounts.insert(Account::Throttling);
        }
        let has_threads = |id: &PartId| self.parts[id].crews.iter().any(|crew| !tasks.crews[crew].threads.is_empty());
        let is_alive = row
            .parts
            .iter()
            .any(|id| self.parts[id].is_watched || !self.parts[id].role.is_outside() && has_threads(id));
        let is_charged = statement.accounts.contains(&Account::Memory);

        let mut parts = Vec::new();
        for (index, id) in row.parts.iter().enumerate() {
            let (members, old) = (&self.parts[id], self.roster.get(id));
            let crews: Vec<_> = members.crews.iter().map(|crew| &*tasks.crews[crew]).collect();
            let used = usage.entry(*id).or_default();
            let Description { mut settings, threads, resident_bytes } =
                describe(tasks, &crews, old.map(|old| &*old.settings), used);
            // A sum over a long span keeps ended parts, so each must be seen once with no threads.
            let is_shown =
                members.is_watched || threads > 0 || !used.is_empty() || old.is_some_and(|old| old.threads > 0);
            if threads == 0 && is_shown && !members.is_watched {
                self.stale.insert(owner);
            }
            let (limits, throttling) = limited
                .remove(id)
                .unwrap_or_else(|| (old.map(|old| old.settings.limits.clone()).unwrap_or_default(), None));
            let (allowed_cpus, open_files) = (settings.limits.allowed_cpus, settings.limits.open_files);
            settings.limits = Limits {
                allowed_cpus: allowed_cpus.or(limits.allowed_cpus),
                open_files: open_files.or(limits.open_files),
                ..limits
            };
            if !members.role.is_outside() {
                settings.namespaces = row.namespaces.own.clone();
            }
            if index == 0 {
                used.absorb(&statement.usage);
                settings.accounts = statement.accounts.clone();
                settings.network_owner = network_owner.clone();
                settings.sandbox_memory_bytes = row.sandbox_memory.and_then(|(_, bytes)| bytes);
            } else if let Some(throttling) = throttling {
                used.absorb(&throttling);
                settings.accounts.insert(Account::Throttling);
            }
            let memory_bytes = match statement.memory_bytes {
                Some(charge) if index == 0 => is_alive.then_some(charge),
                Some(_) if !is_charged => None,
                _ if !was_read => old.and_then(|old| old.memory_bytes).filter(|_| is_alive),
                // A gVisor stub's pages are the Sentry's too.
                _ => (threads > 0 && members.role != Role::Stub).then_some(resident_bytes),
            };
            let settings = old
                .map(|old| old.settings.clone())
                .filter(|old| **old == settings)
                .unwrap_or_else(|| Arc::new(settings));
            let (identity, cgroup, role) = (row.identity.clone(), members.cgroup.clone(), members.role);
            parts.push((
                *id,
                is_shown,
                Part { identity, cgroup, role, settings, threads, memory_bytes, resident_bytes },
            ));
        }
        parts[0].1 = parts.iter().any(|(_, is_shown, _)| *is_shown);
        for (id, is_shown, part) in parts {
            if !is_shown {
                self.roster.remove(&id);
                usage.remove(&id);
            } else if self.roster.get(&id).is_none_or(|old| **old != part) {
                self.roster.insert(id, Arc::new(part));
            }
        }
        self.prune(owner);
    }

    /// Drops the parts, and at last the row, that nothing refers to.
    fn prune(&mut self, owner: Owner) {
        let row = self.rows.get_mut(&owner).expect("just published");
        let first = row.parts[0];
        let is_spent = |id: &PartId| self.parts[id].crews.is_empty() && !self.roster.contains_key(id);
        let row_is_spent = row.parts.iter().all(is_spent);
        let spent: Vec<_> = row.parts.extract_if(.., |id| row_is_spent || *id != first && is_spent(id)).collect();
        spent.iter().for_each(|id| drop(self.parts.remove(id)));
        if !row_is_spent {
            return;
        }
        let row = self.rows.remove(&owner).expect("just published");
        self.inquiries.remove(&owner);
        self.unread.remove(&owner);
        for cgroup in &row.tenancies {
            self.tenants.entry(*cgroup).and_modify(|tenants| *tenants -= 1);
        }
        if let Some(link) = row.place.link() {
            for links in [&mut self.containers, &mut self.early_monitors] {
                if links.get(&link) == Some(&owner) {
                    links.remove(&link);
                }
            }
        }
    }
}
