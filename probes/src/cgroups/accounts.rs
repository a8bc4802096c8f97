//! A workload's pressure and memory, from its cgroups' files.

use std::collections::BTreeSet;

use boxtop_model::settings::Account;
use boxtop_model::usage::Resource;
use boxtop_model::{Key, Usage};

use super::files::{field, number};
use super::host_counts::Count;
use super::{Cgroup, Cgroups, Files};
use crate::gain::gain;

const PRESSURES: [(Resource, &str, Option<Count>); 3] = [
    (Resource::Cpu, "cpu.pressure", None),
    (Resource::Memory, "memory.pressure", Some(Count::MemoryStalls)),
    (Resource::Io, "io.pressure", Some(Count::IoStalls)),
];

/// The cgroups whose accounts are one workload's alone.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Owned {
    pub pressure: Option<Cgroup>,
    pub memory: Option<Cgroup>,
}

#[derive(Default)]
pub struct Statement {
    pub usage: Usage,
    pub memory_bytes: Option<u64>,
    /// Those that were read now and before, so that `usage` holds their change.
    pub accounts: BTreeSet<Account>,
}

/// One workload's last readings.
#[derive(Default)]
pub struct Accounts {
    readings: Vec<(Cgroup, Key, u64)>,
    has_lapsed: bool,
    /// What was last read, and in which slot; 0 if never.
    owned: Owned,
    read_in_slot: u64,
}

impl Accounts {
    /// After a slot in which it ran and was not read, the next change would cover more than one slot.
    pub fn lapse(&mut self) {
        *self = Self { has_lapsed: true, ..Self::default() };
    }

    pub fn read(&mut self, cgroups: &Cgroups, files: &mut Files, owned: Owned) -> Statement {
        let last_slot = if self.owned == owned { self.read_in_slot } else { 0 };
        (self.owned, self.read_in_slot) = (owned, files.slot);
        let is_news = |files: &mut Files, count| files.host_has_counted(count, last_slot);
        let mut statement = Statement::default();
        let mut unknown = BTreeSet::new();
        let mut note = |statement: &mut Statement, account, cgroup, key, total: Option<u64>| {
            let Some(total) = total else { return };
            match self.gain(cgroups, cgroup, key, total) {
                Some(gain) => {
                    statement.usage.add(key, gain);
                    statement.accounts.insert(account);
                }
                None => _ = unknown.insert(account),
            }
        };
        if let Some(cgroup) = owned.pressure {
            for (resource, name, count) in PRESSURES {
                if count.is_none_or(|count| is_news(files, count)) {
                    let ns = files.read(cgroups, cgroup, name).and_then(stalled_us).map(|us| us * 1000);
                    note(&mut statement, Account::Pressure, cgroup, Key::PressureNs(resource), ns);
                }
            }
        }
        if let Some(cgroup) = owned.memory {
            let (charge, prefix) =
                if cgroup.is_v2() { ("memory.current", "") } else { ("memory.usage_in_bytes", "total_") };
            statement.memory_bytes = files.read(cgroups, cgroup, charge).and_then(number);
            let may_have_killed = is_news(files, Count::Kills);
            for (key, total) in memory_events(cgroups, files, cgroup, may_have_killed) {
                note(&mut statement, Account::Memory, cgroup, key, total);
            }
            // This file is the dearest by far, and some workload on a busy host is always refaulting.
            if is_news(files, Count::Refaults) && (last_slot == 0 || statement.may_have_refaulted()) {
                let total = files.read_once(cgroups, cgroup, "memory.stat").and_then(|text| refaults(text, prefix));
                note(&mut statement, Account::Memory, cgroup, Key::Refaults, total);
            }
        }
        statement.accounts.retain(|account| !unknown.contains(account));
        // A cgroup that it has left is not coming back.
        self.readings.retain(|(cgroup, ..)| [owned.pressure, owned.memory].contains(&Some(*cgroup)));
        statement
    }

    /// Whether a statement had to leave out an account that the next will have.
    pub fn only_began(&self, statement: &Statement) -> bool {
        !self.readings.is_empty() && statement.accounts.is_empty()
    }

    /// Since the last reading, if there was one.
    fn gain(&mut self, cgroups: &Cgroups, cgroup: Cgroup, key: Key, total: u64) -> Option<u64> {
        let before = match self.readings.iter_mut().find(|(of, what, _)| (*of, *what) == (cgroup, key)) {
            Some((.., last)) => Some(std::mem::replace(last, total)),
            None => {
                self.readings.reserve_exact(1);
                self.readings.push((cgroup, key, total));
                (cgroups.is_new(cgroup) && !self.has_lapsed).then_some(0)
            }
        };
        Some(gain([before?], [total])?[0])
    }
}

impl Statement {
    /// A refault waits for storage or for swap.
    fn may_have_refaulted(&self) -> bool {
        let signs = [Key::PressureNs(Resource::Io), Key::PressureNs(Resource::Memory), Key::MemoryLimitHits];
        !self.accounts.contains(&Account::Pressure) || signs.iter().any(|sign| self.usage.get(*sign) > 0)
    }
}

fn memory_events(
    cgroups: &Cgroups,
    files: &mut Files,
    cgroup: Cgroup,
    may_have_killed: bool,
) -> [(Key, Option<u64>); 2] {
    let (hits, killed) = if cgroup.is_v2() {
        let events = files.read(cgroups, cgroup, "memory.events").unwrap_or_default();
        (field(events, "high").zip(field(events, "max")).map(|(high, max)| high + max), kills(events))
    } else {
        let killed = may_have_killed.then(|| kills(files.read_once(cgroups, cgroup, "memory.oom_control")?)).flatten();
        (files.read(cgroups, cgroup, "memory.failcnt").and_then(number), killed)
    };
    [(Key::MemoryLimitHits, hits), (Key::OomKills, killed)]
}

/// The total of a pressure file's `some` line.
pub(super) fn stalled_us(text: &str) -> Option<u64> {
    number(text.lines().next()?.rsplit_once('=')?.1)
}

pub(super) fn refaults(text: &str, prefix: &str) -> Option<u64> {
    let [anon, file] = ["anon", "file"].map(|kind| field(text, &format!("{prefix}workingset_refault_{kind}")));
    anon?.checked_add(file?)
}

pub(super) fn kills(text: &str) -> Option<u64> {
    field(text, "oom_kill")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_accounts() {
        let examples = [
            "some avg10=0.00 total=12\nfull total=3\n",
            "oom_kill 1\n",
            "workingset_refault_anon 1\nworkingset_refault_file 2\n",
        ];
        boxtop_fuzz::text(&examples, |text| {
            [stalled_us(text), kills(text), refaults(text, "")].iter().any(Option::is_some)
        });
    }
}
