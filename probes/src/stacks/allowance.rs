//! Holds the symbol thread to a share of a core.

use std::time::{Duration, Instant};

use crate::clock::thread_cpu_time;

/// So that an unoptimised build gets as much done.
const SLOWNESS: f64 = if cfg!(debug_assertions) { 10.0 } else { 1.0 };
const SHARE_OF_CORE: f64 = 0.002;
/// Seconds of CPU that can be saved up, and that there are at the start, when every name is new.
const SAVINGS: f64 = 0.2;
/// Tables above this size wait for half the savings, so that they cannot starve all the small ones.
const LARGE_BYTES: u64 = 512 << 10;
const DEBT_PER_HALVING: f64 = 0.01;
const MAX_HALVINGS: u32 = 6;

pub struct Allowance {
    /// Seconds of CPU; infinite where there is no limit.
    balance: f64,
    checked: (Instant, Duration),
}

impl Allowance {
    /// For the thread that calls this.
    pub fn new(is_limited: bool) -> Self {
        Self { balance: if is_limited { SAVINGS } else { f64::INFINITY }, checked: (Instant::now(), thread_cpu_time()) }
    }

    fn balance(&mut self) -> f64 {
        if self.balance.is_finite() {
            let (now, used) = (Instant::now(), thread_cpu_time());
            let earned = (now - self.checked.0).as_secs_f64() * SHARE_OF_CORE;
            self.balance = (self.balance + earned).min(SAVINGS) - (used - self.checked.1).as_secs_f64() / SLOWNESS;
            self.checked = (now, used);
        }
        self.balance
    }

    pub fn allows_reading(&mut self, bytes: u64) -> bool {
        self.balance() > if bytes > LARGE_BYTES { SAVINGS / 2.0 } else { 0.0 }
    }

    /// One sample in this many can be afforded. Reading keeps some of the allowance before any is given up.
    pub fn stride(&mut self) -> u64 {
        1 << (((SAVINGS / 4.0 - self.balance()) / DEBT_PER_HALVING) as u32).min(MAX_HALVINGS)
    }
}
