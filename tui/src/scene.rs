//! Everything that the screen shows of one moment.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use boxtop_model::findings::Finding;
use boxtop_model::{Report, Workload};
use jiff::Timestamp;

use crate::subject::Subject;

/// What the screen needs worked out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Focus {
    /// Figures are averaged over this.
    pub span: Duration,
    /// Those whose every figure is charted.
    pub subjects: Vec<Subject>,
    pub stacks: bool,
    pub groups: bool,
    /// Every row's findings, and not only those in sight.
    pub findings: bool,
}

pub struct Scene {
    /// Over the trailing span, without stacks.
    pub report: Report,
    /// The subjects alone, with their stacks, over a longer span.
    pub(crate) profile: Option<Report>,
    /// The subjects alone, in each sample of the trailing span.
    pub(crate) intervals: Vec<Report>,
    /// Oldest first.
    pub(crate) past: Vec<Arc<Beat>>,
    groups: OnceLock<Vec<Group>>,
    top_findings: Vec<OnceLock<Option<Box<Finding>>>>,
}

/// What is kept of one sample.
pub(crate) struct Beat {
    pub end: Timestamp,
    /// By the [`digest`] of a workload's key.
    pub loads: HashMap<u64, Load>,
    /// The subjects, over the span that ended here.
    pub subjects: Vec<Workload>,
}

/// In thread-seconds a second.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    pub running: f32,
    pub waiting: f32,
}

pub(crate) struct Group {
    total: Workload,
    pub members: Vec<Row>,
}

/// A place in one scene: among the report's workloads, or among its groups.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Row {
    Workload(usize),
    Group(usize),
}

pub(crate) fn digest(key: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    hasher.finish()
}

impl Beat {
    pub fn subject(&self, key: &str) -> Option<&Workload> {
        self.subjects.iter().find(|workload| workload.identity.key == key)
    }
}

impl Scene {
    /// Works out ahead what `focus` asks for. The rest is worked out when it is first wanted.
    pub(crate) fn new(report: Report, past: Vec<Arc<Beat>>, focus: &Focus) -> Self {
        let top_findings = vec![OnceLock::new(); report.workloads.len()];
        let scene = Self { report, profile: None, intervals: Vec::new(), past, groups: OnceLock::new(), top_findings };
        if focus.groups {
            scene.groups();
        }
        for row in scene.rows().filter(|_| focus.findings) {
            scene.top_finding(row);
        }
        scene
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = Row> + use<> {
        (0..self.report.workloads.len()).map(Row::Workload)
    }

    pub(crate) fn workload(&self, row: Row) -> &Workload {
        match row {
            Row::Workload(index) => &self.report.workloads[index],
            Row::Group(index) => &self.groups()[index].total,
        }
    }

    pub(crate) fn groups(&self) -> &[Group] {
        self.groups.get_or_init(|| {
            let place = |member| self.report.workloads.element_offset(member).map(Row::Workload);
            let groups = self.report.groups().into_iter();
            groups
                .map(|group| Group {
                    total: group.total,
                    members: group.members.into_iter().filter_map(place).collect(),
                })
                .collect()
        })
    }

    /// A group has that of its worst member.
    pub(crate) fn top_finding(&self, row: Row) -> Option<&Finding> {
        match row {
            Row::Workload(index) => {
                let first = || self.report.workloads[index].findings(None).into_iter().next().map(Box::new);
                self.top_findings[index].get_or_init(first).as_deref()
            }
            Row::Group(index) => (self.groups()[index].members.iter())
                .filter_map(|member| self.top_finding(*member))
                .max_by(|a, b| a.cost_share.unwrap_or(0.0).total_cmp(&b.cost_share.unwrap_or(0.0))),
        }
    }

    /// Its load in each of the last samples, oldest first.
    pub(crate) fn loads(&self, row: Row, samples: usize) -> Vec<Load> {
        let members = match row {
            Row::Workload(_) => std::slice::from_ref(&row),
            Row::Group(index) => &self.groups()[index].members,
        };
        let keys: Vec<_> = members.iter().map(|member| digest(&self.workload(*member).identity.key)).collect();
        let add = |a: Load, b: &Load| Load { running: a.running + b.running, waiting: a.waiting + b.waiting };
        let load = |beat: &Arc<Beat>| keys.iter().filter_map(|key| beat.loads.get(key)).fold(Load::default(), add);
        self.past[self.past.len().saturating_sub(samples)..].iter().map(load).collect()
    }
}
