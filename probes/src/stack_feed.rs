//! Passes samples, sleeping threads and process events on to the stack collector.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use boxtop_model::PartId;
use boxtop_model::blocked::Blocker;
use boxtop_model::profile::Stacks;

use crate::Options;
use crate::bpf::types::{sample_record, scan_record, thread_record};
use crate::kernel_symbols::KernelSymbols;
use crate::tasks::CrewId;

/// A thread's part is known only when its slot ends, so stacks are kept by crew until then.
pub struct StackFeed;

impl StackFeed {
    pub fn start(_options: &Options, _kernel: Arc<KernelSymbols>) -> Result<Self> {
        Ok(Self)
    }

    pub fn set_kernel_symbols(&mut self, _kernel: Arc<KernelSymbols>) {}

    pub fn on_cpu(&mut self, _crew: CrewId, _sample: &sample_record, _weight_ns: u64, _kernel: &[u64], _user: &[u64]) {}

    /// Kernel frames come only with uninterruptible sleep, unless `wants_idle_threads`.
    pub fn off_cpu(&mut self, _crew: CrewId, _scan: &scan_record, _blocker: Blocker, _weight_ns: u64, _kernel: &[u64]) {
    }

    /// A fork, exec, cgroup move or exit; `kind` says which. An exit may be of any thread.
    pub fn lifecycle(&mut self, _crew: CrewId, _record: &thread_record) {}

    /// Called after each drain of the ring.
    pub fn flush(&mut self) {}

    /// Whether scans must report every sleeping thread, with its stack.
    pub fn wants_idle_threads(&self) -> bool {
        false
    }

    /// `part_of` knows a crew for two slots after its last thread has gone.
    pub fn take(
        &mut self,
        _part_of: impl Fn(CrewId) -> Option<PartId>,
        _dropped: &mut BTreeMap<String, u64>,
    ) -> Stacks {
        Stacks::default()
    }
}
