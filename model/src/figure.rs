//! A number that says how well it is known.

use std::borrow::Cow;

use statrs::distribution::{ContinuousCDF, StudentsT};

/// Standard deviations in half a 95% interval.
pub const Z_95: f64 = 1.96;
/// That such an interval misses the truth.
pub const RISK: f64 = 0.05;

#[derive(Clone, Debug, PartialEq)]
pub enum Figure {
    Exact(f64),
    /// With its 95% interval.
    Estimate {
        value: f64,
        low: f64,
        high: f64,
    },
    /// With the reason.
    Missing(Cow<'static, str>),
}

impl Figure {
    pub fn missing(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::Missing(reason.into())
    }

    /// A quantity that cannot be negative, known to within `margin` either way.
    pub fn around(value: f64, margin: f64) -> Self {
        Self::Estimate { value, low: (value - margin).max(0.0), high: value + margin }
    }

    /// The share that `hits` of `trials` samples suggest, with Wilson's interval.
    pub fn proportion(hits: u64, trials: u64) -> Self {
        if trials == 0 {
            return Self::missing("it ran too little to be sampled");
        }
        let (n, z2) = (trials as f64, Z_95 * Z_95);
        let value = (hits as f64 / n).min(1.0);
        let centre = (value + z2 / (2.0 * n)) / (1.0 + z2 / n);
        let margin = Z_95 * (value * (1.0 - value) / n + z2 / (4.0 * n * n)).sqrt() / (1.0 + z2 / n);
        Self::Estimate { value, low: (centre - margin).clamp(0.0, value), high: (centre + margin).clamp(value, 1.0) }
    }

    pub fn value(&self) -> Option<f64> {
        match self {
            Self::Exact(value) | Self::Estimate { value, .. } => Some(*value),
            Self::Missing(_) => None,
        }
    }

    /// The 95% interval, which for an exact figure is one point.
    pub fn bounds(&self) -> Option<(f64, f64)> {
        match self {
            Self::Exact(value) => Some((*value, *value)),
            Self::Estimate { low, high, .. } => Some((*low, *high)),
            Self::Missing(_) => None,
        }
    }

    /// How far its interval reaches above it.
    pub fn margin(&self) -> Option<f64> {
        Some(self.bounds()?.1 - self.value()?)
    }

    pub fn is_estimate(&self) -> bool {
        matches!(self, Self::Estimate { .. })
    }

    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Missing(reason) => Some(reason),
            _ => None,
        }
    }

    /// Applies a function that never falls to the value and to both ends of the interval.
    pub fn map(self, rising: impl Fn(f64) -> f64) -> Self {
        match self {
            Self::Exact(value) => Self::Exact(rising(value)),
            Self::Estimate { value, low, high } => {
                Self::Estimate { value: rising(value), low: rising(low), high: rising(high) }
            }
            missing => missing,
        }
    }

    pub fn times(self, factor: f64) -> Self {
        self.map(|value| value * factor)
    }
}

/// Standard errors in half an interval that misses with this risk, where the variance itself is estimated.
pub fn student(risk: f64, degrees_of_freedom: f64) -> f64 {
    StudentsT::new(0.0, 1.0, degrees_of_freedom).map_or(f64::INFINITY, |t| t.inverse_cdf(1.0 - risk / 2.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wilsons_interval_matches_the_tables() {
        let (low, high) = Figure::proportion(81, 263).bounds().unwrap();
        assert!((low - 0.2553).abs() < 1e-4 && (high - 0.3662).abs() < 1e-4, "{low} {high}");
    }

    #[test]
    fn no_hits_is_not_proof_of_none() {
        assert!(Figure::proportion(0, 49).bounds().unwrap().1 > 0.07);
        assert_eq!(Figure::proportion(0, 0).value(), None);
    }
}
