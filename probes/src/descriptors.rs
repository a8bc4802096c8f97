//! How many file descriptors measuring needs, and how many are left for caches.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::bpf::types::limit;
use crate::cpus;

/// Programs, maps, links and the files being read.
const FIXED: u64 = 96;
const COMFORTABLE_SPARE: u64 = 512;

/// Each CPU has a timer, a profile's event and the counters.
fn needed() -> u64 {
    FIXED + cpus::online().unwrap_or_default().len() as u64 * (2 + u64::from(limit::MAX_COUNTERS.0))
}

/// The usual soft limit of 1,024 is too low for a machine with many CPUs.
pub fn make_room() {
    let (held, wanted) = (getrlimit(Resource::Nofile), needed() + COMFORTABLE_SPARE);
    if held.current.is_some_and(|current| current < wanted) {
        // If this fails, whatever then runs out of descriptors says so.
        let _ =
            setrlimit(Resource::Nofile, Rlimit { current: Some(held.maximum.unwrap_or(wanted).min(wanted)), ..held });
    }
}

pub fn spare() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).saturating_sub(needed())
}
