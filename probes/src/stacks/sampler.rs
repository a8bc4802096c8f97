//! A live profile's own sampler: perf events that copy the top of the user stack and report each new mapping.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use boxtop_model::profile::Event;
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};

use super::events::Happening;
use super::records::{self, Record, SAMPLE_TYPE};
use super::ring::Ring;
use super::unwind::Registers;
use crate::clock::monotonic_ns;

/// The most that a record can hold. The kernel takes off what the other fields need.
const STACK_BYTES: u32 = 65_528;
const DRAIN_EVERY: Duration = Duration::from_millis(40);
/// A ring holds this much of a second, unless all together would pass their limit.
const RING_SECONDS: f64 = 0.25;
const ALL_RINGS_BYTES: usize = 256 << 20;
const MAX_RECORD_BYTES: usize = 256 << 20;
const MIN_RING_BYTES: usize = 1 << 20;
/// Where a hybrid CPU's PMU goes in a hardware event's number.
const PMU_SHIFT: u32 = 32;

pub struct Sampler(Arc<Mutex<Rings>>);

struct Rings {
    rings: Vec<Ring>,
    event: Event,
    is_enabled: bool,
    records: Vec<Record>,
    record_bytes: usize,
    /// How many of `records` were left over last time, for being newer than the cut.
    held: usize,
    lost: u64,
}

fn attributes(event: Event, hz: u32) -> perf_event_attr {
    let (kind, config) = match event {
        Event::Cpu | Event::OffCpu => (perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_CPU_CLOCK),
        Event::PageFaults => (perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_PAGE_FAULTS),
        Event::BranchMisses => (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_BRANCH_MISSES),
        Event::CacheMisses => (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_CACHE_MISSES),
    };
    let mut attributes = perf_event_attr {
        size: size_of::<perf_event_attr>() as u32,
        type_: kind,
        config: config.into(),
        sample_type: SAMPLE_TYPE,
        sample_regs_user: Registers::PERF_MASK,
        sample_stack_user: STACK_BYTES,
        clockid: libc::CLOCK_MONOTONIC,
        ..Default::default()
    };
    attributes.__bindgen_anon_1.sample_freq = hz.into();
    attributes.set_freq(1);
    attributes.set_use_clockid(1);
    attributes.set_disabled(1);
    attributes.set_sample_id_all(1);
    attributes.set_mmap(1);
    attributes.set_mmap2(1);
    attributes.set_comm(1);
    attributes.set_comm_exec(1);
    attributes.set_task(1);
    attributes.set_exclude_idle(event.is_time().into());
    // Counting a guest would keep a VM with a PMU of its own from starting.
    attributes.set_exclude_guest((kind == perf::PERF_TYPE_HARDWARE).into());
    attributes
}

/// The usual PMU, then one for each kind of core in a hybrid CPU.
fn pmus(attributes: &perf_event_attr) -> Vec<u64> {
    let folders =
        fs::read_dir("/sys/bus/event_source/devices").into_iter().flatten().flatten().map(|entry| entry.path());
    let of_cores =
        folders.filter(|folder| attributes.type_ == perf::PERF_TYPE_HARDWARE && folder.join("cpus").exists());
    let numbers = of_cores.filter_map(|folder| fs::read_to_string(folder.join("type")).ok()?.trim().parse().ok());
    [0].into_iter().chain(numbers).collect()
}

impl Sampler {
    pub fn open(event: Event, hz: u32) -> Result<Self> {
        let cpus = libbpf_rs::num_possible_cpus()?;
        let wanted = (f64::from(hz) * RING_SECONDS) as usize * STACK_BYTES as usize;
        let ring_bytes = wanted.min(ALL_RINGS_BYTES / cpus / 2).max(MIN_RING_BYTES).next_power_of_two();
        let attributes = attributes(event, hz);
        let (pmus, mut rings) = (pmus(&attributes), Vec::new());
        for cpu in 0..cpus as i32 {
            let open = |pmu: u64| {
                let mut attributes = attributes;
                attributes.config |= pmu << PMU_SHIFT;
                Ring::open(&mut attributes, cpu, ring_bytes)
            };
            match open(pmus[0]).or_else(|error| pmus[1..].iter().find_map(|pmu| open(*pmu).ok()).ok_or(error)) {
                Ok(ring) => rings.push(ring),
                // The CPU is offline.
                Err(error) if error.raw_os_error() == Some(libc::ENODEV) => {}
                Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EOPNOTSUPP)) => {
                    bail!("cannot sample {event}: this machine exposes no hardware counter for it, as is usual in a VM")
                }
                Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {
                    bail!("cannot sample {event} {hz} times a second; see the sysctl kernel.perf_event_max_sample_rate")
                }
                Err(error) => return Err(error).with_context(|| format!("cannot sample {event} on CPU {cpu}")),
            }
        }
        ensure!(!rings.is_empty(), "cannot sample {event}: no CPU has a counter for it");

        let rings = Rings { rings, event, is_enabled: false, records: Vec::new(), record_bytes: 0, held: 0, lost: 0 };
        let rings = Arc::new(Mutex::new(rings));
        let while_open = Arc::downgrade(&rings);
        thread::Builder::new().name("boxtop-profile".into()).spawn(move || {
            while let Some(()) = while_open.upgrade().map(|rings| Self(rings).lock().drain()) {
                thread::sleep(DRAIN_EVERY);
            }
        })?;
        Ok(Self(rings))
    }

    fn lock(&self) -> MutexGuard<'_, Rings> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What has happened since the last call, in order, and how many records were lost. The first call starts it.
    pub fn take(&self) -> (Vec<Happening>, u64) {
        let rings = &mut *self.lock();
        if !std::mem::replace(&mut rings.is_enabled, true) {
            rings.rings.iter().for_each(Ring::enable);
        }
        // The rings are read one after another, so only what came before the first was read is known to be complete.
        let now = monotonic_ns();
        // perf's clock is the host's, and ours may be a time namespace's: nothing is held twice.
        let cut = rings.records[..rings.held].iter().map(|record| record.time).fold(now, u64::max);
        rings.drain();
        rings.records.sort_by_key(|record| record.time);
        let ready = rings.records.partition_point(|record| record.time <= cut);
        let happenings = rings.records.drain(..ready).map(|record| record.happening).collect();
        (rings.held, rings.record_bytes) = (rings.records.len(), 0);
        (happenings, std::mem::take(&mut rings.lost))
    }
}

impl Rings {
    fn drain(&mut self) {
        for ring in &mut self.rings {
            ring.drain(|bytes| {
                let Some(record) = records::parse(bytes, self.event) else { return };
                self.lost += record.lost;
                if self.record_bytes > MAX_RECORD_BYTES && matches!(record.happening, Happening::Seen(_)) {
                    self.lost += 1;
                } else {
                    self.record_bytes += record.happening.bytes();
                    self.records.push(record);
                }
            });
        }
    }
}
