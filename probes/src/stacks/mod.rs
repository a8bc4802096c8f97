//! Call stacks with names. The samplers hand addresses to a [`Collector`], and a thread of its own does the reading.

mod access;
mod allowance;
mod binary;
mod demangle;
mod elf;
mod events;
mod go;
mod library;
mod maps;
mod names;
mod perf_map;
mod process;
mod records;
mod ring;
mod sampler;
mod symbolizer;
mod unwind;
mod unwind_table;
mod walk;
mod watch;
mod worker;

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use anyhow::Result;
use boxtop_model::PartId;
use boxtop_model::blocked::{Blocker, Wait};
use boxtop_model::profile::{Event, Stacks, Weight};
use events::{Happening, Observation, Owner, UserStack};
use rustc_hash::{FxHashMap, FxHashSet};
use sampler::Sampler;
pub use unwind::Registers;
use worker::Worker;

use crate::Options;
pub use crate::options::LiveProfile;

/// Distinct always-on stacks in one sample.
const MAX_STACKS: usize = 4096;
/// How long [`Collector::take`] waits for names. What comes later goes into the next sample.
const PATIENCE: Duration = Duration::from_millis(30);
const LIVE_PATIENCE: Duration = Duration::from_secs(1);

/// The kernel function at an address.
pub type KernelNames = Arc<dyn Fn(u64) -> Option<String> + Send + Sync>;

/// A thread, as the timer, a scan or a hook found it.
#[derive(Clone, Copy, Debug)]
pub struct Thread {
    /// What [`Collector::take`] will ask the part of.
    pub crew: u32,
    pub pid: u32,
    pub tid: u32,
    pub name: [u8; 16],
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Forked { parent: u32 },
    Execed,
    Moved,
    Exited,
}

pub struct Collector {
    worker: Worker,
    batch: Vec<Happening>,
    live: Option<Live>,
}

struct Live {
    profile: LiveProfile,
    /// `None` for sleep, which the scans sample.
    sampler: Option<Sampler>,
    has_begun: bool,
    /// By process.
    crews: FxHashMap<u32, u32>,
    ignored: FxHashSet<u32>,
}

impl Collector {
    pub fn start(options: &Options, kernel_names: KernelNames) -> Result<Self> {
        let worker = Worker::start(options.profile.is_some(), kernel_names)?;
        let live = |profile: LiveProfile| {
            let open = || Sampler::open(profile.event, profile.hz, worker.queue.clone());
            let sampler = (profile.event != Event::OffCpu).then(open).transpose()?;
            anyhow::Ok(Live {
                profile,
                sampler,
                has_begun: false,
                crews: FxHashMap::default(),
                ignored: FxHashSet::default(),
            })
        };
        Ok(Self { live: options.profile.clone().map(live).transpose()?, worker, batch: Vec::new() })
    }

    /// Whether [`Self::off_cpu`] should be told of every sleeping thread, with its kernel stack.
    pub fn wants_idle_threads(&self) -> bool {
        self.live.as_ref().is_some_and(|live| live.sampler.is_none())
    }

    /// Addresses come innermost first. Those of `user` are the chain of frame pointers.
    pub fn on_cpu(&mut self, thread: Thread, weight_ns: u64, kernel: &[u64], user: &[u64]) {
        match &mut self.live {
            Some(live) => live.meet(thread),
            None => self.observe(thread, Event::Cpu, weight_ns, kernel, UserStack::Addresses(user.to_vec())),
        }
    }

    /// `registers` is `None` for a kernel thread.
    pub fn off_cpu(
        &mut self,
        thread: Thread,
        weight_ns: u64,
        kernel: &[u64],
        registers: Option<Registers>,
        blocker: Blocker,
    ) {
        if let Some(live) = &mut self.live {
            live.meet(thread);
            if live.sampler.is_some() || !live.has_begun || live.ignored.contains(&thread.pid) {
                return;
            }
        }
        let user = match (registers, self.live.is_some(), blocker.wait) {
            (Some(registers), true, _) => UserStack::Asleep(registers.into()),
            (Some(_), false, Wait::Idle) => UserStack::Idle(blocker.syscall),
            (None, false, Wait::Idle) => return,
            (registers, ..) => UserStack::Addresses(registers.iter().map(Registers::ip).collect()),
        };
        self.observe(thread, Event::OffCpu, weight_ns, kernel, user);
        // The stack must be read before the thread wakes.
        if self.live.is_some() {
            self.flush();
        }
    }

    fn observe(&mut self, thread: Thread, event: Event, weight_ns: u64, kernel: &[u64], user: UserStack) {
        let Thread { crew, pid, tid, name } = thread;
        let (owner, weight, kernel) = (Owner::Crew(crew), Weight::one(weight_ns), kernel.to_vec());
        let name = if pid == tid { name } else { Default::default() };
        self.batch.push(Happening::Seen(Observation { owner, pid, tid, name, event, weight, kernel, user }));
    }

    pub fn changed(&mut self, thread: Thread, change: Change) {
        if let Some(live) = &mut self.live {
            live.meet(thread);
            // The sampler reports the rest itself, in order with its samples.
            if live.sampler.is_some() {
                return;
            }
        }
        let pid = thread.pid;
        self.batch.push(match change {
            Change::Execed => Happening::Execed { pid },
            Change::Forked { parent } if thread.tid == pid => Happening::Forked { parent, child: pid },
            Change::Exited if thread.tid == pid => Happening::Exited { pid },
            _ => return,
        });
    }

    /// Passes on what it was told.
    pub fn flush(&mut self) {
        if !self.batch.is_empty() {
            self.worker.queue.push(self.batch.drain(..));
        }
    }

    /// The stacks since the last call. A live profile begins with the first.
    pub fn take(&mut self, part_of: impl Fn(u32) -> Option<PartId>, dropped: &mut BTreeMap<String, u64>) -> Stacks {
        self.flush();
        if let Some(sampler) = self.live.as_ref().and_then(|live| live.sampler.as_ref()) {
            sampler.lock().drain();
        }
        let results = self.worker.results(if self.live.is_some() { LIVE_PATIENCE } else { PATIENCE });
        let (mut stacks, mut ownerless) = (Stacks::default(), 0);
        for ((owner, event, stack), weight) in results.stacks {
            let crew = match owner {
                Owner::Crew(crew) => Some(crew),
                Owner::Process(pid) => self.live.as_ref().and_then(|live| live.crews.get(&pid).copied()),
            };
            match crew.and_then(&part_of) {
                Some(part) => stacks.add(part, event, stack, weight),
                None => ownerless += weight.samples,
            }
        }
        let drops =
            [("stacks", results.lost), ("stacks_over_budget", results.skipped), ("stacks_of_no_workload", ownerless)];
        for (reason, count) in drops.into_iter().filter(|(_, count)| *count > 0) {
            *dropped.entry(reason.to_owned()).or_default() += count;
        }
        match &mut self.live {
            Some(live) => live.end_interval(part_of),
            None => stacks.shrink(MAX_STACKS),
        }
        stacks
    }
}

impl Live {
    fn meet(&mut self, thread: Thread) {
        // It has moved, or its number has gone to another process.
        if self.crews.insert(thread.pid, thread.crew) != Some(thread.crew)
            && self.ignored.remove(&thread.pid)
            && let Some(sampler) = &self.sampler
        {
            sampler.lock().ignored.remove(&thread.pid);
        }
    }

    fn end_interval(&mut self, part_of: impl Fn(u32) -> Option<PartId>) {
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let parts = self.profile.ignored.lock().unwrap_or_else(PoisonError::into_inner);
        self.ignored.clear();
        self.crews.retain(|pid, crew| {
            let part = part_of(*crew);
            self.ignored.extend(part.filter(|part| parts.contains(part)).map(|_| *pid));
            is_first || part.is_some()
        });
        if let Some(sampler) = &self.sampler {
            let mut rings = sampler.lock();
            rings.ignored.clone_from(&self.ignored);
            if is_first {
                rings.enable();
            }
        }
    }
}
