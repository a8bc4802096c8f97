//! Turns the hooks' tallies into usage.

use boxtop_model::histogram::Bucket;
use boxtop_model::syscall::OTHER_ERRNO;
use boxtop_model::{Key, Usage};

use crate::bpf::types::{syscall_bits, tally, tally_key, tally_kind};
use crate::{records, vm_exits};

/// A seccomp filter can fail each syscall with any of 4,095 errnos. Past this, a process's new ones count as one.
const MOST_KEYS: usize = 4096;

pub fn pid(tally: &tally) -> u32 {
    (tally.key >> tally_key::TALLY_PID_SHIFT.0) as u32
}

/// Adds it as though the whole slot were traced; `close_slot` corrects that.
pub fn add(tally: &tally, usage: &mut Usage) -> Option<()> {
    let kind = tally.key as u32 >> tally_key::TALLY_KIND_SHIFT.0;
    let id = tally.key as u32 & ((1 << tally_key::TALLY_KIND_SHIFT.0) - 1);
    let errno = (id >> syscall_bits::SYSCALL_ERRNO_SHIFT.0) as u16;
    let syscall = records::syscall(id & ((1 << syscall_bits::SYSCALL_ERRNO_SHIFT.0) - 1))?;
    let is_crowded = usage.len() >= MOST_KEYS && usage.get(Key::Errors(syscall, errno)) == 0;
    let errno = if is_crowded { OTHER_ERRNO } else { errno };
    let durations = tally.values.iter().take(tally.filled.into()).map(|value| (value >> 8, value & 0xff));
    let [first, second, third, ..] = tally.values;
    match tally_kind(kind) {
        tally_kind::TALLY_CALL => {
            usage.add(Key::Calls(syscall), tally.count);
            usage.add(Key::Timed(syscall), tally.filled.into());
            usage.add(Key::LatencyNs(syscall), durations.clone().map(|(ns, weight)| ns * weight).sum());
            durations.for_each(|(ns, weight)| usage.add(Key::Latency(syscall, Bucket::of(ns)), weight));
        }
        tally_kind::TALLY_ERROR => usage.add(Key::Errors(syscall, errno), tally.count),
        tally_kind::TALLY_DENIED => {
            for key in [Key::Calls(syscall), Key::Errors(syscall, errno), Key::Denied(syscall)] {
                usage.add(key, tally.count);
            }
        }
        tally_kind::TALLY_RUN => {
            usage.add(Key::WindowNs, first);
            usage.add(Key::WindowHookNs, second);
        }
        tally_kind::TALLY_STALL => durations.for_each(|(ns, _)| usage.add(Key::Stalls(Bucket::of(ns)), 1)),
        tally_kind::TALLY_COUNTER => {
            usage.add(Key::Count(id as u8), first);
            usage.add(Key::CountedNs(id as u8), second);
            usage.add(Key::UncountedNs(id as u8), third.saturating_sub(second));
        }
        tally_kind::TALLY_VM_EXIT => {
            let reason = vm_exits::reason(id as u16);
            usage.add(Key::VmExits(reason), tally.count);
            usage.add(Key::VmExitNs(reason), first);
            usage.add(Key::VmExitsTimed(reason), second);
        }
        _ => {}
    }
    Some(())
}

/// Only at its end is it known whether a slot was traced throughout or in a window.
pub fn close_slot(usage: &Usage, traced_throughout: bool) -> Usage {
    if traced_throughout {
        return usage.iter().filter(|(key, _)| !matches!(key, Key::WindowNs | Key::WindowHookNs)).collect();
    }
    let mut events = 0;
    let in_window = |(key, amount)| {
        let key = match key {
            Key::Calls(syscall) => Key::WindowCalls(syscall),
            Key::VmExits(reason) => Key::WindowVmExits(reason),
            other => return (other, amount),
        };
        events += amount;
        (key, amount)
    };
    let mut usage: Usage = usage.iter().map(in_window).collect();
    usage.add(Key::WindowedCpuNs, usage.get(Key::CpuNs));
    if let window_ns @ 1.. = usage.get(Key::WindowNs) {
        usage.add(Key::Windows, 1);
        usage.add(Key::WindowSpread, ((events as f64).powi(2) * 1e9 / window_ns as f64) as u64);
    }
    usage
}
