//! Why guests leave guest mode, and what that costs.

mod names;

use serde::{Deserialize, Serialize};

use crate::figure::Z_95;
use crate::windows::Extrapolation;
use crate::{Figure, Key, Workload};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Isa {
    Vmx,
    Svm,
    Arm64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ExitReason {
    pub isa: Isa,
    /// The hardware's code. On arm64: `ret << 8`, and the exception class where `ret` is a trap.
    pub code: u16,
}

impl ExitReason {
    pub const FIRST: Self = Self { isa: Isa::Vmx, code: 0 };
    pub const LAST: Self = Self { isa: Isa::Arm64, code: u16::MAX };

    /// A halted guest is idle: the time until it runs again is no overhead.
    pub fn is_halt(self) -> bool {
        matches!((self.isa, self.code), (Isa::Vmx, 12) | (Isa::Svm, 0x78 | 0xa6) | (Isa::Arm64, 0x201))
    }
}

#[derive(Clone, Debug)]
pub struct ExitRow {
    pub reason: ExitReason,
    /// Exits that were traced: all of them where coverage is 1.
    pub exits: u64,
    pub per_s: Figure,
    /// From the exit to the next entry, without any wait for a CPU.
    pub mean_ns: Figure,
}

impl Workload {
    /// Most frequent first.
    pub fn vm_exits(&self) -> Vec<ExitRow> {
        let usage = &self.usage;
        let windows = Extrapolation::of(usage);
        let reason =
            |(key, _)| if let Key::VmExits(reason) | Key::WindowVmExits(reason) = key { Some(reason) } else { None };
        let reasons: std::collections::BTreeSet<_> = usage
            .range(Key::VmExits(ExitReason::FIRST)..=Key::WindowVmExits(ExitReason::LAST))
            .filter_map(reason)
            .collect();
        let row = |reason| {
            let (counted, in_windows) = (usage.get(Key::VmExits(reason)), usage.get(Key::WindowVmExits(reason)));
            let exits = counted + in_windows;
            let per_s = windows.total(counted, in_windows).times(1.0 / self.span.seconds());
            let timed = usage.get(Key::VmExitsTimed(reason));
            let mean = usage.get(Key::VmExitNs(reason)) as f64 / timed as f64;
            let mean_ns = match timed {
                0 => Figure::missing("the guest did not run again while it was traced"),
                _ if in_windows == 0 => Figure::Exact(mean),
                // Only the short ones were timed.
                _ if 10 * timed < 9 * exits => {
                    Figure::missing("these exits outlast the traced windows; --exact traces all the time")
                }
                _ => Figure::around(mean, Z_95 * mean / (timed as f64).sqrt()),
            };
            ExitRow { reason, exits, per_s, mean_ns }
        };
        let mut rows: Vec<_> = reasons.into_iter().map(row).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.exits));
        rows
    }

    /// Exits other than halts, a second.
    pub fn vm_exit_rate(&self) -> Figure {
        let rows = self.vm_exits();
        if rows.is_empty() && self.identity.kind != crate::Kind::Vm {
            return Figure::missing("not a VM");
        }
        let sum = |key: fn(ExitReason) -> Key| {
            rows.iter().filter(|row| !row.reason.is_halt()).map(|row| self.usage.get(key(row.reason))).sum()
        };
        Extrapolation::of(&self.usage)
            .total(sum(Key::VmExits), sum(Key::WindowVmExits))
            .times(1.0 / self.span.seconds())
    }
}
