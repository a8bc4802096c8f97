//! Tells from a kernel stack what a thread is doing.

use std::sync::Arc;

use boxtop_model::Activity;
use boxtop_model::usage::Subsystem;
use rustc_hash::FxHashMap;

use crate::kernel_symbols::KernelSymbols;

/// A trailing `*` matches any ending.
const ACTIVITIES: &[(Activity, &[&str])] = &[
    (Activity::Softirq, &["__do_softirq", "handle_softirqs", "__softirqentry_text_start"]),
    (Activity::PageFault, &["asm_exc_page_fault", "exc_page_fault", "do_mem_abort", "el0_da", "el0_ia"]),
    (Activity::Seccomp, &["__seccomp_filter", "__secure_computing", "__seccomp_permit_syscall", "seccomp_run_filters"]),
    (Activity::Audit, &["__audit_*"]),
    (Activity::VmExit, &["kvm_arch_vcpu_ioctl_run", "kvm_vcpu_ioctl"]),
];

const SUBSYSTEMS: &[(Subsystem, &[&str])] = &[
    (Subsystem::Netfilter, &["nf_hook_slow*", "nft_do_chain*", "ipt_do_table", "ip6t_do_table", "nf_conntrack_in"]),
    (Subsystem::VirtualNetwork, &["veth_*", "br_*", "vxlan_*", "geneve_*", "tun_*", "macvlan_*", "ipvlan_*", "ovs_*"]),
    (
        Subsystem::Reclaim,
        &["try_to_free_*", "shrink_node*", "shrink_lruvec", "*mem_cgroup_handle_over_high", "do_swap_page"],
    ),
    (Subsystem::CopyUp, &["ovl_copy_up*"]),
    (
        Subsystem::Storage,
        &["vfs_fsync*", "do_fsync", "ksys_sync", "io_schedule*", "jbd2_*", "balance_dirty_pages", "submit_bio*"],
    ),
    (Subsystem::Pipe, &["pipe_write", "anon_pipe_write"]),
];

/// Enough for a busy host's call sites; past it the cache starts afresh.
const CACHED_ADDRESSES: usize = 16 << 10;

fn look_up<T: Copy>(table: &[(T, &[&str])], function: &str) -> Option<T> {
    let matches = |pattern: &&str| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(end), _) => function.ends_with(end),
        (_, Some(start)) => function.starts_with(start),
        _ => function == *pattern,
    };
    table.iter().find(|(_, patterns)| patterns.iter().any(matches)).map(|(found, _)| *found)
}

#[derive(Default)]
pub struct Meaning {
    /// Of the innermost frame that has one: a page fault inside a syscall is a page fault.
    pub activity: Option<Activity>,
    pub through: Vec<Subsystem>,
}

pub struct KernelFrames {
    symbols: Arc<KernelSymbols>,
    known: FxHashMap<u64, (Option<Activity>, Option<Subsystem>)>,
}

impl KernelFrames {
    pub fn new(symbols: Arc<KernelSymbols>) -> Self {
        Self { symbols, known: FxHashMap::default() }
    }

    /// `frames` are innermost first.
    pub fn meaning(&mut self, frames: &[u64]) -> Meaning {
        if self.known.len() > CACHED_ADDRESSES {
            self.known.clear();
        }
        let mut meaning = Meaning::default();
        for &address in frames {
            let (activity, subsystem) = *self.known.entry(address).or_insert_with(|| {
                let function = self.symbols.name(address).unwrap_or_default();
                (look_up(ACTIVITIES, function), look_up(SUBSYSTEMS, function))
            });
            meaning.activity = meaning.activity.or(activity);
            meaning.through.extend(subsystem.filter(|subsystem| !meaning.through.contains(subsystem)));
        }
        meaning
    }
}
