//! The limits and isolation in force for a part. These change rarely, and are shared between samples.

mod table;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

pub use table::{Row, Section, table};

use crate::Syscall;
use crate::syscall::Abi;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// Of the busiest process; `None` until one has been seen.
    pub seccomp: Option<Seccomp>,
    /// Live threads, grouped by state.
    pub threads: Vec<ThreadGroup>,
    pub limits: Limits,
    /// Kinds of namespace (`net`, `pid`, ...) that it does not share with the host; `None` if unread.
    pub namespaces: Option<BTreeSet<String>>,
    /// The name of the workload that is credited with the traffic of the network namespace that it shares.
    pub network_owner: Option<String>,
    /// Memory of the sandbox or VMM itself, without the application's or the guest's, to the nearest MiB.
    pub sandbox_memory_bytes: Option<u64>,
    /// Names of the processes in [`crate::Key::ProcessCpuNs`], in the order of their pids.
    pub processes: Box<[(u32, String)]>,
    /// Which of its cgroup's accounts could be read. An account not listed is unknown, not zero.
    pub accounts: BTreeSet<Account>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Account {
    Throttling,
    Pressure,
    Memory,
    Network,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Limits {
    /// The tightest quota on its cgroup or one above it.
    pub quota: Option<Quota>,
    /// How many CPUs its threads may run on.
    pub allowed_cpus: Option<u32>,
    /// The CPUs that its cpuset allows, such as `0-3`.
    pub cpuset: Option<String>,
    /// The tightest memory limit on its cgroup or one above it.
    pub memory_bytes: Option<u64>,
    pub open_files: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Quota {
    pub cores: f64,
    pub period_us: u64,
    /// The cgroup that carries it.
    pub cgroup: String,
}

/// `cores` is never NaN. With `Eq`, two `Arc`s of the same part are equal without a look inside.
impl Eq for Quota {}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum SeccompMode {
    #[default]
    None,
    Strict,
    Filter,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seccomp {
    pub mode: SeccompMode,
    pub filters: u32,
    /// Classic BPF instructions in all its filters, where the kernel keeps them.
    pub instructions: Option<u32>,
    /// The kernel's allow cache, a bit for each syscall number. Empty where it has none.
    pub cached_native: Vec<u64>,
    pub cached_compat: Vec<u64>,
}

impl Seccomp {
    /// Whether this call has to run through every filter.
    pub fn misses_cache(&self, syscall: Syscall) -> bool {
        let bitmap = match syscall.abi {
            Abi::X86_64 | Abi::Arm64 => &self.cached_native,
            Abi::X86 | Abi::Arm => &self.cached_compat,
        };
        let word = bitmap.get(syscall.number as usize / 64).unwrap_or(&0);
        self.mode == SeccompMode::Filter && word >> (syscall.number % 64) & 1 == 0
    }
}

/// A thread's own bits. The host's modes decide what they mean: see [`crate::speculation`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ThreadState {
    pub store_bypass: Restriction,
    pub indirect_branch: Restriction,
    pub seccomp: SeccompMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Restriction {
    #[default]
    None,
    Set,
    /// Irreversible, as seccomp sets it.
    Forced,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadGroup {
    pub state: ThreadState,
    pub count: u32,
    /// The lowest [`ThreadGroup::LISTED`] thread ids.
    pub tids: Vec<u32>,
}

impl ThreadGroup {
    pub const LISTED: usize = 16;
}
