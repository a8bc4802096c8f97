//! Loads, calibrates and attaches everything, and takes the baseline.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::sync::Arc;

use anyhow::{Context, Result};
use boxtop_model::Source;
use libbpf_rs::{MapCore, RingBufferBuilder};

use super::Inbox;
use super::run::Agent;
use super::sampler::Sampler;
use super::tracer::Tracer;
use crate::attribution::Attribution;
use crate::bpf::Bpf;
use crate::bursts::Bursts;
use crate::cgroups::{Cgroups, Mounts};
use crate::clock::monotonic_ns;
use crate::collector::{Collector, ScanClock};
use crate::counters::Counters;
use crate::governor::Governor;
use crate::kernel_frames::KernelFrames;
use crate::kernel_symbols::KernelSymbols;
use crate::records::Record;
use crate::scans::Scans;
use crate::stack_feed::StackFeed;
use crate::tasks::Tasks;
use crate::{Options, calibration, cpus, descriptors, hooks, read_host};

/// The part of the budget that the timer may take before its rate is lowered.
const TIMER_SHARE: f64 = 0.5;
const SLOWEST_HZ: u32 = 7;
/// A late wake-up leaves the hooks attached past their allowance.
const NICENESS: i32 = -10;

pub fn with_agent(options: &Options, inbox: Inbox, run: impl FnOnce(Agent) -> Result<()>) -> Result<()> {
    let online = cpus::online()?;
    descriptors::make_room();
    let mounts = Mounts::find();
    let counters = Counters::choose(&options.counters, *online.first().context("no CPU is online")?)?;
    let mut storage = MaybeUninit::uninit();
    let bpf = Bpf::load(&mut storage, online.len() as u32, counters.events.len() as u32, mounts.mask())?;

    let mut host = read_host();
    host.counters = counters.events.iter().map(|event| event.name.clone()).collect();
    host.missing_counters = counters.missing.clone();
    let symbols = Arc::new(KernelSymbols::read());
    if symbols.is_empty() {
        let reason = "kernel addresses are hidden: boxtop needs CAP_SYSLOG, and kernel.kptr_restrict below 2";
        host.unavailable.insert(Source::KernelSymbols, reason.to_owned());
    }
    let stacks = StackFeed::start(options, symbols.clone())?;
    // Only this thread, and only where that is allowed.
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS);

    let lifecycle = bpf.attach_lifecycle()?;
    let scans = Scans::new(&bpf, options.scan_share)?;
    let collector = RefCell::new(Collector {
        attribution: Attribution::new(Cgroups::read(mounts), &host, options.most_rows),
        tasks: Tasks::starting(monotonic_ns()),
        stacks,
        kernel_frames: KernelFrames::new(symbols),
        sample_period_ns: 0,
        efficiency_cores: cpus::efficiency_cores(&online),
        scan: ScanClock::default(),
        alarmed: false,
    });
    let mut ring = RingBufferBuilder::new();
    ring.add(&bpf.maps().records, |bytes| {
        if let Some((record, _)) = Record::split(bytes) {
            collector.borrow_mut().take(record);
        }
        0
    })?;
    let ring = ring.build()?;
    let drain = || {
        // Bounded, or a flood of records would keep the slot from ending.
        ring.consume_raw_n(bpf.maps().records.max_entries() as usize / 32);
        // Only now: a wake-up for records that this call has taken is lost, and must not count as given.
        bpf.set(|globals| globals.reader_woken = 0);
        collector.borrow_mut().stacks.flush();
    };

    let mut sampler = Sampler::new(options.sample_hz, counters);
    // Reading the counters is part of what a switch costs.
    sampler.open_counters(&bpf, online[0])?;
    let costs = calibration::calibrate(&bpf, &online)?;
    let usual_hz = Options::default().sample_hz;
    let affordable = options.budget * TIMER_SHARE / costs.sample.as_secs_f64();
    sampler.budgeted_hz = (affordable as u32 | 1).clamp(SLOWEST_HZ, usual_hz);
    if options.sample_hz == usual_hz {
        sampler.hz = sampler.budgeted_hz;
    }
    host.sample_hz = sampler.hz;
    host.null_syscall_ns = costs.null_syscall.as_nanos() as u64;
    collector.borrow_mut().sample_period_ns = sampler.period().as_nanos() as u64;
    // A command that asks for a faster timer has left the default mode, and needs to see bursts whole.
    let bursts = Bursts::new(if options.sample_hz == usual_hz { options.budget } else { f64::INFINITY });
    bpf.set(|globals| globals.controls.hurry_ns = hooks::nanoseconds(bursts.hurry_in(sampler.period())));
    let timer_share = f64::from(sampler.hz.min(sampler.budgeted_hz)) * costs.sample.as_secs_f64();
    let tracer = Tracer::new(&bpf, &drain, Governor::new(options.budget, timer_share, bursts), options.exact);

    let parts = super::run::Parts {
        bpf: &bpf,
        ring: &ring,
        drain: &drain,
        collector: &collector,
        sampler,
        tracer,
        scans,
        costs,
        inbox,
    };
    let result = run(Agent::begin(parts, options, host)?);
    drop(lifecycle);
    result
}
