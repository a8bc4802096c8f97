//! Tells which inputs reach new code, in a build that `scripts/fuzz` has had the compiler instrument.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering};

/// One for each edge of the program's control flow.
static COUNTERS: OnceLock<&[AtomicU8]> = OnceLock::new();

/// Instrumented code calls this before `main`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __sanitizer_cov_8bit_counters_init(start: *const AtomicU8, end: *const AtomicU8) {
    // SAFETY: these bound a section of the program, which holds only the counters.
    COUNTERS.get_or_init(|| unsafe { std::slice::from_raw_parts(start, end.offset_from_unsigned(start)) });
}

/// For each edge, a bit for each power of two that its count has come to.
pub struct Coverage(Vec<u8>);

fn counters() -> &'static [AtomicU8] {
    COUNTERS.get().copied().unwrap_or_default()
}

/// What has run so far will not count.
pub fn discard() {
    counters().iter().for_each(|counter| counter.store(0, Ordering::Relaxed));
}

impl Coverage {
    pub fn from_now() -> Self {
        discard();
        Self(vec![0; counters().len()])
    }

    /// Whether anything new was reached since the last call.
    pub fn grew(&mut self) -> bool {
        let mut grew = false;
        for (counter, seen) in counters().iter().zip(&mut self.0) {
            if let Some(power) = counter.load(Ordering::Relaxed).checked_ilog2() {
                counter.store(0, Ordering::Relaxed);
                grew |= *seen & 1 << power == 0;
                *seen |= 1 << power;
            }
        }
        grew
    }

    pub fn edges(&self) -> usize {
        self.0.iter().filter(|seen| **seen != 0).count()
    }
}
