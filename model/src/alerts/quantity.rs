//! Thresholds as people write them: `25%`, `5ms`, `512MiB`, `10k`, `2x`.

use crate::text::Unit;

/// What a threshold measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scale {
    Of(Unit),
    /// Times the baseline.
    Ratio,
}

impl Scale {
    pub fn is_share(self) -> bool {
        matches!(self, Self::Of(Unit::Share | Unit::FineShare))
    }

    pub fn format(self, value: f64) -> String {
        match self {
            Self::Of(unit) => unit.format(value),
            Self::Ratio => format!("{value:.2}x"),
        }
    }

    /// Lower case, each with its factor.
    fn suffixes(self) -> &'static [(&'static str, f64)] {
        const KIB: f64 = 1024.0;
        match self {
            Self::Ratio => &[("x", 1.0), ("%", 0.01)],
            Self::Of(Unit::Share | Unit::FineShare | Unit::Cores) => &[("%", 0.01)],
            Self::Of(Unit::Nanoseconds) => &[("ms", 1e6), ("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("s", 1e9)],
            Self::Of(Unit::PerSecond | Unit::Count) => &[("k", 1e3), ("m", 1e6), ("g", 1e9)],
            Self::Of(Unit::Bytes | Unit::BytesPerSecond) => &[
                ("mib", KIB * KIB),
                ("b", 1.0),
                ("kib", KIB),
                ("gib", KIB * KIB * KIB),
                ("kb", 1e3),
                ("mb", 1e6),
                ("gb", 1e9),
            ],
            Self::Of(Unit::Number) => &[],
        }
    }

    pub fn parse(self, text: &str) -> Result<f64, String> {
        let lower = text.trim().to_lowercase();
        let is_rate = matches!(self, Self::Of(Unit::PerSecond | Unit::BytesPerSecond));
        let quantity = lower.strip_suffix("/s").filter(|_| is_rate).unwrap_or(&lower);
        let read =
            |(suffix, factor): &(&str, f64)| Some(quantity.strip_suffix(suffix)?.trim().parse::<f64>().ok()? * factor);
        match self.suffixes().iter().chain(&[("", 1.0)]).find_map(read) {
            Some(value) if self.is_share() && value > 1.0 => {
                Err(format!("`{text}` is more than the whole; write a share as 0.25 or \"25%\""))
            }
            Some(value) if value.is_finite() && value >= 0.0 => Ok(value),
            _ => {
                let units: String = self.suffixes().iter().map(|(suffix, _)| format!(" {suffix}")).collect();
                let units = if units.is_empty() { units } else { format!(", bare or with one of:{units}") };
                Err(format!("`{text}` is no threshold here; expected a number from 0 up{units}"))
            }
        }
    }
}
