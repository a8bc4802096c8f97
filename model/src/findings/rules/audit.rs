use super::FLOOR;
use crate::findings::Rule;
use crate::findings::case::{Case, Claim, list, with_rate};
use crate::findings::fix::Fix;
use crate::{Activity, Source};

pub static RULE: Rule = Rule {
    id: "audit",
    title: "syscall auditing",
    about: "The host's audit rules are matched against its syscalls, or log them. The cost is the samples in the \
            kernel's audit code.",
    floor: FLOOR,
    fix: Fix {
        advice: "On the host, list the rules with `auditctl -l`. Merge those for syscalls, and put a `never,exit` rule \
                 for its hot calls first; `-a never,task` exempts all new processes.",
        docker: "",
        kubernetes: "",
        systemd: "",
        gives_up: "the audit trail of whatever is exempted",
    },
    claim,
    evidence,
};

fn claim(case: &Case) -> Claim {
    case.lacks(&[Source::KernelSymbols]).unwrap_or_else(|| Claim::cpu(case.sampled(case.samples(Activity::Audit))))
}

fn evidence(case: &Case) -> String {
    let calls = list(case.syscalls().iter().map(with_rate));
    format!("The kernel's audit code takes {}. Its syscalls: {calls}.", case.of_cpu(case.samples(Activity::Audit)))
}
