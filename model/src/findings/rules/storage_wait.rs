use super::FLOOR;
use super::memory_thrash::{is_thrashing, reads_back};
use crate::blocked::{Blocker, Wait};
use crate::findings::Rule;
use crate::findings::case::{Case, Claim, list, sentences};
use crate::findings::fix::Fix;
use crate::text::duration;
use crate::usage::Subsystem;

pub static RULE: Rule = Rule {
    id: "storage-wait",
    title: "waiting for storage",
    about: "Its threads sleep on a disk, a journal, an I/O limit or an overlay's copy-up. The cost is that sleep and the \
            CPU time of the same kernel paths, without the reads that `memory-thrash` explains.",
    floor: FLOOR * 2.0,
    fix: Fix {
        advice: "Keep files that it writes on a volume and not in the image's overlay, sync less often, or use a \
                 faster disk or a higher I/O limit.",
        docker: "--volume for data, --tmpfs for scratch files; check --device-write-iops and --device-read-bps",
        kubernetes: "a persistent volume, or an emptyDir with medium: Memory",
        systemd: "a higher IOWriteIOPSMax= or IOReadBandwidthMax=",
        gives_up: "durability, where it syncs less or writes to memory",
    },
    claim,
    evidence,
};

fn is_storage(blocker: Blocker, thrashing: bool) -> bool {
    matches!(blocker.wait, Wait::Storage | Wait::CopyUp) && !(thrashing && reads_back(blocker))
}

fn samples(case: &Case, thrashing: bool) -> f64 {
    case.samples_through(Subsystem::CopyUp) + if thrashing { 0.0 } else { case.samples_through(Subsystem::Storage) }
}

fn claim(case: &Case) -> Claim {
    let thrashing = is_thrashing(case);
    let asleep = case.workload.blocked(|blocker| is_storage(blocker, thrashing));
    Claim::cpu_and_elsewhere(case.sampled(samples(case, thrashing)), asleep)
}

fn evidence(case: &Case) -> String {
    let thrashing = is_thrashing(case);
    let mut sleeps = case.workload.blocked_by();
    sleeps.retain(|sleep| is_storage(Blocker { wait: sleep.wait, syscall: sleep.syscall }, thrashing));
    let slowest = case.syscalls().iter().find(|row| sleeps.first().is_some_and(|it| it.syscall == Some(row.syscall)));
    let copies_up =
        case.samples_through(Subsystem::CopyUp) > 0.0 || sleeps.iter().any(|sleep| sleep.wait == Wait::CopyUp);
    let samples = samples(case, thrashing);
    sentences([
        (!sleeps.is_empty()).then(|| {
            let places = sleeps.iter().map(|sleep| format!("{sleep} ({})", case.of_time(&sleep.cores)));
            format!("It was blocked on {}.", list(places))
        }),
        slowest.and_then(|row| {
            let (mean, p99) = row.mean_ns.value().zip(row.p99_ns.value())?;
            Some(format!("One {} takes ~{} (p99 ~{}).", row.syscall, duration(mean), duration(p99)))
        }),
        (samples > 0.0).then(|| format!("The kernel's storage code takes {}.", case.of_cpu(samples))),
        copies_up.then(|| "The overlay copies each file of the image whole when it is first written.".to_owned()),
    ])
}
