use super::FLOOR;
use super::mitigation::{Mitigation, fix};
use crate::findings::Rule;

pub static RULE: Rule = Rule {
    id: "stibp",
    title: "the STIBP mitigation",
    about: "Indirect branch prediction is restricted for its threads and not for the whole host. With hardware counters \
            and a baseline, the cost is the fall in IPC, as far as the added branch misses can explain it.",
    floor: FLOOR / 2.0,
    fix: fix(
        "Keep seccomp from turning it on (boot with spectre_v2_user=prctl, the default since Linux 5.16), or drop \
         the program's own prctl.",
        "protection against Spectre v2 from code on the sibling hyperthread",
    ),
    claim: |case| Mitigation::Stibp.claim(case),
    evidence: |case| Mitigation::Stibp.evidence(case),
};
