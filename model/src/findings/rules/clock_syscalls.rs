use super::FLOOR;
use crate::findings::Rule;
use crate::findings::case::{Case, Claim, list, sentences, with_rate};
use crate::findings::fix::Fix;

pub static RULE: Rule = Rule {
    id: "clock-syscalls",
    title: "clock reads that enter the kernel",
    about: "It reads the time by real syscalls, which the vDSO normally answers in user space. The cost is the samples \
            in those calls.",
    floor: FLOOR,
    fix: Fix {
        advice: "Read the clock less often, or through libc with CLOCK_MONOTONIC or a _COARSE clock. If the host's \
                 clocksource has no vDSO path, choose tsc or kvm-clock in \
                 /sys/devices/system/clocksource/clocksource0/current_clocksource.",
        docker: "",
        kubernetes: "",
        systemd: "",
        gives_up: "no security, though an unstable TSC keeps time badly",
    },
    claim,
    evidence,
};

pub const CALLS: &[&str] = &["clock_gettime", "clock_gettime64", "gettimeofday", "time", "clock_getres", "times"];
const WITH_VDSO: &[&str] = &["tsc", "kvm-clock", "hyperv_clocksource_tsc_page", "arch_sys_counter"];

fn samples(case: &Case) -> f64 {
    case.syscalls_named(CALLS).map(|row| case.samples_in(row)).sum()
}

fn claim(case: &Case) -> Claim {
    case.hides_syscalls().unwrap_or_else(|| Claim::cpu(case.sampled(samples(case))))
}

fn evidence(case: &Case) -> String {
    let calls = list(case.syscalls_named(CALLS).map(with_rate));
    sentences([
        Some(format!("Reading the clock takes {}: {calls}.", case.of_cpu(samples(case)))),
        case.workload.span.host.clocksource.as_deref().map(|source| match WITH_VDSO.contains(&source) {
            true => {
                format!("The clocksource, {source}, has a vDSO path: it bypasses that, or asks for a CPU-time clock.")
            }
            false => format!("The host's clocksource is {source}, which the vDSO usually cannot read."),
        }),
    ])
}
