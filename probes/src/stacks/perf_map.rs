//! Names for compiled-at-run-time code, from the `/tmp/perf-PID.map` that Node, the JVM, Python and others write.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use boxtop_model::profile::{Frame, FrameKind};
use rustix::time::{ClockId, clock_gettime};

use super::access::Access;
use super::allowance::Allowance;
use super::names::{Names, inside};
use crate::procfs;

/// Of a longer file only the end is read, which is the newest code.
const MAX_BYTES: u64 = 64 << 20;
const MAX_LINE_BYTES: u64 = 4096;
const MAX_ADDRESSES: usize = 4096;
const MAX_CLAIMS_PER_ADDRESS: usize = 256;
const SEAL_BYTES: u64 = 64;
/// Start times are known to a tick, and file times to a tick or a second.
const CLOCK_SLACK_SECONDS: i64 = 2;

/// What identifies a process's file.
#[derive(Clone, Copy)]
struct Author {
    /// In its own namespace.
    pid: u32,
    uid: u32,
    started_unix: i64,
}

#[derive(Default)]
pub struct PerfMap {
    pub names: Names,
    /// The addresses sampled since the last look-up. Even a known one may have been given to new code.
    sampled: BTreeSet<u64>,
    author: Option<Author>,
    /// Addresses that are nowhere before `read_to`.
    unlisted: BTreeSet<u64>,
    read_to: u64,
    /// The bytes before `read_to`, which tell a file that has grown from one that was written anew.
    seal: Vec<u8>,
}

impl PerfMap {
    pub fn bytes(&self) -> usize {
        self.names.bytes() + 16 * (self.unlisted.len() + self.sampled.len())
    }

    pub fn want(&mut self, address: u64) {
        if self.sampled.len() < MAX_ADDRESSES {
            self.sampled.insert(address);
        }
    }

    /// Names the wanted addresses, and forgets code that has been replaced.
    pub fn look_up(&mut self, access: &Access, allowance: &mut Allowance) {
        self.author = self.author.or_else(|| Author::of(access));
        match self.author.and_then(|author| author.open(access)) {
            Some(file) => self.read(&file, allowance),
            None => self.sampled.clear(),
        }
    }

    fn read(&mut self, file: &File, allowance: &mut Allowance) {
        let size = file.metadata().map_or(0, |found| found.len());
        let sampled = std::mem::take(&mut self.sampled);
        if self.seal != seal(file, self.read_to) {
            *self = Self { author: self.author, ..Self::default() };
        }
        if self.unlisted.len() > MAX_ADDRESSES {
            self.unlisted.clear();
        }
        let is_new =
            sampled.iter().any(|address| self.names.get(*address).is_none() && !self.unlisted.contains(address));
        let start = if is_new { 0 } else { self.read_to }.max(size.saturating_sub(MAX_BYTES));
        if start >= size {
            return;
        }
        if !allowance.allows_reading(size - start) {
            self.sampled = sampled;
            return;
        }
        let wanted: Vec<_> = sampled.union(&self.unlisted).copied().collect();
        let mut patience = MAX_CLAIMS_PER_ADDRESS * wanted.len();
        let (known_to, mut found) = (self.read_to, Names::default());
        self.read_to = for_each_line(file, start..size, |position, bounds, name| {
            // A later line replaces every earlier one that it overlaps.
            found.remove(&bounds);
            if position >= known_to {
                self.names.remove(&bounds);
            }
            if !inside(&wanted, &bounds).is_empty() && patience > 0 {
                patience -= 1;
                found.insert(bounds, Frame::new(name, FrameKind::Jit, None));
            }
        });
        self.names.absorb(found);
        self.seal = seal(file, self.read_to);
        self.unlisted = wanted.into_iter().filter(|address| self.names.get(*address).is_none()).collect();
    }
}

fn seal(file: &File, end: u64) -> Vec<u8> {
    let mut bytes = vec![0; end.min(SEAL_BYTES) as usize];
    if file.read_exact_at(&mut bytes, end.saturating_sub(SEAL_BYTES)).is_ok() { bytes } else { Vec::new() }
}

/// Skips bad lines, and returns the end of the last whole one: the rest may still be being written.
fn for_each_line(mut file: &File, part: Range<u64>, mut visit: impl FnMut(u64, Range<u64>, &[u8])) -> u64 {
    if file.seek(SeekFrom::Start(part.start)).is_err() {
        return part.start;
    }
    let mut reader = BufReader::with_capacity(32 << 10, file.take(part.end - part.start));
    let (mut position, mut line) = (part.start, Vec::new());
    while let Ok(mut length @ 1..) = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
        let mut is_whole = line.ends_with(b"\n");
        if !is_whole && length as u64 == MAX_LINE_BYTES {
            length += reader.skip_until(b'\n').unwrap_or(0);
            is_whole = true;
        }
        if let Some((bounds, name)) = parse(&line) {
            visit(position, bounds, name);
        }
        position += if is_whole { length as u64 } else { 0 };
        line.clear();
    }
    position
}

/// `START SIZE name`, in hexadecimal with or without `0x`.
fn parse(line: &[u8]) -> Option<(Range<u64>, &[u8])> {
    fn number(text: &[u8]) -> Option<(u64, &[u8])> {
        let (digits, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace)?);
        let digits = str::from_utf8(digits).ok()?.trim_start_matches('\u{feff}');
        let digits = digits.strip_prefix("0x").or(digits.strip_prefix("0X")).unwrap_or(digits);
        Some((u64::from_str_radix(digits, 16).ok()?, rest.trim_ascii()))
    }
    let (start, rest) = number(line.trim_ascii())?;
    let (size, name) = number(rest)?;
    (size > 0).then_some((start..start.checked_add(size)?, name))
}

impl Author {
    fn of(access: &Access) -> Option<Self> {
        let last_of = |name| procfs::status(access.pid, name)?.split_whitespace().last()?.parse().ok();
        let started_ticks = procfs::started_ticks(access.pid)?;
        let booted_unix = clock_gettime(ClockId::Realtime).tv_sec - clock_gettime(ClockId::Boottime).tv_sec;
        let started_unix = booted_unix + (started_ticks / rustix::param::clock_ticks_per_second()) as i64;
        Some(Self { pid: last_of("NStgid").unwrap_or(access.pid), uid: last_of("Uid")?, started_unix })
    }

    /// Not a file that another user planted, or that an earlier process with the same number left.
    fn open(self, access: &Access) -> Option<File> {
        let file = access.root()?.file_but_no_link(Path::new(&format!("/tmp/perf-{}.map", self.pid)))?;
        let found = file.metadata().ok()?;
        ([self.uid, 0].contains(&found.uid()) && found.ctime() + CLOCK_SLACK_SECONDS >= self.started_unix)
            .then_some(file)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn name(map: &mut PerfMap, file: &File, address: u64) -> Option<String> {
        map.want(address);
        map.read(file, &mut Allowance::new(false));
        map.names.get(address).map(|frame| frame.name.to_string())
    }

    fn append(mut file: &File, text: impl AsRef<[u8]>) {
        file.seek(SeekFrom::End(0)).unwrap();
        file.write_all(text.as_ref()).unwrap();
    }

    #[test]
    fn bad_lines_cost_only_themselves() {
        let (file, mut map) = (tempfile::tempfile().unwrap(), PerfMap::default());
        append(&file, "\u{feff}100 10 first one\r\nnonsense\nffffffffffffffff ff wraps\n200 0 empty\n");
        append(&file, [&b"300 10 "[..], &[b'x'; 100_000], b" 400 10 tail\n\xff\0\n0x500 0X10 a\x1b[2Jb\n"].concat());
        assert_eq!(name(&mut map, &file, 0x10f).as_deref(), Some("first one"));
        assert_eq!(name(&mut map, &file, 0x500).as_deref(), Some("a\\u{1b}[2Jb"));
        assert!(name(&mut map, &file, 0x300).unwrap().len() < 500);
        assert_eq!([0x110, 0x200, 0x400].map(|address| name(&mut map, &file, address)), [None, None, None]);
    }

    #[test]
    fn it_follows_a_file_that_grows_or_is_written_anew() {
        let (file, mut map) = (tempfile::tempfile().unwrap(), PerfMap::default());
        append(&file, "100 10 old\n");
        assert_eq!((name(&mut map, &file, 0x105).as_deref(), name(&mut map, &file, 0x200)), (Some("old"), None));
        append(&file, "200 10 late\n104 10 ne");
        assert_eq!(name(&mut map, &file, 0x200).as_deref(), Some("late"));
        append(&file, "w\n");
        assert_eq!(name(&mut map, &file, 0x105).as_deref(), Some("new"));
        assert_eq!(name(&mut map, &file, 0x101), None);
        file.set_len(0).unwrap();
        append(&file, "100 10 dumped again, and longer than all that was there before\n");
        assert_eq!(
            name(&mut map, &file, 0x105).as_deref(),
            Some("dumped again, and longer than all that was there before")
        );
    }

    #[test]
    fn only_the_end_of_a_vast_file_is_read() {
        let (file, mut map) = (tempfile::tempfile().unwrap(), PerfMap::default());
        file.set_len(1 << 40).unwrap();
        append(&file, "\n100 10 last\n");
        assert_eq!(name(&mut map, &file, 0x100).as_deref(), Some("last"));
    }

    #[test]
    fn fuzz_perf_maps() {
        let (file, mut map) = (tempfile::tempfile().unwrap(), PerfMap::default());
        boxtop_fuzz::bytes(&["100 10 first\n0x110 0x20 second\r\n200 1 JS:*third a.js:1\n"], |text| {
            file.set_len(0).unwrap();
            append(&file, text);
            let names = [0x105, 0x110, 0x200].map(|address| name(&mut map, &file, address));
            assert!(!names.iter().flatten().any(|name| name.contains(char::is_control)));
            names.iter().all(Option::is_some)
        });
    }
}
