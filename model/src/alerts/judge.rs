//! What the rules make of one report, and what they could not tell.

use std::cell::LazyCell;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::reading::{Level, Reading};
use super::{Alert, Rule, Subject};
use crate::Report;
use crate::findings::Diagnosis;
use crate::text::nearest;

/// How many workloads a rule could be applied to.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Coverage {
    pub rule: String,
    pub built_in: bool,
    pub judged: usize,
    pub unknown: usize,
    /// It said nothing about what it was written for.
    pub failed: bool,
    /// Why not, for the workload that matters most.
    pub reason: Option<String>,
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { rule, unknown, .. } = self;
        match (self.failed, self.built_in) {
            (true, true) => write!(f, "skipped the built-in rule `{rule}`")?,
            (true, false) => write!(f, "cannot evaluate rule `{rule}`")?,
            (false, _) => write!(f, "rule `{rule}` left out {unknown} of {} workloads", unknown + self.judged)?,
        }
        self.reason.iter().try_for_each(|reason| write!(f, ": {reason}"))
    }
}

/// One evaluation, in which `for` does not apply.
#[derive(Debug, Serialize)]
pub struct Check {
    /// Most severe first.
    pub alerts: Vec<Alert>,
    pub rules: Vec<Coverage>,
}

impl Check {
    pub fn new(rules: &[Arc<Rule>], report: &Report) -> Self {
        let mut alerts = Vec::new();
        let rules = judge(rules, report, |reading| {
            alerts.extend((reading.level == Level::Past).then(|| reading.alert()));
        });
        alerts.sort_by_key(|alert| std::cmp::Reverse(alert.severity as u8));
        Self { alerts, rules }
    }
}

/// Hands `each` a reading for every rule and every workload that it selects.
pub(super) fn judge(rules: &[Arc<Rule>], report: &Report, mut each: impl FnMut(Reading)) -> Vec<Coverage> {
    let resolve = |rule: &Arc<Rule>| rule.baseline.as_ref().map(|target| target.resolve(report)).transpose();
    let baselines: Vec<_> = rules.iter().map(resolve).collect();
    let mut tallies = vec![Tally::default(); rules.len()];
    for workload in &report.workloads {
        let diagnosis = LazyCell::new(|| Diagnosis::of(workload, None));
        let idle = workload.is_idle();
        for ((rule, baseline), tally) in rules.iter().zip(&baselines).zip(&mut tallies) {
            let resolved = baseline.as_ref().ok().and_then(Option::as_ref);
            if !rule.selects(&workload.identity) || resolved.is_some_and(|it| it.identity.key == workload.identity.key)
            {
                continue;
            }
            let mut reading = Reading::new(rule, workload, resolved);
            match (&rule.subject, baseline) {
                (_, Err(error)) => reading.level = Level::Unknown(format!("no baseline: {error}").into()),
                (Subject::Finding(_), _) if idle => reading.level = Level::Idle,
                (Subject::Finding(id), Ok(None)) => reading.read_finding(id, &diagnosis),
                (Subject::Finding(_), Ok(Some(baseline))) if baseline.is_idle() => {
                    reading.level = Level::Unknown("the baseline was idle".into());
                }
                (Subject::Finding(id), _) => reading.read_finding(id, &Diagnosis::of(workload, resolved)),
                _ => reading.read_metric(),
            }
            tally.count(&reading, idle);
            each(reading);
        }
    }
    rules.iter().zip(tallies).map(|(rule, tally)| tally.coverage(rule, report)).collect()
}

#[derive(Clone, Default)]
struct Tally {
    judged: usize,
    idle: usize,
    unknown: usize,
    unknown_while_busy: bool,
    reason: Option<String>,
}

impl Tally {
    fn count(&mut self, reading: &Reading, idle: bool) {
        match &reading.level {
            Level::Idle => self.idle += 1,
            Level::Unknown(reason) => {
                self.unknown += 1;
                self.unknown_while_busy |= !idle;
                self.reason.get_or_insert_with(|| format!("{}: {reason}", reading.workload.identity.name));
            }
            _ => self.judged += 1,
        }
    }

    fn coverage(self, rule: &Rule, report: &Report) -> Coverage {
        let Self { judged, idle, unknown, unknown_while_busy, mut reason } = self;
        if judged + idle + unknown == 0 {
            let names = || report.workloads.iter().map(|workload| &*workload.identity.name);
            let unheard_of = rule.select.names().filter(|typed| names().all(|name| name != *typed));
            let near = unheard_of.flat_map(|typed| nearest(typed, names())).next();
            let hint = near.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
            reason = Some(format!("it selects no workload{hint}"));
        }
        let failed = reason.is_some() && (judged == 0 || (unknown_while_busy && rule.select.is_specific()));
        Coverage { rule: rule.name.clone(), built_in: rule.built_in, judged: judged + idle, unknown, failed, reason }
    }
}
