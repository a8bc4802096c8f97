//! The memory that gVisor or a VMM uses for itself.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use boxtop_model::Role;

use crate::procfs;

/// A writable mapping this large is a guest's memory, and so is the largest.
const GUEST_MAPPING: u64 = 256 << 20;
/// Address space beyond which the walk would hold up the VM.
const LARGEST_WALK: u64 = 8 << 30;
const PRESENT: u64 = 1 << 63;
const FILE_OR_SHARED: u64 = 1 << 61;

/// Private memory. It takes the process's memory lock: call this under a `Guard`.
pub fn of(pid: u32, role: Role) -> Option<u64> {
    if role == Role::Vmm {
        return outside_guest(pid);
    }
    // gVisor keeps its application's memory in a shared file.
    let kib: u64 = procfs::status(pid, "RssAnon")?.strip_suffix(" kB")?.parse().ok()?;
    Some(kib << 10)
}

/// `smaps` would say, but by walking all of the guest's page tables.
fn outside_guest(pid: u32) -> Option<u64> {
    let mut ranges = procfs::mappings(pid, |mapping| mapping.access.starts_with("rw-").then_some(mapping.range))?;
    let size = |range: &Range<u64>| range.end - range.start;
    ranges.sort_unstable_by_key(size);
    ranges.pop();
    ranges.retain(|range| size(range) < GUEST_MAPPING);
    let pagemap = File::open(format!("/proc/{pid}/pagemap"))
        .ok()
        .filter(|_| ranges.iter().map(size).sum::<u64>() < LARGEST_WALK)?;
    let page = rustix::param::page_size() as u64;
    let mut private_pages = 0;
    for range in ranges {
        let mut entries = vec![0; (size(&range) / page * 8) as usize];
        pagemap.read_exact_at(&mut entries, range.start / page * 8).ok()?;
        let entries = entries.as_chunks().0.iter().copied().map(u64::from_ne_bytes);
        private_pages += entries.filter(|entry| entry & (PRESENT | FILE_OR_SHARED) == PRESENT).count() as u64;
    }
    Some(private_pages * page)
}
