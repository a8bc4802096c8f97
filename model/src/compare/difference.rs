//! Arithmetic on figures that keeps their intervals.

use std::fmt;

use serde::Serialize;

use crate::figure::{RISK, Z_95, student};
use crate::metrics::{Metric, Worse};
use crate::text::{Unit, count};
use crate::{Figure, Workload};

/// Figures this close are the same for any practical purpose.
const TOLERANCE: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Higher,
    Lower,
    /// Known to be within 5%, or apart by too little to matter.
    Same,
    /// The samples cannot tell.
    WithinNoise,
    /// One of the two figures is missing.
    Unknown,
}

/// How a figure stands to the baseline's.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    /// Missing where the baseline is zero. Its upper bound is infinite where the baseline might be.
    pub ratio: Figure,
    pub verdict: Verdict,
}

impl Difference {
    pub fn between(figure: &Figure, baseline: &Figure) -> Self {
        let ratio = quotient(figure, baseline);
        let verdict = match (figure.bounds(), baseline.bounds(), ratio.value().zip(ratio.bounds())) {
            (None, _, _) | (_, None, _) => Verdict::Unknown,
            (_, _, Some((_, (low, high)))) if low >= 1.0 / (1.0 + TOLERANCE) && high <= 1.0 + TOLERANCE => {
                Verdict::Same
            }
            (_, _, Some((value, (low, _)))) if low > 1.0 && value > 1.0 + TOLERANCE => Verdict::Higher,
            (_, _, Some((value, (_, high)))) if high < 1.0 && value < 1.0 / (1.0 + TOLERANCE) => Verdict::Lower,
            (Some((low, _)), Some((_, baseline_high)), None) if low > baseline_high => Verdict::Higher,
            (_, _, None) if figure.value() == Some(0.0) => Verdict::Same,
            _ => Verdict::WithinNoise,
        };
        Self { ratio, verdict }
    }

    pub fn of(metric: &Metric, workload: &Workload, baseline: &Workload) -> Self {
        let figure = |side: &Workload| with_counting_noise(metric.of(side), metric.unit, side);
        Self::in_unit(metric.unit, &figure(workload), &figure(baseline))
    }

    /// Three times next to nothing is still next to nothing.
    pub fn in_unit(unit: Unit, figure: &Figure, baseline: &Figure) -> Self {
        let negligible = match unit {
            Unit::Cores | Unit::Share => 0.01,
            Unit::FineShare => 0.0005,
            _ => 0.0,
        };
        let mut difference = Self::between(figure, baseline);
        let gap = figure.value().zip(baseline.value()).map(|(own, theirs)| (own - theirs).abs());
        if difference.differs() && gap.is_some_and(|gap| gap < negligible) {
            difference.verdict = Verdict::Same;
        }
        difference
    }

    pub fn differs(&self) -> bool {
        matches!(self.verdict, Verdict::Higher | Verdict::Lower)
    }

    /// `None` where it does not differ, or neither way is worse.
    pub fn is_worse(&self, worse: Worse) -> Option<bool> {
        let higher = self.verdict == Verdict::Higher;
        (self.differs() && worse != Worse::Neither).then_some(higher == (worse == Worse::Higher))
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.verdict, self.ratio.value()) {
            (Verdict::Unknown, _) => f.pad("-"),
            (Verdict::Same, _) => f.pad("same"),
            (Verdict::WithinNoise, _) => f.pad("noise"),
            (_, None) => f.pad("higher"),
            (_, Some(ratio)) if ratio < 0.005 => f.pad("lower"),
            (_, Some(ratio)) if ratio < 2.0 => f.pad(&format!("{ratio:.2}×")),
            (_, Some(ratio)) => f.pad(&format!("{}×", count(ratio))),
        }
    }
}

/// Four events against two is an exact count, and still chance.
pub(super) fn with_counting_noise(figure: Figure, unit: Unit, workload: &Workload) -> Figure {
    match figure {
        Figure::Exact(rate) if unit == Unit::PerSecond => {
            let seconds = workload.span.seconds();
            Figure::around(rate, (Z_95 * (rate * seconds).sqrt()).max(3.0) / seconds)
        }
        other => other,
    }
}

/// The mean of repeated measurements, with Student's interval.
pub fn mean(values: &[f64]) -> Figure {
    if values.len() < 2 {
        return Figure::missing("it takes two measurements to show the noise");
    }
    let n = values.len() as f64;
    let mean = values.iter().sum::<f64>() / n;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (n - 1.0);
    Figure::around(mean, student(RISK, n - 1.0) * (variance / n).sqrt())
}

/// The sum of independent figures. Missing ones add nothing.
pub fn sum(figures: impl IntoIterator<Item = Figure>) -> Figure {
    let (mut value, mut below, mut above) = (0.0, 0.0_f64, 0.0_f64);
    for (term, (low, high)) in figures.into_iter().filter_map(|figure| figure.value().zip(figure.bounds())) {
        value += term;
        below = below.hypot(term - low);
        above = above.hypot(high - term);
    }
    if below + above == 0.0 {
        return Figure::Exact(value);
    }
    Figure::Estimate { value, low: value - below, high: value + above }
}

/// One figure over an independent other. Their errors add in quadrature on the log scale.
pub fn quotient(above: &Figure, below: &Figure) -> Figure {
    let Some((a, (a_low, a_high))) = above.value().zip(above.bounds()) else { return above.clone() };
    let Some((b, (b_low, b_high))) = below.value().zip(below.bounds()) else { return below.clone() };
    let value = a / b;
    if b <= 0.0 {
        Figure::missing("the figure to divide by is zero")
    } else if !above.is_estimate() && !below.is_estimate() {
        Figure::Exact(value)
    } else if a <= 0.0 {
        Figure::Estimate { value, low: 0.0, high: if a_high > 0.0 { a_high / b_low } else { 0.0 } }
    } else {
        let factor = |x: f64, y: f64| x.ln().hypot(y.ln()).exp();
        Figure::Estimate {
            value,
            low: value / factor(a / a_low, b_high / b),
            high: value * factor(a_high / a, b / b_low),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(figure: Figure, baseline: Figure) -> Verdict {
        Difference::between(&figure, &baseline).verdict
    }

    #[test]
    fn the_same_shares_differ_only_with_enough_samples() {
        assert_eq!(verdict(Figure::proportion(20, 49), Figure::proportion(15, 49)), Verdict::WithinNoise);
        assert_eq!(verdict(Figure::proportion(2000, 4900), Figure::proportion(1500, 4900)), Verdict::Higher);
        assert_eq!(verdict(Figure::proportion(1500, 4900), Figure::proportion(2000, 4900)), Verdict::Lower);
    }

    #[test]
    fn a_baseline_of_zero_has_a_verdict_and_no_ratio() {
        let difference = Difference::between(&Figure::Exact(0.5), &Figure::Exact(0.0));
        assert_eq!((difference.ratio.value(), difference.to_string()), (None, "higher".to_owned()));
        assert_eq!(verdict(Figure::Exact(0.0), Figure::Exact(0.0)), Verdict::Same);
        assert_eq!(verdict(Figure::proportion(1, 49), Figure::proportion(0, 49)), Verdict::WithinNoise);
        assert_eq!(verdict(Figure::missing("why"), Figure::Exact(1.0)), Verdict::Unknown);
    }

    #[test]
    fn two_percent_between_noisy_batches_is_no_difference() {
        let batches = |centre: f64| mean(&(0..20).map(|n| centre + f64::from(n % 5 - 2) * 4.0).collect::<Vec<_>>());
        assert!(!Difference::between(&batches(164.5), &batches(161.8)).differs());
    }

    #[test]
    fn equal_workloads_are_seldom_called_different() {
        let mut state = 1_u64;
        let mut hit = move || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (state >> 33) % 10 < 3
        };
        let mut share = || Figure::proportion((0..245).filter(|_| hit()).count() as u64, 245);
        let wrong = (0..2000).filter(|_| Difference::between(&share(), &share()).differs()).count();
        assert!((50..140).contains(&wrong), "{wrong} of 2000, where a 95% interval allows 100");
    }
}
