//! What a view is about: a workload, a group or a cgroup tree, found again in each new report.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use boxtop_model::target::{Target, TargetError};
use boxtop_model::{Identity, Part, Report, Workload};

#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    pub identity: Arc<Identity>,
    members: Members,
    /// How the user named it, if on the command line.
    target: Option<Target>,
}

#[derive(Clone, Debug, PartialEq)]
enum Members {
    Keys(BTreeSet<String>),
    Group(String),
    Below(String),
}

impl Subject {
    /// A row of a report, or the total of one of its groups.
    pub fn row(identity: &Arc<Identity>) -> Self {
        let members = match identity.key.strip_prefix("group:") {
            Some(group) => Members::Group(group.to_owned()),
            None => Members::Keys([identity.key.clone()].into()),
        };
        Self { identity: identity.clone(), members, target: None }
    }

    pub fn named(target: &Target, report: &Report) -> Result<Self, TargetError> {
        let workload = target.resolve(report)?;
        let members = match target {
            Target::Cgroup(path) => Members::Below(path.clone()),
            _ => Members::Keys(workload.parts.iter().map(|(_, part)| part.identity.key.clone()).collect()),
        };
        Ok(Self { identity: workload.identity, members, target: Some(target.clone()) })
    }

    /// A name can come to stand for other workloads, as when a container restarts.
    pub fn renew(&mut self, report: &Report) {
        if let Some(Ok(renewed)) = self.target.as_ref().map(|target| Self::named(target, report)) {
            *self = renewed;
        }
    }

    pub fn key(&self) -> &str {
        &self.identity.key
    }

    pub fn holds(&self, part: &Part) -> bool {
        match &self.members {
            Members::Keys(keys) => keys.contains(&part.identity.key),
            Members::Group(group) => part.identity.group_id() == Some(group),
            Members::Below(path) => Path::new(&part.cgroup).starts_with(path),
        }
    }

    /// `None` where it was not alive.
    pub fn find(&self, report: &Report) -> Option<Workload> {
        if matches!(&self.members, Members::Keys(keys) if keys.len() == 1 && keys.contains(self.key())) {
            return report.workload(self.key()).cloned();
        }
        let ids = report.span.roster.iter().filter(|(_, part)| self.holds(part)).map(|(id, _)| *id);
        Some(report.fold(self.identity.clone(), ids)).filter(|workload| !workload.parts.is_empty())
    }
}
