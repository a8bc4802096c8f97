//! A process's executable mappings.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use super::access::path_of;
use crate::procfs::MapsLine;

/// Executable mappings kept for one process.
pub const MAX_MAPPINGS: usize = 4096;
const MAX_MAPS_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    /// Of `start`, in the file.
    pub offset: u64,
    /// Zero where there is no file.
    pub inode: u64,
    pub path: Box<Path>,
}

impl Mapping {
    pub fn new(start: u64, end: u64, offset: u64, inode: u64, path: &[u8]) -> Self {
        let path = path_of(path.strip_suffix(b" (deleted)").unwrap_or(path)).into();
        Self { start, end, offset, inode, path }
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        self.inode == other.inode && self.path == other.path
    }

    pub fn is_vdso(&self) -> bool {
        self.inode == 0 && self.path.as_os_str() == "[vdso]"
    }

    pub fn file_offset(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.offset)
    }
}

/// From a `maps` file, by address. `None` if the process has gone or has no memory.
pub fn read(path: &str) -> Option<Vec<Mapping>> {
    let mut reader = BufReader::new(File::open(path).ok()?.take(MAX_MAPS_BYTES));
    let (mut mappings, mut line) = (Vec::new(), Vec::new());
    while mappings.len() < MAX_MAPPINGS && reader.read_until(b'\n', &mut line).ok()? > 0 {
        mappings.extend(parse(&line));
        line.clear();
    }
    (!mappings.is_empty()).then_some(mappings)
}

fn parse(line: &[u8]) -> Option<Mapping> {
    let line = MapsLine::parse(line.strip_suffix(b"\n")?).filter(|line| line.access.contains('x'))?;
    Some(Mapping::new(line.range.start, line.range.end, line.offset, line.inode, line.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_executable_lines_count() {
        let deleted = parse(b"1000-3000 r-xp 00002000 fe:01 77      /opt/my app (deleted)\n");
        assert_eq!(deleted, Some(Mapping::new(0x1000, 0x3000, 0x2000, 77, b"/opt/my app")));
        assert_eq!(parse(b"1000-3000 rwxp 00000000 00:00 0 \n"), Some(Mapping::new(0x1000, 0x3000, 0, 0, b"")));
        assert_eq!(parse(b"1000-3000 rw-p 00000000 fe:01 77 /opt/x\n"), None);
    }

    #[test]
    fn fuzz_maps() {
        boxtop_fuzz::bytes(&["1000-3000 r-xp 00002000 fe:01 77   /opt/my app (deleted)\n"], |line| {
            parse(line).inspect(|mapping| _ = mapping.file_offset(0x2000)).is_some()
        });
    }
}
