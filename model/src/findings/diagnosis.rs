//! Weighs the rules' claims: which are worth a finding, and what each costs.

use std::borrow::Cow;

use super::case::{Case, Claim, Time};
use super::rules::notes;
use super::{Finding, RULES, Rule};
use crate::compare::{Difference, Side, Verdict, sum};
use crate::ledger::IDLE_CORES;
use crate::text::percent;
use crate::{Figure, Key, Role, Workload};

/// Every rule is in exactly one of the first four lists.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Diagnosis {
    /// Costliest first; those that could not be priced come last.
    pub findings: Vec<Finding>,
    /// Looked for and not found.
    pub checked: Vec<&'static str>,
    /// Found, and no worse than in the baseline beyond noise.
    pub shared: Vec<&'static str>,
    pub not_checked: Vec<(&'static str, Cow<'static, str>)>,
    /// What is worth knowing and is no finding.
    pub notes: Vec<String>,
}

impl Diagnosis {
    pub fn of(workload: &Workload, baseline: Option<&Workload>) -> Self {
        Self::new(&Case::new(workload, baseline))
    }

    /// Also compares builds, and prices more causes where both sides have a work counter.
    pub fn of_sides(side: &Side, baseline: Option<&Side>) -> Self {
        Self::new(&Case::of_sides(side, baseline))
    }

    fn new(case: &Case) -> Self {
        let mut diagnosis = Self { notes: notes(case), ..Self::default() };
        let scale = Scale::of(case.workload);
        let baseline = case.baseline_alone().filter(|baseline| !baseline.workload.is_idle());
        let mut raised = Vec::new();
        for &rule in RULES {
            let time = match (rule.claim)(case) {
                Claim::Unchecked(reason) => {
                    diagnosis.not_checked.push((rule.id, reason));
                    continue;
                }
                Claim::Unpriced if !case.workload.is_idle() => None,
                Claim::Time(time) if scale.matters(&time, rule.floor) => Some(time),
                _ => {
                    diagnosis.checked.push(rule.id);
                    continue;
                }
            };
            let weight = time.as_ref().map(|time| scale.weight(time));
            match baseline.as_ref().map_or(Some(0.0), |baseline| baseline_part(rule, weight.as_ref(), baseline)) {
                Some(baseline_weight) => raised.push(Raised { rule, time, baseline_weight }),
                None => diagnosis.shared.push(rule.id),
            }
        }
        diagnosis.findings = scale.price(case, raised);
        diagnosis
    }
}

struct Raised {
    rule: &'static Rule,
    time: Option<Time>,
    baseline_weight: f64,
}

/// The share of the baseline's time that the same cause takes; `None` if that leaves no difference to explain.
fn baseline_part(rule: &Rule, weight: Option<&Figure>, baseline: &Case) -> Option<f64> {
    match ((rule.claim)(baseline), weight) {
        (Claim::Unpriced, None) => None,
        (Claim::Time(time), Some(weight)) => {
            let theirs = Scale::of(baseline.workload).weight(&time);
            let (own, base) = (weight.value()?, theirs.value()?);
            let worse = base < rule.floor / 4.0 || Difference::between(weight, &theirs).verdict == Verdict::Higher;
            (worse && excess(own, base) >= rule.floor / 2.0).then_some(base)
        }
        _ => Some(0.0),
    }
}

/// The time saved by bringing a cause's share down to the baseline's, with the rest of the work unchanged.
fn excess(share: f64, baseline: f64) -> f64 {
    ((share - baseline) / (1.0 - baseline)).max(0.0)
}

/// The totals, in cores, that a workload's claims are measured against.
struct Scale {
    cpu: f64,
    queued: f64,
    /// Its non-idle thread time, and that of its network helper.
    whole: f64,
}

impl Scale {
    fn of(workload: &Workload) -> Self {
        Self {
            cpu: workload.cores(Key::CpuNs),
            queued: workload.cores(Key::WaitNs),
            whole: workload.busy_cores() + workload.outside_cores(Role::NetworkHelper),
        }
    }

    /// CPU time that is not needed is not queued for either, so it takes its part of `queued` with it.
    fn share(&self, time: &Time, queued: f64) -> Figure {
        let stretch = if self.cpu > 0.0 { 1.0 + queued / self.cpu } else { 0.0 };
        sum([time.cpu.clone().times(stretch), time.queued.clone(), time.elsewhere.clone()])
            .map(|cores| (cores / self.whole.max(f64::MIN_POSITIVE)).clamp(0.0, 1.0))
    }

    /// Its share if it were the only cause, so that a quota or a neighbour cannot hide another.
    fn weight(&self, time: &Time) -> Figure {
        self.share(time, self.queued)
    }

    fn matters(&self, time: &Time, floor: f64) -> bool {
        let weight = self.weight(time);
        let (share, low) = weight.value().zip(weight.bounds()).map_or((0.0, 0.0), |(share, (low, _))| (share, low));
        share >= floor && low >= floor / 2.0 && share * self.whole >= IDLE_CORES
    }

    /// Time counts under one finding only: the first in [`RULES`] to claim it.
    fn price(&self, case: &Case, mut raised: Vec<Raised>) -> Vec<Finding> {
        let take = |claim: &mut Figure, left: &mut f64| {
            *claim = claim.clone().map(|cores| cores.min(*left));
            *left -= claim.value().unwrap_or(0.0);
        };
        let (mut cpu, mut queued) = (self.cpu, self.queued);
        for time in raised.iter_mut().filter_map(|raised| raised.time.as_mut()) {
            take(&mut time.cpu, &mut cpu);
            take(&mut time.queued, &mut queued);
        }
        let finding = |Raised { rule, time, baseline_weight }| {
            let cost = time.map(|time| {
                let weight = self.weight(&time).value().unwrap_or(0.0);
                let beyond_baseline = if weight > 0.0 { excess(weight, baseline_weight) / weight } else { 0.0 };
                self.share(&time, queued).times(beyond_baseline)
            });
            let mut evidence = (rule.evidence)(case);
            if baseline_weight >= rule.floor / 4.0 {
                evidence +=
                    &format!(" The baseline loses ~{} to it too, which is not counted.", percent(baseline_weight));
            }
            Finding {
                id: rule.id,
                title: rule.title,
                cost_share: cost.as_ref().and_then(Figure::value),
                cost_interval: cost.as_ref().and_then(Figure::bounds).map(Into::into),
                evidence,
                fix: rule.fix.text(&case.workload.identity),
            }
        };
        let mut findings: Vec<_> = raised.into_iter().map(finding).collect();
        findings.sort_by(|a, b| b.cost_share.unwrap_or(-1.0).total_cmp(&a.cost_share.unwrap_or(-1.0)));
        findings
    }
}
