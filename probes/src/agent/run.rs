//! The measuring loop. An interval is one or more slots of at most a second, and each slot yields a sample.

use std::cell::RefCell;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::mpsc::TryRecvError;
use std::time::{Duration, Instant};

use anyhow::Result;
use boxtop_model::{Control, Host, Sample, Source};
use libbpf_rs::RingBuffer;
use rustix::event::{PollFd, PollFlags, poll};

use super::meter::{LOST_EVENTS, LOST_LIFECYCLE, Reading};
use super::sampler::Sampler;
use super::tracer::Tracer;
use super::{Inbox, memory};
use crate::bpf::Bpf;
use crate::calibration::Costs;
use crate::clock::monotonic_ns;
use crate::collector::Collector;
use crate::kernel_frames::KernelFrames;
use crate::kernel_symbols::KernelSymbols;
use crate::scans::{Depth, Scans};
use crate::vm_exits::VmExits;
use crate::{Options, cpus, host};

const LONGEST_SLOT: Duration = Duration::from_secs(1);
/// Start-up lasts until the first reports have been written.
const STARTING: Duration = Duration::from_secs(6);
const TIDYING_GAP: Duration = Duration::from_secs(20);

pub struct Parts<'a> {
    pub bpf: &'a Bpf<'a>,
    pub ring: &'a RingBuffer<'a>,
    pub drain: &'a dyn Fn(),
    pub collector: &'a RefCell<Collector>,
    pub sampler: Sampler,
    pub tracer: Tracer<'a>,
    pub scans: Scans,
    pub costs: Costs,
    pub inbox: Inbox,
}

pub struct Agent<'a> {
    parts: Parts<'a>,
    host: Arc<Host>,
    slot: Duration,
    slots_per_interval: u32,
    /// A first interval of one short slot.
    preview: Option<Duration>,
    /// Scans were asked to be frequent, whether or not anything is blocked.
    eager: bool,
    slot_began: Instant,
    reading: Reading,
    tidy_at: Instant,
}

impl<'a> Agent<'a> {
    /// Takes the baseline: what came before is in no sample.
    pub fn begin(parts: Parts<'a>, options: &Options, host: Host) -> Result<Self> {
        let slots_per_interval = options.interval.div_duration_f64(LONGEST_SLOT).ceil().max(1.0) as u32;
        let mut agent = Self {
            reading: Reading::take(parts.bpf)?,
            parts,
            host: Arc::new(host),
            slot: options.interval / slots_per_interval,
            slots_per_interval,
            preview: options.first_interval.filter(|first| *first < options.interval),
            eager: options.scan_share > Options::default().scan_share,
            slot_began: Instant::now(),
            tidy_at: Instant::now() + STARTING,
        };
        agent.follow_host(&[], Duration::ZERO)?;
        agent.scan(Depth { full: true, filters: true, all_stacks: false })?;
        {
            let Collector { attribution, tasks, stacks, .. } = &mut *agent.parts.collector.borrow_mut();
            options.pids.iter().for_each(|pid| attribution.tag(tasks, *pid));
            options.cgroups.iter().for_each(|path| attribution.watch(path));
            attribution.begin(tasks);
            tasks.next_slot();
            stacks.take(|_| None, &mut Default::default());
        }
        memory::release_free_heap();
        agent.parts.tracer.attach(true)?;
        agent.scan(Depth::default())?;
        agent.parts.collector.borrow_mut().discard_slot();
        agent.reading = Reading::take(agent.parts.bpf)?;
        agent.slot_began = Instant::now();
        agent.parts.tracer.begin_slot(agent.preview.unwrap_or(agent.slot));
        Ok(agent)
    }

    pub fn run(mut self, deliver: &mut impl FnMut(Result<Sample>) -> Option<Sample>) -> Result<()> {
        let mut pending: Option<Sample> = None;
        let mut slot_ends = self.slot_began;
        loop {
            let (slots, slot) = self.preview.take().map_or((self.slots_per_interval, self.slot), |first| (1, first));
            for _ in 0..slots {
                // After a pause, such as SIGSTOP, there is no catching up: the slot was simply long.
                slot_ends = (slot_ends + slot).max(Instant::now() + slot / 2);
                if !self.watch_until(slot_ends)? {
                    return Ok(());
                }
                let sample = self.end_slot()?;
                match &mut pending {
                    Some(pending) => pending.absorb(&sample),
                    None => pending = Some(sample),
                }
            }
            pending = pending.take().and_then(|sample| deliver(Ok(sample)));
        }
    }

    /// False once the handle has been dropped.
    fn watch_until(&mut self, end: Instant) -> Result<bool> {
        loop {
            let eager = self.eager || self.parts.collector.borrow().scan.saw_blocking_lately();
            let glance = self.parts.scans.next_glance(self.slot, eager);
            let naming = self.parts.collector.borrow().attribution.next_glance();
            self.parts.bpf.set(|globals| globals.reader_dozes = naming.is_none().into());
            self.sleep_until(
                [glance, naming, self.parts.tracer.deadline()].into_iter().flatten().fold(end, Instant::min),
            )?;
            (self.parts.drain)();
            if !self.obey() {
                return Ok(false);
            }
            let alarmed = std::mem::take(&mut self.parts.collector.borrow_mut().alarmed);
            self.parts.tracer.advance(alarmed);
            let now = Instant::now();
            if now >= end {
                return Ok(true);
            }
            if glance.is_some_and(|at| at <= now) {
                self.scan(Depth::default())?;
            }
            let Collector { attribution, tasks, .. } = &mut *self.parts.collector.borrow_mut();
            attribution.glance(tasks);
        }
    }

    fn sleep_until(&self, deadline: Instant) -> Result<()> {
        let inbox = &self.parts.inbox;
        // SAFETY: the ring owns this descriptor, and outlives the call.
        let ring = unsafe { BorrowedFd::borrow_raw(self.parts.ring.epoll_fd()) };
        let mut sources = [PollFd::new(&inbox.doorbell, PollFlags::IN), PollFd::new(&ring, PollFlags::IN)];
        match poll(&mut sources, Some(&deadline.saturating_duration_since(Instant::now()).try_into()?)) {
            Ok(_) if !sources[0].revents().is_empty() => drop(rustix::io::read(&inbox.doorbell, &mut [0; 8])),
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn obey(&mut self) -> bool {
        loop {
            match self.parts.inbox.controls.try_recv() {
                Ok(Control::Exact(exact)) => self.parts.tracer.exact = exact,
                Ok(Control::Tag(pid)) => {
                    let Collector { attribution, tasks, .. } = &mut *self.parts.collector.borrow_mut();
                    attribution.tag(tasks, pid);
                }
                Ok(Control::Watch(path)) => self.parts.collector.borrow_mut().attribution.watch(&path),
                Err(reason) => return reason == TryRecvError::Empty,
            }
        }
    }

    fn scan(&mut self, mut depth: Depth) -> Result<()> {
        (self.parts.drain)();
        let mut collector = self.parts.collector.borrow_mut();
        depth.all_stacks = collector.stacks.wants_idle_threads();
        collector.scan.begin(monotonic_ns());
        self.parts.scans.run(self.parts.bpf, depth, |record| collector.take(record))?;
        collector.tasks.link_orphans();
        Ok(())
    }

    fn end_slot(&mut self) -> Result<Sample> {
        let mut traced = self.parts.tracer.end_slot();
        let span = std::mem::replace(&mut self.slot_began, Instant::now()).elapsed();
        let end = std::time::SystemTime::now().try_into()?;
        let earlier = std::mem::replace(&mut self.reading, Reading::take(self.parts.bpf)?);
        let bill = self.reading.since(&earlier, self.parts.costs, &self.parts.sampler);
        let mut totals = bill.totals;
        traced.throughout &= !totals.dropped.contains_key(LOST_EVENTS);
        totals.traced_ns =
            if traced.throughout { span } else { traced.time.min(span.mul_f64(0.999)) }.as_nanos() as u64;

        totals.dropped.extend(traced.missed_window.then(|| ("windows".to_owned(), 1)));

        let repair = totals.dropped.contains_key(LOST_LIFECYCLE) || self.parts.scans.full_is_due();
        self.parts.collector.borrow_mut().tasks.needs_full_scan |= repair;
        self.parts.scans.pace.observe(span, Duration::from_nanos(totals.agent_cpu_ns));
        if !self.parts.scans.pace.keeps_up() {
            totals.unscanned_ns = span.as_nanos() as u64;
        }
        if self.parts.scans.is_due() {
            let full = std::mem::take(&mut self.parts.collector.borrow_mut().tasks.needs_full_scan);
            self.scan(Depth { full, filters: true, all_stacks: false })?;
            self.parts.collector.borrow_mut().after_closing_scan(full);
        }

        let sample = {
            let Collector { attribution, tasks, stacks, .. } = &mut *self.parts.collector.borrow_mut();
            let (roster, usage) = attribution.end_slot(tasks, span, traced.throughout, &mut totals);
            let stacks = stacks.take(|crew| attribution.part_of(crew), &mut totals.dropped);
            attribution.forget(&tasks.next_slot());
            Sample { end, span_ns: span.as_nanos() as u64, host: self.host.clone(), totals, roster, usage, stacks }
        };

        self.follow_host(&bill.ticks, span)?;
        self.parts.tracer.observe(span, bill.hooks, bill.fixed, bill.spending);
        self.parts.tracer.has_guests = self.parts.collector.borrow().tasks.has_vcpus();
        self.parts.tracer.begin_slot(self.slot);
        self.tidy();
        Ok(sample)
    }

    fn tidy(&mut self) {
        if self.slot_began >= self.tidy_at {
            self.tidy_at = self.slot_began + TIDYING_GAP;
            memory::release_free_heap();
            memory::unmap_code();
        }
    }

    /// CPUs come and go, KVM gets loaded and the clocksource changes.
    fn follow_host(&mut self, ticks: &[u64], span: Duration) -> Result<()> {
        let Parts { bpf, collector, sampler, tracer, .. } = &mut self.parts;
        let mut host = Host { clocksource: host::clocksource(), ..Host::clone(&self.host) };
        if sampler.follow_cpus(bpf, ticks, span)? || host::spectre_v2_changed(&host) {
            tracer.cpus = sampler.cpus();
            host::read_cpus(&mut host, &tracer.cpus);
            collector.borrow_mut().efficiency_cores = cpus::efficiency_cores(&tracer.cpus);
        }
        if tracer.vm_exits.is_none() {
            match VmExits::find(bpf) {
                Ok(found) => {
                    tracer.vm_exits = Some(found);
                    // A module that was loaded since the start has brought its own functions.
                    if host.unavailable.remove(&Source::VmExits).is_some() {
                        let symbols = Arc::new(KernelSymbols::read());
                        collector.borrow_mut().stacks.set_kernel_symbols(symbols.clone());
                        collector.borrow_mut().kernel_frames = KernelFrames::new(symbols);
                    }
                }
                Err(reason) => drop(host.unavailable.insert(Source::VmExits, reason.to_string())),
            }
        }
        if host != *self.host {
            self.host = Arc::new(host);
        }
        Ok(())
    }
}
