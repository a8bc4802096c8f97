//! gVisor runs some pages of a file from a copy in its own memory: the last of a segment, and any that it has patched.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};

use object::elf::ELFMAG;

use super::access::Access;
use super::maps::Mapping;

/// Enough to hold the program headers and the build id.
const HEAD_BYTES: usize = 1024;
const PAGES_BEFORE_CODE: u64 = 4;

pub fn is_copy(mapping: &Mapping) -> bool {
    mapping.path.as_os_str() == "/memfd:runsc-memory"
}

/// The file of a program so small that all its code is a copy. The Sentry holds it open, and it begins as the memory
/// before the code does. The mapping that is returned has no length, for there is none on the host.
pub fn small_program(access: &Access, copy: &Mapping) -> Option<Mapping> {
    let page = rustix::param::page_size() as u64;
    let (start, head) = (0..=PAGES_BEFORE_CODE).find_map(|pages| {
        let start = copy.start.checked_sub(pages * page)?;
        Some((start, access.memory(start, HEAD_BYTES).filter(|head| head.starts_with(&ELFMAG))?))
    })?;
    access.open_files().find_map(|(link, file)| {
        let mut bytes = [0; HEAD_BYTES];
        file.read_exact_at(&mut bytes, 0).ok().filter(|()| bytes[..] == head)?;
        Some(Mapping::new(
            start,
            start,
            0,
            file.metadata().ok()?.ino(),
            fs::read_link(link).ok()?.as_os_str().as_bytes(),
        ))
    })
}
