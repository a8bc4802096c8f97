use super::FLOOR;
use crate::findings::Rule;
use crate::findings::case::{Case, Claim};
use crate::findings::fix::Fix;
use crate::text::percent;
use crate::{Activity, Key};

pub static RULE: Rule = Rule {
    id: "sandbox-interception",
    title: "gVisor's syscall and file path",
    about: "It runs in gVisor and makes enough syscalls for that to matter. The cost is the CPU time of the stubs' \
            interception, the Sentry and the gofer, without the reads, writes and softirqs that the host would do anyway.",
    floor: FLOOR * 3.0,
    fix: Fix {
        advice: "Make fewer, larger syscalls (pipeline requests, buffer I/O). Give runsc --platform=systrap or kvm in \
                 place of ptrace, and --directfs for file work; or run it without gVisor.",
        docker: "--runtime=runc",
        kubernetes: "no runtimeClassName",
        systemd: "",
        gives_up: "the second kernel between it and the host, if it leaves gVisor; --directfs opens more host syscalls",
    },
    claim,
    evidence,
};

/// An idle sandbox's timers and its Go runtime take a little, all of it in the Sentry.
const HOUSEKEEPING_CORES: f64 = 0.1;
const REAL_IO: &[&str] = &[
    "read",
    "write",
    "readv",
    "writev",
    "pread64",
    "pwrite64",
    "preadv",
    "pwritev",
    "preadv2",
    "pwritev2",
    "sendto",
    "recvfrom",
    "sendmsg",
    "recvmsg",
    "sendmmsg",
    "recvmmsg",
    "fsync",
    "fdatasync",
];

fn claim(case: &Case) -> Claim {
    let is_held_back = case.workload.runnable_cores() >= 5.0 * HOUSEKEEPING_CORES;
    if !case.is_gvisor() || (case.cpu() < HOUSEKEEPING_CORES && !is_held_back) {
        return Claim::Nothing;
    }
    let native = [Activity::OwnCode, Activity::Guest, Activity::Softirq].map(|activity| case.samples(activity));
    let real_io: u64 = case.syscalls_named(REAL_IO).map(|row| case.get(Key::SamplesIn(row.syscall))).sum();
    let all = case.workload.usage.samples() as f64;
    Claim::cpu(case.sampled((all - native.iter().sum::<f64>() - real_io as f64).max(0.0)))
}

fn evidence(case: &Case) -> String {
    let share = |activity| percent(case.workload.activity_share(activity).value().unwrap_or(0.0));
    format!(
        "Under {}, the application's own code gets ~{} of the CPU time; interception takes ~{}, the Sentry ~{} and the \
         gofer ~{}.",
        case.workload.identity.sandbox.as_deref().unwrap_or_default(),
        share(Activity::OwnCode),
        share(Activity::Interception),
        share(Activity::Sentry),
        share(Activity::Gofer),
    )
}
