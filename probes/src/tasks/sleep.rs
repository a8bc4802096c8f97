//! Shares out a thread's time asleep among the things that scans saw it sleep on.

use boxtop_model::blocked::{Blocker, Wait};
use boxtop_model::{Key, Usage};

use super::Tasks;
use crate::bpf::types::thread_record;

/// Time for which a thread is known not to have stirred weighs as one sighting for each of these.
const SIGHTING_NS: u64 = 20_000_000;

/// The scheduler's accounts say exactly how long a thread slept; only the split is sampled.
#[derive(Default)]
pub struct SleepLog {
    /// What it slept on when last seen, if it slept.
    asleep_on: Option<Blocker>,
    /// The last thing that it was ever seen to sleep on.
    habit: Option<Blocker>,
    seen_ns: u64,
    /// Since the last settling: when that was, the time since spent running or runnable,
    /// and the time and the number of sightings for each blocker.
    settled_ns: u64,
    awake_ns: u64,
    sightings: Vec<(Blocker, u64, u64)>,
}

impl SleepLog {
    pub fn starting(now_ns: u64) -> Self {
        Self { seen_ns: now_ns, settled_ns: now_ns, ..Self::default() }
    }

    pub fn was_awake(&mut self, ns: u64) {
        self.awake_ns += ns;
    }

    pub fn is_blocked(&self) -> bool {
        self.asleep_on.is_some_and(|blocker| blocker.wait != Wait::Idle)
    }

    fn sight(&mut self, ns: u64, times: u64) {
        let Some(blocker) = self.asleep_on else { return };
        match self.sightings.iter_mut().find(|(seen, ..)| *seen == blocker) {
            Some((_, total_ns, count)) => (*total_ns, *count) = (*total_ns + ns, *count + times),
            None => self.sightings.push((blocker, ns, times)),
        }
    }

    /// A scan leaves out a thread that has not stirred, so up to the last one it slept on as before.
    fn catch_up(&mut self, last_scan_ns: u64) {
        if last_scan_ns > self.seen_ns && self.asleep_on.is_some() {
            let ns = last_scan_ns - self.seen_ns;
            self.sight(ns, if self.is_blocked() { ns.div_ceil(SIGHTING_NS) } else { 1 });
            self.seen_ns = last_scan_ns;
        }
    }

    /// A scan that follows the one at `last_scan_ns` by `gap_ns` saw it so.
    pub fn observe(&mut self, asleep_on: Option<Blocker>, now_ns: u64, last_scan_ns: u64, gap_ns: u64) {
        self.catch_up(last_scan_ns);
        self.asleep_on = asleep_on;
        self.habit = asleep_on.or(self.habit);
        self.seen_ns = now_ns;
        self.sight(gap_ns, 1);
    }

    /// Credits the time up to the last scan.
    pub fn settle(&mut self, last_scan_ns: u64, usage: &mut Usage) {
        self.catch_up(last_scan_ns);
        let asleep_ns = self.seen_ns.saturating_sub(self.settled_ns).saturating_sub(self.awake_ns);
        if self.sightings.is_empty() {
            self.sightings.extend(self.habit.map(|blocker| (blocker, 1, 0)));
        }
        let sighted_ns: u64 = self.sightings.iter().map(|(_, ns, _)| ns).sum();
        let scale = asleep_ns as f64 / sighted_ns.max(1) as f64;
        self.credit(scale, usage);
        (self.settled_ns, self.awake_ns) = (self.seen_ns, 0);
    }

    /// Most short lives are never seen, so each sighting of one stands for the whole gap between scans.
    pub fn end(&mut self, usage: &mut Usage) {
        self.credit(1.0, usage);
        *self = Self::default();
    }

    /// An idle thread that does not stir is not settled: this forgets its time up to the last settling of the others.
    pub fn skip_idle(&mut self, settled_ns: u64) {
        self.settled_ns = self.settled_ns.max(settled_ns);
        self.seen_ns = self.seen_ns.max(settled_ns);
    }

    fn credit(&mut self, scale: f64, usage: &mut Usage) {
        for (blocker, ns, count) in std::mem::take(&mut self.sightings) {
            if blocker.wait != Wait::Idle || self.awake_ns > 0 {
                usage.add(Key::BlockedNs(blocker), (ns as f64 * scale) as u64);
                usage.add(Key::BlockedSeen(blocker), count);
            }
        }
    }
}

impl Tasks {
    pub fn see_sleep(&mut self, record: &thread_record, asleep_on: Option<Blocker>, last_scan_ns: u64, gap_ns: u64) {
        if let Some(thread) = self.threads.get_mut(&record.task).filter(|thread| !thread.exited) {
            thread.sleep.skip_idle(self.settled_ns);
            thread.sleep.observe(asleep_on, record.time_ns, last_scan_ns, gap_ns);
            self.stirred.insert(record.task);
        }
    }

    /// Credits sleep up to the scan that began at `scan_ns`.
    pub fn settle_sleep(&mut self, scan_ns: u64) {
        self.stirred.retain(|task| {
            let Some(thread) = self.threads.get_mut(task).filter(|thread| !thread.exited) else { return false };
            let crew = self.crews.get_mut(&thread.crew).expect("it has a thread");
            thread.sleep.skip_idle(self.settled_ns);
            thread.sleep.settle(scan_ns, &mut crew.usage);
            if !crew.usage.is_empty() {
                self.changed.insert(thread.crew);
            }
            thread.sleep.is_blocked()
        });
        self.settled_ns = scan_ns;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORAGE: Blocker = Blocker { wait: Wait::Storage, syscall: None };
    const IDLE: Blocker = Blocker { wait: Wait::Idle, syscall: None };

    #[test]
    fn sightings_split_the_exact_time_asleep() {
        let (mut log, mut usage) = (SleepLog::starting(0), Usage::default());
        for (scan, seen) in [Some(STORAGE), None, Some(STORAGE), Some(IDLE), Some(STORAGE)].into_iter().enumerate() {
            log.observe(seen, (scan as u64 + 1) * 200, scan as u64 * 200, 200);
        }
        log.was_awake(600);
        log.settle(1000, &mut usage);
        assert_eq!([usage.get(Key::BlockedNs(STORAGE)), usage.get(Key::BlockedNs(IDLE))], [300, 100]);
    }

    #[test]
    fn a_thread_that_scans_leave_out_is_still_blocked() {
        let (mut log, mut usage) = (SleepLog::starting(0), Usage::default());
        log.observe(Some(STORAGE), 100, 0, 100);
        log.settle(1000, &mut usage);
        log.settle(2000, &mut usage);
        assert_eq!(usage.get(Key::BlockedNs(STORAGE)), 2000);
    }
}
