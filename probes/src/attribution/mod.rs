//! Sorts crews into parts, and parts into rows.

mod activity;
mod describe;
mod examine;
mod helpers;
mod inquiries;
mod namespaces;
mod placement;
mod places;
mod programs;
mod publish;
mod readings;
mod remainder;
mod rows;
mod sandbox_memory;
mod slot;
mod traffic;
mod traits;

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

pub use activity::is_vcpu;
use boxtop_model::sample::{Roster, Totals};
use boxtop_model::{Host, PartId, Role};
use helpers::Helpers;
use inquiries::Inquiry;
use places::{Link, Places};
use remainder::Remainder;
use rows::{Members, Owner, Row};
use rustc_hash::{FxHashMap, FxHashSet};
pub use traits::Traits;
use traits::{amend, ancestry};

use crate::cgroups::{Cgroup, Cgroups, Files, Throttling};
use crate::naming::Guard;
use crate::tasks::{CrewId, ProcessId, Tasks};

const GLANCE_GAP: Duration = Duration::from_millis(200);
const REMAINDER: PartId = PartId(0);

pub struct Attribution {
    pub cgroups: Cgroups,
    files: Files,
    throttling: Throttling,
    places: Places,
    /// Boxed, because up to half of a table is empty.
    rows: FxHashMap<Owner, Box<Row>>,
    parts: FxHashMap<PartId, Box<Members>>,
    most_rows: usize,
    part_of: FxHashMap<CrewId, PartId>,
    /// The newest container with each id, and the monitors' rows that wait for one.
    containers: HashMap<Link, Owner>,
    early_monitors: HashMap<Link, Owner>,
    /// How many rows have had threads in each pressure or memory cgroup.
    tenants: FxHashMap<Cgroup, u32>,
    /// The row that is credited with each network namespace's traffic.
    networks: FxHashMap<u64, Owner>,
    inquiries: FxHashMap<Owner, Inquiry>,
    helpers: Helpers,
    dockerds: Vec<ProcessId>,
    /// Processes seen running a guest, though not known as VMMs.
    guests: FxHashSet<ProcessId>,
    guard: Guard,
    /// Rows to describe again, though they may not have run.
    stale: FxHashSet<Owner>,
    /// The order in which idle rows are read again.
    rotation: VecDeque<Owner>,
    /// Rows that there was no time to read, or that have had only a first reading.
    unread: FxHashSet<Owner>,
    tidied: Instant,
    next_glance: Instant,
    /// Whether anything has started or moved since the last glance, or is still to be named.
    expects_news: bool,
    remainder: Remainder,
    roster: Roster,
    next_part: u32,
    begun: bool,
}

impl Attribution {
    pub fn new(cgroups: Cgroups, host: &Host, most_rows: usize) -> Self {
        let boot: String = host.boot_id.chars().take(8).collect();
        let remainder = Remainder::new(&boot);
        let (files, throttling, rows, parts, part_of, containers, early_monitors) = Default::default();
        let (tenants, networks, inquiries, helpers, dockerds, guests, guard, stale, rotation) = Default::default();
        let roster = Roster::unit(REMAINDER, remainder.part.clone());
        Self {
            cgroups,
            files,
            throttling,
            places: Places::new(boot),
            rows,
            parts,
            most_rows,
            part_of,
            containers,
            early_monitors,
            tenants,
            networks,
            inquiries,
            helpers,
            dockerds,
            guests,
            guard,
            stale,
            rotation,
            unread: FxHashSet::default(),
            tidied: Instant::now(),
            next_glance: Instant::now(),
            expects_news: false,
            remainder,
            roster,
            next_part: REMAINDER.0 + 1,
            begun: false,
        }
    }

    pub fn part_of(&self, crew: CrewId) -> Option<PartId> {
        self.part_of.get(&crew).copied()
    }

    /// Gives a process and its descendants, those to come included, a row of their own.
    pub fn tag(&mut self, tasks: &mut Tasks, pid: u32) {
        let Some(target) = tasks.process_of(pid) else { return };
        let outer = tasks.processes[&target].traits.target;
        let peers = tasks.processes.iter().filter(|(_, process)| process.traits.target == outer).map(|(id, _)| *id);
        let family: Vec<_> = peers.filter(|id| ancestry(tasks, *id).any(|id| id == target)).collect();
        family.into_iter().for_each(|id| amend(tasks, id, |traits| traits.target = Some(target)));
    }

    /// Gives a cgroup a row even while it is empty.
    pub fn watch(&mut self, path: &str) {
        if let Some(ids) = self.cgroups.ids_at(path) {
            let place = self.places.of(&self.cgroups, &ids);
            let part = self.part_for(Owner::Cgroup(place.home), &place, Role::Main, usize::MAX);
            let members = self.parts.get_mut(&part).expect("just made");
            (members.is_watched, members.ids) = (true, Some(ids));
        }
    }

    /// Takes the first readings of the cgroups' files.
    pub fn begin(&mut self, tasks: &mut Tasks) {
        self.end_slot(tasks, Duration::MAX, true, &mut Totals::default());
        self.begun = true;
    }

    /// Names what has just started, which may be gone with its runtime's files by the end of the slot.
    pub fn glance(&mut self, tasks: &mut Tasks) {
        if Instant::now() >= self.next_glance {
            self.settle(tasks, None);
        }
    }

    pub fn next_glance(&self) -> Option<Instant> {
        self.expects_news.then_some(self.next_glance)
    }

    pub fn expect_news(&mut self) {
        self.expects_news = true;
    }

    /// Places the crews that changed. `span` is the slot's length, at its end.
    fn settle(&mut self, tasks: &mut Tasks, span: Option<Duration>) {
        self.next_glance = Instant::now() + GLANCE_GAP;
        let new: Vec<_> = tasks.changed.iter().filter(|crew| !self.part_of.contains_key(crew)).copied().collect();
        for crew in &new {
            self.cgroups.learn(&tasks.crews[crew].cgroups);
            self.place(tasks, *crew, None);
        }
        let has_news = std::mem::take(&mut self.expects_news) || !new.is_empty();
        if span.is_none() && !has_news && !self.inquiries.values().any(Inquiry::is_urgent) {
            return;
        }
        self.examine(tasks, span.is_some());
        self.place_all(tasks, if span.is_some() { |tasks| &tasks.changed } else { |tasks| &tasks.displaced }, span);
        self.inquire(tasks, span.is_none());
        if span.is_some() {
            self.match_helpers(tasks);
        }
        self.place_all(tasks, |tasks| &tasks.displaced, span);
        self.expects_news = self.inquiries.values().any(Inquiry::is_urgent);
    }

    fn crews_in(&self, owner: Owner) -> impl Iterator<Item = CrewId> {
        let parts = self.rows.get(&owner).into_iter().flat_map(|row| &row.parts).map(|part| &self.parts[part]);
        parts.filter(|members| !members.role.is_outside()).flat_map(|members| &members.crews).copied()
    }

    /// A row's own live processes; one may come more than once.
    fn processes_in(&self, tasks: &Tasks, owner: Owner) -> impl Iterator<Item = ProcessId> {
        self.crews_in(owner)
            .map(|crew| &tasks.crews[&crew])
            .filter(|crew| !crew.threads.is_empty())
            .map(|crew| crew.process)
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
}
