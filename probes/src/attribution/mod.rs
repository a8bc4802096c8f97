//! Sorts crews into parts, and parts into rows, at the end of each slot.

mod describe;
mod rows;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use boxtop_model::sample::{Roster, Totals};
use boxtop_model::{Activity, Host, Identity, Key, Part, PartId, Role, Usage};
use rows::Owner;
pub use rows::{Traits, is_vcpu};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::bpf::types::sample_record;
use crate::cgroups::{Accounts, Cgroup, CgroupIds, Cgroups, Hierarchy, Owned, Statement};
use crate::tallies;
use crate::tasks::{CrewId, Tasks};

/// A process in a shared cgroup gets a row of its own from this share of a core.
const BUSY_SHARE: f64 = 0.02;
/// Time for reading cgroup files, busiest rows first: in a slot, and at the start.
const FILES_IN_SLOT: Duration = Duration::from_millis(20);
const FILES_AT_START: Duration = Duration::from_millis(150);

struct Row {
    identity: Arc<Identity>,
    /// The first carries what the cgroup's files say.
    parts: Vec<PartId>,
    ids: CgroupIds,
    accounts: Accounts,
    statement: Statement,
    /// Named by the user, so shown even while empty.
    watched: bool,
}

struct Members {
    owner: Owner,
    cgroup: String,
    role: Role,
    crews: FxHashSet<CrewId>,
}

pub struct Attribution {
    pub cgroups: Cgroups,
    boot: String,
    rows: FxHashMap<Owner, Row>,
    parts: FxHashMap<PartId, Members>,
    part_of: FxHashMap<CrewId, PartId>,
    /// The rows that have threads in each pressure or memory cgroup.
    tenants: FxHashMap<Cgroup, FxHashSet<Owner>>,
    /// Rows to describe again, though they may not have run.
    stale: FxHashSet<Owner>,
    roster: Roster,
    next_part: u32,
    begun: bool,
}

impl Attribution {
    pub fn new(cgroups: Cgroups, host: &Host) -> Self {
        let (rows, parts, part_of, tenants, stale, roster) = Default::default();
        Self {
            cgroups,
            boot: host.boot_id.chars().take(8).collect(),
            rows,
            parts,
            part_of,
            tenants,
            stale,
            roster,
            next_part: 0,
            begun: false,
        }
    }

    pub fn part_of(&self, crew: CrewId) -> Option<PartId> {
        self.part_of.get(&crew).copied()
    }

    /// A sample's activity, as it is in the sandbox or VM that it was taken in.
    pub fn activity(
        &mut self,
        _tasks: &mut Tasks,
        _crew: CrewId,
        _sample: &sample_record,
        activity: Activity,
    ) -> Activity {
        activity
    }

    /// Gives a process and its descendants, those to come included, a row of their own.
    pub fn tag(&mut self, tasks: &mut Tasks, pid: u32) {
        let Some(target) = tasks.process_of(pid) else { return };
        let outer = tasks.processes[&target].traits.target;
        let descends = |id| {
            std::iter::successors(Some(id), |id| tasks.processes.get(id)?.parent).take(1024).any(|id| id == target)
        };
        let family: Vec<_> = tasks
            .processes
            .iter()
            .filter(|(id, process)| process.traits.target == outer && descends(**id))
            .map(|(id, _)| *id)
            .collect();
        for id in family {
            let process = tasks.processes.get_mut(&id).expect("just listed");
            process.traits.target = Some(target);
            tasks.changed.extend(&process.crews);
        }
    }

    /// Gives a cgroup a row even while it is empty.
    pub fn watch(&mut self, path: &str) {
        if let Some(ids) = self.cgroups.ids_at(path) {
            let owner = Owner::Cgroup(self.cgroups.naming(&ids));
            self.part_for(owner, &ids, Role::Main, None);
            self.rows.get_mut(&owner).expect("just made").watched = true;
        }
    }

    /// Takes the first readings of the cgroups' files.
    pub fn begin(&mut self, tasks: &mut Tasks) {
        self.end_slot(tasks, Duration::MAX, true, &mut Totals::default());
        self.begun = true;
    }

    fn part_for(&mut self, owner: Owner, ids: &CgroupIds, role: Role, tasks: Option<&Tasks>) -> PartId {
        let cgroup = self.cgroups.naming(ids).map_or_else(|| "/".to_owned(), |cgroup| self.cgroups.path(cgroup));
        for controller in [Hierarchy::Unified, Hierarchy::Memory] {
            self.cgroups
                .controlling(ids, controller)
                .map(|cgroup| self.tenants.entry(cgroup).or_default().insert(owner));
        }
        self.stale.insert(owner);
        let row = self.rows.entry(owner).or_insert_with(|| {
            let process =
                if let Owner::Process(id) = owner { tasks.and_then(|tasks| tasks.processes.get(&id)) } else { None };
            Row {
                identity: Arc::new(rows::identity(&self.boot, owner, cgroup.clone(), process)),
                parts: Vec::new(),
                ids: *ids,
                accounts: Accounts::new(self.begun && matches!(owner, Owner::Cgroup(_))),
                statement: Statement::default(),
                watched: false,
            }
        });
        if let Some(id) = row.parts.iter().find(|id| self.parts[id].cgroup == cgroup && self.parts[id].role == role) {
            return *id;
        }
        let id = PartId(self.next_part);
        self.next_part += 1;
        row.parts.push(id);
        self.parts.insert(id, Members { owner, cgroup, role, crews: FxHashSet::default() });
        id
    }

    fn leave(&mut self, crew: CrewId) {
        if let Some(members) = self.part_of.remove(&crew).and_then(|part| self.parts.get_mut(&part)) {
            members.crews.remove(&crew);
            self.stale.insert(members.owner);
        }
    }

    pub fn forget(&mut self, crews: &[CrewId]) {
        crews.iter().for_each(|crew| self.leave(*crew));
    }

    fn place(&mut self, tasks: &mut Tasks, id: CrewId, span: Duration) {
        let crew = &tasks.crews[&id];
        self.cgroups.learn(&crew.cgroups);
        let process = tasks.processes.get_mut(&crew.process).expect("it has a crew");
        if crew.usage.get(Key::CpuNs) as f64 >= BUSY_SHARE * span.as_nanos() as f64 {
            process.traits.busy.get_or_insert(crew.process);
        }
        let owner = rows::owner(&self.cgroups, crew, process);
        if self.part_of(id).is_none_or(|part| self.parts[&part].owner != owner) {
            self.leave(id);
            let part =
                self.part_for(owner, &crew.cgroups, if crew.is_vcpu { Role::Vcpu } else { Role::Main }, Some(tasks));
            self.parts.get_mut(&part).expect("just made").crews.insert(id);
            self.part_of.insert(id, part);
        }
    }

    pub fn end_slot(
        &mut self,
        tasks: &mut Tasks,
        span: Duration,
        traced_throughout: bool,
        totals: &mut Totals,
    ) -> (Roster, BTreeMap<PartId, Usage>) {
        let changed: Vec<_> = tasks.changed.iter().copied().collect();
        changed.iter().for_each(|crew| self.place(tasks, *crew, span));

        let mut usage = BTreeMap::<PartId, Usage>::new();
        let mut activity: FxHashMap<Owner, (u64, Option<(u64, CgroupIds)>)> =
            self.stale.drain().map(|owner| (owner, (0, None))).collect();
        for id in changed {
            let (crew, part) = (&tasks.crews[&id], self.part_of[&id]);
            let used = usage.entry(part).or_default();
            used.absorb(&crew.usage);
            for (ahead, ns) in &crew.behind {
                self.part_of.get(ahead).inspect(|ahead| used.add(Key::BehindNs(**ahead), *ns));
            }
            let runnable_ns = crew.usage.get(Key::CpuNs) + crew.usage.get(Key::WaitNs);
            let (total_ns, busiest) = activity.entry(self.parts[&part].owner).or_default();
            *total_ns += runnable_ns;
            *busiest = (*busiest).max(Some((runnable_ns, crew.cgroups)));
        }
        usage = usage.into_iter().map(|(part, used)| (part, tallies::close_slot(&used, traced_throughout))).collect();

        let mut activity: Vec<_> = activity.into_iter().collect();
        activity.sort_by_key(|(_, (total_ns, _))| std::cmp::Reverse(*total_ns));
        let deadline = Instant::now() + if self.begun { FILES_IN_SLOT } else { FILES_AT_START };
        for (owner, (runnable_ns, busiest)) in activity {
            let owned = self.owned(owner);
            let row = self.rows.get_mut(&owner).expect("only removed below");
            row.ids = busiest.map_or(row.ids, |(_, ids)| ids);
            if Instant::now() < deadline {
                row.statement = row.accounts.read(&self.cgroups, &row.ids, owned);
                usage.entry(row.parts[0]).or_default().absorb(&std::mem::take(&mut row.statement.usage));
            } else {
                row.accounts.lapse();
                row.statement.accounts.clear();
                if runnable_ns > 0 {
                    *totals.dropped.entry("cgroup_reads".to_owned()).or_default() += 1;
                }
                self.stale.insert(owner);
            }
            self.publish(owner, tasks, &mut usage);
        }
        usage.retain(|_, used| !used.is_empty());
        (self.roster.clone(), usage)
    }

    fn owned(&self, owner: Owner) -> Owned {
        let ids = &self.rows[&owner].ids;
        let own = |controller| {
            let cgroup = self.cgroups.controlling(ids, controller).filter(|_| matches!(owner, Owner::Cgroup(_)))?;
            let is_alone =
                || self.tenants.get(&cgroup).is_some_and(|tenants| tenants.iter().all(|tenant| *tenant == owner));
            let is_named_by_it = self.cgroups.path(cgroup) == self.rows[&owner].identity.cgroup;
            (self.cgroups.lineage(cgroup).next().is_some() && (is_named_by_it || is_alone())).then_some(cgroup)
        };
        Owned { pressure: own(Hierarchy::Unified), memory: own(Hierarchy::Memory) }
    }

    /// Brings a row's parts up to date in the roster, where they stand while they have threads or usage.
    fn publish(&mut self, owner: Owner, tasks: &Tasks, usage: &mut BTreeMap<PartId, Usage>) {
        let row = &self.rows[&owner];
        let mut is_shown = row.watched;
        let is_alive = row.watched
            || row.parts.iter().flat_map(|id| &self.parts[id].crews).any(|crew| !tasks.crews[crew].threads.is_empty());
        let mut parts = Vec::new();
        for (index, id) in row.parts.iter().enumerate() {
            let members = &self.parts[id];
            let crews: Vec<_> = members.crews.iter().map(|crew| &tasks.crews[crew]).collect();
            let used = usage.entry(*id).or_default();
            let describe::Description { mut settings, threads, resident_bytes } =
                describe::describe(tasks, &crews, used);
            is_shown |= threads > 0 || crews.iter().any(|crew| !crew.usage.is_empty() || !crew.behind.is_empty());
            if threads == 0 {
                // To be taken off the roster in the next slot.
                self.stale.extend((!used.is_empty()).then_some(owner));
            }
            let Statement { limits, accounts, memory_bytes, .. } = &row.statement;
            settings.limits = boxtop_model::settings::Limits {
                allowed_cpus: settings.limits.allowed_cpus,
                open_files: settings.limits.open_files,
                ..limits.clone()
            };
            settings.accounts = accounts.clone();
            let memory_bytes = match memory_bytes {
                // A sum over a long span keeps ended parts, so theirs must end at nothing.
                Some(charge) => (index == 0 && is_alive).then_some(*charge),
                None => (threads > 0).then_some(resident_bytes),
            };
            let settings = self
                .roster
                .get(id)
                .map(|part| part.settings.clone())
                .filter(|old| **old == settings)
                .unwrap_or_else(|| Arc::new(settings));
            parts.push((
                *id,
                Part {
                    identity: row.identity.clone(),
                    cgroup: members.cgroup.clone(),
                    role: members.role,
                    settings,
                    threads,
                    memory_bytes,
                    resident_bytes,
                },
            ));
        }
        for (id, part) in parts {
            if !is_shown {
                self.roster.remove(&id);
                usage.remove(&id);
            } else if self.roster.get(&id).is_none_or(|old| **old != part) {
                self.roster.insert(id, Arc::new(part));
            }
        }
        if !row.watched && row.parts.iter().all(|id| self.parts[id].crews.is_empty()) {
            let row = self.rows.remove(&owner).expect("just read");
            row.parts.iter().for_each(|id| drop(self.parts.remove(id)));
            self.stale.remove(&owner);
            self.tenants.retain(|_, tenants| !(tenants.remove(&owner) && tenants.is_empty()));
        }
    }
}
