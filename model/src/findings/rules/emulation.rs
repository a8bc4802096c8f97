use super::FLOOR;
use crate::Workload;
use crate::findings::Rule;
use crate::findings::case::{Case, Claim};
use crate::findings::fix::Fix;

pub static RULE: Rule = Rule {
    id: "emulation",
    title: "CPU emulation",
    about: "It runs under qemu-user, as an image of another architecture does. With a native baseline and a work \
            counter, the cost is the extra time that its code takes for each unit of work.",
    floor: FLOOR,
    fix: Fix {
        advice: "Run a build for this machine's architecture.",
        docker: "pull or build the image with this host's --platform",
        kubernetes: "a multi-architecture image, or a nodeSelector on kubernetes.io/arch",
        systemd: "",
        gives_up: "nothing",
    },
    claim,
    evidence,
};

pub fn is_emulated(workload: &Workload) -> bool {
    workload.identity.sandbox.as_deref() == Some("qemu-user")
}

fn claim(case: &Case) -> Claim {
    if !is_emulated(case.workload) {
        return Claim::Nothing;
    }
    case.extra_own_code().filter(|_| !case.baseline.is_some_and(is_emulated)).map_or(Claim::Unpriced, Claim::cpu)
}

fn evidence(case: &Case) -> String {
    let cost = match case.extra_own_code() {
        Some(_) => "",
        None => " To measure the cost, give --vs a native build, and a work counter.",
    };
    format!("It runs under qemu-user, which translates every instruction to {}.{cost}", case.workload.span.host.arch)
}
