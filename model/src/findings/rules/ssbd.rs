use super::FLOOR;
use super::mitigation::{Mitigation, fix};
use crate::findings::Rule;

pub static RULE: Rule = Rule {
    id: "ssbd",
    title: "the SSBD mitigation",
    about: "Speculative store bypass is disabled for its threads and not for the whole host. With hardware counters and \
            a baseline, the cost is the fall in IPC that `stibp` does not explain.",
    floor: FLOOR / 2.0,
    fix: fix(
        "Keep seccomp from turning it on (boot with spec_store_bypass_disable=prctl, the default since Linux 5.16), \
         or drop the program's own prctl.",
        "protection against Spectre v4 from untrusted code in the same process, such as under a JIT",
    ),
    claim: |case| Mitigation::Ssbd.claim(case),
    evidence: |case| Mitigation::Ssbd.evidence(case),
};
