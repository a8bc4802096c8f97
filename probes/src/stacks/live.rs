//! Keeps a live profile's costly work to the workloads that were asked for.

use std::sync::PoisonError;

use anyhow::Result;
use boxtop_model::PartId;
use boxtop_model::profile::Event;
use rustc_hash::FxHashMap;

use super::events::{Happening, Owner};
use super::sampler::Sampler;
use super::worker::Queue;
use super::{LiveProfile, Thread};

pub struct Live {
    pub profile: LiveProfile,
    /// `None` for sleep, which the scans sample.
    pub sampler: Option<Sampler>,
    intervals: u64,
    /// Each process's crew, and that crew's part when the last interval ended.
    processes: FxHashMap<u32, (u32, Option<PartId>)>,
}

impl Live {
    pub fn start(profile: LiveProfile) -> Result<Self> {
        let sampler = (profile.event != Event::OffCpu).then(|| Sampler::open(profile.event, profile.hz)).transpose()?;
        Ok(Self { profile, sampler, intervals: 0, processes: FxHashMap::default() })
    }

    pub fn meet(&mut self, thread: Thread) {
        let known = self.processes.entry(thread.pid).or_insert((thread.crew, None));
        if known.0 != thread.crew {
            *known = (thread.crew, None);
        }
    }

    /// A process whose part is not known yet may be wanted.
    pub fn wants(&self, pid: u32) -> bool {
        let ignored = self.profile.focus.ignored.lock().unwrap_or_else(PoisonError::into_inner);
        let part = self.processes.get(&pid).and_then(|(_, part)| *part);
        self.intervals > 1 && part.zip(ignored.as_ref()).is_none_or(|(part, ignored)| !ignored.contains(&part))
    }

    /// Passes on the interval's samples, now that their parts are known. Returns how many were lost.
    pub fn end_interval(&mut self, part_of: impl Fn(u32) -> Option<PartId>, queue: &Queue) -> u64 {
        self.processes.retain(|_, (crew, part)| {
            *part = part_of(*crew);
            part.is_some() || self.intervals == 0
        });
        let (mut happenings, lost) = self.sampler.as_ref().map(Sampler::take).unwrap_or_default();
        happenings.retain_mut(|happening| {
            let Happening::Seen(observation) = happening else { return true };
            if let Some((_, Some(part))) = self.processes.get(&observation.pid) {
                observation.owner = Owner::Part(*part);
            }
            self.wants(observation.pid)
        });
        queue.push(happenings);
        self.intervals += 1;
        lost
    }

    pub fn part_of(&self, pid: u32) -> Option<PartId> {
        self.processes.get(&pid)?.1
    }
}
