//! Tells from a kernel stack what a thread is doing.

use std::sync::Arc;

use boxtop_model::Activity;
use boxtop_model::usage::Subsystem;
use rustc_hash::FxHashMap;

use crate::kernel_symbols::KernelSymbols;

const SOFTIRQ: &[&str] = &["__do_softirq", "handle_softirqs", "__softirqentry_text_start"];

/// A `*` at either end of a name matches anything.
const ACTIVITIES: &[(Activity, &[&str])] = &[
    (Activity::Softirq, SOFTIRQ),
    (Activity::PageFault, &["asm_exc_page_fault", "exc_page_fault", "do_mem_abort", "el0_da", "el0_ia"]),
    (Activity::Seccomp, &["__seccomp_filter", "__secure_computing", "__seccomp_permit_syscall", "seccomp_run_filters"]),
    (Activity::Audit, &["__audit_*"]),
    // Polling for a halted guest's next interrupt is idleness, not an exit's cost.
    (Activity::Kernel, &["kvm_vcpu_halt", "kvm_vcpu_block"]),
    (Activity::VmExit, &["kvm_arch_vcpu_ioctl_run", "kvm_vcpu_ioctl"]),
];

/// What a frame says about the work done beneath it.
#[derive(Clone, Copy)]
enum Mark {
    /// Its work, unless an outer frame of a weightier subsystem caused it.
    Inside(Subsystem),
    /// Work that would be done whatever the outer frames are: a packet's TCP, or an interrupt's softirq.
    Boundary,
}

const MARKS: &[(Mark, &[&str])] = &[
    (Mark::Boundary, SOFTIRQ),
    (Mark::Boundary, &["ip_local_deliver_finish", "ip_protocol_deliver_rcu", "ip6_protocol_deliver_rcu"]),
    (
        Mark::Inside(Subsystem::Netfilter),
        &["nf_hook_slow*", "nft_do_chain*", "ipt_do_table", "ip6t_do_table", "nf_conntrack_*", "nf_nat_*", "ip_vs_*"],
    ),
    (
        Mark::Inside(Subsystem::VirtualNetwork),
        &["veth_*", "br_*", "vxlan_*", "geneve_*", "tun_*", "macvlan_*", "ipvlan_*", "ovs_*", "ip_tunnel_*", "wg_*"],
    ),
    (Mark::Inside(Subsystem::VirtualNetwork), &["ip_forward", "ip6_forward"]),
    (
        Mark::Inside(Subsystem::Reclaim),
        &["try_to_free_pages", "try_to_free_mem_cgroup_pages", "shrink_node*", "shrink_lruvec", "do_swap_page"],
    ),
    (Mark::Inside(Subsystem::Reclaim), &["*mem_cgroup_handle_over_high", "shmem_swapin_*", "workingset_refault"]),
    (Mark::Inside(Subsystem::CopyUp), &["ovl_copy_up*"]),
    (
        Mark::Inside(Subsystem::Storage),
        &["vfs_fsync*", "do_fsync", "*_sync_file", "xfs_file_fsync", "ksys_sync", "sync_filesystem", "jbd2_*"],
    ),
    (
        Mark::Inside(Subsystem::Storage),
        &["io_schedule*", "balance_dirty_pages", "submit_bio*", "__blk_flush_plug", "*iomap_dio_rw", "page_cache_ra_*"],
    ),
    (Mark::Inside(Subsystem::Storage), &["__iomap_dio_read*", "rpc_wait_bit_killable", "nfs_wait_*", "p9_client_rpc"]),
];

/// The disk's work for a copy-up is the copy-up's, and all that reclaim does is reclaim's.
fn weight(subsystem: Subsystem) -> u8 {
    match subsystem {
        Subsystem::Reclaim => 2,
        Subsystem::CopyUp => 1,
        _ => 0,
    }
}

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
    /// One at most, so that no sample counts under two findings.
    pub through: Option<Subsystem>,
}

impl Meaning {
    fn of(frames: impl Iterator<Item = (Option<Activity>, Option<Mark>)>) -> Self {
        let (mut meaning, mut bounded) = (Self::default(), false);
        for (activity, mark) in frames {
            meaning.activity = meaning.activity.or(activity);
            match mark {
                Some(Mark::Boundary) => bounded = true,
                Some(Mark::Inside(outer)) if !bounded && meaning.through.map(weight) < Some(weight(outer)) => {
                    meaning.through = Some(outer);
                }
                _ => {}
            }
        }
        meaning
    }
}

fn recognise(function: &str) -> (Option<Activity>, Option<Mark>) {
    (look_up(ACTIVITIES, function), look_up(MARKS, function))
}

pub struct KernelFrames {
    symbols: Arc<KernelSymbols>,
    known: FxHashMap<u64, (Option<Activity>, Option<Mark>)>,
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
        let Self { symbols, known } = self;
        let frame =
            |&address| *known.entry(address).or_insert_with(|| recognise(&symbols.name(address).unwrap_or_default()));
        Meaning::of(frames.iter().map(frame))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn through(innermost_first: &str) -> Option<Subsystem> {
        Meaning::of(innermost_first.split(' ').map(recognise)).through
    }

    #[test]
    fn tcp_behind_a_bridge_is_not_the_bridges_work() {
        assert_eq!(through("tcp_v4_rcv ip_protocol_deliver_rcu br_pass_frame_up nf_hook_slow br_handle_frame"), None);
        assert_eq!(through("br_fdb_update br_handle_frame handle_softirqs"), Some(Subsystem::VirtualNetwork));
        assert_eq!(through("nft_do_chain nf_hook_slow br_handle_frame"), Some(Subsystem::Netfilter));
    }

    #[test]
    fn storage_work_belongs_to_what_caused_it() {
        assert_eq!(through("submit_bio vfs_fsync ovl_copy_up_flags"), Some(Subsystem::CopyUp));
        assert_eq!(through("shrink_node page_cache_ra_order ovl_copy_up"), Some(Subsystem::Reclaim));
        assert_eq!(through("run_timer_softirq handle_softirqs vfs_fsync"), None);
    }
}
