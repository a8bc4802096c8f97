//! Walks every thread, as often as its share of a core allows.

mod pace;

use std::io::Read;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use libbpf_rs::{Iter, Link};

use self::pace::Pace;
use crate::bpf::Bpf;
use crate::clock::cpu_time_of;
use crate::records::Record;

/// A scan that leaves no thread out mends what lost records broke.
const FULL_SCAN_GAP: Duration = Duration::from_secs(60);
const CHUNK_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Default)]
pub struct Depth {
    /// Include the threads that have not run since the last scan.
    pub full: bool,
    pub filters: bool,
    pub all_stacks: bool,
}

pub struct Scans {
    pub pace: Pace,
    link: Link,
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
        Ok(Self { pace: Pace::new(share), link, last: now, last_full: now, jitter: 0.1, buffer: vec![0; CHUNK_BYTES] })
    }

    pub fn next_glance(&self, slot: Duration, eager: bool) -> Option<Instant> {
        Some(self.last + self.pace.glance_gap(slot, eager)?.mul_f64(self.jitter))
    }

    pub fn is_due(&self) -> bool {
        self.pace.is_due(self.last.elapsed())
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
        self.pace.charge(cost, depth.full);
        if depth.full {
            self.last_full = self.last;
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
