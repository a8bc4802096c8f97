//! Walks every thread, as often as its share of a core allows.

use std::io::Read;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use libbpf_rs::{Iter, Link};

use crate::bpf::Bpf;
use crate::clock::cpu_time_of;
use crate::records::Record;

/// A scan that takes longer than this does not end every slot.
const SLOT_ALLOWANCE: Duration = Duration::from_millis(4);
/// Until some thread is seen blocked there is little for more scans to tell apart.
const CALM_GAP: Duration = Duration::from_millis(200);
const CALM_SHARE: f64 = 1.0 / 3.0;
const SHORTEST_GAP: Duration = Duration::from_millis(10);
/// A scan that leaves no thread out mends what lost records broke.
const FULL_SCAN_GAP: Duration = Duration::from_secs(60);
/// Scans that cannot keep up take what the rest of the agent leaves of this share of a core, but no less than the second.
const AGENT_SHARE: f64 = 0.009;
const LEAST_SHARE: f64 = 0.001;
const CHUNK_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Default)]
pub struct Depth {
    /// Include the threads that have not run since the last scan.
    pub full: bool,
    pub filters: bool,
    pub all_stacks: bool,
}

pub struct Scans {
    link: Link,
    share: f64,
    /// The cost of a scan that is not full, smoothed.
    cost: Duration,
    /// CPU time since the last `observe`.
    spent: Duration,
    /// The share of a core that the rest of the agent takes, smoothed.
    others: f64,
    last: Instant,
    last_full: Instant,
    /// A scan's distance from the last, in gaps. It is random, to keep out of step with any workload.
    jitter: f64,
    buffer: Vec<u8>,
}

impl Scans {
    pub fn new(bpf: &Bpf, share: f64) -> Result<Self> {
        let link = bpf.programs().boxtop_scan.attach().context("cannot attach the task iterator")?;
        let now = Instant::now();
        Ok(Self {
            link,
            share,
            cost: Duration::ZERO,
            spent: Duration::ZERO,
            others: 0.0,
            last: now,
            last_full: now,
            jitter: 0.1,
            buffer: vec![0; CHUNK_BYTES],
        })
    }

    /// When to look at sleeping threads again, if that fits beside the scans that end the slots.
    pub fn next_glance(&self, slot: Duration, eager: bool) -> Option<Instant> {
        let share = self.share * if eager { 1.0 } else { CALM_SHARE } - self.cost.div_duration_f64(slot);
        let gap = Duration::try_from_secs_f64(self.cost.as_secs_f64() / share)
            .ok()
            .filter(|gap| share > 0.0 && *gap < slot)?;
        Some(self.last + gap.max(if eager { SHORTEST_GAP } else { CALM_GAP }).mul_f64(self.jitter))
    }

    /// Whether every slot can end with a scan.
    pub fn keep_up(&self) -> bool {
        self.cost <= SLOT_ALLOWANCE.max(Duration::from_secs_f64(self.share))
    }

    pub fn is_due(&self) -> bool {
        let share = (AGENT_SHARE - self.others).clamp(LEAST_SHARE, SLOT_ALLOWANCE.as_secs_f64());
        self.keep_up() || self.last.elapsed().mul_f64(share) >= self.cost
    }

    /// `agent` is all that boxtop spent in the slot.
    pub fn observe(&mut self, slot: Duration, agent: Duration) {
        let others = agent.saturating_sub(std::mem::take(&mut self.spent)).div_duration_f64(slot);
        self.others += (others.min(2.0 * AGENT_SHARE) - self.others) / 8.0;
    }

    pub fn full_is_due(&self) -> bool {
        self.last_full.elapsed() > FULL_SCAN_GAP
    }

    pub fn run(&mut self, bpf: &Bpf, depth: Depth, mut take: impl FnMut(Record)) -> Result<()> {
        // The scheduler's clock moves in ticks, so allow for one more.
        let idle = self.last.elapsed() + Duration::from_millis(20);
        self.last = Instant::now();
        self.jitter = 0.5 + fastrand::f64();
        bpf.set(|globals| {
            globals.controls.scan_idle_ns = if depth.full || depth.all_stacks { 0 } else { idle.as_nanos() as u64 };
            globals.controls.scan_filters = depth.filters.into();
            globals.controls.scan_all_stacks = depth.all_stacks.into();
        });
        let (result, cost) = cpu_time_of(|| self.read(&mut take));
        self.spent += cost;
        if depth.full {
            self.last_full = self.last;
        } else {
            self.cost = if self.cost.is_zero() { cost } else { (self.cost * 3 + cost) / 4 };
        }
        result.context("cannot scan the threads")
    }

    fn read(&mut self, take: &mut impl FnMut(Record)) -> Result<()> {
        let mut iterator = Iter::new(&self.link)?;
        let mut filled = 0;
        loop {
            match iterator.read(&mut self.buffer[filled..]) {
                Ok(0) => return Ok(()),
                Ok(length) => filled += length,
                Err(error)
                    if matches!(error.kind(), std::io::ErrorKind::WouldBlock | std::io::ErrorKind::Interrupted) => {}
                Err(error) => return Err(error.into()),
            }
            let mut rest = &self.buffer[..filled];
            while let Some((record, after)) = Record::split(rest) {
                take(record);
                rest = after;
            }
            let used = filled - rest.len();
            self.buffer.copy_within(used..filled, 0);
            filled -= used;
        }
    }
}
