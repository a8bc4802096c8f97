//! How much a recording keeps.

use std::time::Duration;

use crate::units;

const SMALLEST_FILE: i64 = 64_000;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Retention")]
pub struct RetentionArgs {
    /// Keep this much recorded time [default: as the file was last written, else 7d]
    #[arg(long, visible_alias = "max-age", value_parser = units::duration, value_name = "TIME")]
    pub keep: Option<Duration>,
    /// Keep the file below this size, such as 500MB [default: as the file was last written, else 2GiB]
    #[arg(long, value_parser = size, value_name = "SIZE")]
    pub max_size: Option<i64>,
}

impl RetentionArgs {
    pub(super) fn over(&self, unless_given: Retention) -> Retention {
        Retention {
            keep_ns: self.keep.map_or(unless_given.keep_ns, |keep| keep.as_nanos().try_into().unwrap_or(i64::MAX)),
            max_bytes: self.max_size.unwrap_or(unless_given.max_bytes),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retention {
    pub keep_ns: i64,
    pub max_bytes: i64,
}

impl Retention {
    pub const UNLIMITED: Self = Self { keep_ns: i64::MAX, max_bytes: i64::MAX };
    const DEFAULT: Self = Self { keep_ns: 7 * 86_400 * 1_000_000_000, max_bytes: 2 << 30 };

    pub fn or_default_if_larger(self) -> Self {
        Self {
            keep_ns: self.keep_ns.max(Self::DEFAULT.keep_ns),
            max_bytes: self.max_bytes.max(Self::DEFAULT.max_bytes),
        }
    }
}

/// `500MB` and `500M` are decimal, `2GiB` and `2Gi` binary, and a bare number is bytes.
fn size(text: &str) -> Result<i64, String> {
    boxtop_model::text::parse_bytes(text, 1000.0)
        .map(|bytes| bytes as i64)
        .filter(|bytes| *bytes >= SMALLEST_FILE)
        .ok_or("expected a size of 64kB or more, such as 500MB or 2GiB".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_decimal_or_binary() {
        let parsed = ["500MB", "500m", "1.5 GiB", "64Ki", "100000"].map(|text| size(text).unwrap());
        assert_eq!(parsed, [500_000_000, 500_000_000, 3 << 29, 65_536, 100_000]);
        assert!(["", "500", "-1G", "lots", "1PB", "nan"].iter().all(|text| size(text).is_err()));
    }

    #[test]
    fn fuzz_sizes() {
        boxtop_fuzz::text(&["500MB", "1.5 GiB"], |text| size(text).inspect(|bytes| assert!(*bytes > 0)).is_ok());
    }
}
