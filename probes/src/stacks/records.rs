//! The records of a live profile's perf events, laid out as in `linux/perf_event.h`.

use boxtop_model::profile::{Event, Weight};
use perf_event_open_sys::bindings as perf;

use super::events::{Happening, Observation, Owner, ThreadName, UserStack};
use super::maps::Mapping;
use super::unwind::{Memory, Registers};
use crate::records::until_nul;

pub const SAMPLE_TYPE: u64 = (perf::PERF_SAMPLE_TID
    | perf::PERF_SAMPLE_TIME
    | perf::PERF_SAMPLE_PERIOD
    | perf::PERF_SAMPLE_CALLCHAIN
    | perf::PERF_SAMPLE_REGS_USER
    | perf::PERF_SAMPLE_STACK_USER) as u64;

pub struct Record {
    pub time: u64,
    pub happening: Happening,
    pub lost: u64,
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn u32(&mut self) -> Option<u32> {
        Some(u32::from_ne_bytes(self.bytes(4)?.try_into().ok()?))
    }

    fn u64(&mut self) -> Option<u64> {
        Some(u64::from_ne_bytes(self.bytes(8)?.try_into().ok()?))
    }
}

/// `None` for a record of no use, such as a sample of the idle task.
pub fn parse(record: &[u8], event: Event) -> Option<Record> {
    let mut fields = Fields(record);
    let kind = fields.u32()?;
    let flags = u32::from(u16::from_ne_bytes(*fields.bytes(4)?.first_chunk()?));
    // Every record but a sample ends with its time.
    let time = u64::from_ne_bytes(*record.last_chunk()?);
    let happening = match kind {
        perf::PERF_RECORD_SAMPLE => return sample(fields, event),
        perf::PERF_RECORD_LOST => {
            let (_event, lost) = (fields.u64()?, fields.u64()?);
            return Some(Record { time, happening: Happening::Gap, lost });
        }
        perf::PERF_RECORD_MMAP2 => {
            let (pid, _tid, start, size, offset) =
                (fields.u32()?, fields.u32()?, fields.u64()?, fields.u64()?, fields.u64()?);
            let (_device, inode, _generation_and_flags) = (fields.u64()?, fields.u64()?, fields.bytes(16)?);
            Happening::Mapped {
                pid,
                mapping: Mapping::new(start, start.checked_add(size)?, offset, inode, until_nul(fields.0)),
            }
        }
        perf::PERF_RECORD_COMM => {
            let (pid, tid) = (fields.u32()?, fields.u32()?);
            let mut name = ThreadName::default();
            name.iter_mut().zip(until_nul(fields.0)).for_each(|(to, from)| *to = *from);
            if flags & perf::PERF_RECORD_MISC_COMM_EXEC != 0 {
                Happening::ExecedInView { pid, name }
            } else {
                (pid == tid).then_some(Happening::Renamed { pid, name })?
            }
        }
        perf::PERF_RECORD_FORK => {
            let (pid, parent, tid) = (fields.u32()?, fields.u32()?, fields.u32()?);
            (pid == tid).then_some(Happening::Forked { parent, child: pid })?
        }
        // Exits are among these: a process is still sampled while it tears its memory down.
        _ => return None,
    };
    Some(Record { time, happening, lost: 0 })
}

fn sample(mut fields: Fields, event: Event) -> Option<Record> {
    let (pid, tid, time, period) = (fields.u32()?, fields.u32()?, fields.u64()?, fields.u64()?);
    if pid == 0 {
        return None;
    }
    let (mut kernel, mut by_frame_pointers, mut context) = (Vec::new(), Vec::new(), 0);
    for _ in 0..fields.u64()? {
        match fields.u64()? {
            marker if marker >= perf::PERF_CONTEXT_MAX => context = marker,
            address if context == perf::PERF_CONTEXT_KERNEL => kernel.push(address),
            address if context == perf::PERF_CONTEXT_USER => by_frame_pointers.push(address),
            _ => {}
        }
    }
    // Kernel threads have no registers to show, and 32-bit code is walked by its frame pointers.
    let user = if fields.u64()? == u64::from(perf::PERF_SAMPLE_REGS_ABI_64) {
        let registers = Registers::from_perf(|| fields.u64())?;
        let room = fields.u64()?;
        let stack = fields.bytes(room as usize)?;
        let filled = if room == 0 { 0 } else { fields.u64()? };
        let memory = Memory { start: registers.sp(), bytes: stack.get(..filled as usize)?.to_vec() };
        UserStack::Copied(registers.into(), memory)
    } else {
        UserStack::Addresses(by_frame_pointers)
    };
    let (owner, name, weight) = (Owner::Unknown, ThreadName::default(), Weight::one(period));
    let happening = Happening::Seen(Observation { owner, pid, tid, name, event, weight, kernel, user });
    Some(Record { time, happening, lost: 0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_perf_records() {
        let record = |kind: u32, words: &[u64]| {
            [u64::from(kind)].iter().chain(words).flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>()
        };
        let examples = [
            record(perf::PERF_RECORD_MMAP2, &[7, 0x1000, 0x1000, 0, 1, 2, 0, 0, 0x612f, 9]),
            record(perf::PERF_RECORD_COMM, &[7 << 32 | 7, 0x61, 9]),
            record(perf::PERF_RECORD_FORK, &[7, 7, 9]),
            record(perf::PERF_RECORD_LOST, &[1, 5, 9]),
            record(
                perf::PERF_RECORD_SAMPLE,
                &[&[7, 9, 1, 2, perf::PERF_CONTEXT_KERNEL, 0x10, 2][..], &[8; 40]].concat(),
            ),
        ];
        boxtop_fuzz::bytes(&examples, |record| parse(record, Event::Cpu).is_some());
    }
}
