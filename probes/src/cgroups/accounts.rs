//! A workload's pressure and memory, from its cgroups' files.

use std::collections::BTreeSet;

use boxtop_model::settings::Account;
use boxtop_model::usage::Resource;
use boxtop_model::{Key, Usage};

use super::files::{field, number};
use super::{Cgroup, Cgroups, Files};

const PRESSURES: [(Resource, &str); 3] =
    [(Resource::Cpu, "cpu.pressure"), (Resource::Memory, "memory.pressure"), (Resource::Io, "io.pressure")];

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
    /// The host's count of refaults and kills when its own were last read.
    host_counts: Option<u64>,
}

impl Accounts {
    /// After a slot in which it ran and was not read, the next change would cover more than one slot.
    pub fn lapse(&mut self) {
        *self = Self { has_lapsed: true, ..Self::default() };
    }

    pub fn read(&mut self, cgroups: &Cgroups, files: &mut Files, owned: Owned) -> Statement {
        let mut totals = Vec::new();
        if let Some(cgroup) = owned.pressure {
            for (resource, name) in PRESSURES {
                let us =
                    files.read(cgroups, cgroup, name).and_then(|text| number(text.lines().next()?.rsplit_once('=')?.1));
                totals.extend(us.map(|us| (Account::Pressure, cgroup, Key::PressureNs(resource), us * 1000)));
            }
        }
        let mut statement = Statement::default();
        if let Some(cgroup) = owned.memory {
            let charge = if cgroup.is_v2() { "memory.current" } else { "memory.usage_in_bytes" };
            statement.memory_bytes = files.read(cgroups, cgroup, charge).and_then(number);
            if statement.memory_bytes.is_some() {
                let events = self.memory_events(cgroups, files, cgroup).into_iter();
                totals.extend(events.filter_map(|(key, total)| Some((Account::Memory, cgroup, key, total?))));
            }
        }
        for (account, cgroup, key, total) in totals {
            let before = match self.readings.iter_mut().find(|(of, what, _)| (*of, *what) == (cgroup, key)) {
                Some((.., last)) => Some(std::mem::replace(last, total)),
                None => {
                    self.readings.push((cgroup, key, total));
                    (cgroups.is_new(cgroup) && !self.has_lapsed).then_some(0)
                }
            };
            if let Some(before) = before {
                statement.usage.add(key, total.saturating_sub(before));
                statement.accounts.insert(account);
            }
        }
        // A cgroup that it has left is not coming back.
        self.readings.retain(|(cgroup, ..)| [owned.pressure, owned.memory].contains(&Some(*cgroup)));
        statement
    }

    fn memory_events(&mut self, cgroups: &Cgroups, files: &mut Files, cgroup: Cgroup) -> [(Key, Option<u64>); 3] {
        // These files are the dearest, and cannot have changed if the host's own counts have not.
        let host = files.host_refaults_and_kills();
        let are_news = host.is_none() || std::mem::replace(&mut self.host_counts, host) != host;
        let mut read = |name, value: fn(&str) -> Option<u64>| files.read_once(cgroups, cgroup, name).and_then(value);
        let (refaults, kills) = match (are_news, cgroup.is_v2()) {
            (false, _) => (None, None),
            (true, true) => (read("memory.stat", |text| refaults(text, "")), read("memory.events", kills)),
            (true, false) => (read("memory.stat", |text| refaults(text, "total_")), read("memory.oom_control", kills)),
        };
        let limit_hits = match cgroup.is_v2() {
            true => files
                .read(cgroups, cgroup, "memory.events")
                .and_then(|text| Some(field(text, "high")? + field(text, "max")?)),
            false => files.read(cgroups, cgroup, "memory.failcnt").and_then(number),
        };
        [(Key::Refaults, refaults), (Key::OomKills, kills), (Key::MemoryLimitHits, limit_hits)]
    }
}

pub(super) fn refaults(text: &str, prefix: &str) -> Option<u64> {
    ["anon", "file"].iter().map(|kind| field(text, &format!("{prefix}workingset_refault_{kind}"))).sum()
}

pub(super) fn kills(text: &str) -> Option<u64> {
    field(text, "oom_kill")
}
