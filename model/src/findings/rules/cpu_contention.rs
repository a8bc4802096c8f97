use super::FLOOR;
use super::cpu_throttled::next_to_bite;
use crate::findings::Rule;
use crate::findings::case::{Case, Claim, list, sentences};
use crate::findings::fix::Fix;
use crate::text::{Unit, duration, percent};
use crate::{Key, Source, seconds};

pub static RULE: Rule = Rule {
    id: "cpu-contention",
    title: "a neighbour on its CPUs",
    about: "Its threads are runnable while another workload has the CPU. The cost is the wait that samples saw behind \
            other workloads; throttling, waits behind its own threads, and brief hand-offs while a CPU \
            lies idle are left out.",
    floor: FLOOR * 1.5,
    fix: Fix {
        advice: "Move or limit the neighbour, or give this workload more weight or CPUs of its own.",
        docker: "a higher --cpu-shares, or separate --cpuset-cpus",
        kubernetes: "a higher resources.requests.cpu",
        systemd: "a higher CPUWeight=, or separate AllowedCPUs=",
        gives_up: "some of the neighbour's speed, and no security",
    },
    claim,
    evidence,
};

const HAND_OFF_NS: f64 = 200e3;
/// Beside neighbours that really want the CPUs, none is idle at all.
const SPARE_CORES: f64 = 0.04;
/// An idle server's timers take less than this, and nobody waits for them.
const TICKING_CORES: f64 = 0.005;
const STARVED_NS: f64 = 20e6;
const LEAST_CORES: f64 = 0.05;

fn claim(case: &Case) -> Claim {
    if let Some(unchecked) = case.lacks(&[Source::SchedInfo, Source::RunQueues]) {
        return unchecked;
    }
    let mean_wait_ns = case.get(Key::WaitNs) as f64 / case.get(Key::Waits).max(1) as f64;
    let spare_cores = case.idle_cores() - (f64::from(case.workload.span.host.cpus) - case.allowed_cpus());
    // The scheduler runs a client and its server in turn on one CPU by choice, even with another idle.
    let takes_turns = mean_wait_ns < HAND_OFF_NS && spare_cores >= SPARE_CORES;
    let only_ticks = case.cpu() < TICKING_CORES && mean_wait_ns < STARVED_NS;
    match case.queued_behind(false) {
        queued if takes_turns || only_ticks || queued.value() < Some(LEAST_CORES) => Claim::Nothing,
        queued => Claim::queued(queued),
    }
}

fn evidence(case: &Case) -> String {
    let others = || case.neighbours().iter().filter(|neighbour| !neighbour.is_self);
    let worst = others().next().and_then(|neighbour| neighbour.cores.value()).unwrap_or(0.0);
    let named = others()
        .filter(|neighbour| neighbour.cores.value() >= Some(worst / 10.0))
        .map(|neighbour| format!("{} ({} cores)", neighbour.identity.name, Unit::Cores.show(&neighbour.cores)));
    sentences([
        Some(format!("It waited in the run queue behind {}.", list(named))),
        case.workload.stalls().map(|stalls| {
            let tail = stalls.p99_ns.map(|ns| format!(", and the worst ~{}", duration(ns))).unwrap_or_default();
            format!("A wait lasts {} on average{tail}.", duration(stalls.mean_ns))
        }),
        next_to_bite(case),
    ])
}

/// Where the host is itself a VM, its neighbours are out of sight.
pub fn stolen(case: &Case) -> Option<String> {
    let span = &case.workload.span;
    let share = seconds(span.totals.steal_ns) / span.seconds() / f64::from(span.host.cpus.max(1));
    (share >= FLOOR).then(|| format!("This host's hypervisor took {} of its CPUs' time for others.", percent(share)))
}
