//! The time that threads spend off a CPU: behind whom, in which syscall, and for how long at a stretch.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::{FEWEST_SAMPLES, Line};
use crate::blocked::{Blocker, Wait};
use crate::compare::sum;
use crate::figure::Z_95;
use crate::text::duration;
use crate::{Figure, Identity, Key, PartId, Syscall, Workload, seconds};

/// A workload that had the CPU while this one was queued.
#[derive(Clone, Debug)]
pub struct Neighbour {
    pub identity: Arc<Identity>,
    /// It queued behind its own threads.
    pub is_self: bool,
    pub cores: Figure,
}

impl fmt::Display for Neighbour {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(if self.is_self { "its own threads" } else { &self.identity.name })
    }
}

#[derive(Clone, Debug)]
pub struct Blocked {
    pub wait: Wait,
    /// `None` in a page fault.
    pub syscall: Option<Syscall>,
    pub cores: Figure,
}

impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.syscall {
            Some(syscall) => f.pad(&format!("{} in {syscall}", self.wait)),
            None => f.pad(&format!("{} outside a syscall", self.wait)),
        }
    }
}

/// How long its waits for a CPU last, queued or throttled.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Stalls {
    /// Over every wait.
    pub mean_ns: f64,
    /// Over the traced waits of 100 µs or more.
    pub p50_ns: Option<f64>,
    pub p99_ns: Option<f64>,
    pub longest_ns: Option<f64>,
    /// The mean length of a stop by its quota.
    pub throttle_ns: Option<f64>,
}

impl fmt::Display for Stalls {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "waits for a CPU last {} on average", duration(self.mean_ns))?;
        if let Some((p50, p99)) = self.p50_ns.zip(self.p99_ns) {
            write!(f, " (those over 100µs: median ~{}, p99 ~{})", duration(p50), duration(p99))?;
        }
        self.throttle_ns.map_or(Ok(()), |ns| write!(f, "; its quota stops it for ~{} at a time", duration(ns)))
    }
}

impl Workload {
    /// Whom it queued behind, worst first. What these leave of the run-queue line is the time to wake an idle CPU.
    pub fn neighbours(&self) -> Vec<Neighbour> {
        let mut behind = HashMap::<Option<&str>, (&Arc<Identity>, u64)>::new();
        for (id, ns) in self.behind() {
            let Some(part) = self.span.roster.get(&id) else { continue };
            let is_self = self.parts.iter().any(|(own, _)| *own == id);
            let identity = if is_self { &self.identity } else { &part.identity };
            behind.entry((!is_self).then_some(&identity.key)).or_insert((identity, 0)).1 += ns;
        }
        // Samples say behind whom; the scheduler knows better for how long.
        let queued = self.ledger_line(Line::Runqueue).value().unwrap_or(0.0);
        let scale = (queued / self.seen_queued()).min(1.0);
        let neighbour = |(key, (identity, ns)): (Option<&str>, (&Arc<Identity>, u64))| Neighbour {
            identity: identity.clone(),
            is_self: key.is_none(),
            cores: self.sampled_queue(seconds(ns) / self.span.seconds()).map(|cores| (cores * scale).min(queued)),
        };
        let mut neighbours: Vec<_> = behind.into_iter().map(neighbour).collect();
        neighbours.sort_by(|a, b| largest_first(&a.cores, &b.cores).then(a.identity.key.cmp(&b.identity.key)));
        neighbours
    }

    /// Where it slept other than idly, longest first.
    pub fn blocked_by(&self) -> Vec<Blocked> {
        let row = |(Blocker { wait, syscall }, cores)| Blocked { wait, syscall, cores };
        let mut rows: Vec<_> = self.sleeps().map(row).collect();
        rows.sort_by(|a, b| largest_first(&a.cores, &b.cores));
        rows
    }

    /// `None` if it never waited.
    pub fn stalls(&self) -> Option<Stalls> {
        let (wait_ns, waits) = (self.usage.get(Key::WaitNs), self.usage.get(Key::Waits));
        let lengths = self.usage.histogram(Key::Stalls);
        let quantile = |fraction| lengths.quantile(fraction).map(|(ns, _)| ns);
        (wait_ns > 0).then(|| Stalls {
            mean_ns: wait_ns as f64 / waits.max(1) as f64,
            p50_ns: quantile(0.5),
            p99_ns: quantile(0.99),
            longest_ns: quantile(1.0),
            throttle_ns: self.throttle_ns(),
        })
    }

    /// The kernel sums a stop over the CPUs that it hits. They are about as many as were running.
    fn throttle_ns(&self) -> Option<f64> {
        let periods = Some(self.usage.get(Key::ThrottledPeriods)).filter(|periods| *periods > 0)?;
        let quota = self.limits().quota?;
        let (period_ns, stopped_ns) =
            (quota.period_us as f64 * 1e3, self.usage.get(Key::ThrottledNs) as f64 / periods as f64);
        let cpus = (stopped_ns / period_ns + quota.cores).max(1.0);
        Some(stopped_ns / cpus)
    }

    /// Time asleep, other than idly, on the wanted blockers.
    pub(crate) fn blocked(&self, wanted: impl Fn(Blocker) -> bool) -> Figure {
        sum(self.sleeps().filter(|(blocker, _)| wanted(*blocker)).map(|(_, cores)| cores))
    }

    /// How long threads slept is exact. On what is told by the scans that saw them, idle sleep included.
    fn sleeps(&self) -> impl Iterator<Item = (Blocker, Figure)> {
        let of = |key: fn(Blocker) -> Key| self.usage.range(key(Blocker::FIRST)..=key(Blocker::LAST));
        let sightings: u64 = of(Key::BlockedSeen).map(|(_, count)| count).sum();
        of(Key::BlockedNs).filter_map(move |(key, ns)| {
            let Key::BlockedNs(blocker) = key else { return None };
            let (cores, seen) = (seconds(ns) / self.span.seconds(), self.usage.get(Key::BlockedSeen(blocker)));
            let figure = || match seen {
                _ if self.cpu_ns() == 0 => Figure::Exact(cores),
                0..FEWEST_SAMPLES => Figure::around(cores, Z_95 * cores),
                _ => Figure::proportion(seen, sightings).times(cores * sightings as f64 / seen as f64),
            };
            (blocker.wait != Wait::Idle).then(|| (blocker, figure()))
        })
    }

    /// The scheduler counts both as one wait. The sampler sees only the queue, so the rest was throttling.
    pub(super) fn queued_and_throttled(&self) -> (Figure, Figure) {
        let wait = self.cores(Key::WaitNs);
        if self.usage.get(Key::ThrottledNs) == 0 {
            return (Figure::Exact(wait), Figure::Exact(0.0));
        }
        // A stop on one CPU holds up at most all of its threads, which matters where the quota is a shared parent's.
        let most = self.cores(Key::ThrottledNs) * f64::from(self.threads().max(1));
        let queued = self.sampled_queue(self.seen_queued()).map(|cores| cores.max(wait - most).min(wait));
        let (low, high) = queued.bounds().unwrap_or_default();
        let value = wait - queued.value().unwrap_or_default();
        (queued, Figure::Estimate { value, low: wait - high, high: wait - low })
    }

    fn behind(&self) -> impl Iterator<Item = (PartId, u64)> {
        let part = |(key, ns)| if let Key::BehindNs(id) = key { Some((id, ns)) } else { None };
        self.usage.range(Key::BehindNs(PartId(0))..=Key::BehindNs(PartId(u32::MAX))).filter_map(part)
    }

    fn seen_queued(&self) -> f64 {
        seconds(self.behind().map(|(_, ns)| ns).sum()) / self.span.seconds()
    }

    fn sampled_queue(&self, cores: f64) -> Figure {
        let one_sample = 1.0 / f64::from(self.span.host.sample_hz.max(1)) / self.span.seconds();
        Figure::around(cores, Z_95 * (cores * one_sample).sqrt().max(one_sample))
    }
}

fn largest_first(a: &Figure, b: &Figure) -> std::cmp::Ordering {
    b.value().unwrap_or(0.0).total_cmp(&a.value().unwrap_or(0.0))
}
