//! Reads what the BPF programs send, through the ring or from a scan.

use boxtop_model::Syscall;
use boxtop_model::syscall::Abi;

use crate::bpf::types::{self, record_kind as kind, syscall_bits};

/// A struct of integers, for which any bytes are a valid value.
pub trait Plain: Copy {}

impl Plain for u32 {}
impl Plain for types::cgroup_record {}
impl Plain for types::cpu_state {}
impl Plain for types::filter_record {}
impl Plain for types::free_record {}
impl Plain for types::sample_record {}
impl Plain for types::scan_record {}
impl Plain for types::tally {}
impl Plain for types::thread_record {}

/// The value at the front of `bytes`, and what follows it.
pub fn split<T: Plain>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (front, rest) = bytes.split_at_checked(size_of::<T>())?;
    // SAFETY: `front` is as long as a `T`, which is `Plain`.
    Some((unsafe { front.as_ptr().cast::<T>().read_unaligned() }, rest))
}

pub enum Record {
    /// A fork, an exec, a move to another cgroup or an exit.
    Thread(types::thread_record),
    Free(types::free_record),
    /// With its kernel frames, innermost first.
    Scan(types::scan_record, Vec<u64>),
    /// With its kernel frames, then its user frames.
    Sample(types::sample_record, Vec<u64>),
    Filter(types::filter_record),
    Tally(types::tally),
    CgroupMade(types::cgroup_record),
    CgroupRemoved(types::cgroup_record),
    Alarm,
}

impl Record {
    /// The record at the front of `bytes` and what follows it, or `None` if it is incomplete.
    pub fn split(bytes: &[u8]) -> Option<(Self, &[u8])> {
        fn plain<T: Plain>(bytes: &[u8], variant: fn(T) -> Record) -> Option<(Record, &[u8])> {
            split(bytes).map(|(record, rest)| (variant(record), rest))
        }
        match kind(split::<u32>(bytes)?.0) {
            kind::RECORD_FORK | kind::RECORD_EXEC | kind::RECORD_MOVE | kind::RECORD_EXIT => plain(bytes, Self::Thread),
            kind::RECORD_FREE => plain(bytes, Self::Free),
            kind::RECORD_FILTER => plain(bytes, Self::Filter),
            kind::RECORD_TALLY => plain(bytes, Self::Tally),
            kind::RECORD_MKDIR => plain(bytes, Self::CgroupMade),
            kind::RECORD_RMDIR => plain(bytes, Self::CgroupRemoved),
            kind::RECORD_SCAN => {
                let (scan, rest) = split::<types::scan_record>(bytes)?;
                frames(rest, scan.kernel_frames).map(|(frames, rest)| (Self::Scan(scan, frames), rest))
            }
            kind::RECORD_SAMPLE => {
                let (sample, rest) = split::<types::sample_record>(bytes)?;
                frames(rest, sample.kernel_frames + sample.user_frames)
                    .map(|(frames, rest)| (Self::Sample(sample, frames), rest))
            }
            kind::RECORD_ALARM => Some((Self::Alarm, &[])),
            _ => None,
        }
    }
}

fn frames(bytes: &[u8], count: u16) -> Option<(Vec<u64>, &[u8])> {
    let (frames, rest) = bytes.split_at_checked(usize::from(count) * 8)?;
    Some((frames.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect(), rest))
}

/// A C string's bytes.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|byte| *byte == 0).next().unwrap_or_default()
}

pub fn syscall(id: u32) -> Option<Syscall> {
    let (native, compat) = if cfg!(target_arch = "x86_64") { (Abi::X86_64, Abi::X86) } else { (Abi::Arm64, Abi::Arm) };
    let abi = if id & syscall_bits::SYSCALL_COMPAT.0 == 0 { native } else { compat };
    (id != syscall_bits::SYSCALL_NONE.0)
        .then_some(Syscall { abi, number: (id & syscall_bits::SYSCALL_INVALID.0) as u16 })
}
