use super::FLOOR;
use crate::blocked::{Blocker, Wait};
use crate::findings::Rule;
use crate::findings::case::{Case, Claim, sentences};
use crate::findings::fix::Fix;
use crate::text::{bytes, count, percent};
use crate::usage::{Resource, Subsystem};
use crate::{Activity, Key};

pub static RULE: Rule = Rule {
    id: "memory-thrash",
    title: "memory reclaim",
    about: "Its pages are reclaimed and needed again, often with no OOM kill. The cost is its CPU time in reclaim and \
            its sleep on memory; while pages come back by the hundred each second, its faults and reads count too.",
    floor: FLOOR,
    fix: Fix {
        advice: "Raise the memory limit above its working set, page cache included, or shrink that set.",
        docker: "a higher --memory",
        kubernetes: "a higher resources.limits.memory",
        systemd: "a higher MemoryMax= and MemoryHigh=",
        gives_up: "memory that its neighbours could use",
    },
    claim,
    evidence,
};

/// Pages a second, from which reading them back is what the workload waits for.
const THRASHING: f64 = 100.0;
const READS: &[&str] = &["read", "pread64", "readv", "preadv", "preadv2", "sendfile", "splice", "copy_file_range"];

/// Refaults alone can be files that were dropped long ago.
pub fn is_thrashing(case: &Case) -> bool {
    let workload = case.workload;
    let near_limit =
        workload.memory_bytes().zip(workload.limits().memory_bytes).is_some_and(|(used, limit)| used >= limit / 10 * 9);
    let squeezed = near_limit
        || case.get(Key::MemoryLimitHits) > 0
        || workload.cores(Key::PressureNs(Resource::Memory)) >= FLOOR / 2.0
        || case.samples_through(Subsystem::Reclaim) > 0.0;
    squeezed && workload.rate(Key::Refaults).max(workload.rate(Key::MajorFaults)) >= THRASHING
}

/// Whether this sleep is for a page that it would still have, with more memory.
pub fn reads_back(blocker: Blocker) -> bool {
    blocker.wait == Wait::Storage && blocker.syscall.is_none_or(|syscall| READS.contains(&&*syscall.name()))
}

fn claim(case: &Case) -> Claim {
    let thrashing = is_thrashing(case);
    let mut samples = case.samples_through(Subsystem::Reclaim);
    if thrashing {
        let faults = if case.get(Key::MajorFaults) > 0 { case.samples(Activity::PageFault) } else { 0.0 };
        samples = faults.max(samples + case.samples_through(Subsystem::Storage));
    }
    let asleep = case.workload.blocked(|blocker| blocker.wait == Wait::Memory || thrashing && reads_back(blocker));
    Claim::cpu_and_elsewhere(case.sampled(samples), asleep)
}

fn evidence(case: &Case) -> String {
    let workload = case.workload;
    let rate = |key| count(workload.rate(key));
    let pressure = workload.cores(Key::PressureNs(Resource::Memory)).min(1.0);
    sentences([
        Some(match workload.memory_bytes().zip(workload.limits().memory_bytes) {
            Some((used, limit)) => format!("It holds {} under a limit of {}.", bytes(used as f64), bytes(limit as f64)),
            None => "It has no memory limit, so the host itself is short of memory.".to_owned(),
        }),
        Some(format!("It has {} refaults and {} major faults a second.", rate(Key::Refaults), rate(Key::MajorFaults))),
        (pressure > 0.0).then(|| format!("Memory pressure is {}.", percent(pressure))),
        Some(case.get(Key::OomKills)).filter(|kills| *kills > 0).map(|kills| format!("OOM kills: {kills}.")),
    ])
}
