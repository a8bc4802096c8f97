//! What `stibp` and `ssbd` have in common. Their cost hides inside the workload's own code.

use crate::compare::{Difference, Verdict, quotient};
use crate::counter::{BRANCH_MISSES, BRANCHES, CYCLES, INSTRUCTIONS};
use crate::findings::case::{Case, Claim, sentences};
use crate::findings::fix::Fix;
use crate::settings::SeccompMode;
use crate::speculation::{Mode, StoreBypass, Threads};
use crate::text::{Unit, percent};
use crate::{Activity, Figure, Workload};

/// The most cycles that a mispredicted branch is taken to cost.
const MISS_CYCLES: f64 = 50.0;
/// A mitigation that covers less of its CPU time is on for a side thread.
const COVERED: f64 = 0.1;

pub const fn fix(advice: &'static str, gives_up: &'static str) -> Fix {
    Fix {
        advice,
        docker: "runc 1.2 or crun, or \"flags\": [\"SECCOMP_FILTER_FLAG_SPEC_ALLOW\"] in the seccomp profile",
        kubernetes: "runc 1.2 or crun on the node, or SECCOMP_FILTER_FLAG_SPEC_ALLOW in a Localhost seccomp profile",
        systemd: "",
        gives_up,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mitigation {
    Stibp,
    Ssbd,
}

impl Mitigation {
    /// The share of a workload's CPU time for which it is on by the workload's own bit, and not for the whole host.
    fn own_share(self, workload: &Workload) -> Figure {
        let modes = workload.span.host.speculation;
        match self {
            Self::Stibp if modes.stibp != Mode::On => workload.stibp_share(),
            Self::Ssbd if modes.store_bypass != StoreBypass::On => workload.ssbd_share(),
            _ => Figure::Exact(0.0),
        }
    }

    fn is_on(self, workload: &Workload) -> bool {
        self.own_share(workload).value() >= Some(COVERED)
    }

    fn sets_apart(self, case: &Case) -> bool {
        self.is_on(case.workload) && case.baseline.is_some_and(|baseline| !self.is_on(baseline))
    }

    pub fn claim(self, case: &Case) -> Claim {
        let usage = &case.workload.usage;
        let has_bit = usage.get(crate::Key::StoreBypassBitNs) + usage.get(crate::Key::IndirectBranchBitNs) > 0;
        match self.own_share(case.workload) {
            // A guest runs with its own settings, whatever the bits of the thread that runs it.
            _ if !has_bit || 2.0 * case.samples(Activity::Guest) > usage.samples() as f64 => Claim::Nothing,
            Figure::Missing(reason) => Claim::Unchecked(reason),
            _ if !self.is_on(case.workload) => Claim::Nothing,
            _ => self.cost(case).map_or(Claim::Unpriced, |share| Claim::cpu(share.times(case.cpu()))),
        }
    }

    /// The share of its cycles that it takes. STIBP shows as branch misses; what those leave is SSBD's.
    fn cost(self, case: &Case) -> Option<Figure> {
        let baseline = case.baseline.filter(|_| self.sets_apart(case))?;
        let slowdown = quotient(&ipc(baseline), &ipc(case.workload));
        let lost = slowdown.map(|slowdown| (1.0 - 1.0 / slowdown).max(0.0));
        let all = lost.value()?;
        let per_instruction = |side: &Workload| side.counter_ratio(BRANCH_MISSES, INSTRUCTIONS);
        let (own, theirs) = (per_instruction(case.workload), per_instruction(baseline));
        let by_misses = match Difference::between(&own, &theirs).verdict {
            _ if !Self::Stibp.sets_apart(case) => 0.0,
            Verdict::Higher => (own.value()? - theirs.value()?) * MISS_CYCLES * ipc(case.workload).value()?,
            Verdict::Unknown => all,
            _ => 0.0,
        };
        match self {
            Self::Stibp => Some(lost.map(|lost| lost.min(by_misses))),
            // Where the misses could explain nearly all, SSBD's part cannot be told.
            Self::Ssbd if by_misses > 0.0 && all - by_misses < super::FLOOR => None,
            Self::Ssbd => Some(lost.map(|lost| (lost - by_misses).max(0.0))),
        }
    }

    pub fn evidence(self, case: &Case) -> String {
        let workload = case.workload;
        let (name, forced): (_, fn(&Threads) -> bool) = match self {
            Self::Stibp => ("STIBP", |threads| threads.indirect_branch_forced),
            Self::Ssbd => ("SSBD", |threads| threads.ssbd_forced),
        };
        let by_seccomp = workload.thread_states().iter().any(|it| forced(it) && it.seccomp != SeccompMode::None);
        let counters = case.baseline.filter(|baseline| ipc(baseline).value().and(ipc(workload).value()).is_some());
        sentences([
            Some(format!(
                "{name} is on for {} of its CPU time, and not for the whole host: {}.",
                percent(self.own_share(workload).value().unwrap_or(0.0)),
                if by_seccomp {
                    "it was forced on, as installing a seccomp filter does"
                } else {
                    "a prctl asked for it"
                }
            )),
            Some(match counters {
                Some(baseline) => {
                    let misses = |side: &Workload| Unit::FineShare.show(&side.counter_ratio(BRANCH_MISSES, BRANCHES));
                    let ipc = |side| Unit::Number.show(&ipc(side));
                    let caveat = match self.cost(case) {
                        Some(_) => "the cost assumes that both run the same code",
                        None => "its cost cannot be told from that of STIBP",
                    };
                    let (own, theirs) = (workload, baseline);
                    format!(
                        "Branch misses are {} against {}, and IPC {} against {}; {caveat}.",
                        misses(own),
                        misses(theirs),
                        ipc(own),
                        ipc(theirs)
                    )
                }
                None if ipc(workload).value().is_some() => {
                    "Its cost is not measured: add --vs with the same program running without it.".to_owned()
                }
                None => "Its cost is not measured, for lack of hardware counters: time the program with and without \
                         it, with `boxtop ab`."
                    .to_owned(),
            }),
        ])
    }
}

fn ipc(workload: &Workload) -> Figure {
    workload.counter_ratio(INSTRUCTIONS, CYCLES)
}

pub fn host_wide(case: &Case) -> Option<String> {
    let modes = case.workload.span.host.speculation;
    let which = match (modes.stibp == Mode::On, modes.store_bypass == StoreBypass::On) {
        (true, true) => "STIBP and SSBD are",
        (true, false) => "STIBP is",
        (false, true) => "SSBD is",
        (false, false) => return None,
    };
    Some(format!("{which} on for the whole host, so its own processes pay as much as this workload."))
}
