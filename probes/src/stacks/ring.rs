//! One perf event and its ring buffer.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{ptr, slice};

use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, perf_event_attr, perf_event_mmap_page};

const HEADER_BYTES: usize = 8;

pub struct Ring {
    event: OwnedFd,
    control: *mut perf_event_mmap_page,
    page_bytes: usize,
    data_bytes: usize,
}

// SAFETY: the mapping belongs to this value alone, and is read only through `&mut self`.
unsafe impl Send for Ring {}

impl Ring {
    /// `data_bytes` is a power of two, and at least a page.
    pub fn open(attributes: &mut perf_event_attr, cpu: i32, data_bytes: usize) -> io::Result<Self> {
        // SAFETY: the attributes are valid for the call.
        let descriptor =
            unsafe { perf_event_open_sys::perf_event_open(attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC.into()) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and nobody else's.
        let event = unsafe { OwnedFd::from_raw_fd(descriptor) };
        let page_bytes = rustix::param::page_size();
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let start = unsafe {
            libc::mmap(ptr::null_mut(), page_bytes + data_bytes, protection, libc::MAP_SHARED, descriptor, 0)
        };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { event, control: start.cast(), page_bytes, data_bytes })
    }

    pub fn enable(&self) {
        // SAFETY: the descriptor is a perf event's.
        unsafe { perf_event_open_sys::ioctls::ENABLE(self.event.as_raw_fd(), 0) };
    }

    /// Hands over each waiting record, header included.
    pub fn drain(&mut self, mut visit: impl FnMut(&[u8])) {
        // SAFETY: both are aligned words of the control page, which the kernel also treats as atomic.
        let (head, tail) = unsafe {
            (
                AtomicU64::from_ptr(&raw mut (*self.control).data_head),
                AtomicU64::from_ptr(&raw mut (*self.control).data_tail),
            )
        };
        let (end, mut position) = (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed));
        // SAFETY: used only for bytes between the tail and the head, which the kernel leaves alone.
        let bytes = |offset: usize, size: usize| unsafe {
            slice::from_raw_parts(self.control.cast::<u8>().add(self.page_bytes + offset), size)
        };
        while position < end {
            // Records are aligned to the size of their header, which therefore never wraps.
            let offset = position as usize % self.data_bytes;
            let header = bytes(offset, HEADER_BYTES);
            let size = usize::from(u16::from_ne_bytes([header[6], header[7]])).max(HEADER_BYTES);
            match (offset + size).saturating_sub(self.data_bytes) {
                0 => visit(bytes(offset, size)),
                wrapped => visit(&[bytes(offset, size - wrapped), bytes(0, wrapped)].concat()),
            }
            position += size as u64;
        }
        tail.store(position, Ordering::Release);
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `open`, and nothing refers to it any more.
        unsafe { libc::munmap(self.control.cast(), self.page_bytes + self.data_bytes) };
    }
}
