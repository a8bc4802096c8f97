use super::FLOOR;
use super::emulation::is_emulated;
use crate::Activity;
use crate::compare::Side;
use crate::findings::Rule;
use crate::findings::case::{Case, Claim, list};
use crate::findings::fix::Fix;
use crate::profile::Module;
use crate::text::{percent, truncate};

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

/// The files with a build id that take a good part of its CPU time, hottest first.
fn hot(side: &Side) -> impl Iterator<Item = (&Module, f64)> {
    let identified = side.modules.iter().filter(|(module, share)| module.build_id.is_some() && *share >= FLOOR);
    identified.map(|(module, share)| (&**module, *share))
}

/// Those of them that the other side never ran.
fn own_builds<'a>(side: &'a Side, other: &'a Side) -> impl Iterator<Item = (&'a Module, f64)> {
    hot(side).filter(|(module, _)| other.modules.iter().all(|(theirs, _)| theirs.build_id != module.build_id))
}

fn claim(case: &Case) -> Claim {
    let Some((side, baseline)) = case.sides() else {
        let has_baseline = case.baseline.is_some();
        return Claim::unchecked(if has_baseline {
            "only explain and compare read builds"
        } else {
            "it needs a baseline: --vs"
        });
    };
    if is_emulated(&side.workload) {
        return Claim::Nothing;
    }
    let runs_mostly_gvisor = |side: &Side| {
        side.workload.identity.is_gvisor() && side.workload.activity_share(Activity::OwnCode).value() < Some(0.5)
    };
    if runs_mostly_gvisor(side) || runs_mostly_gvisor(baseline) {
        return Claim::unchecked("one side runs more of gVisor's code than of its own");
    }
    if hot(side).next().and(hot(baseline).next()).is_none() {
        return Claim::unchecked("one side spends too little time in files with a build id");
    }
    if own_builds(side, baseline).next().and(own_builds(baseline, side).next()).is_none() {
        return Claim::Nothing;
    }
    case.extra_own_code().map_or(Claim::Unpriced, Claim::cpu)
}

fn evidence(case: &Case) -> String {
    let Some((side, baseline)) = case.sides() else { return String::new() };
    let describe = |(module, share): (&Module, f64)| {
        let build = truncate(module.build_id.as_deref().unwrap_or_default(), 13);
        format!("{} (build {build}, ~{} of the CPU time)", module.path, percent(share))
    };
    format!(
        "It runs {}, and the baseline {}. A difference in speed need not be a cost of isolation.",
        list(own_builds(side, baseline).map(describe)),
        list(own_builds(baseline, side).map(describe)),
    )
}
