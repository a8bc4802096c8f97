use super::FLOOR;
use crate::Key;
use crate::findings::Rule;
use crate::findings::case::{Case, Claim, list, with_rate};
use crate::findings::fix::Fix;
use crate::text::count;

pub static RULE: Rule = Rule {
    id: "lock-contention",
    title: "contended locks",
    about: "Its threads call futex, or yield, thousands of times a second. The cost is the CPU time of those calls \
            and, in `explain`, of the lock's own functions. Sleep in them is idle, and the cache misses of the data that \
            the lock guards are not seen, so the true cost can be higher.",
    floor: FLOOR,
    fix: Fix {
        advice: "Find the lock with `boxtop profile`. If it is the allocator's, as often with musl, use mimalloc or \
                 jemalloc or a glibc image; otherwise run fewer threads, or split the lock.",
        docker: "",
        kubernetes: "",
        systemd: "",
        gives_up: "some memory to another allocator, and any hardening in the old one",
    },
    claim,
    evidence,
};

pub const CALLS: &[&str] =
    &["futex", "futex_time64", "futex_waitv", "futex_wait", "futex_wake", "futex_requeue", "sched_yield"];
/// Parts of the names of lock functions in glibc, musl, Rust, Go and the JVM.
const LOCKING: &[&str] = &[
    "mutex_lock",
    "mutex_unlock",
    "rwlock_",
    "lll_lock",
    "__lock",
    "__unlock",
    "lock_contended",
    "runtime.lock",
    "ObjectMonitor",
];
/// Below this, the calls are threads being woken for work.
const STORM_PER_S: f64 = 5000.0;

fn samples(case: &Case) -> f64 {
    let functions = case.side.into_iter().flat_map(|side| &side.functions);
    let locking = functions.filter(|function| LOCKING.iter().any(|part| function.frame.name.contains(part)));
    let in_user_space = locking.map(|function| function.own).sum::<f64>() * case.workload.usage.samples() as f64;
    case.syscalls_named(CALLS).map(|row| case.samples_in(row)).sum::<f64>() + in_user_space
}

fn claim(case: &Case) -> Claim {
    if let Some(unchecked) = case.hides_syscalls() {
        return unchecked;
    }
    let traced: Option<f64> = case.syscalls_named(CALLS).map(|row| row.per_s.value()).sum();
    if traced.unwrap_or_else(|| case.workload.rate(Key::VoluntarySwitches)) < STORM_PER_S {
        return Claim::Nothing;
    }
    Claim::cpu(case.sampled(samples(case)))
}

fn evidence(case: &Case) -> String {
    format!(
        "Waiting for locks and waking waiters takes {}: {}. Its {} threads go to sleep {} times a second.",
        case.of_cpu(samples(case)),
        list(case.syscalls_named(CALLS).map(with_rate)),
        case.workload.threads(),
        count(case.workload.rate(Key::VoluntarySwitches)),
    )
}
