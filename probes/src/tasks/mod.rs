//! The table of threads and processes, and each one's usage in the current slot.

mod process;
mod sleep;
#[cfg(test)]
mod tests;
mod thread;

use std::sync::Arc;

use boxtop_model::settings::{Seccomp, SeccompMode};
use boxtop_model::{Key, Usage};
use rustc_hash::{FxHashMap, FxHashSet};

pub use process::{Crew, CrewId, Process, ProcessId};
pub use thread::has_flag;
use thread::{CPU_NS, Thread, add_gain, state};

use crate::bpf::types::{free_record, record_kind, thread_flag, thread_record, wards_record};
use crate::cgroups::CgroupIds;

/// A tally can arrive a slot after its process has gone.
const SLOTS_KEPT: u64 = 2;
/// Of a process whose threads are in many cgroups, so many crews are weighed to find its main one.
const CREWS_WEIGHED: usize = 16;
/// The kernel frees an exited thread within this time.
const FREEING_NS: u64 = 30_000_000_000;

#[derive(Default)]
pub struct Tasks {
    /// By the address of the kernel's own struct. Large values are boxed, because up to half of a table is empty.
    pub threads: FxHashMap<u64, Box<Thread>>,
    pub processes: FxHashMap<ProcessId, Box<Process>>,
    pub crews: FxHashMap<CrewId, Box<Crew>>,
    /// Crews whose usage, threads or state changed in this slot.
    pub changed: FxHashSet<CrewId>,
    /// Those of them that may now belong in another row.
    pub displaced: FxHashSet<CrewId>,
    /// A process with several threads changed cgroup, and only one of them was reported.
    pub needs_full_scan: bool,
    latest: FxHashMap<u32, ProcessId>,
    /// Threads whose sleep is to be settled.
    stirred: FxHashSet<u64>,
    /// Crews that no thread refers to.
    vacant: FxHashSet<CrewId>,
    /// Processes met before their parents, with the parents' pids.
    orphans: Vec<(ProcessId, u32)>,
    vcpu_crews: usize,
    next_crew: u32,
    slot: u64,
    /// Threads older than this have a past that is not ours to count.
    began_ns: u64,
    settled_ns: u64,
}

impl Tasks {
    pub fn starting(now_ns: u64) -> Self {
        Self { began_ns: now_ns, settled_ns: now_ns, ..Self::default() }
    }

    pub fn process_of(&self, pid: u32) -> Option<ProcessId> {
        self.latest.get(&pid).copied()
    }

    pub fn process_mut(&mut self, pid: u32) -> Option<&mut Process> {
        Some(self.processes.get_mut(self.latest.get(&pid)?)?)
    }

    /// The crew of `pid`'s that a queued thread most likely belongs to.
    pub fn main_crew(&self, pid: u32) -> Option<CrewId> {
        self.largest_crew(self.process_of(pid)?, true)
    }

    /// `None` once the process has ended. Crews of vCPUs come first, or else last.
    pub fn largest_crew(&self, process: ProcessId, of_vcpus: bool) -> Option<CrewId> {
        let manned = self.processes.get(&process)?.manned.iter().take(CREWS_WEIGHED).copied();
        manned.max_by_key(|id| (self.crews[id].is_vcpu == of_vcpus, self.crews[id].threads.len()))
    }

    pub fn is_alive(&self, process: ProcessId) -> bool {
        self.processes.get(&process).is_some_and(|process| !process.manned.is_empty())
    }

    pub fn has_vcpus(&self) -> bool {
        self.vcpu_crews > 0
    }

    pub fn crew_mut(&mut self, id: CrewId) -> &mut Crew {
        self.changed.insert(id);
        self.crews.get_mut(&id).expect("a crew outlives what refers to it")
    }

    pub fn displace(&mut self, crews: impl IntoIterator<Item = CrewId>) {
        for crew in crews {
            self.changed.insert(crew);
            self.displaced.insert(crew);
        }
    }

    fn crew_for(&mut self, process: ProcessId, cgroups: CgroupIds, is_vcpu: bool) -> CrewId {
        let crews = &mut self.processes.entry(process).or_default().crews;
        let index = match crews.binary_search_by_key(&(cgroups, is_vcpu), |id| self.crews[id].place()) {
            Ok(index) => return crews[index],
            Err(index) => index,
        };
        while self.crews.contains_key(&CrewId(self.next_crew)) {
            self.next_crew = self.next_crew.wrapping_add(1);
        }
        let id = CrewId(self.next_crew);
        self.next_crew = self.next_crew.wrapping_add(1);
        crews.insert(index, id);
        self.vcpu_crews += usize::from(is_vcpu);
        let (threads, usage, behind) = Default::default();
        self.crews.insert(
            id,
            Crew { process, cgroups, is_vcpu, threads, usage, behind, references: 0, changed_in_slot: self.slot }
                .into(),
        );
        self.vacant.insert(id);
        id
    }

    /// For a record that says no more of its process than this.
    pub fn crew_of(&mut self, pid: u32, cgroups: CgroupIds) -> CrewId {
        self.crew_for(self.process_of(pid).unwrap_or_default(), cgroups, false)
    }

    fn see_process(&mut self, record: &thread_record) -> ProcessId {
        let id = ProcessId::of(record);
        if !self.processes.contains_key(&id) {
            let parent = self.process_of(record.parent_pid);
            self.orphans.extend(parent.is_none().then_some((id, record.parent_pid)));
            let inherited = parent.and_then(|parent| self.processes.get(&parent));
            let process = Process {
                parent,
                name: record.name,
                is_kernel: has_flag(record, thread_flag::THREAD_KERNEL),
                seccomp: inherited.and_then(|parent| parent.seccomp.clone()).filter(|_| record.bits.seccomp_mode != 0),
                traits: inherited.map(|parent| parent.traits.inherited()).unwrap_or_default(),
                ..Process::default()
            };
            self.processes.insert(id, process.into());
            let latest = self.latest.entry(id.pid).or_insert(id);
            *latest = id.max(*latest);
        }
        let process = self.processes.get_mut(&id).expect("just inserted");
        if record.tid == record.pid {
            process.name = record.name;
        }
        if record.kind == record_kind::RECORD_EXEC.0 || has_flag(record, thread_flag::THREAD_EXECED) {
            process.traits.after_exec();
        }
        let mode = state(record.bits).seccomp;
        let described = process.seccomp.as_ref().is_some_and(|seccomp| seccomp.filters >= record.filters.into());
        if mode != SeccompMode::None && !described {
            process.seccomp = Some(Arc::new(Seccomp { mode, filters: record.filters.into(), ..Seccomp::default() }));
        }
        id
    }

    /// Whether this is the first that is heard of a process that began while we watched.
    pub fn is_newborn(&self, record: &thread_record) -> bool {
        record.process_start_ns >= self.began_ns && !self.processes.contains_key(&ProcessId::of(record))
    }

    /// A scan goes by pid, so once pids have wrapped it meets some children before their parents.
    pub fn link_orphans(&mut self) {
        for (id, parent_pid) in std::mem::take(&mut self.orphans) {
            let parent = self.process_of(parent_pid).filter(|parent| parent.start_ns <= id.start_ns);
            self.processes.entry(id).and_modify(|process| process.parent = parent);
        }
    }

    pub fn see_wards(&mut self, wards: &wards_record) {
        let crew = self.crew_of(wards.guardian, wards.cgroups);
        let usage = &mut self.crew_mut(crew).usage;
        usage.add(Key::Forks, wards.processes);
        add_gain(usage, &wards.accounts, state(wards.bits), wards.bits.allowed_cpus);
    }

    /// Brings a thread up to date, and returns the crew that the record puts it in.
    pub fn see(&mut self, record: &thread_record) -> CrewId {
        let process = self.see_process(record);
        if self.threads.get(&record.task).is_some_and(|thread| thread.start_ns < record.start_ns) {
            self.forget(record.task);
        }
        let known = self.threads.get(&record.task);
        let is_vcpu =
            known.is_some_and(|thread| self.crews[&thread.crew].is_vcpu) || crate::attribution::is_vcpu(record);
        let of_earlier_thread = known.is_some_and(|thread| record.time_ns < thread.start_ns);
        let crew = self.crew_for(process, record.cgroups, is_vcpu);
        if of_earlier_thread {
            return crew;
        }
        if !self.threads.contains_key(&record.task) {
            self.add_thread(record, crew);
        }

        let thread = self.threads.get_mut(&record.task).expect("just inserted");
        let is_news = record.time_ns >= thread.seen_ns;
        let (old_crew, old_state) = (thread.crew, thread.state);
        if is_news {
            (thread.tid, thread.seen_ns, thread.state) = (record.tid, record.time_ns, state(record.bits));
            thread.allowed_cpus = record.bits.allowed_cpus;
        }
        // Up to the moment of a move, its time was the old cgroup's.
        let is_move = record.kind == record_kind::RECORD_MOVE.0;
        let payer = if is_move || !is_news { old_crew } else { crew };
        let usage = &mut self.crews.get_mut(&payer).expect("it has a thread or was just made").usage;
        if thread.credit(record.accounts, usage) || thread.state != old_state {
            self.changed.insert(payer);
            self.stirred.insert(record.task);
        }
        if is_news && crew != old_crew && !thread.exited {
            thread.crew = crew;
            self.leave(record.task, old_crew);
            self.join(record.task, crew);
            self.needs_full_scan |= is_move && !self.crews[&old_crew].threads.is_empty();
        }
        if has_flag(record, thread_flag::THREAD_EXITING) {
            self.end(record.task);
        }
        crew
    }

    fn add_thread(&mut self, record: &thread_record, crew: CrewId) {
        let has_past = record.start_ns < self.began_ns;
        self.threads.insert(record.task, Thread::new(record, crew, has_past).into());
        self.join(record.task, crew);
    }

    fn join(&mut self, task: u64, id: CrewId) {
        let crew = self.crew_mut(id);
        crew.threads.insert(task);
        crew.references += 1;
        if let (1, process) = (crew.threads.len(), crew.process) {
            self.processes.get_mut(&process).expect("it has a crew").manned.push(id);
        }
        self.vacant.remove(&id);
    }

    fn take_out(&mut self, task: u64, id: CrewId) {
        let crew = self.crew_mut(id);
        if let (true, true, process) = (crew.threads.remove(&task), crew.threads.is_empty(), crew.process) {
            self.processes.get_mut(&process).expect("it has a crew").manned.retain(|crew| *crew != id);
        }
    }

    fn leave(&mut self, task: u64, id: CrewId) {
        self.take_out(task, id);
        let crew = self.crew_mut(id);
        crew.references -= 1;
        if crew.references == 0 {
            self.vacant.insert(id);
        }
    }

    fn end(&mut self, task: u64) {
        if let Some(thread) = self.threads.get_mut(&task).filter(|thread| !thread.exited) {
            thread.exited = true;
            let crew = self.crews.get_mut(&thread.crew).expect("it has a thread");
            thread.sleep.end(&mut crew.usage);
            let id = thread.crew;
            self.take_out(task, id);
        }
    }

    fn forget(&mut self, task: u64) {
        self.end(task);
        if let Some(thread) = self.threads.remove(&task) {
            self.leave(task, thread.crew);
        }
    }

    pub fn free(&mut self, record: &free_record) {
        // A scan may already have found another thread at this address.
        if let Some(thread) = self.threads.get_mut(&record.task).filter(|thread| thread.exited) {
            let mut accounts = thread.accounts;
            accounts[CPU_NS] = record.cpu_ns;
            thread.credit(accounts, &mut self.crews.get_mut(&thread.crew).expect("it has a thread").usage);
            self.forget(record.task);
        }
    }

    /// After a full scan that began at `scan_ns`: what it did not find has gone, and its records were lost.
    pub fn forget_unseen(&mut self, scan_ns: u64) {
        // One that exited just now still has its last record to come.
        let unseen = |task: u64, thread: &Thread| {
            (thread.seen_ns < scan_ns.saturating_sub(if thread.exited { FREEING_NS } else { 0 })).then_some(task)
        };
        for task in self.threads.iter().filter_map(|(task, thread)| unseen(*task, thread)).collect::<Vec<_>>() {
            self.forget(task);
        }
    }

    pub fn discard_usage(&mut self) {
        for id in &self.changed {
            let crew = self.crews.get_mut(id).expect("crews are removed only between slots");
            (crew.usage, crew.behind, crew.changed_in_slot) = (Usage::default(), FxHashMap::default(), self.slot);
        }
    }

    /// Ends the slot, and returns the crews that are no more.
    pub fn next_slot(&mut self) -> Vec<CrewId> {
        self.discard_usage();
        self.changed.clear();
        self.displaced.clear();
        self.slot += 1;
        let gone: Vec<_> =
            self.vacant.extract_if(|id| self.crews[id].changed_in_slot + SLOTS_KEPT < self.slot).collect();
        let mut bereft = FxHashSet::default();
        for id in &gone {
            let Crew { process, is_vcpu, .. } = *self.crews.remove(id).expect("it was vacant");
            self.vcpu_crews -= usize::from(is_vcpu);
            bereft.insert(process);
        }
        for process in bereft {
            let crews = &mut self.processes.get_mut(&process).expect("it had a crew").crews;
            crews.retain(|crew| self.crews.contains_key(crew));
            if crews.is_empty() {
                self.processes.remove(&process);
                if self.process_of(process.pid) == Some(process) {
                    self.latest.remove(&process.pid);
                }
            }
        }
        gone
    }
}
