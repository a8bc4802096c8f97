//! Keeps a live profile's costly work to the workloads that were asked for.

use std::sync::PoisonError;

use anyhow::Result;
use boxtop_model::PartId;
use boxtop_model::profile::Event;
use rustc_hash::{FxHashMap, FxHashSet};

use super::events::{Happening, Owner};
use super::sampler::Sampler;
use super::worker::Queue;
use super::{LiveProfile, Thread};

/// Intervals for which a sample waits to learn whether it is wanted.
const MOST_WAITS: u8 = 5;

pub struct Live {
    pub profile: LiveProfile,
    /// `None` for sleep, which the scans sample.
    pub sampler: Option<Sampler>,
    intervals: u64,
    /// Each process's crew, and that crew's part when the last interval ended. A new process has its parent's.
    processes: FxHashMap<u32, (u32, Option<PartId>)>,
    /// Samples of parts that the caller has yet to see and all that followed in their processes, with their waits.
    undecided: Vec<(Happening, u8)>,
}

#[derive(Default)]
pub struct Losses {
    pub overrun: u64,
    pub ownerless: u64,
}

impl Live {
    pub fn start(profile: LiveProfile) -> Result<Self> {
        let sampler = (profile.event != Event::OffCpu).then(|| Sampler::open(profile.event, profile.hz)).transpose()?;
        Ok(Self { profile, sampler, intervals: 0, processes: FxHashMap::default(), undecided: Vec::new() })
    }

    pub fn meet(&mut self, thread: Thread, parent: Option<u32>) {
        if self.processes.get(&thread.pid).is_none_or(|(crew, _)| *crew != thread.crew) {
            self.processes.insert(thread.pid, (thread.crew, parent.and_then(|parent| self.part_of(parent))));
        }
    }

    fn part_of(&self, pid: u32) -> Option<PartId> {
        self.processes.get(&pid)?.1
    }

    fn verdict(&self, part: PartId) -> Option<bool> {
        self.profile.focus.verdicts.lock().unwrap_or_else(PoisonError::into_inner).get(&part).copied()
    }

    /// A sleeper's stack cannot wait, so that of a process whose part is not known yet is read.
    pub fn wants_sleeper(&self, pid: u32) -> bool {
        self.sampler.is_none()
            && self.intervals > 1
            && self.part_of(pid).is_none_or(|part| self.verdict(part) == Some(true))
    }

    /// Passes on the samples that are wanted, now that their parts are known.
    pub fn end_interval(&mut self, part_of: impl Fn(u32) -> Option<PartId>, queue: &Queue) -> Losses {
        self.processes.retain(|_, (crew, part)| {
            *part = part_of(*crew);
            part.is_some() || self.intervals == 0
        });
        let (fresh, overrun) = self.sampler.as_ref().map(Sampler::take).unwrap_or_default();
        let (mut losses, mut ready, mut waiting) = (Losses { overrun, ownerless: 0 }, Vec::new(), FxHashSet::default());
        for (mut happening, waits) in
            std::mem::take(&mut self.undecided).into_iter().chain(fresh.into_iter().map(|new| (new, 0)))
        {
            let pid = happening.pid();
            match &mut happening {
                Happening::Seen(_) if self.intervals <= 1 => continue,
                Happening::Seen(observation) => {
                    let part = if let Owner::Part(part) = observation.owner { Some(part) } else { self.part_of(pid) };
                    observation.owner = part.map_or(observation.owner, Owner::Part);
                    match part.and_then(|part| self.verdict(part)) {
                        Some(true) => {}
                        Some(false) => continue,
                        None if waits < MOST_WAITS => _ = waiting.insert(pid),
                        None => {
                            losses.ownerless += 1;
                            continue;
                        }
                    }
                }
                Happening::Forked { parent, .. } if waiting.contains(parent) => _ = waiting.insert(pid),
                _ => {}
            }
            if waiting.contains(&pid) {
                self.undecided.push((happening, waits.saturating_add(1)))
            } else {
                ready.push(happening)
            }
        }
        queue.push(ready);
        self.intervals += 1;
        losses
    }
}
