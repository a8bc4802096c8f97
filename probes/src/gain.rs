//! Turns the kernel's running totals into what happened between two readings.

/// A total that has fallen was reset or has wrapped, and what it gained is unknown.
pub fn gain<const N: usize>(before: [u64; N], now: [u64; N]) -> Option<[u64; N]> {
    before.iter().zip(&now).all(|(before, now)| before <= now).then(|| std::array::from_fn(|at| now[at] - before[at]))
}
