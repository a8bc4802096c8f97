//! Keeps a timer and the counters open on every CPU as CPUs come and go.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::bpf::Bpf;
use crate::counters::Counters;
use crate::cpus;
use crate::perf::{self, Scope};

pub struct Sampler {
    pub hz: u32,
    /// The rate of the default mode. Ticks beyond it were asked for, and leave the hooks their budget.
    pub budgeted_hz: u32,
    counters: Counters,
    /// Each with the time since it was last heard from.
    timers: BTreeMap<u32, (OwnedFd, Duration)>,
}

impl Sampler {
    pub fn new(hz: u32, counters: Counters) -> Self {
        Self { hz, budgeted_hz: hz, counters, timers: BTreeMap::new() }
    }

    pub fn period(&self) -> Duration {
        Duration::from_secs(1) / self.hz
    }

    pub fn cpus(&self) -> Vec<u32> {
        self.timers.keys().copied().collect()
    }

    pub fn open_counters(&mut self, bpf: &Bpf, cpu: u32) -> Result<()> {
        self.counters.open_on(cpu, bpf).with_context(|| format!("cannot open the counters of CPU {cpu}"))
    }

    /// A CPU that goes offline loses its events for good, and may be back before we look: its timer's silence tells.
    /// `ticks` are those of the last `span`, by CPU.
    /// Returns whether anything changed.
    pub fn follow_cpus(&mut self, bpf: &Bpf, ticks: &[u64], span: Duration) -> Result<bool> {
        let online = cpus::online()?;
        let before = self.timers.len();
        let longest_silence = self.period() * 3;
        self.timers.retain(|cpu, (_, silence)| {
            *silence = if ticks.get(*cpu as usize) == Some(&0) { *silence + span } else { Duration::ZERO };
            online.contains(cpu) && *silence <= longest_silence
        });
        let changed = self.timers.len() != before || before != online.len();
        for cpu in online {
            if self.timers.contains_key(&cpu) {
                continue;
            }
            let opened = self.open_counters(bpf, cpu).and_then(|()| {
                perf::attach(perf::timer(self.hz), Scope::Cpu(cpu), &bpf.programs().boxtop_sample)
                    .with_context(|| format!("cannot start the timer of CPU {cpu}"))
            });
            match opened {
                Ok(timer) => drop(self.timers.insert(cpu, (timer, Duration::ZERO))),
                Err(error)
                    if error.downcast_ref::<std::io::Error>().and_then(|error| error.raw_os_error())
                        == Some(libc::ENODEV) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(changed)
    }
}
