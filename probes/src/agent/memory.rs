//! Gives back the memory that starting up, or a busy moment, left behind.

use std::ffi::{c_int, c_void};

/// Threads that work once a second gain nothing from a heap each, and would each keep their own free memory.
pub fn share_one_heap() {
    // SAFETY: it takes no pointer.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
}

/// The allocator keeps what was freed, such as several megabytes of BTF.
pub fn release_free_heap() {
    // SAFETY: it takes no pointer, and touches only free memory.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Most code runs once or seldom: options, loading BPF, reading symbols. What is still needed comes back from the page cache.
pub fn unmap_code() {
    unsafe extern "C" fn unmap(object: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        let page = rustix::param::page_size();
        // SAFETY: the loader passes a valid object and its headers. A segment that was never writable holds
        // nothing but its file's bytes, and only the pages that lie wholly inside it are dropped.
        unsafe {
            let headers = std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
            for header in headers.iter().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W == 0) {
                let start = ((*object).dlpi_addr + header.p_vaddr) as usize;
                let (first, end) = (start.next_multiple_of(page), (start + header.p_filesz as usize) / page * page);
                libc::madvise(first as *mut c_void, end.saturating_sub(first), libc::MADV_DONTNEED);
            }
        }
        0
    }
    // SAFETY: the callback uses no data of ours.
    unsafe { libc::dl_iterate_phdr(Some(unmap), std::ptr::null_mut()) };
}
