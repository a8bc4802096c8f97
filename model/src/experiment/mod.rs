//! One command under several isolations: what to run it under, when to stop, and what the runs show.

pub mod environment;
pub mod outcome;
pub mod saved;
pub mod seccomp;
pub mod statistics;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::statistics::{Look, Ratio};

/// Run even past the time limit, since fewer say next to nothing.
const FEWEST_ROUNDS: usize = 5;

/// What is compared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measure {
    /// The pattern that finds the figure in the output; `None` for wall time.
    pub figure: Option<String>,
    pub higher_is_better: bool,
}

impl Measure {
    /// Values as costs, so that a ratio above 1 always means slower.
    fn costs(&self, values: impl IntoIterator<Item = f64>) -> Vec<f64> {
        values.into_iter().map(|value| if self.higher_is_better { value.recip() } else { value }).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Rules {
    pub measure: Measure,
    /// Differences within this share count as the same.
    pub margin: f64,
    /// The slowdown that fails a gate.
    pub gate: Option<f64>,
    pub most_rounds: usize,
    pub time_limit: Option<Duration>,
    /// Whether to stop once every verdict is settled.
    pub stops_early: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Run {
    pub startup_s: f64,
    pub run_s: f64,
    pub figure: Option<f64>,
    pub memory_bytes: Option<u64>,
    /// The highest that was seen, where the kernel keeps no peak.
    pub memory_is_sampled: bool,
}

impl Run {
    fn value(&self) -> f64 {
        self.figure.unwrap_or(self.run_s)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Failure {
    pub reason: String,
    /// The last lines that it printed.
    pub output: Vec<String>,
}

/// One environment's part in an experiment.
#[derive(Clone, Debug, Default)]
pub struct Arm {
    pub under: String,
    pub network: String,
    /// What every run checked.
    pub verified: Vec<String>,
    /// One for each round, until a failure.
    pub runs: Vec<Run>,
    pub failure: Option<Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum End {
    Settled,
    Limit,
    Interrupted,
    Failed,
}

#[derive(Clone, Debug)]
pub struct Experiment {
    pub rules: Rules,
    /// The first is the baseline.
    pub arms: Vec<Arm>,
}

impl Experiment {
    pub fn rounds(&self) -> usize {
        self.arms[0].runs.len()
    }

    /// Why no further round should begin, if that is so.
    pub fn end(&self, elapsed: Duration) -> Option<End> {
        let Rules { margin, gate, most_rounds, time_limit, stops_early, .. } = self.rules;
        let others = || self.arms[1..].iter().filter(|arm| arm.failure.is_none());
        let is_settled = |arm| self.ratio(arm, End::Settled).is_some_and(|ratio| ratio.is_settled(margin, gate));
        let out_of_time = self.rounds() >= FEWEST_ROUNDS && time_limit.is_some_and(|limit| elapsed >= limit);
        if self.arms[0].failure.is_some() || (self.arms.len() > 1 && others().next().is_none()) {
            Some(End::Failed)
        } else if self.rounds() >= most_rounds || out_of_time {
            Some(End::Limit)
        } else {
            (stops_early && others().all(is_settled)).then_some(End::Settled)
        }
    }

    /// Against the baseline. An environment that failed even once has none: its other runs are a biased sample.
    pub fn ratio(&self, arm: &Arm, end: End) -> Option<Ratio> {
        let look = match (end, self.rules.stops_early) {
            (End::Limit, true) => Look::Last,
            (End::Limit, false) => Look::Only,
            _ => Look::Early,
        };
        Ratio::paired(&self.costs(arm), &self.costs(&self.arms[0]), look)
    }

    fn costs(&self, arm: &Arm) -> Vec<f64> {
        self.rules.measure.costs(arm.good_runs().map(Run::value))
    }
}

impl Arm {
    fn good_runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(|_| self.failure.is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::statistics::Verdict;
    use super::*;

    pub fn experiment(arms: &[&[f64]]) -> Experiment {
        let run = |run_s: &f64| Run { run_s: *run_s, ..Run::default() };
        let arm =
            |times: &&[f64]| Arm { under: "host".into(), runs: times.iter().map(run).collect(), ..Arm::default() };
        let time_limit = Some(Duration::from_secs(60));
        let rules = Rules {
            measure: Measure::default(),
            margin: 0.03,
            gate: None,
            most_rounds: 8,
            time_limit,
            stops_early: true,
        };
        Experiment { rules, arms: arms.iter().map(arm).collect() }
    }

    const NOISY: [f64; 8] = [1.3, 0.7, 1.2, 0.8, 1.0, 1.1, 0.9, 1.0];

    #[test]
    fn it_ends_when_all_are_settled_or_at_a_limit() {
        let end = |arms: &[&[f64]], seconds| experiment(arms).end(Duration::from_secs(seconds));
        assert_eq!(end(&[&[1.0; 6], &[2.0; 6]], 1), Some(End::Settled));
        assert_eq!(end(&[&[1.0; 6], &[2.0; 6], &NOISY[..6]], 1), None);
        assert_eq!(end(&[&[1.0; 6], &NOISY[..6]], 60), Some(End::Limit));
        assert_eq!(end(&[&[1.0; 4], &NOISY[..4]], 60), None);
        assert_eq!(end(&[&[1.0; 8], &NOISY], 1), Some(End::Limit));
    }

    #[test]
    fn half_the_requests_a_second_is_twice_the_cost() {
        let mut experiment = experiment(&[&[100.0; 6], &[50.0; 6]]);
        experiment.rules.measure.higher_is_better = true;
        let comparison = experiment.outcomes(End::Settled)[1].comparison;
        assert!((comparison.ratio.unwrap() - 2.0).abs() < 1e-9 && comparison.verdict == Verdict::Slower);
    }

    #[test]
    fn a_failure_leaves_no_figure() {
        let mut experiment = experiment(&[&[1.0; 6], &[2.0; 6]]);
        experiment.arms[1].failure = Some(Failure { reason: "it hung".into(), output: Vec::new() });
        assert_eq!(experiment.end(Duration::ZERO), Some(End::Failed));
        let failed = &experiment.outcomes(End::Failed)[1];
        assert_eq!((failed.comparison.ratio, failed.run_s, failed.values.len()), (None, None, 0));
    }
}
