//! The row for the machine's busy time that no thread was charged: mostly interrupts on otherwise idle CPUs.

use std::sync::Arc;

use boxtop_model::sample::Totals;
use boxtop_model::{Identity, Part};

pub struct Remainder {
    pub part: Arc<Part>,
    /// The machine's total comes in ticks, so one slot may seem to hold less than its rows. The next makes up for it.
    overdrawn_ns: u64,
}

impl Remainder {
    pub fn new(boot: &str) -> Self {
        let identity = Arc::new(Identity::remainder(boot));
        Self { part: Arc::new(Part { cgroup: identity.cgroup.clone(), identity, ..Part::default() }), overdrawn_ns: 0 }
    }

    pub fn cpu_ns(&mut self, totals: &Totals, in_rows_ns: u64) -> u64 {
        let owed = in_rows_ns + self.overdrawn_ns;
        // Threads that were not scanned bring their time in a later slot.
        if totals.unscanned_ns > 0 {
            self.overdrawn_ns = 0;
            return 0;
        }
        self.overdrawn_ns = owed.saturating_sub(totals.busy_ns).min(totals.busy_ns / 10 + totals.idle_ns / 10);
        totals.busy_ns.saturating_sub(owed)
    }
}
