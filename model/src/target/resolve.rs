//! Finds the workload that a target stands for.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::{Target, TargetError};
use crate::text::nearest;
use crate::{Identity, Part, Report, Role, Workload};

enum Rule {
    Row(fn(&Identity, &str) -> bool),
    /// Stands for the whole group of each workload that matches.
    Group(fn(&Identity, &str) -> bool),
    /// The cgroup of a systemd slice, with all below it.
    Slice,
}

/// The first rule that matches anything decides, so a whole name always beats a part of one.
const RULES: [Rule; 9] = [
    Rule::Row(|row, text| row.key == text),
    Rule::Group(|row, text| text.strip_prefix("group:").is_some_and(|id| row.group_id() == Some(id))),
    Rule::Slice,
    Rule::Row(|row, text| row.name == text),
    Rule::Group(|row, text| [&row.group, &row.pod_uid].iter().any(|name| name.as_deref() == Some(text))),
    Rule::Row(|row, text| [&row.id, &row.unit].iter().any(|name| name.as_deref() == Some(text))),
    Rule::Group(|row, text| row.pod.as_ref().is_some_and(|pod| ends_with_segments(pod, text))),
    Rule::Row(|row, text| {
        let unit = row.unit.as_ref().and_then(|unit| unit.strip_suffix(".service"));
        unit == Some(text) || (row.id.is_some() && ends_with_segments(&row.name, text))
    }),
    Rule::Row(|row, text| row.id.as_ref().is_some_and(|id| id.starts_with(&text.to_ascii_lowercase()))),
];

fn ends_with_segments(name: &str, end: &str) -> bool {
    name.strip_suffix(end).is_some_and(|start| start.ends_with('/'))
}

impl Rule {
    fn matches(&self, report: &Report, text: &str) -> Vec<Workload> {
        let rows = report.workloads.iter();
        match self {
            Self::Row(wanted) => rows.filter(|row| wanted(&row.identity, text)).cloned().collect(),
            Self::Group(wanted) => {
                let ids: HashSet<_> =
                    rows.filter(|row| wanted(&row.identity, text)).filter_map(|row| row.identity.group_id()).collect();
                if ids.is_empty() {
                    return Vec::new();
                }
                let groups = report.groups().into_iter();
                let matching =
                    groups.filter(|group| group.members[0].identity.group_id().is_some_and(|id| ids.contains(id)));
                matching.map(|group| group.total).collect()
            }
            Self::Slice if text.ends_with(".slice") => {
                // The shallowest is the host's: containers have slices of the same names.
                let slices = rows.filter_map(|row| {
                    Path::new(&row.identity.cgroup).ancestors().filter(|path| path.ends_with(text)).last()?.to_str()
                });
                let mut slices: Vec<_> = slices.collect::<HashSet<_>>().into_iter().collect();
                let top = slices.iter().map(|path| path.matches('/').count()).min();
                slices.retain(|path| Some(path.matches('/').count()) == top);
                slices.sort_unstable();
                slices.into_iter().filter_map(|path| subtree(report, path)).collect()
            }
            Self::Slice => Vec::new(),
        }
    }
}

impl Target {
    pub fn resolve(&self, report: &Report) -> Result<Workload, TargetError> {
        let mut found = match self {
            Self::Cgroup(path) => subtree(report, path).into_iter().collect(),
            Self::Pid(pid) => report.workloads.iter().filter(|row| row.identity.pid == Some(*pid)).cloned().collect(),
            Self::Name(text) => {
                RULES.iter().map(|rule| rule.matches(report, text)).find(|rows| !rows.is_empty()).unwrap_or_default()
            }
        };
        if let Some(latest) = latest_life(&found, matches!(self, Self::Pid(_))) {
            return Ok(found.swap_remove(latest));
        }
        let target = self.to_string();
        if found.is_empty() {
            return Err(TargetError::Unknown { near: self.near(report), target });
        }
        let describe = |row: &Workload| match &row.identity {
            identity if identity.name == target => format!("{} (in {})", identity.key, identity.cgroup),
            identity => format!("{} ({})", identity.key, identity.name),
        };
        Err(TargetError::Ambiguous { candidates: found.iter().map(describe).collect(), target })
    }

    fn near(&self, report: &Report) -> Vec<String> {
        let rows = report.workloads.iter().map(|row| &row.identity);
        match self {
            Self::Name(text) => {
                let names = rows.flat_map(|row| [Some(&*row.name), row.group.as_deref(), row.unit.as_deref()]);
                nearest(text, names.flatten()).into_iter().map(str::to_owned).collect()
            }
            Self::Cgroup(path) => {
                nearest(path, rows.map(|row| &*row.cgroup)).into_iter().map(|path| format!("cgroup:{path}")).collect()
            }
            Self::Pid(_) => Vec::new(),
        }
    }
}

/// The index of the one row that is meant: of several lives under one name or pid, the latest.
fn latest_life(rows: &[Workload], same_pid: bool) -> Option<usize> {
    let born = |row: &Workload| row.parts.iter().filter(|(_, part)| !part.role.is_outside()).map(|(id, _)| *id).min();
    let (index, latest) = rows.iter().enumerate().max_by_key(|(_, row)| (row.threads() > 0, born(row)))?;
    let is_earlier_life = |row: &Workload| {
        let (earlier, later) = (&row.identity, &latest.identity);
        let same_cgroup = earlier.cgroup == later.cgroup && earlier.pid.is_none() && later.pid.is_none();
        same_pid || (earlier.name == later.name && (row.threads() == 0 || same_cgroup))
    };
    rows.iter().enumerate().all(|(other, row)| other == index || is_earlier_life(row)).then_some(index)
}

/// All that ran at or below `path`, with what its workloads caused elsewhere.
fn subtree(report: &Report, path: &str) -> Option<Workload> {
    let is_inside = |cgroup: &str| Path::new(cgroup).starts_with(path);
    let roster = &report.span.roster;
    let inside: Vec<_> = roster.iter().filter(|(_, part)| is_inside(&part.cgroup)).collect();
    let newest = &inside.last()?.1.identity;
    if newest.cgroup == path && newest.pid.is_none() && inside.iter().all(|(_, part)| part.identity.key == newest.key) {
        return report.workload(&newest.key).cloned();
    }
    let identity = Identity {
        key: format!("cgroup:{path}"),
        name: path.to_owned(),
        cgroup: path.to_owned(),
        ..Identity::default()
    };
    let mut total = report.fold(Arc::new(identity), inside.iter().map(|(id, _)| **id));
    // A monitor is outside its container, but inside this cgroup.
    for usage in std::mem::take(&mut total.outside).values() {
        total.usage.merge(usage);
    }
    for (_, part) in total.parts.iter_mut().filter(|(_, part)| part.role.is_outside()) {
        *part = Arc::new(Part { role: Role::Main, ..Part::clone(part) });
    }
    let caused = |part: &Part| part.role.is_outside() && !is_inside(&part.cgroup) && is_inside(&part.identity.cgroup);
    let elsewhere =
        report.fold(total.identity.clone(), roster.iter().filter(|(_, part)| caused(part)).map(|(id, _)| *id));
    total.parts.extend(elsewhere.parts);
    total.outside = elsewhere.outside;
    Some(total)
}
