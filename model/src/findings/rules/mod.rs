//! One file for each finding.

mod audit;
mod blocked_output;
mod clock_syscalls;
mod cpu_confined;
mod cpu_contention;
mod cpu_throttled;
pub(super) mod different_binary;
mod emulation;
mod failing_syscalls;
mod lock_contention;
mod memory_thrash;
mod mitigation;
mod network_path;
mod sandbox_interception;
mod seccomp_filter;
mod ssbd;
mod stibp;
mod storage_wait;
mod vm_exits;

use super::Rule;
use super::case::Case;

/// Where two rules claim the same time, the earlier one gets it.
pub static RULES: &[&Rule] = &[
    &cpu_throttled::RULE,
    &cpu_contention::RULE,
    &cpu_confined::RULE,
    &memory_thrash::RULE,
    &storage_wait::RULE,
    &blocked_output::RULE,
    &seccomp_filter::RULE,
    &audit::RULE,
    &failing_syscalls::RULE,
    &clock_syscalls::RULE,
    &lock_contention::RULE,
    &network_path::RULE,
    &sandbox_interception::RULE,
    &vm_exits::RULE,
    &stibp::RULE,
    &ssbd::RULE,
    &emulation::RULE,
    &different_binary::RULE,
];

/// The share of a workload's time from which most causes are worth a finding.
const FLOOR: f64 = 0.1;

pub(super) fn notes(case: &Case) -> Vec<String> {
    [
        cpu_throttled::next_to_bite(case),
        cpu_contention::stolen(case),
        cpu_confined::machine_is_full(case),
        mitigation::host_wide(case),
    ]
    .into_iter()
    .flatten()
    .collect()
}
