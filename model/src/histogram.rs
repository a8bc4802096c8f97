//! Durations in log-linear buckets: four to each doubling, so a bucket is at most 25% wide.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Bucket(u8);

impl Bucket {
    pub const FIRST: Self = Self(0);
    pub const LAST: Self = Self(u8::MAX);

    pub fn of(ns: u64) -> Self {
        let shift = ns.max(4).ilog2() - 2;
        Self((u64::from(shift) * 4 + (ns >> shift)) as u8)
    }

    pub fn low_ns(self) -> f64 {
        Self::edge(self.0.into())
    }

    pub fn high_ns(self) -> f64 {
        Self::edge(i32::from(self.0) + 1)
    }

    fn edge(index: i32) -> f64 {
        let shift = (index / 4 - 1).max(0);
        f64::from(index - shift * 4) * 2f64.powi(shift)
    }
}

/// Counts in rising order of bucket.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histogram(pub Vec<(Bucket, u64)>);

impl Histogram {
    pub fn count(&self) -> u64 {
        self.0.iter().map(|(_, count)| count).sum()
    }

    /// The duration below which `fraction` of the counts lie, and the bucket that holds it.
    pub fn quantile(&self, fraction: f64) -> Option<(f64, Bucket)> {
        let mut rank = fraction.clamp(0.0, 1.0) * self.count() as f64;
        for &(bucket, count) in &self.0 {
            if rank <= count as f64 {
                let width = bucket.high_ns() - bucket.low_ns();
                return Some((bucket.low_ns() + width * rank / count as f64, bucket));
            }
            rank -= count as f64;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_lies_in_its_bucket() {
        for ns in (0..5000).chain((12..52).flat_map(|bits| [(1 << bits) - 1, 1 << bits, 3 << bits])) {
            let bucket = Bucket::of(ns);
            assert!((bucket.low_ns()..bucket.high_ns()).contains(&(ns as f64)), "{ns}");
        }
    }

    #[test]
    fn the_99th_percentile_finds_a_tail_of_two_percent() {
        let histogram = Histogram(vec![(Bucket::of(1_000), 98), (Bucket::of(1_000_000), 2)]);
        assert_eq!(histogram.quantile(0.99).unwrap().1, Bucket::of(1_000_000));
        assert_eq!(histogram.quantile(0.5).unwrap().1, Bucket::of(1_000));
    }
}
