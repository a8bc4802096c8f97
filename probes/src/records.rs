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
impl Plain for types::wards_record {}

/// The value at the front of `bytes`, and what follows it.
pub fn split<T: Plain>(bytes: &[u8]) -> Option<(T, &[u8])> {
    let (front, rest) = bytes.split_at_checked(size_of::<T>())?;
    // SAFETY: `front` is as long as a `T`, which is `Plain`.
    Some((unsafe { front.as_ptr().cast::<T>().read_unaligned() }, rest))
}

#[expect(clippy::large_enum_variant, reason = "one exists at a time, on the stack")]
pub enum Record<'a> {
    /// A fork, an exec, a move to another cgroup or an exit.
    Thread(types::thread_record),
    Free(types::free_record),
    Wards(types::wards_record),
    /// With its kernel frames, innermost first.
    Scan(types::scan_record, Vec<u64>),
    /// With its kernel frames, then its user frames.
    Sample(types::sample_record, Vec<u64>),
    Filter(types::filter_record),
    Tally(types::tally),
    CgroupMade(types::cgroup_record, &'a [u8]),
    CgroupRemoved(types::cgroup_record, &'a [u8]),
    Alarm,
}

impl<'a> Record<'a> {
    /// The record at the front of `bytes` and what follows it, or `None` if it is incomplete.
    pub fn split(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        fn plain<'a, T: Plain>(bytes: &'a [u8], variant: fn(T) -> Record<'a>) -> Option<(Record<'a>, &'a [u8])> {
            split(bytes).map(|(record, rest)| (variant(record), rest))
        }
        match kind(split::<u32>(bytes)?.0) {
            kind::RECORD_FORK | kind::RECORD_EXEC | kind::RECORD_MOVE | kind::RECORD_EXIT => plain(bytes, Self::Thread),
            kind::RECORD_FREE => plain(bytes, Self::Free),
            kind::RECORD_WARDS => plain(bytes, Self::Wards),
            kind::RECORD_FILTER => plain(bytes, Self::Filter),
            kind::RECORD_TALLY => plain(bytes, Self::Tally),
            kind::RECORD_MKDIR => split(bytes).map(|(record, name)| (Self::CgroupMade(record, name), &[][..])),
            kind::RECORD_RMDIR => split(bytes).map(|(record, name)| (Self::CgroupRemoved(record, name), &[][..])),
            kind::RECORD_SCAN => {
                let (scan, rest) = split::<types::scan_record>(bytes)?;
                frames(rest, scan.kernel_frames).map(|(frames, rest)| (Self::Scan(scan, frames), rest))
            }
            kind::RECORD_SAMPLE => {
                let (sample, rest) = split::<types::sample_record>(bytes)?;
                frames(rest, sample.kernel_frames.checked_add(sample.user_frames)?)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_records() {
        let kinds = [
            kind::RECORD_FORK,
            kind::RECORD_WARDS,
            kind::RECORD_SCAN,
            kind::RECORD_SAMPLE,
            kind::RECORD_TALLY,
            kind::RECORD_MKDIR,
        ];
        let examples = kinds.map(|it| [&it.0.to_ne_bytes()[..], &[0; 600]].concat());
        boxtop_fuzz::bytes(&examples, |bytes| {
            Record::split(bytes).inspect(|(_, rest)| assert!(rest.len() < bytes.len())).is_some()
        });
    }
}
