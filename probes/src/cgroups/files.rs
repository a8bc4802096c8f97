//! Reads cgroups' files, keeping open those that are read in every slot.

use std::fs::File;
use std::os::unix::fs::FileExt;

use rustc_hash::FxHashMap;

use super::host_counts::{Count, HostCounts};
use super::{Cgroup, Cgroups};
use crate::descriptors;

/// Slots for which an unused descriptor is kept, or a file believed absent.
const SLOTS_KEPT: u64 = 3;
/// Each holds a page of the kernel's.
const MOST_KEPT: u64 = 2048;

pub struct Files {
    kept: FxHashMap<(Cgroup, &'static str), (Option<File>, u64)>,
    room: usize,
    buffer: Vec<u8>,
    pub(super) slot: u64,
    host_counts: HostCounts,
}

impl Default for Files {
    fn default() -> Self {
        let room = MOST_KEPT.min(descriptors::spare() / 2) as usize;
        Self { kept: FxHashMap::default(), room, buffer: vec![0; 8192], slot: 1, host_counts: HostCounts::default() }
    }
}

impl Files {
    pub fn next_slot(&mut self) {
        self.slot += 1;
        self.kept.retain(|_, (_, used)| *used + SLOTS_KEPT >= self.slot);
        self.kept.shrink_to(2 * self.kept.len());
    }

    pub fn read(&mut self, cgroups: &Cgroups, cgroup: Cgroup, name: &'static str) -> Option<&str> {
        if self.kept.len() >= self.room && !self.kept.contains_key(&(cgroup, name)) {
            return self.read_once(cgroups, cgroup, name);
        }
        let (file, used) = self.kept.entry((cgroup, name)).or_insert_with(|| (open(cgroups, cgroup, name), self.slot));
        let text = text(file.as_ref()?, &mut self.buffer)?;
        *used = self.slot;
        Some(text)
    }

    pub(super) fn host_has_counted(&mut self, count: Count, since_slot: u64) -> bool {
        self.host_counts.has_changed(count, since_slot, self.slot)
    }

    pub fn read_once(&mut self, cgroups: &Cgroups, cgroup: Cgroup, name: &str) -> Option<&str> {
        text(&open(cgroups, cgroup, name)?, &mut self.buffer)
    }
}

fn open(cgroups: &Cgroups, cgroup: Cgroup, name: &str) -> Option<File> {
    File::open(cgroups.directory(cgroup)?.join(name)).ok()
}

fn text<'a>(file: &File, buffer: &'a mut [u8]) -> Option<&'a str> {
    let length = file.read_at(buffer, 0).ok()?;
    str::from_utf8(&buffer[..length]).ok()
}

pub fn number(text: &str) -> Option<u64> {
    text.trim().parse().ok()
}

/// From lines of `name value`.
pub fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}
