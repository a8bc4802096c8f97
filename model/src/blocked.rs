//! Why a thread sleeps, and whether that is a problem.

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::Syscall;
use crate::usage::Subsystem;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize)]
#[strum(serialize_all = "kebab-case")]
pub enum Wait {
    /// Waiting for work, a timer, a peer or another thread.
    Idle,
    Memory,
    Storage,
    CopyUp,
    /// Writing to its stdout or stderr.
    Output,
    /// Any other uninterruptible sleep, such as for a kernel lock.
    Kernel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Blocker {
    pub wait: Wait,
    /// `None` in a page fault or a kernel thread.
    pub syscall: Option<Syscall>,
}

impl Blocker {
    pub const FIRST: Self = Self { wait: Wait::Idle, syscall: None };
    pub const LAST: Self = Self { wait: Wait::Kernel, syscall: Some(Syscall::LAST) };
}

/// What a scan saw of a sleeping thread.
#[derive(Clone, Debug, Default)]
pub struct Sleep {
    pub syscall: Option<Syscall>,
    pub uninterruptible: bool,
    pub in_iowait: bool,
    pub in_memstall: bool,
    /// The syscall's first argument is a descriptor for the same file as its stdout or stderr.
    pub on_output: bool,
    /// What its kernel stack passes through; read only for uninterruptible sleep.
    pub through: Vec<Subsystem>,
}

impl Sleep {
    pub fn blocker(&self) -> Blocker {
        let name = self.syscall.and_then(Syscall::known_name).unwrap_or_default();
        let wait = if self.in_memstall || self.through.contains(&Subsystem::Reclaim) {
            Wait::Memory
        } else if self.through.contains(&Subsystem::CopyUp) {
            Wait::CopyUp
        } else if self.in_iowait || self.through.contains(&Subsystem::Storage) {
            Wait::Storage
        } else if self.on_output && matches!(name, "write" | "writev" | "sendto" | "sendmsg" | "sendfile" | "vmsplice")
        {
            Wait::Output
        } else if self.uninterruptible && !matches!(name, "vfork" | "clone" | "clone3") {
            Wait::Kernel
        } else {
            Wait::Idle
        };
        Blocker { wait, syscall: self.syscall }
    }
}
