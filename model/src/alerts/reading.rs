//! One rule applied to one workload.

use std::borrow::Cow;
use std::sync::Arc;

use serde::Serialize;

use super::quantity::Scale;
use super::{Limit, Rule, Severity, Side, Subject};
use crate::compare::{Difference, Verdict};
use crate::findings::{Diagnosis, Finding};
use crate::{Figure, Identity, Workload, counter};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Alert {
    pub rule: String,
    pub severity: Severity,
    /// The metric's name or the finding's id.
    pub subject: String,
    /// The metric, its ratio to the baseline's, or the finding's cost.
    pub value: Option<f64>,
    /// The 95% interval, where `value` is an estimate.
    pub estimated: Option<[f64; 2]>,
    pub threshold: Option<f64>,
    pub baseline: Option<String>,
    #[serde(flatten)]
    pub workload: Arc<Identity>,
    pub summary: String,
    pub evidence: String,
    pub fix: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Level {
    Past,
    /// Between the threshold and the point of recovery.
    Near,
    Clear,
    /// It has no findings, which shows nothing about whether they could be seen.
    Idle,
    Unknown(Cow<'static, str>),
}

pub(super) struct Reading<'a> {
    pub rule: &'a Arc<Rule>,
    pub workload: &'a Workload,
    pub level: Level,
    baseline: Option<&'a Workload>,
    figure: Figure,
    finding: Option<Finding>,
}

impl Rule {
    pub(super) fn selects(&self, identity: &Identity) -> bool {
        self.select.matches(identity) && !self.except.as_ref().is_some_and(|except| except.matches(identity))
    }

    pub(super) fn scale(&self) -> Scale {
        match self.subject {
            Subject::Metric(_) | Subject::Counter(_) if self.baseline.is_some() => Scale::Ratio,
            _ => Scale::Of(self.subject.unit()),
        }
    }
}

impl Subject {
    fn metric_of(&self, workload: &Workload) -> Figure {
        if let Self::Metric(metric) = self {
            return metric.of(workload);
        }
        match counter::added(&workload.span.host).find(|(_, name)| name.eq_ignore_ascii_case(self.name())) {
            Some((event, _)) => workload.counter_rate(event),
            None => Figure::missing("no --counter gives this metric"),
        }
    }
}

impl Limit {
    fn level(&self, value: f64) -> Level {
        match [self.fire, self.recover].map(|threshold| self.side.is_past(value, threshold)) {
            [true, _] => Level::Past,
            [_, true] => Level::Near,
            _ => Level::Clear,
        }
    }
}

impl<'a> Reading<'a> {
    pub fn new(rule: &'a Arc<Rule>, workload: &'a Workload, baseline: Option<&'a Workload>) -> Self {
        Self { rule, workload, baseline, level: Level::Clear, figure: Figure::missing("not priced"), finding: None }
    }

    pub fn read_finding(&mut self, id: &str, diagnosis: &Diagnosis) {
        if let Some((_, reason)) = diagnosis.not_checked.iter().find(|(unchecked, _)| *unchecked == id) {
            self.level = Level::Unknown(reason.clone());
        }
        let Some(finding) = diagnosis.findings.iter().find(|finding| finding.id == id) else { return };
        self.level = match (self.rule.limit, finding.cost_share) {
            (Some(limit), Some(cost)) => limit.level(cost),
            (Some(_), None) if !self.rule.built_in => Level::Unknown("it has the finding, at an unknown cost".into()),
            _ => Level::Past,
        };
        if let Some(value) = finding.cost_share {
            self.figure =
                finding.cost_interval.map_or(Figure::Exact(value), |[low, high]| Figure::Estimate { value, low, high });
        }
        self.finding = Some(finding.clone());
    }

    pub fn read_metric(&mut self) {
        let Some(limit) = self.rule.limit else { return };
        self.figure = self.rule.subject.metric_of(self.workload);
        if let Some(baseline) = self.baseline.filter(|_| self.figure.value().is_some()) {
            let theirs = self.rule.subject.metric_of(baseline);
            let Difference { ratio, verdict } = Difference::between(&self.figure, &theirs);
            self.figure = match (theirs.reason(), ratio.value(), verdict) {
                (Some(reason), ..) => Figure::missing(format!("for the baseline, {reason}")),
                // The baseline's figure is zero.
                (_, None, Verdict::Higher) => Figure::Exact(f64::INFINITY),
                (_, None, Verdict::Same) => Figure::Exact(1.0),
                _ => ratio,
            };
        }
        self.level = match &self.figure {
            Figure::Missing(reason) => Level::Unknown(reason.clone()),
            Figure::Exact(value) => limit.level(*value),
            Figure::Estimate { value, low, high } => {
                let nearest = if limit.side == Side::Above { low } else { high };
                match limit.level(*value) {
                    Level::Past if limit.level(*nearest) != Level::Past => {
                        let [low, high] = [low, high].map(|bound| self.rule.scale().format(*bound));
                        Level::Unknown(format!("too few samples to tell: it lies between {low} and {high}").into())
                    }
                    level => level,
                }
            }
        };
    }

    /// The reading in words, for an alert that begins or ends.
    pub fn describe(&self) -> String {
        let against = self.baseline.map(|it| format!(" against {}", it.identity.name)).unwrap_or_default();
        let subject = &self.rule.subject;
        match (&self.finding, self.rule.limit) {
            (Some(found), _) if found.cost_share.is_none() => format!("it is slowed by {}{against}", found.title),
            (Some(found), _) => format!("it loses {} of its time to {}{against}", found.cost(), found.title),
            (None, _) if matches!(subject, Subject::Finding(_)) => format!("{} is no longer found", subject.name()),
            (None, limit) => {
                let show = |workload| subject.unit().show(&subject.metric_of(workload));
                let theirs = self.baseline.map(|it| format!("{against}'s {}", show(it))).unwrap_or_default();
                let limit = limit.map(|it| format!(" (alert {} {})", it.side, self.rule.scale().format(it.fire)));
                format!("{} is {}{theirs}{}", subject.name(), show(self.workload), limit.unwrap_or_default())
            }
        }
    }

    pub fn value(&self) -> Option<f64> {
        self.figure.value().filter(|value| value.is_finite())
    }

    pub fn estimated(&self) -> Option<[f64; 2]> {
        self.figure.bounds().filter(|_| self.figure.is_estimate()).map(Into::into)
    }

    pub fn alert(&self) -> Alert {
        let identity = &self.workload.identity;
        let (evidence, fix) = match &self.finding {
            Some(finding) => (finding.evidence.clone(), finding.fix.clone()),
            None => self.likely_cause(),
        };
        Alert {
            rule: self.rule.name.clone(),
            severity: self.rule.severity,
            subject: self.rule.subject.name().to_owned(),
            value: self.value(),
            estimated: self.estimated(),
            threshold: self.rule.limit.map(|limit| limit.fire),
            baseline: self.baseline.map(|baseline| baseline.identity.name.clone()),
            workload: identity.clone(),
            summary: format!("{}: {}", identity.name, self.describe()),
            evidence,
            fix: self.rule.fix.clone().unwrap_or(fix),
        }
    }

    /// A metric has no fix of its own, so it borrows that of the workload's costliest finding.
    fn likely_cause(&self) -> (String, String) {
        let measured = format!("Over {:.1} s, {}.", self.workload.span.seconds(), self.describe());
        match self.workload.findings(self.baseline).into_iter().next() {
            Some(found) => (format!("{measured} Its costliest finding is {}: {}", found.id, found.evidence), found.fix),
            None => (measured, "No finding explains it. `boxtop explain` shows where its time goes.".to_owned()),
        }
    }
}
