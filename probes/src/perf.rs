//! Opens perf events.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use perf_event_open_sys::bindings::{self, perf_event_attr};

#[derive(Clone, Copy)]
pub enum Scope {
    Cpu(u32),
    ThisThread,
}

pub fn attributes(kind: u32, config: u64) -> perf_event_attr {
    perf_event_attr { type_: kind, config, ..Default::default() }
}

pub fn open(mut attributes: perf_event_attr, scope: Scope, leader: Option<BorrowedFd>) -> io::Result<OwnedFd> {
    let (pid, cpu) = match scope {
        Scope::Cpu(cpu) => (-1, cpu as i32),
        Scope::ThisThread => (0, -1),
    };
    let leader = leader.map_or(-1, |leader| leader.as_raw_fd());
    attributes.size = size_of::<perf_event_attr>() as u32;
    // SAFETY: the attributes outlive the call, and a descriptor that it returns is new and ours.
    unsafe {
        match perf_event_open_sys::perf_event_open(
            &mut attributes,
            pid,
            cpu,
            leader,
            bindings::PERF_FLAG_FD_CLOEXEC.into(),
        ) {
            ..0 => Err(io::Error::last_os_error()),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor)),
        }
    }
}

/// Runs `program` at each event, for as long as the returned descriptor is open.
pub fn attach(attributes: perf_event_attr, scope: Scope, program: impl AsFd) -> io::Result<OwnedFd> {
    let event = open(attributes, scope, None)?;
    // SAFETY: both descriptors are open, and the request takes no pointer.
    match unsafe { perf_event_open_sys::ioctls::SET_BPF(event.as_raw_fd(), program.as_fd().as_raw_fd() as u32) } {
        0 => Ok(event),
        _ => Err(io::Error::last_os_error()),
    }
}

pub fn timer(hz: u32) -> perf_event_attr {
    let mut timer = attributes(bindings::PERF_TYPE_SOFTWARE, bindings::PERF_COUNT_SW_CPU_CLOCK.into());
    timer.sample_period = 1_000_000_000 / u64::from(hz);
    timer
}
