use super::FLOOR;
use crate::Figure;
use crate::blocked::Wait;
use crate::findings::Rule;
use crate::findings::case::{Case, Claim, list};
use crate::findings::fix::Fix;

pub static RULE: Rule = Rule {
    id: "blocked-output",
    title: "a slow reader of its output",
    about: "Its threads sleep in writes to their stdout or stderr, as under a slow log driver. The cost is that sleep.",
    floor: FLOOR * 2.0,
    fix: Fix {
        advice: "Log less, or make whatever reads its stdout and stderr keep up.",
        docker: "--log-opt mode=non-blocking (Docker), or a local --log-driver",
        kubernetes: "a lower log level, or a faster disk under the node's container logs",
        systemd: "StandardOutput=append:FILE",
        gives_up: "log lines, where a full buffer drops them",
    },
    claim,
    evidence,
};

fn claim(case: &Case) -> Claim {
    Claim::cpu_and_elsewhere(Figure::Exact(0.0), case.workload.blocked(|blocker| blocker.wait == Wait::Output))
}

fn evidence(case: &Case) -> String {
    let sleeps = case.workload.blocked_by().into_iter().filter(|sleep| sleep.wait == Wait::Output);
    let calls = sleeps.filter_map(|sleep| Some(format!("{} ({})", sleep.syscall?, case.of_time(&sleep.cores))));
    format!("Its stdout or stderr was full, and it was blocked in {}.", list(calls))
}
