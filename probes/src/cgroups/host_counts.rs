//! The host's own totals of what its cgroups count. While one stands still, no cgroup's file need be read for it.

use std::fs;

use super::accounts::{kills, refaults, stalled_us};

#[derive(Clone, Copy)]
pub enum Count {
    MemoryStalls,
    IoStalls,
    Refaults,
    Kills,
}

#[derive(Default)]
pub struct HostCounts {
    read_in_slot: u64,
    /// By `Count`: its value, and the last slot in which that was new or unknown.
    counts: [(Option<u64>, u64); 4],
}

impl HostCounts {
    pub fn has_changed(&mut self, count: Count, since_slot: u64, slot: u64) -> bool {
        if std::mem::replace(&mut self.read_in_slot, slot) != slot {
            let [memory, io, vmstat] = ["/proc/pressure/memory", "/proc/pressure/io", "/proc/vmstat"]
                .map(|path| fs::read_to_string(path).unwrap_or_default());
            let values = [stalled_us(&memory), stalled_us(&io), refaults(&vmstat, ""), kills(&vmstat)];
            for (kept, value) in self.counts.iter_mut().zip(values) {
                if value.is_none() || kept.0 != value {
                    *kept = (value, slot);
                }
            }
        }
        self.counts[count as usize].1 > since_slot
    }
}
