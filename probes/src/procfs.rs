//! What procfs says a process is.

use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::path::PathBuf;
use std::str::FromStr;

use boxtop_model::naming::program::Program;

const LONGEST_COMMAND_LINE: u64 = 64 << 10;
const LONGEST_MAPS: u64 = 1 << 20;
const LONGEST_STAT: u64 = 2048;

/// Reading a command line waits for the process's memory lock: call this under a `Guard`.
pub fn program(pid: u32) -> Option<Program> {
    Program::recognise(&executable(pid)?, || arguments(pid))
}

/// The file name of what it runs.
fn executable(pid: u32) -> Option<String> {
    let path = fs::read_link(format!("/proc/{pid}/exe")).ok()?;
    Some(path.file_name()?.to_string_lossy().trim_end_matches(" (deleted)").to_owned())
}

/// The start of one of its files.
fn start_of(pid: u32, file: &str, limit: u64) -> Option<String> {
    let mut bytes = Vec::with_capacity(4096);
    File::open(format!("/proc/{pid}/{file}")).ok()?.take(limit).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// One of its files, unless that is longer than `limit`.
pub fn text(pid: u32, file: &str, limit: u64) -> Option<String> {
    start_of(pid, file, limit).filter(|text| (text.len() as u64) < limit)
}

fn arguments(pid: u32) -> Vec<String> {
    let line = start_of(pid, "cmdline", LONGEST_COMMAND_LINE).unwrap_or_default();
    line.split_terminator('\0').map(str::to_owned).collect()
}

/// A field of its `status`.
pub fn status(pid: u32, name: &str) -> Option<String> {
    status_field(&start_of(pid, "status", LONGEST_COMMAND_LINE)?, name).map(str::to_owned)
}

/// A value from the text of `/proc/PID/status`.
pub fn status_field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}

pub fn is_roots(pid: u32) -> bool {
    status(pid, "Uid").is_some_and(|ids| ids.starts_with("0\t"))
}

/// Whether it is process 1 of a pid namespace below the host's.
pub fn is_namespaces_first(pid: u32) -> bool {
    status(pid, "NSpid").is_some_and(|pids| pids.ends_with("\t1"))
}

/// A line of `/proc/PID/maps`.
pub struct MapsLine<'a> {
    pub range: Range<u64>,
    /// Such as `rw-p`.
    pub access: &'a str,
    pub offset: u64,
    pub inode: u64,
    /// Empty for anonymous memory.
    pub name: &'a [u8],
}

impl<'a> MapsLine<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let ((start, end), access, offset, _device, inode) =
            (text()?.split_once('-')?, text()?, text()?, text()?, text()?);
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let name = fields.next().unwrap_or_default().trim_ascii_start();
        Some(Self { range: hex(start)?..hex(end)?, access, offset: hex(offset)?, inode: inode.parse().ok()?, name })
    }
}

/// What `pick` makes of each of its mappings.
pub fn mappings<T>(pid: u32, pick: impl FnMut(MapsLine) -> Option<T>) -> Option<Vec<T>> {
    Some(
        text(pid, "maps", LONGEST_MAPS)?
            .lines()
            .map(str::as_bytes)
            .filter_map(MapsLine::parse)
            .filter_map(pick)
            .collect(),
    )
}

/// A gVisor stub's only private code is gVisor's. None while it is still a copy of the Sentry.
pub fn anonymous_code(pid: u32) -> Option<Range<u64>> {
    let mut has_stack = false;
    let code = mappings(pid, |mapping| {
        has_stack |= mapping.name == b"[stack]";
        (mapping.access == "r-xp" && mapping.name.is_empty()).then_some(mapping.range)
    })?;
    code.into_iter().next().filter(|_| !has_stack)
}

/// A field of its `stat`, numbered as in proc(5).
fn stat<T: FromStr>(pid: u32, field: usize) -> Option<T> {
    // The name, which is the second, may hold any byte.
    start_of(pid, "stat", LONGEST_STAT)?.rsplit_once(')')?.1.split_whitespace().nth(field - 3)?.parse().ok()
}

pub fn parent(pid: u32) -> Option<u32> {
    stat(pid, 4)
}

/// Clock ticks from boot to its start.
pub fn started_ticks(pid: u32) -> Option<u64> {
    stat(pid, 22)
}

/// As the process itself would name it.
pub fn working_folder(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}
