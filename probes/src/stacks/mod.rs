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
use boxtop_model::profile::{Event, Stacks, Weight};
use events::{Happening, Observation, Owner, UserStack};
use rustc_hash::FxHashMap;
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

/// A thread, as the timer or a scan found it.
#[derive(Clone, Copy, Debug)]
pub struct Seen<'a> {
    pub part: PartId,
    pub pid: u32,
    pub tid: u32,
    pub name: [u8; 16],
    pub weight_ns: u64,
    /// Innermost first.
    pub kernel: &'a [u64],
}

pub struct Collector {
    worker: Worker,
    batch: Vec<Happening>,
    live: Option<LiveProfile>,
    sampler: Option<Sampler>,
    is_sampling: bool,
    /// The parts of the processes that ended in this interval and in the last.
    exited: [FxHashMap<u32, PartId>; 2],
}

impl Collector {
    pub fn start(options: &Options, kernel_names: KernelNames) -> Result<Self> {
        let live = options.profile.clone();
        let worker = Worker::start(live.is_some(), kernel_names)?;
        let on_cpu = live.as_ref().filter(|live| live.event != Event::OffCpu);
        let sampler = on_cpu.map(|live| Sampler::open(live.event, live.hz, worker.queue.clone())).transpose()?;
        Ok(Self { worker, batch: Vec::new(), live, sampler, is_sampling: false, exited: Default::default() })
    }

    /// Whether [`Self::off_cpu`] should be told of every sleeping thread, with its kernel stack.
    pub fn wants_idle_threads(&self) -> bool {
        self.live.as_ref().is_some_and(|live| live.event == Event::OffCpu)
    }

    /// `user` is the chain of frame pointers, innermost first.
    pub fn on_cpu(&mut self, seen: Seen, user: &[u64]) {
        if self.live.is_none() {
            self.observe(seen, Event::Cpu, UserStack::Addresses(user.to_vec()));
        }
    }

    /// The instruction pointer is zero for a kernel thread.
    pub fn off_cpu(&mut self, seen: Seen, registers: Registers) {
        if self.live.is_some() && (!self.wants_idle_threads() || self.is_ignored(seen.part)) {
            return;
        }
        let user = match registers.ip() {
            0 => UserStack::Addresses(Vec::new()),
            _ if self.live.is_some() => UserStack::Asleep(registers.into()),
            ip => UserStack::Addresses(vec![ip]),
        };
        self.observe(seen, Event::OffCpu, user);
    }

    fn observe(&mut self, Seen { part, pid, tid, name, weight_ns, kernel }: Seen, event: Event, user: UserStack) {
        let (owner, weight, kernel) = (Owner::Part(part), Weight::one(weight_ns), kernel.to_vec());
        self.batch.push(Happening::Seen(Observation { owner, pid, tid, name, event, weight, kernel, user }));
    }

    fn is_ignored(&self, part: PartId) -> bool {
        self.live
            .as_ref()
            .is_some_and(|live| live.ignored.lock().unwrap_or_else(PoisonError::into_inner).contains(&part))
    }

    pub fn forked(&mut self, parent: u32, child: u32) {
        self.note(Happening::Forked { parent, child });
    }

    pub fn execed(&mut self, pid: u32) {
        self.note(Happening::Execed { pid });
    }

    pub fn exited(&mut self, pid: u32, part: PartId) {
        self.note(Happening::Exited { pid });
        if self.sampler.is_some() {
            self.exited[0].insert(pid, part);
        }
    }

    /// A live profile's sampler reports these itself, in order with its samples.
    fn note(&mut self, happening: Happening) {
        if self.sampler.is_none() {
            self.batch.push(happening);
        }
    }

    /// Passes on what it was told. The first call starts a live profile's sampler.
    pub fn flush(&mut self) {
        if let Some(sampler) = &self.sampler
            && !std::mem::replace(&mut self.is_sampling, true)
        {
            sampler.lock().enable();
        }
        if !self.batch.is_empty() {
            self.worker.queue.push(self.batch.drain(..));
        }
    }

    /// The stacks since the last call. `part_of` is given a process and one of its threads.
    pub fn take(
        &mut self,
        part_of: impl Fn(u32, u32) -> Option<PartId>,
        dropped: &mut BTreeMap<String, u64>,
    ) -> Stacks {
        self.flush();
        if let Some(sampler) = &self.sampler {
            sampler.lock().drain();
        }
        let results = self.worker.results(if self.live.is_some() { LIVE_PATIENCE } else { PATIENCE });
        let (mut stacks, mut ignored, mut ownerless) = (Stacks::default(), Vec::new(), 0);
        for ((owner, event, stack), weight) in results.stacks {
            let part = match owner {
                Owner::Part(part) => Some(part),
                Owner::Thread { pid, tid } => {
                    let part =
                        part_of(pid, tid).or_else(|| self.exited.iter().find_map(|parts| parts.get(&pid).copied()));
                    ignored.extend(part.filter(|part| self.is_ignored(*part)).map(|_| (tid, pid)));
                    part
                }
            };
            match part {
                Some(part) => stacks.add(part, event, stack, weight),
                None => ownerless += weight.samples,
            }
        }
        if let Some(sampler) = &self.sampler {
            let mut rings = sampler.lock();
            rings.ignored.extend(ignored);
            rings.ignored.retain(|tid, pid| part_of(*pid, *tid).is_some_and(|part| self.is_ignored(part)));
        }
        self.exited = [FxHashMap::default(), std::mem::take(&mut self.exited[0])];
        let drops =
            [("stacks", results.lost), ("stacks_over_budget", results.skipped), ("stacks_of_no_workload", ownerless)];
        for (reason, count) in drops.into_iter().filter(|(_, count)| *count > 0) {
            *dropped.entry(reason.to_owned()).or_default() += count;
        }
        if self.live.is_none() {
            stacks.shrink(MAX_STACKS);
        }
        stacks
    }
}
