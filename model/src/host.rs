//! The machine that a sample came from, and what it could not measure.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::speculation::Modes;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    pub boot_id: String,
    pub kernel: String,
    pub arch: String,
    /// Online CPUs.
    pub cpus: u32,
    pub cgroups: CgroupLayout,
    pub clocksource: Option<String>,
    /// The files of `/sys/devices/system/cpu/vulnerabilities`.
    pub vulnerabilities: BTreeMap<String, String>,
    pub speculation: Modes,
    /// Whether the kernel skips the filters for syscalls that they always allow (Linux 5.11).
    pub seccomp_cache: bool,
    /// Timer samples a second on each CPU.
    pub sample_hz: u32,
    /// Measured at start-up: the least time that a syscall takes here.
    pub null_syscall_ns: u64,
    /// Names of the perf events being counted; a [`crate::Key::Count`] holds an index into this.
    pub counters: Vec<String>,
    /// Why each of the counters that could not be opened is absent.
    pub missing_counters: BTreeMap<String, String>,
    pub unavailable: BTreeMap<Source, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CgroupLayout {
    #[default]
    V2,
    Hybrid,
    V1,
}

/// Something that a host may lack. It loses the figures that need it, and nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Source {
    /// The names of kernel functions, which tell a sample's activity.
    KernelSymbols,
    SchedInfo,
    /// Who waits in a run queue.
    RunQueues,
    Pressure,
    VmExits,
    /// A CPU with more than one kind of core.
    HybridCores,
}
