//! Folds a sample's parts into workloads.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use crate::profile::Stacks;
use crate::sample::{Roster, Totals};
use crate::settings::{Account, Limits, Seccomp};
use crate::{Figure, Host, Identity, Key, Part, PartId, Role, Sample, Usage, seconds};

pub(crate) const DID_NOT_RUN: &str = "it did not run";

/// What all rows of a report have in common.
#[derive(Debug)]
pub struct Span {
    pub end: Timestamp,
    pub ns: u64,
    pub host: Arc<Host>,
    pub totals: Totals,
    pub roster: Roster,
}

impl Span {
    /// Its end, in RFC 3339.
    pub fn time(&self) -> String {
        format!("{:.3}", self.end)
    }

    pub fn seconds(&self) -> f64 {
        seconds(self.ns.max(1))
    }

    /// The part of the span in which the per-event hooks counted.
    pub fn coverage(&self) -> f64 {
        (self.totals.traced_ns as f64 / self.ns.max(1) as f64).min(1.0)
    }

    pub fn overhead_share(&self) -> f64 {
        seconds(self.totals.overhead_ns) / self.seconds()
    }

    pub fn agent_cores(&self) -> f64 {
        seconds(self.totals.agent_cpu_ns) / self.seconds()
    }
}

/// One row. Its figures are worked out on demand, so an unread row costs next to nothing.
#[derive(Clone, Debug)]
pub struct Workload {
    pub identity: Arc<Identity>,
    pub span: Arc<Span>,
    /// Its own parts, busiest first, then those outside it.
    pub parts: Vec<(PartId, Arc<Part>)>,
    pub usage: Usage,
    /// What it caused outside its cgroup.
    pub outside: BTreeMap<Role, Usage>,
}

impl Workload {
    pub fn own_parts(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().map(|(_, part)| &**part).filter(|part| !part.role.is_outside())
    }

    /// The first of its parts' settings to hold the wanted one.
    pub fn setting<'a, T>(&'a self, wanted: impl Fn(&'a crate::Settings) -> Option<T>) -> Option<T> {
        self.own_parts().find_map(|part| wanted(&part.settings))
    }

    pub fn seccomp(&self) -> Option<&Seccomp> {
        self.setting(|settings| settings.seccomp.as_ref())
    }

    pub fn limits(&self) -> Limits {
        Limits {
            quota: self.setting(|settings| settings.limits.quota.clone()),
            allowed_cpus: self.setting(|settings| settings.limits.allowed_cpus),
            cpuset: self.setting(|settings| settings.limits.cpuset.clone()),
            memory_bytes: self.setting(|settings| settings.limits.memory_bytes),
            open_files: self.setting(|settings| settings.limits.open_files),
        }
    }

    pub fn has_account(&self, account: Account) -> bool {
        self.own_parts().any(|part| part.settings.accounts.contains(&account))
    }

    pub fn threads(&self) -> u32 {
        self.own_parts().map(|part| part.threads).sum()
    }

    pub fn memory_bytes(&self) -> Option<u64> {
        let charged: Vec<_> = self.own_parts().filter(|part| part.memory_bytes.is_some()).collect();
        let cgroups: HashSet<_> = charged
            .iter()
            .filter(|part| part.settings.accounts.contains(&Account::Memory))
            .map(|part| &*part.identity.cgroup)
            .collect();
        // A cgroup's charge includes that of all below it.
        let counted_above = |part: &&Part| {
            let skip_self = usize::from(part.settings.accounts.contains(&Account::Memory));
            let mut above = Path::new(&part.identity.cgroup).ancestors().skip(skip_self);
            above.any(|path| path.to_str().is_some_and(|path| cgroups.contains(path)))
        };
        charged.iter().filter(|part| !counted_above(part)).filter_map(|part| part.memory_bytes).reduce(|a, b| a + b)
    }

    pub fn cpu_ns(&self) -> u64 {
        self.usage.get(Key::CpuNs)
    }

    /// A time, as a fraction of its CPU time.
    pub fn share_of_cpu(&self, key: Key) -> Figure {
        match self.cpu_ns() {
            0 => Figure::missing(DID_NOT_RUN),
            cpu_ns => Figure::Exact((self.usage.get(key) as f64 / cpu_ns as f64).min(1.0)),
        }
    }

    /// A count, a second.
    pub fn rate(&self, key: Key) -> f64 {
        self.usage.get(key) as f64 / self.span.seconds()
    }

    /// A time, in thread-seconds a second.
    pub fn cores(&self, key: Key) -> f64 {
        self.rate(key) / 1e9
    }

    /// The CPU time of those that serve it in this role from outside its cgroup.
    pub fn outside_cores(&self, role: Role) -> f64 {
        seconds(self.outside.get(&role).map_or(0, |usage| usage.get(Key::CpuNs))) / self.span.seconds()
    }
}

#[derive(Debug)]
pub struct Report {
    pub span: Arc<Span>,
    /// Disjoint, and busiest first.
    pub workloads: Vec<Workload>,
    pub stacks: Stacks,
    usage: BTreeMap<PartId, Usage>,
}

impl Report {
    pub fn new(sample: Sample) -> Self {
        let roster = sample.roster.clone();
        Self::of_parts(sample, roster.iter().map(|(id, part)| (*id, part)))
    }

    /// With rows for these parts only, given in the order of their ids.
    pub fn of_parts<'a>(sample: Sample, parts: impl IntoIterator<Item = (PartId, &'a Arc<Part>)>) -> Self {
        let Sample { end, span_ns, host, totals, roster, usage, stacks } = sample;
        let span = Arc::new(Span { end, ns: span_ns, host, totals, roster });
        let mut report = Self { span, workloads: Vec::new(), stacks, usage };
        let parts = parts.into_iter();
        let mut places = FxHashMap::with_capacity_and_hasher(parts.size_hint().0, Default::default());
        let mut rows = Vec::<(&Arc<Identity>, Vec<_>)>::with_capacity(parts.size_hint().0);
        for (id, part) in parts {
            let place = *places.entry(&part.identity.key).or_insert_with(|| {
                rows.push((&part.identity, Vec::with_capacity(1)));
                rows.len() - 1
            });
            let (identity, members) = &mut rows[place];
            // A part that ended early has the name of that time.
            if part.threads > 0 {
                *identity = &part.identity;
            }
            members.push((id, part.clone()));
        }
        report.workloads = rows.into_iter().map(|(identity, parts)| report.row(identity.clone(), parts)).collect();
        report.workloads.sort_by_cached_key(|row| Reverse(row.cpu_ns()));
        report
    }

    /// One row from any set of parts: a workload, a pod, or a cgroup with all below it.
    pub fn fold(&self, identity: Arc<Identity>, ids: impl IntoIterator<Item = PartId>) -> Workload {
        let part = |id| Some((id, self.span.roster.get(&id)?.clone()));
        self.row(identity, ids.into_iter().filter_map(part).collect())
    }

    fn row(&self, identity: Arc<Identity>, mut parts: Vec<(PartId, Arc<Part>)>) -> Workload {
        let cpu_ns = |id| self.usage.get(&id).map_or(0, |usage| usage.get(Key::CpuNs));
        parts.sort_by_key(|(id, part)| (part.role.is_outside(), Reverse(cpu_ns(*id))));
        let mut usage = Usage::default();
        let mut outside = BTreeMap::<Role, Usage>::new();
        for (id, part) in &parts {
            if let Some(used) = self.usage.get(id) {
                if part.role.is_outside() { outside.entry(part.role).or_default() } else { &mut usage }.merge(used);
            }
        }
        Workload { identity, span: self.span.clone(), parts, usage, outside }
    }

    pub fn workload(&self, key: &str) -> Option<&Workload> {
        self.workloads.iter().find(|workload| workload.identity.key == key)
    }
}
