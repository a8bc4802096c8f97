//! Ends a slot: turns the crews' usage into parts', and reads as many rows as there is time for.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use boxtop_model::sample::{Roster, Totals};
use boxtop_model::{Key, PartId, Role, Usage};
use rustc_hash::FxHashMap;

use super::activity::recast;
use super::rows::Owner;
use super::{Attribution, REMAINDER};
use crate::clock::thread_cpu_time;
use crate::tallies;
use crate::tasks::Tasks;

/// CPU time for reading files, targets and the busiest rows first: in a slot, and at the start.
const FILES_IN_SLOT: Duration = Duration::from_millis(25);
const FILES_AT_START: Duration = Duration::from_millis(150);
/// Limits, memory and traffic change without a thread running, so each slot reads a few idle rows.
const IDLE_ROWS_IN_SLOT: usize = 4;
const UNREAD_ROWS_IN_SLOT: usize = 8;

pub(super) type Used = BTreeMap<PartId, Usage>;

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
            let owner = self.parts[part].owner;
            *runnable.entry(owner).or_default() += used.get(Key::CpuNs) + used.get(Key::WaitNs);
            // Its traffic may be credited to a row that is idle.
            let holder = self.rows[&owner].namespaces.network.and_then(|network| self.networks.get(&network));
            holder.filter(|holder| self.rows.contains_key(holder)).map(|holder| runnable.entry(*holder).or_default());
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
        self.places.next_slot();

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
}
