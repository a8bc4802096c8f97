use super::FLOOR;
use crate::Source;
use crate::findings::Rule;
use crate::findings::case::{Case, Claim};
use crate::findings::fix::Fix;

pub static RULE: Rule = Rule {
    id: "cpu-confined",
    title: "too few allowed CPUs",
    about: "Its threads queue behind each other on the CPUs that a cpuset or an affinity mask allows, while other CPUs \
            idle. The cost is what those idle CPUs would save, as far as its quota lets it use them.",
    floor: FLOOR * 1.5,
    fix: Fix {
        advice: "Widen its cpuset or affinity mask (taskset), or run no more threads than it has CPUs.",
        docker: "a wider --cpuset-cpus",
        kubernetes: "more whole CPUs in its request, or a fractional one to leave the static CPU manager's pinning",
        systemd: "a wider AllowedCPUs= or CPUAffinity=",
        gives_up: "its separation from the workloads on the other CPUs, whose caches it then shares",
    },
    claim,
    evidence,
};

fn claim(case: &Case) -> Claim {
    if let Some(unchecked) = case.lacks(&[Source::SchedInfo, Source::RunQueues]) {
        return unchecked;
    }
    let Some((_, idle)) = confinement(case) else { return Claim::Nothing };
    let cpu = case.cpu();
    let headroom = case.workload.limits().quota.map_or(idle, |quota| idle.min(quota.cores - cpu).max(0.0));
    Claim::queued(case.queued_behind(true).map(|queued| case.saved_by(queued.min(headroom), queued)))
}

/// How many CPUs it may use, and the idle time, in cores, that must have lain on the others.
fn confinement(case: &Case) -> Option<(f64, f64)> {
    let span = &case.workload.span;
    let allowed = Some(case.allowed_cpus()).filter(|allowed| *allowed < f64::from(span.host.cpus))?;
    let idle_on_its_own = (allowed - case.cpu()).max(0.0);
    let idle = case.idle_cores().min(f64::from(span.host.cpus) - case.cpu());
    Some((allowed, (idle - idle_on_its_own).max(0.0)))
}

fn evidence(case: &Case) -> String {
    let workload = case.workload;
    let (allowed, idle) = confinement(case).unwrap_or_default();
    format!(
        "{:.1} runnable threads share {allowed} of the {} CPUs and wait behind each other for {}, while {idle:.1} \
         cores lie idle on the others.",
        workload.runnable_cores(),
        workload.span.host.cpus,
        case.of_time(&case.queued_behind(true)),
    )
}

/// Threads that queue with nowhere else to go are no fault of the workload's isolation.
pub fn machine_is_full(case: &Case) -> Option<String> {
    let queued = case.queued_behind(true);
    let full = case.idle_cores() < 2.0 * FLOOR;
    (full && queued.value()? > 2.0 * FLOOR * case.workload.busy_cores()).then(|| {
        format!("Its threads wait behind each other for {}, and the machine has no idle CPU.", case.of_time(&queued))
    })
}
