use super::FLOOR;
use crate::findings::Rule;
use crate::findings::case::{Case, Claim};
use crate::findings::fix::Fix;

pub static RULE: Rule = Rule {
    id: "different-binary",
    title: "a different build of its code",
    about: "Only with a baseline: the two spend their time in files with different build ids, so a difference need not \
            come from isolation. With a work counter, the cost is the extra time that its code takes for each unit.",
    floor: FLOOR,
    fix: Fix {
        advice: "Run the same build on both sides. Builds differ in version, libc, profile-guided and link-time \
                 optimisation, and static or shared linking.",
        docker: "",
        kubernetes: "",
        systemd: "",
        gives_up: "nothing",
    },
    claim,
    evidence,
};

fn claim(_: &Case) -> Claim {
    Claim::unchecked("build ids were not read")
}

fn evidence(_: &Case) -> String {
    String::new()
}
