//! What is known of a process's code. It outlasts the process for as long as its samples are under way.

use std::cell::{Cell, OnceCell, RefCell};
use std::fs;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use boxtop_model::profile::{Frame, FrameKind};

use super::access::Access;
use super::binary::Binary;
use super::gvisor;
use super::maps::{self, MAX_MAPPINGS, Mapping};
use super::perf_map::PerfMap;
use crate::records::until_nul;

/// How old the mappings may be if the running code is in none of them, if only a caller is not, and otherwise.
const AGE_IF_RUNNING_CODE_IS_MISSING: Duration = Duration::from_millis(20);
const AGE_IF_A_CALLER_IS_MISSING: Duration = Duration::from_secs(3);
const AGE: Duration = Duration::from_secs(30);
/// A gVisor stub runs one program after another with no exec that the host could see.
const AGE_IN_GVISOR: Duration = Duration::from_millis(500);
const REGION_BYTES: usize = 128;

pub struct Region {
    pub mapping: Mapping,
    pub binary: OnceCell<Rc<Binary>>,
    pub failed_to_open: Cell<Option<Instant>>,
    pub holds_trampolines: OnceCell<bool>,
    /// Under gVisor, the file that this is a copy of, where no other region maps it.
    pub original: OnceCell<Option<Rc<Region>>>,
}

impl Region {
    pub fn new(mapping: Mapping) -> Rc<Self> {
        Rc::new(Self {
            mapping,
            binary: OnceCell::new(),
            failed_to_open: Cell::new(None),
            holds_trampolines: OnceCell::new(),
            original: OnceCell::new(),
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Knowledge {
    None,
    ReadAt(Instant),
    /// perf has reported every mapping since its exec.
    Whole,
}

pub struct Process {
    pub name: Option<Arc<Frame>>,
    pub ancestors: [u32; 3],
    /// The process that it is a copy of, until it execs.
    pub copy_of: Option<u32>,
    pub perf_map: Option<Rc<RefCell<PerfMap>>>,
    pub last_seen: Instant,
    /// By address, and shared with its children until either changes.
    regions: Rc<Vec<Rc<Region>>>,
    knowledge: Knowledge,
    /// Reads in a row that found nothing new. Without frame pointers, a caller is always missing.
    futile_reads: u32,
}

pub fn name_frame(name: &[u8]) -> Option<Arc<Frame>> {
    Some(until_nul(name)).filter(|name| !name.is_empty()).map(|name| Frame::new(name, FrameKind::Process, None))
}

impl Process {
    pub fn new(now: Instant) -> Self {
        let (regions, knowledge) = (Rc::default(), Knowledge::None);
        Self {
            name: None,
            ancestors: [0; 3],
            copy_of: None,
            perf_map: None,
            last_seen: now,
            regions,
            knowledge,
            futile_reads: 0,
        }
    }

    pub fn child(&self, own_pid: u32, now: Instant) -> Self {
        let ancestors = [own_pid, self.ancestors[0], self.ancestors[1]];
        let mut child = Self { ancestors, copy_of: Some(own_pid), ..Self::new(now) };
        child.copy(self);
        child
    }

    pub fn copy(&mut self, original: &Self) {
        (self.name, self.regions, self.knowledge) =
            (original.name.clone(), original.regions.clone(), original.knowledge);
    }

    pub fn exec(&mut self, is_in_view: bool, now: Instant) {
        let knowledge = if is_in_view { Knowledge::Whole } else { Knowledge::None };
        *self = Self { ancestors: self.ancestors, knowledge, ..Self::new(now) };
    }

    pub fn doubt(&mut self) {
        self.knowledge = Knowledge::None;
    }

    pub fn is_unread(&self) -> bool {
        self.knowledge == Knowledge::None
    }

    /// Whether it holds nothing but a name, as does one that was only seen asleep.
    pub fn is_bare(&self) -> bool {
        self.is_unread() && self.ancestors == [0; 3] && self.regions.is_empty()
    }

    pub fn region(&self, address: u64) -> Option<&Rc<Region>> {
        let after = self.regions.partition_point(|region| region.mapping.start <= address);
        self.regions[..after].last().filter(|region| address < region.mapping.end)
    }

    /// The nearest regions on each side of `address` that are not gVisor's copies.
    pub fn originals_around(&self, address: u64) -> [Option<Rc<Region>>; 2] {
        let (before, after) =
            self.regions.split_at(self.regions.partition_point(|region| region.mapping.start <= address));
        let is_original = |region: &&Rc<Region>| !gvisor::is_copy(&region.mapping);
        [before.iter().rev().find(is_original).cloned(), after.iter().find(is_original).cloned()]
    }

    /// Lays a new mapping over whatever was there.
    pub fn map(&mut self, new: Mapping) {
        let regions = Rc::make_mut(&mut self.regions);
        let first = regions.partition_point(|region| region.mapping.end <= new.start);
        let end = regions.partition_point(|region| region.mapping.start < new.end).max(first);
        let covered = &regions[first..end];
        let before = covered.first().map(|old| &old.mapping).filter(|old| old.start < new.start);
        let after = covered.last().map(|old| &old.mapping).filter(|old| old.end > new.end);
        let before = before.map(|old| Mapping { end: new.start, ..old.clone() });
        let after = after.map(|old| Mapping { start: new.end, offset: old.file_offset(new.end), ..old.clone() });
        regions.splice(first..end, [before, Some(new), after].into_iter().flatten().map(Region::new));
        // Unmapping is not reported, so these pile up.
        if regions.len() > MAX_MAPPINGS {
            regions.clear();
            self.doubt();
        }
    }

    /// Whether to read the mappings again before looking up `addresses`, which start with the running code.
    pub fn is_stale(&self, addresses: &[u64], now: Instant) -> bool {
        let age = match self.knowledge {
            Knowledge::None => return true,
            Knowledge::Whole => return false,
            Knowledge::ReadAt(time) => now.saturating_duration_since(time),
        };
        let is_gvisor = || self.name.as_ref().is_some_and(|name| matches!(&*name.name, "exe" | "gvisor_sentry"));
        match addresses.iter().position(|address| self.region(*address).is_none()) {
            _ if age > AGE || (age > AGE_IN_GVISOR && is_gvisor()) => true,
            Some(0) => age > AGE_IF_RUNNING_CODE_IS_MISSING || (is_gvisor() && !age.is_zero()),
            Some(_) => age > AGE_IF_A_CALLER_IS_MISSING.saturating_mul(1 + 4 * self.futile_reads),
            None => false,
        }
    }

    /// Keeps what it had if the process has gone.
    pub fn read(&mut self, access: &Access, now: Instant) -> bool {
        let Some(mappings) = access.in_proc("maps", maps::read) else { return false };
        let region = |mapping: Mapping| match self.region(mapping.start) {
            Some(known) if known.mapping == mapping => known.clone(),
            _ => Region::new(mapping),
        };
        let is_futile = mappings.iter().eq(self.regions.iter().map(|region| &region.mapping));
        self.regions = Rc::new(mappings.into_iter().map(region).collect());
        self.futile_reads = if is_futile { (self.futile_reads + 1).min(3) } else { 0 };
        let name = fs::read(format!("/proc/{}/comm", access.pid)).unwrap_or_default();
        self.name = name_frame(name.strip_suffix(b"\n").unwrap_or_default()).or(self.name.take());
        self.knowledge = Knowledge::ReadAt(now);
        true
    }

    pub fn bytes(&self) -> usize {
        let regions: usize =
            self.regions.iter().map(|region| REGION_BYTES + region.mapping.path.as_os_str().len()).sum();
        let perf_map = self.perf_map.as_ref().map_or(0, |map| map.borrow().bytes());
        2 * size_of::<Self>() + regions / Rc::strong_count(&self.regions) + perf_map
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_replaces_only_what_it_covers() {
        let mut parent = Process::new(Instant::now());
        parent.map(Mapping::new(0x1000, 0x9000, 0x100_000, 1, b"/old"));
        let mut child = parent.child(1, Instant::now());
        child.map(Mapping::new(0x3000, 0x4000, 0, 2, b"/new"));
        let at = |process: &Process, address| {
            process.region(address).map(|region| (region.mapping.inode, region.mapping.file_offset(address)))
        };
        let found = [0x2fff, 0x3000, 0x4000, 0x9000].map(|address| at(&child, address));
        assert_eq!(found, [Some((1, 0x101_fff)), Some((2, 0)), Some((1, 0x103_000)), None]);
        assert_eq!(at(&parent, 0x3000), Some((1, 0x102_000)));
    }
}
