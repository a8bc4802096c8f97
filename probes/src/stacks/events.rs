//! What the samplers tell the symbol thread.

use boxtop_model::profile::{Event, Weight};
use boxtop_model::{PartId, Syscall};

use super::maps::Mapping;
use super::unwind::{Memory, Registers};

/// As the kernel keeps it, padded with zeros.
pub type ThreadName = [u8; 16];

pub enum Happening {
    Forked {
        parent: u32,
        child: u32,
    },
    Execed {
        pid: u32,
    },
    /// From here on every mapping of the process is reported.
    ExecedInView {
        pid: u32,
        name: ThreadName,
    },
    Renamed {
        pid: u32,
        name: ThreadName,
    },
    Mapped {
        pid: u32,
        mapping: Mapping,
    },
    Exited {
        pid: u32,
    },
    /// Some of the above were lost.
    Gap,
    Seen(Observation),
}

/// Whose a stack is. perf knows only the process, whose part is looked up before the stack is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    Crew(u32),
    Unknown,
    Part(PartId),
}

pub struct Observation {
    pub owner: Owner,
    pub pid: u32,
    pub tid: u32,
    /// The process's, or empty.
    pub name: ThreadName,
    pub event: Event,
    pub weight: Weight,
    /// Innermost first.
    pub kernel: Vec<u64>,
    pub user: UserStack,
}

pub enum UserStack {
    /// From frame pointers, innermost first. Empty for a kernel thread.
    Addresses(Vec<u64>),
    Copied(Box<Registers>, Memory),
    /// Still to be read from the sleeping thread.
    Asleep(Box<Registers>),
    /// Not worth reading: the syscall says enough.
    Idle(Option<Syscall>),
}

impl Happening {
    /// The process that it is about, or zero.
    pub fn pid(&self) -> u32 {
        match self {
            Self::Forked { child: pid, .. }
            | Self::Execed { pid }
            | Self::ExecedInView { pid, .. }
            | Self::Renamed { pid, .. }
            | Self::Mapped { pid, .. }
            | Self::Exited { pid }
            | Self::Seen(Observation { pid, .. }) => *pid,
            Self::Gap => 0,
        }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Seen(Observation { kernel, user, .. }) => {
                    8 * kernel.len()
                        + match user {
                            UserStack::Addresses(addresses) => 8 * addresses.len(),
                            UserStack::Copied(_, memory) => size_of::<Registers>() + memory.bytes.len(),
                            UserStack::Asleep(_) => size_of::<Registers>(),
                            UserStack::Idle(_) => 0,
                        }
                }
                Self::Mapped { mapping, .. } => mapping.path.as_os_str().len(),
                _ => 0,
            }
    }
}
