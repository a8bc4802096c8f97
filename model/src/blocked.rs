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
    pub through: Option<Subsystem>,
}

const WRITES: &[&str] = &["write", "writev", "pwritev2", "sendto", "sendmsg", "sendfile", "sendfile64", "vmsplice"];
/// These sleep only for a file system, whatever its functions are called.
const ON_FILES: &[&str] = &[
    "fsync",
    "fdatasync",
    "sync",
    "syncfs",
    "msync",
    "sync_file_range",
    "pread64",
    "pwrite64",
    "getdents64",
    "stat",
    "lstat",
    "statx",
    "newfstatat",
    "fstatat",
];

impl Sleep {
    pub fn blocker(&self) -> Blocker {
        let name = self.syscall.and_then(Syscall::known_name).unwrap_or_default();
        let wait = match self.through {
            _ if self.in_memstall => Wait::Memory,
            Some(Subsystem::Reclaim) => Wait::Memory,
            Some(Subsystem::CopyUp) => Wait::CopyUp,
            // io_uring calls any wait with a request pending iowait, an idle server's accept included.
            _ if name == "io_uring_enter" && !self.uninterruptible => Wait::Idle,
            Some(Subsystem::Storage) => Wait::Storage,
            _ if self.in_iowait || (self.uninterruptible && ON_FILES.contains(&name)) => Wait::Storage,
            _ if self.on_output && WRITES.contains(&name) => Wait::Output,
            // A parent waits so for its vfork child.
            _ if self.uninterruptible && !matches!(name, "vfork" | "clone" | "clone3") => Wait::Kernel,
            _ => Wait::Idle,
        };
        Blocker { wait, syscall: self.syscall }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syscall::Abi;

    fn wait(name: &str, sleep: Sleep) -> Wait {
        Sleep { syscall: Syscall::named(Abi::X86_64, name), ..sleep }.blocker().wait
    }

    #[test]
    fn iowait_is_storage_except_in_an_idle_ring() {
        let in_iowait = Sleep { in_iowait: true, ..Sleep::default() };
        assert_eq!([wait("read", in_iowait.clone()), wait("io_uring_enter", in_iowait)], [Wait::Storage, Wait::Idle]);
    }

    #[test]
    fn reading_the_terminal_that_it_also_writes_is_idle() {
        let on_output = Sleep { on_output: true, ..Sleep::default() };
        assert_eq!([wait("writev", on_output.clone()), wait("read", on_output)], [Wait::Output, Wait::Idle]);
    }
}
