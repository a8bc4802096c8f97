//! What an experiment shows of each environment.

use std::collections::BTreeMap;

use serde::Serialize;
use statrs::statistics::{Data, Median, Statistics};

use super::statistics::{Ratio, Verdict};
use super::{Arm, End, Experiment, Failure, Rules, Run};

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Comparison {
    pub ratio: Option<f64>,
    pub ratio_low: Option<f64>,
    pub ratio_high: Option<f64>,
    pub verdict: Verdict,
    /// Whether it fails the gate.
    pub over: bool,
}

impl Comparison {
    pub fn new(ratio: Option<Ratio>, rules: &Rules) -> Self {
        let (ratio_low, ratio_high) = ratio.and_then(|ratio| ratio.interval).unzip();
        Self {
            ratio: ratio.map(|ratio| ratio.value),
            ratio_low,
            ratio_high,
            verdict: ratio.map_or(Verdict::Inconclusive, |ratio| ratio.verdict(rules.margin)),
            over: ratio.zip(rules.gate).is_some_and(|(ratio, gate)| ratio.is_over(gate)),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Outcome<'a> {
    pub under: &'a str,
    #[serde(flatten)]
    pub comparison: Comparison,
    /// Geometric means, as the ratio is.
    pub run_s: Option<f64>,
    pub figure: Option<f64>,
    /// Medians.
    pub startup_s: Option<f64>,
    pub memory_bytes: Option<u64>,
    /// If so, a short peak may have been missed.
    pub memory_is_sampled: bool,
    pub network: &'a str,
    pub verified: &'a [String],
    /// The measure in each round.
    pub values: Vec<f64>,
    pub failure: Option<&'a Failure>,
    /// Why a figure is null.
    pub missing: BTreeMap<&'static str, String>,
}

impl Experiment {
    pub fn outcomes(&self, end: End) -> Vec<Outcome<'_>> {
        let mut outcomes: Vec<_> = self.arms.iter().map(|arm| self.outcome(arm, end)).collect();
        let one = outcomes[0].run_s.map(|_| 1.0);
        outcomes[0].comparison =
            Comparison { ratio: one, ratio_low: one, ratio_high: one, verdict: Verdict::Baseline, over: false };
        outcomes[0].missing.remove("ratio_low");
        outcomes
    }

    fn outcome<'a>(&self, arm: &'a Arm, end: End) -> Outcome<'a> {
        let all = |field: fn(&Run) -> Option<f64>| {
            arm.good_runs().map(field).collect::<Option<Vec<_>>>().filter(|values| !values.is_empty())
        };
        let median = |values| Data::new(values).median();
        let mut outcome = Outcome {
            under: &arm.under,
            comparison: Comparison::new(self.ratio(arm, end), &self.rules),
            run_s: all(|run| Some(run.run_s)).map(Statistics::geometric_mean),
            figure: all(|run| run.figure).map(Statistics::geometric_mean),
            startup_s: all(|run| Some(run.startup_s)).map(median),
            memory_bytes: all(|run| Some(run.memory_bytes? as f64)).map(median).map(|bytes| bytes as u64),
            memory_is_sampled: arm.good_runs().any(|run| run.memory_is_sampled),
            network: &arm.network,
            verified: &arm.verified,
            values: arm.good_runs().map(Run::value).collect(),
            failure: arm.failure.as_ref(),
            missing: BTreeMap::new(),
        };
        let Comparison { ratio, ratio_low, .. } = outcome.comparison;
        let no_ratio = match (&arm.failure, &self.arms[0].failure) {
            (Some(_), _) => "a run failed",
            (_, Some(_)) => "the baseline failed",
            _ => "no round was finished",
        };
        let no_peak = "memory is read from a cgroup, which takes root and a memory controller";
        let reasons = [
            ("ratio", ratio.is_none(), no_ratio),
            ("ratio_low", ratio.is_some() && ratio_low.is_none(), "too few rounds for an interval"),
            ("memory_bytes", outcome.run_s.is_some() && outcome.memory_bytes.is_none(), no_peak),
        ];
        outcome.missing.extend(reasons.into_iter().filter(|row| row.1).map(|(name, _, reason)| (name, reason.into())));
        outcome
    }
}
