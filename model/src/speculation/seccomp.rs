//! Whether a seccomp filter will slow a container on this host.

use serde::Serialize;

use super::{Mode, Modes, StoreBypass};
use crate::text::duration;

/// What happened to a thread that installed a filter which allows everything.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SeccompTrial {
    /// Whether that set its indirect-branch bit; `None` if it was set already.
    pub restricts_indirect_branches: Option<bool>,
    /// What it added to a syscall; `None` if the thread had a filter before.
    pub added_ns: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SeccompVerdict {
    /// Whether a filter slows code that makes no syscalls; `null` where that cannot be told.
    pub slows_containers: Option<bool>,
    /// The mitigations that a filter is known to turn on: `ssbd`, `stibp`, `ibpb`.
    pub turns_on: Vec<&'static str>,
    /// An estimate of what the smallest filter adds to a syscall.
    pub added_ns_per_syscall: Option<f64>,
    pub summary: String,
}

impl SeccompVerdict {
    pub fn new(modes: Modes, has_cache: Option<bool>, trial: Option<SeccompTrial>) -> Self {
        // The files say "conditional" in both the prctl and the seccomp mode: only the trial tells them apart.
        let sets_bit = trial.and_then(|trial| trial.restricts_indirect_branches);
        let follows_filter = |mode| match mode {
            Mode::Off | Mode::On => Some(false),
            Mode::Conditional => sets_bit,
            Mode::Unknown => sets_bit.filter(|set| !set),
        };
        let ssbd = (modes.store_bypass != StoreBypass::Unknown).then_some(modes.store_bypass == StoreBypass::Seccomp);
        let effects = [("ssbd", ssbd), ("stibp", follows_filter(modes.stibp)), ("ibpb", follows_filter(modes.ibpb))];
        let with = |state| effects.iter().filter(|(_, on)| *on == state).map(|(name, _)| *name).collect::<Vec<_>>();
        let (turns_on, open) = (with(Some(true)), with(None));
        let list = |names: &[&str]| match names {
            [most @ .., last] if !most.is_empty() => {
                format!("{} and {}", most.join(", ").to_uppercase(), last.to_uppercase())
            }
            _ => names.concat().to_uppercase(),
        };

        let (slows_containers, mut summary) = if turns_on == ["ibpb"] {
            (
                Some(true),
                format!(
                    "A little. A filter turns on IBPB, which slows context switches but not running code. {OPT_OUT}"
                ),
            )
        } else if !turns_on.is_empty() {
            let names = list(&turns_on);
            (
                Some(true),
                format!("Yes. A filter turns on {names}, which slows even code that makes no syscalls. {OPT_OUT}"),
            )
        } else if !open.is_empty() {
            (None, format!("Cannot tell: this host does not show whether a filter turns on {}.", list(&open)))
        } else if modes.store_bypass == StoreBypass::On || modes.stibp == Mode::On {
            (Some(false), "No. What is mitigated here is mitigated for every task, in a container or not.".to_owned())
        } else {
            (Some(false), "No. A filter turns on no speculation mitigation here.".to_owned())
        };
        let added_ns_per_syscall = trial.and_then(|trial| trial.added_ns).map(f64::round);
        if let Some(added) = added_ns_per_syscall {
            summary += &format!(" The smallest filter adds about {} to a syscall.", duration(added));
        }
        summary += match has_cache {
            Some(true) => " A long one costs more only for calls whose arguments it checks.",
            Some(false) => " This kernel has no allow cache, so every syscall runs the whole filter.",
            None => "",
        };
        Self { slows_containers, turns_on, added_ns_per_syscall, summary }
    }
}

const OPT_OUT: &str = "Runtimes that pass SECCOMP_FILTER_FLAG_SPEC_ALLOW (runc from 1.2, crun) avoid this, and so does booting with \
    spec_store_bypass_disable=prctl spectre_v2_user=prctl; either leaves containers without that protection.";

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(store_bypass: StoreBypass, stibp: Mode, sets_bit: Option<bool>) -> SeccompVerdict {
        let trial = SeccompTrial { restricts_indirect_branches: sets_bit, added_ns: None };
        SeccompVerdict::new(Modes { store_bypass, stibp, ibpb: Mode::Conditional }, Some(true), Some(trial))
    }

    #[test]
    fn the_bit_means_stibp_only_where_stibp_is_conditional() {
        let old = verdict(StoreBypass::Seccomp, Mode::Conditional, Some(true));
        assert!(old.summary.starts_with("Yes. A filter turns on SSBD, STIBP and IBPB,"), "{}", old.summary);
        assert_eq!(verdict(StoreBypass::Prctl, Mode::On, Some(true)).turns_on, ["ibpb"]);
    }

    #[test]
    fn conditional_alone_settles_nothing() {
        assert_eq!(verdict(StoreBypass::Prctl, Mode::Conditional, Some(false)).slows_containers, Some(false));
        assert_eq!(verdict(StoreBypass::Prctl, Mode::Conditional, None).slows_containers, None);
        assert_eq!(verdict(StoreBypass::Unknown, Mode::Off, Some(false)).slows_containers, None);
    }
}
