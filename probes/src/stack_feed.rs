//! Passes samples, sleeping threads and process events on to the stack collector.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use boxtop_model::PartId;
use boxtop_model::blocked::Blocker;
use boxtop_model::profile::Stacks;

use crate::Options;
use crate::bpf::types::{record_kind, sample_record, scan_record, thread_flag, thread_record};
use crate::kernel_symbols::KernelSymbols;
use crate::stacks::{Change, Collector, Registers, Thread};
use crate::tasks::{CrewId, has_flag};

/// A thread's part is known only when its slot ends, so stacks are kept by crew until then.
pub struct StackFeed {
    collector: Collector,
    kernel: Arc<Mutex<Arc<KernelSymbols>>>,
}

fn thread(crew: CrewId, record: &thread_record) -> Thread {
    Thread { crew: crew.0, pid: record.pid, tid: record.tid, name: record.name }
}

impl StackFeed {
    pub fn start(options: &Options, kernel: Arc<KernelSymbols>) -> Result<Self> {
        let kernel = Arc::new(Mutex::new(kernel));
        let current = kernel.clone();
        let name = move |address| current.lock().unwrap_or_else(PoisonError::into_inner).name(address);
        Ok(Self { collector: Collector::start(options, Arc::new(name))?, kernel })
    }

    pub fn set_kernel_symbols(&mut self, kernel: Arc<KernelSymbols>) {
        *self.kernel.lock().unwrap_or_else(PoisonError::into_inner) = kernel;
    }

    pub fn on_cpu(&mut self, crew: CrewId, sample: &sample_record, weight_ns: u64, kernel: &[u64], user: &[u64]) {
        self.collector.on_cpu(thread(crew, &sample.thread), weight_ns, kernel, user);
    }

    /// Kernel frames come only with uninterruptible sleep, unless `wants_idle_threads`.
    pub fn off_cpu(&mut self, crew: CrewId, scan: &scan_record, blocker: Blocker, weight_ns: u64, kernel: &[u64]) {
        // A zombie is not waiting for anything.
        if !has_flag(&scan.thread, thread_flag::THREAD_EXITING) {
            let registers = (scan.user_ip != 0).then(|| Registers::new(scan.user_ip, scan.user_sp, Some(scan.user_fp)));
            self.collector.off_cpu(thread(crew, &scan.thread), weight_ns, kernel, registers, blocker);
        }
    }

    pub fn birth(&mut self, crew: CrewId, record: &thread_record) {
        self.collector.changed(thread(crew, record), Change::Forked { parent: record.parent_pid });
        if has_flag(record, thread_flag::THREAD_EXECED) {
            self.collector.changed(thread(crew, record), Change::Execed);
        }
    }

    /// An exit may be of any thread.
    pub fn lifecycle(&mut self, crew: CrewId, record: &thread_record) {
        let change = match record_kind(record.kind) {
            record_kind::RECORD_FORK => return,
            record_kind::RECORD_EXEC => Change::Execed,
            record_kind::RECORD_EXIT => Change::Exited,
            _ => Change::Moved,
        };
        self.collector.changed(thread(crew, record), change);
    }

    /// Called after each drain of the ring.
    pub fn flush(&mut self) {
        self.collector.flush();
    }

    /// Whether scans must report every sleeping thread, with its stack.
    pub fn wants_idle_threads(&self) -> bool {
        self.collector.wants_idle_threads()
    }

    /// `part_of` knows a crew for two slots after its last thread has gone.
    pub fn take(&mut self, part_of: impl Fn(CrewId) -> Option<PartId>, dropped: &mut BTreeMap<String, u64>) -> Stacks {
        self.collector.take(|crew| part_of(CrewId(crew)), dropped)
    }
}
