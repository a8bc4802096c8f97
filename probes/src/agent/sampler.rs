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
    counters: Counters,
    timers: BTreeMap<u32, OwnedFd>,
}

impl Sampler {
    pub fn new(hz: u32, counters: Counters) -> Self {
        Self { hz, counters, timers: BTreeMap::new() }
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

    /// A CPU that goes offline loses its events for good, and may be back before we look: `is_silent` tells.
    /// Returns whether anything changed.
    pub fn follow_cpus(&mut self, bpf: &Bpf, is_silent: impl Fn(u32) -> bool) -> Result<bool> {
        let online = cpus::online()?;
        let before = self.timers.len();
        self.timers.retain(|cpu, _| online.contains(cpu) && !is_silent(*cpu));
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
                Ok(timer) => drop(self.timers.insert(cpu, timer)),
                Err(error)
                    if error.downcast_ref::<std::io::Error>().and_then(|error| error.raw_os_error())
                        == Some(libc::ENODEV) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(changed)
    }
}
