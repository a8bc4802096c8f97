//! Ratios with their intervals, verdicts, and when to stop.
//!
//! Stopping as soon as an ordinary 95% interval looks decisive would be wrong far more often than 5% of the time.
//! So the 5% is split: part pays for a wider interval that holds at all rounds at once, and the rest for one
//! ordinary interval at the limit. Whichever is reported, it misses the truth at most 5% of the time.

use serde::{Deserialize, Serialize};
use statrs::statistics::Statistics;
use strum::Display;

use crate::figure::{RISK, student};

const EARLY_RISK: f64 = 0.02;
/// The effect, in variances of one round, for which the early interval is tightest. Any value is valid.
const EXPECTED_EFFECT: f64 = 2.0;
/// Runs that are compared across time are pooled into this many batches, so that slow drift counts as noise.
const BATCHES: usize = 5;

/// How the number of rounds came about, which decides how wide an honest interval is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    /// Someone may stop here because of what they see.
    Early,
    /// The limit was reached after early looks.
    Last,
    /// There was no early look.
    Only,
}

impl Look {
    /// Standard errors in half the interval.
    fn reach(self, rounds: f64) -> f64 {
        match self {
            Self::Only => student(RISK, rounds - 1.0),
            Self::Last => student(RISK - EARLY_RISK, rounds - 1.0),
            // The t at which the scale-free Bayes factor, with a normal prior on the effect, reaches 1 / risk.
            // That factor is a martingale of mean 1, so by Ville's inequality it ever does so with at most that risk.
            Self::Early => {
                let spread = 1.0 + rounds * EXPECTED_EFFECT;
                let bound = (spread.sqrt() / EARLY_RISK).powf(2.0 / rounds);
                ((rounds - 1.0) * (bound - 1.0) / (1.0 - bound / spread).max(0.0)).sqrt()
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Baseline,
    Slower,
    Faster,
    Same,
    Inconclusive,
}

/// A ratio of geometric means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    pub value: f64,
    /// At 95%. Too few rounds give none.
    pub interval: Option<(f64, f64)>,
}

impl Ratio {
    /// Of costs from the same rounds, so that whatever slowed a whole round cancels.
    pub fn paired(costs: &[f64], baseline: &[f64], look: Look) -> Option<Self> {
        let logs: Vec<f64> = costs.iter().zip(baseline).map(|(cost, base)| (cost / base).ln()).collect();
        let rounds = logs.len() as f64;
        Self::around((&logs).mean(), look.reach(rounds) * (&logs).std_dev() / rounds.sqrt())
    }

    /// Of costs from two separate experiments, with Welch's interval over the means of their batches.
    pub fn unpaired(costs: &[f64], baseline: &[f64]) -> Option<Self> {
        let summary = |costs: &[f64]| {
            let count = BATCHES.min(costs.len());
            let batch = |index| &costs[index * costs.len() / count..(index + 1) * costs.len() / count];
            let means: Vec<f64> = (0..count).map(|index| batch(index).iter().map(|cost| cost.ln()).mean()).collect();
            ((&means).mean(), (&means).variance() / count as f64, count as f64 - 1.0)
        };
        let ((mean, variance, freedom), (base, base_variance, base_freedom)) = (summary(costs), summary(baseline));
        let total = variance + base_variance;
        let freedom = total.powi(2) / (variance.powi(2) / freedom + base_variance.powi(2) / base_freedom);
        Self::around(mean - base, if total == 0.0 { 0.0 } else { student(RISK, freedom) * total.sqrt() })
    }

    fn around(log: f64, reach: f64) -> Option<Self> {
        let interval = Some(((log - reach).exp(), (log + reach).exp())).filter(|(_, high)| high.is_finite());
        log.is_finite().then_some(Self { value: log.exp(), interval })
    }

    pub fn verdict(&self, margin: f64) -> Verdict {
        match self.interval {
            Some((low, high)) if low >= 1.0 / (1.0 + margin) && high <= 1.0 + margin => Verdict::Same,
            Some((low, _)) if low > 1.0 => Verdict::Slower,
            Some((_, high)) if high < 1.0 => Verdict::Faster,
            _ => Verdict::Inconclusive,
        }
    }

    /// Whether it fails a gate: surely slower, and by the best estimate slower by more than `share`.
    pub fn is_over(&self, share: f64) -> bool {
        self.interval.is_some_and(|(low, _)| low > 1.0) && self.value > 1.0 + share
    }

    /// Whether more rounds would add little: the verdict is in, the size is known to within a third or the margin,
    /// and the interval lies on one side of the gate.
    pub fn is_settled(&self, margin: f64, gate: Option<f64>) -> bool {
        let Some((low, high)) = self.interval else { return false };
        let precise = (high / low).ln() / 2.0 <= (self.value.ln().abs() / 3.0).max(margin.ln_1p());
        let gate_is_clear = gate.is_none_or(|share| !(low..high).contains(&(1.0 + share)));
        self.verdict(margin) != Verdict::Inconclusive && precise && gate_is_clear
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MARGIN: f64 = 0.03;
    const TRIALS: usize = 1000;

    type Noise = fn(&mut fastrand::Rng) -> f64;

    fn normal(random: &mut fastrand::Rng) -> f64 {
        (0.1 * (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()).exp()
    }

    /// Quiet, but for one run in ten that a neighbour slows by up to a half.
    fn spiky(random: &mut fastrand::Rng) -> f64 {
        normal(random).powf(0.2) * if random.u8(..10) == 0 { 1.0 + random.f64() / 2.0 } else { 1.0 }
    }

    fn experiment(random: &mut fastrand::Rng, truth: f64, noise: Noise, limit: usize) -> (Ratio, usize) {
        let (mut costs, mut baseline) = (Vec::new(), Vec::new());
        loop {
            let load = 1.0 + random.f64();
            costs.push(truth * load * noise(random));
            baseline.push(load * noise(random));
            let look = if costs.len() == limit { Look::Last } else { Look::Early };
            let ratio = Ratio::paired(&costs, &baseline, look).unwrap();
            if look == Look::Last || ratio.is_settled(MARGIN, None) {
                return (ratio, costs.len());
            }
        }
    }

    fn share(truth: f64, noise: Noise, limit: usize, counted: impl Fn(Ratio) -> bool) -> f64 {
        let mut random = fastrand::Rng::with_seed(9);
        (0..TRIALS).filter(|_| counted(experiment(&mut random, truth, noise, limit).0)).count() as f64 / TRIALS as f64
    }

    fn misses(ratio: Ratio, truth: f64) -> bool {
        ratio.interval.is_some_and(|(low, high)| truth < low || high < truth)
    }

    #[test]
    fn intervals_keep_their_confidence_under_the_stopping_rule() {
        for (truth, noise) in [(1.0, normal as Noise), (1.0, spiky), (1.1, normal), (1.5, spiky)] {
            let missed = share(truth, noise, 40, |ratio| misses(ratio, truth));
            assert!(missed > 0.0 && missed <= RISK, "{truth}: {missed}");
        }
    }

    #[test]
    fn ten_percent_is_found_in_ten_percent_of_noise() {
        assert!(share(1.1, normal, 40, |ratio| ratio.verdict(MARGIN) == Verdict::Slower) > 0.95);
    }

    #[test]
    fn only_the_early_interval_survives_a_look_at_every_round() {
        let ever_missed = |look| {
            let mut random = fastrand::Rng::with_seed(3);
            let trial = |_: &usize| {
                let costs: Vec<f64> = (0..30).map(|_| normal(&mut random)).collect();
                (2..=30).any(|rounds| misses(Ratio::paired(&costs[..rounds], &[1.0; 30], look).unwrap(), 1.0))
            };
            (0..400).filter(trial).count() as f64 / 400.0
        };
        assert!(ever_missed(Look::Early) <= EARLY_RISK);
        assert!(ever_missed(Look::Only) > 0.2);
    }

    #[test]
    fn a_clear_difference_ends_early() {
        let (ratio, rounds) = experiment(&mut fastrand::Rng::with_seed(1), 0.2, normal, 200);
        assert!(ratio.verdict(MARGIN) == Verdict::Faster && rounds < 10, "{ratio:?} {rounds}");
    }

    #[test]
    fn a_fixed_number_of_rounds_gives_students_interval() {
        // Logs 1, 2 and 3: mean 2, standard error 0.5774, and the tables give t = 4.303.
        let ratio = Ratio::paired(&[1.0, 2.0, 3.0].map(f64::exp), &[1.0; 3], Look::Only).unwrap();
        assert!((ratio.interval.unwrap().1.ln() - 4.484).abs() < 1e-3);
    }

    #[test]
    fn too_few_rounds_give_no_interval_even_if_they_agree() {
        assert_eq!(Ratio::paired(&[], &[], Look::Only), None);
        for (rounds, look) in [(1, Look::Only), (1, Look::Early), (4, Look::Early)] {
            let ratio = Ratio::paired(&vec![2.0; rounds], &vec![1.0; rounds], look).unwrap();
            assert_eq!((ratio.interval, ratio.verdict(MARGIN)), (None, Verdict::Inconclusive));
        }
        assert_eq!(Ratio::unpaired(&[2.0], &[1.0, 1.0]).unwrap().interval, None);
        assert_eq!(Ratio::unpaired(&[], &[1.0, 1.0]), None);
    }

    #[test]
    fn drift_within_an_experiment_is_not_a_change_between_two() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut drifting = || {
            let mut level = 1.0_f64;
            let run = |_| {
                level = level.powf(0.9) * normal(&mut random);
                level
            };
            (0..200).map(run).collect::<Vec<_>>()
        };
        let missed = (0..400).filter(|_| misses(Ratio::unpaired(&drifting(), &drifting()).unwrap(), 1.0)).count();
        assert!(missed < 36, "{missed}");
    }

    #[test]
    fn verdicts_and_gates_follow_the_interval() {
        let ratio = |low: f64, high: f64| Ratio { value: (low * high).sqrt(), interval: Some((low, high)) };
        let verdicts = [(0.98, 1.02), (1.01, 1.02), (1.01, 1.2), (0.8, 0.99), (0.9, 1.02)];
        use Verdict::*;
        assert_eq!(
            verdicts.map(|(low, high)| ratio(low, high).verdict(MARGIN)),
            [Same, Same, Slower, Faster, Inconclusive]
        );
        assert_eq!(
            [ratio(1.05, 1.3), ratio(0.9, 1.6), ratio(1.02, 1.12)].map(|r| r.is_over(0.1)),
            [true, false, false]
        );
        assert!(ratio(1.09, 1.13).is_settled(MARGIN, None) && !ratio(1.09, 1.13).is_settled(MARGIN, Some(0.1)));
    }
}
