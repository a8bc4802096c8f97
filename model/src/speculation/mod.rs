//! The host's speculation-control modes, and what a thread's bits mean under them.

mod mitigations;
mod parse;
mod seccomp;

pub use mitigations::{Mitigation, Status, costly_techniques};
pub use parse::Clues;
pub use seccomp::{SeccompTrial, SeccompVerdict};

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::settings::{Restriction, SeccompMode, ThreadState};
use crate::{Figure, Key, Workload};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum StoreBypass {
    NotAffected,
    Off,
    Prctl,
    Seccomp,
    On,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    Off,
    Conditional,
    On,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Modes {
    pub store_bypass: StoreBypass,
    pub stibp: Mode,
    pub ibpb: Mode,
}

impl Modes {
    pub fn ssbd(self) -> Mode {
        match self.store_bypass {
            StoreBypass::NotAffected | StoreBypass::Off => Mode::Off,
            StoreBypass::Prctl | StoreBypass::Seccomp => Mode::Conditional,
            StoreBypass::On => Mode::On,
            StoreBypass::Unknown => Mode::Unknown,
        }
    }
}

impl Mode {
    fn applies(self, bit: Restriction) -> Option<bool> {
        match self {
            Self::Off => Some(false),
            Self::Conditional => Some(bit != Restriction::None),
            Self::On => Some(true),
            Self::Unknown => None,
        }
    }
}

/// Threads in the same state, with the mitigations in effect for them; `null` where the kernel leaves it open.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Threads {
    pub count: u32,
    /// The lowest 16 of their ids.
    pub tids: Vec<u32>,
    pub seccomp: SeccompMode,
    pub ssbd: Option<bool>,
    pub stibp: Option<bool>,
    pub ibpb: Option<bool>,
    /// Whether the threads cannot lift their own store-bypass or indirect-branch restriction.
    pub ssbd_forced: bool,
    pub indirect_branch_forced: bool,
}

impl Workload {
    pub fn ssbd_share(&self) -> Figure {
        self.mitigated_share(self.span.host.speculation.ssbd(), Key::StoreBypassBitNs)
    }

    pub fn stibp_share(&self) -> Figure {
        self.mitigated_share(self.span.host.speculation.stibp, Key::IndirectBranchBitNs)
    }

    pub fn ibpb_share(&self) -> Figure {
        self.mitigated_share(self.span.host.speculation.ibpb, Key::IndirectBranchBitNs)
    }

    fn mitigated_share(&self, mode: Mode, bit: Key) -> Figure {
        match mode {
            Mode::Off => Figure::Exact(0.0),
            Mode::On => Figure::Exact(1.0),
            Mode::Conditional => self.share_of_cpu(bit),
            Mode::Unknown => Figure::missing("the kernel does not say whether this mitigation is in use"),
        }
    }

    /// Its live threads by state, the largest group first.
    pub fn thread_states(&self) -> Vec<Threads> {
        let modes = self.span.host.speculation;
        let mut groups = BTreeMap::<ThreadState, (u32, Vec<u32>)>::new();
        for group in self.own_parts().flat_map(|part| &part.settings.threads) {
            let (count, tids) = groups.entry(group.state).or_default();
            *count += group.count;
            tids.extend(&group.tids);
        }
        let describe = |(state, (count, mut tids)): (ThreadState, (u32, Vec<u32>))| {
            tids.sort_unstable();
            tids.truncate(crate::settings::ThreadGroup::LISTED);
            Threads {
                count,
                tids,
                seccomp: state.seccomp,
                ssbd: modes.ssbd().applies(state.store_bypass),
                stibp: modes.stibp.applies(state.indirect_branch),
                ibpb: modes.ibpb.applies(state.indirect_branch),
                ssbd_forced: state.store_bypass == Restriction::Forced,
                indirect_branch_forced: state.indirect_branch == Restriction::Forced,
            }
        };
        let mut states: Vec<_> = groups.into_iter().map(describe).collect();
        states.sort_by_key(|threads| std::cmp::Reverse(threads.count));
        states
    }
}
