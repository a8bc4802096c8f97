//! Call stacks with names. The samplers hand addresses to a [`Collector`], and a thread of its own does the reading.

mod access;
mod allowance;
mod binary;
mod demangle;
mod elf;
mod events;
mod go;
mod gvisor;
mod library;
mod live;
mod maps;
mod names;
mod perf_map;
mod process;
mod records;
mod ring;
mod sampler;
mod symbolizer;
#[cfg(test)]
mod tests;
mod unwind;
mod unwind_table;
mod walk;
mod watch;
mod worker;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use boxtop_model::PartId;
use boxtop_model::blocked::{Blocker, Wait};
use boxtop_model::profile::{Event, Stacks, Weight};
use events::{Happening, Observation, Owner, UserStack};
use live::Live;
pub use unwind::Registers;
use worker::Worker;

use crate::Options;
pub use crate::options::LiveProfile;

/// Distinct always-on stacks in one sample.
const MAX_STACKS: usize = 4096;
/// How long [`Collector::take`] waits for names. What comes later goes into the next sample.
const PATIENCE: Duration = Duration::from_millis(30);
const LIVE_PATIENCE: Duration = Duration::from_millis(100);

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

impl Collector {
    pub fn start(options: &Options, kernel_names: KernelNames) -> Result<Self> {
        let live = options.profile.clone().map(Live::start).transpose()?;
        Ok(Self { worker: Worker::start(live.is_some(), kernel_names)?, batch: Vec::new(), live })
    }

    /// Whether [`Self::off_cpu`] should be told of every sleeping thread, with its kernel stack.
    pub fn wants_idle_threads(&self) -> bool {
        self.live.as_ref().is_some_and(|live| live.sampler.is_none())
    }

    /// Addresses come innermost first. Those of `user` are the chain of frame pointers.
    pub fn on_cpu(&mut self, thread: Thread, weight_ns: u64, kernel: &[u64], user: &[u64]) {
        match &mut self.live {
            Some(live) => live.meet(thread, None),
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
            live.meet(thread, None);
            if !live.wants_sleeper(thread.pid) {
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
            live.meet(thread, if let Change::Forked { parent } = change { Some(parent) } else { None });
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

    /// The stacks since the last call. The first call marks the beginning.
    pub fn take(&mut self, part_of: impl Fn(u32) -> Option<PartId>, dropped: &mut BTreeMap<String, u64>) -> Stacks {
        self.flush();
        let losses = self.live.as_mut().map(|live| live.end_interval(&part_of, &self.worker.queue)).unwrap_or_default();
        let results = self.worker.results(if self.live.is_some() { LIVE_PATIENCE } else { PATIENCE });
        let (mut stacks, mut ownerless) = (Stacks::default(), losses.ownerless);
        for ((owner, event, stack), weight) in results.stacks {
            let part = match owner {
                Owner::Crew(crew) => part_of(crew),
                Owner::Unknown => None,
                Owner::Part(part) => Some(part),
            };
            match part {
                Some(part) => stacks.add(part, event, stack, weight),
                None => ownerless += weight.samples,
            }
        }
        let drops = [
            ("stacks", results.lost + losses.overrun),
            ("stacks_over_budget", results.skipped),
            ("stacks_of_no_workload", ownerless),
        ];
        for (reason, count) in drops.into_iter().filter(|(_, count)| *count > 0) {
            *dropped.entry(reason.to_owned()).or_default() += count;
        }
        match &self.live {
            Some(live) => live.profile.focus.is_behind.store(results.is_behind, Ordering::Relaxed),
            None => stacks.shrink(MAX_STACKS),
        }
        stacks
    }
}
