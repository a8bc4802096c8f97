//! Reads a workload's limits and the kernel's accounts of it from its cgroups' files.

use std::collections::BTreeSet;
use std::io::Read;
use std::time::{Duration, Instant};

use boxtop_model::settings::{Account, Limits, Quota};
use boxtop_model::usage::Resource;
use boxtop_model::{Key, Usage};
use rustc_hash::FxHashMap;

use super::{Cgroup, CgroupIds, Cgroups, Hierarchy};

/// Limits seldom change. A quota is read each time, because its throttling must not be missed.
const LIMITS_KEPT: Duration = Duration::from_secs(5);
/// cgroup v1 writes "no limit" as a huge number.
const NO_MEMORY_LIMIT: u64 = 1 << 60;

/// The cgroups whose accounts are one workload's alone.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Owned {
    pub pressure: Option<Cgroup>,
    pub memory: Option<Cgroup>,
}

#[derive(Default)]
pub struct Statement {
    pub usage: Usage,
    pub limits: Limits,
    pub memory_bytes: Option<u64>,
    /// Those that were read now and before, so that `usage` holds their change.
    pub accounts: BTreeSet<Account>,
}

/// One workload's last readings.
pub struct Accounts {
    readings: FxHashMap<(Cgroup, Key), u64>,
    /// Whether its cgroups were made while we watched, so that their accounts began at zero.
    from_zero: bool,
    limits: Option<(Instant, CgroupIds, Limits)>,
}

fn read(cgroups: &Cgroups, cgroup: Cgroup, file: &str) -> Option<String> {
    let mut buffer = [0; 8192];
    let length = std::fs::File::open(cgroups.directory(cgroup)?.join(file)).ok()?.read(&mut buffer).ok()?;
    String::from_utf8(buffer[..length].to_vec()).ok()
}

fn number(cgroups: &Cgroups, cgroup: Cgroup, file: &str) -> Option<u64> {
    read(cgroups, cgroup, file)?.trim().parse().ok()
}

fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

fn is_v2(cgroup: Cgroup) -> bool {
    cgroup.hierarchy_id == 0
}

fn quota(cgroups: &Cgroups, cgroup: Cgroup) -> Option<Quota> {
    let (quota_us, period_us): (u64, u64) = if is_v2(cgroup) {
        let limit = read(cgroups, cgroup, "cpu.max")?;
        let (quota, period) = limit.trim().split_once(' ')?;
        (quota.parse().ok()?, period.parse().ok()?)
    } else {
        (number(cgroups, cgroup, "cpu.cfs_quota_us")?, number(cgroups, cgroup, "cpu.cfs_period_us")?)
    };
    Some(Quota { cores: quota_us as f64 / period_us as f64, period_us, cgroup: cgroups.path(cgroup) })
}

fn slow_limits(cgroups: &Cgroups, ids: &CgroupIds) -> Limits {
    let lineage =
        |controller| cgroups.controlling(ids, controller).into_iter().flat_map(|cgroup| cgroups.lineage(cgroup));
    let memory_files =
        |cgroup| if is_v2(cgroup) { &["memory.max", "memory.high"][..] } else { &["memory.limit_in_bytes"] };
    let memory = lineage(Hierarchy::Memory)
        .flat_map(|cgroup| memory_files(cgroup).iter().filter_map(move |file| number(cgroups, cgroup, file)));
    let cpuset =
        |cgroup| read(cgroups, cgroup, if is_v2(cgroup) { "cpuset.cpus.effective" } else { "cpuset.effective_cpus" });
    Limits {
        memory_bytes: memory.filter(|bytes| *bytes < NO_MEMORY_LIMIT).min(),
        cpuset: lineage(Hierarchy::Cpuset).find_map(cpuset).map(|list| list.trim().to_owned()),
        ..Limits::default()
    }
}

impl Accounts {
    pub fn new(from_zero: bool) -> Self {
        Self { readings: FxHashMap::default(), from_zero, limits: None }
    }

    /// After a slot in which it ran and was not read, the next change would cover more than one slot.
    pub fn lapse(&mut self) {
        self.readings.clear();
        self.from_zero = false;
    }

    /// What a running total has gained, if it was read before.
    fn gain(&mut self, cgroup: Cgroup, key: Key, total: u64, from_zero: bool) -> Option<u64> {
        self.readings.insert((cgroup, key), total).or(from_zero.then_some(0)).map(|before| total.saturating_sub(before))
    }

    fn add(&mut self, statement: &mut Statement, account: Account, cgroup: Cgroup, key: Key, total: Option<u64>) {
        if let Some(gain) = total.and_then(|total| self.gain(cgroup, key, total, self.from_zero)) {
            statement.usage.add(key, gain);
            statement.accounts.insert(account);
        }
    }

    /// `ids` are those of its busiest threads.
    pub fn read(&mut self, cgroups: &Cgroups, ids: &CgroupIds, owned: Owned) -> Statement {
        let is_first = self.limits.is_none();
        self.limits.take_if(|(read_at, read_for, _)| read_at.elapsed() > LIMITS_KEPT || read_for != ids);
        let (.., limits) = self.limits.get_or_insert_with(|| (Instant::now(), *ids, slow_limits(cgroups, ids)));
        let mut statement = Statement { limits: limits.clone(), ..Statement::default() };
        self.read_throttling(cgroups, ids, is_first, &mut statement);
        if let Some(cgroup) = owned.pressure {
            for (resource, file) in
                [(Resource::Cpu, "cpu.pressure"), (Resource::Memory, "memory.pressure"), (Resource::Io, "io.pressure")]
            {
                let total_us = read(cgroups, cgroup, file)
                    .and_then(|text| text.lines().next()?.rsplit_once('=')?.1.parse::<u64>().ok());
                self.add(
                    &mut statement,
                    Account::Pressure,
                    cgroup,
                    Key::PressureNs(resource),
                    total_us.map(|us| us * 1000),
                );
            }
        }
        if let Some(cgroup) = owned.memory {
            self.read_memory(cgroups, cgroup, &mut statement);
        }
        statement
    }

    /// A quota on a parent shows only in the parent's file.
    fn read_throttling(&mut self, cgroups: &Cgroups, ids: &CgroupIds, is_first: bool, statement: &mut Statement) {
        let mut known = true;
        let own = cgroups.controlling(ids, Hierarchy::Cpu);
        for cgroup in own.into_iter().flat_map(|cgroup| cgroups.lineage(cgroup)) {
            let Some(quota) = quota(cgroups, cgroup) else {
                // Without a quota its counters stand still, so one that is set later starts from these.
                self.readings.entry((cgroup, Key::QuotaPeriods)).or_insert(0);
                continue;
            };
            let stat = read(cgroups, cgroup, "cpu.stat").unwrap_or_default();
            let throttled_ns = field(&stat, "throttled_usec").map(|us| us * 1000).or(field(&stat, "throttled_time"));
            let from_zero = (self.from_zero && is_first && Some(cgroup) == own)
                || self.readings.contains_key(&(cgroup, Key::QuotaPeriods));
            let mut level = Usage::default();
            for (key, total) in [
                (Key::ThrottledNs, throttled_ns),
                (Key::ThrottledPeriods, field(&stat, "nr_throttled")),
                (Key::QuotaPeriods, field(&stat, "nr_periods")),
            ] {
                let gain = total.and_then(|total| self.gain(cgroup, key, total, from_zero));
                known &= gain.is_some();
                level.add(key, gain.unwrap_or(0));
            }
            statement.usage.merge(&level);
            if statement.limits.quota.as_ref().is_none_or(|tightest| quota.cores < tightest.cores) {
                statement.limits.quota = Some(quota);
            }
        }
        statement.accounts.extend(known.then_some(Account::Throttling));
    }

    fn read_memory(&mut self, cgroups: &Cgroups, cgroup: Cgroup, statement: &mut Statement) {
        let text = |file| read(cgroups, cgroup, file).unwrap_or_default();
        let (charge, events, prefix) = if is_v2(cgroup) {
            ("memory.current", "memory.events", "")
        } else {
            ("memory.usage_in_bytes", "memory.oom_control", "total_")
        };
        statement.memory_bytes = number(cgroups, cgroup, charge);
        if statement.memory_bytes.is_none() {
            return;
        }
        let (stat, events) = (text("memory.stat"), text(events));
        let refaults = ["anon", "file"]
            .iter()
            .filter_map(|kind| field(&stat, &format!("{prefix}workingset_refault_{kind}")))
            .sum();
        let limit_hits = match is_v2(cgroup) {
            true => Some(["high", "max"].iter().filter_map(|name| field(&events, name)).sum()),
            false => number(cgroups, cgroup, "memory.failcnt"),
        };
        for (key, total) in [
            (Key::Refaults, Some(refaults)),
            (Key::MemoryLimitHits, limit_hits),
            (Key::OomKills, field(&events, "oom_kill")),
        ] {
            self.add(statement, Account::Memory, cgroup, key, total);
        }
    }
}
