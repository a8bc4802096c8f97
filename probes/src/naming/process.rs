//! What procfs says a process is.

use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::path::PathBuf;

use boxtop_model::naming::program::Program;

const LONGEST_COMMAND_LINE: u64 = 64 << 10;
const LONGEST_MAPS: u64 = 1 << 20;

/// Reading a command line waits for the process's memory lock: call this under a [`super::Guard`].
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
    let status = start_of(pid, "status", LONGEST_COMMAND_LINE)?;
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_owned()))
}

pub fn is_roots(pid: u32) -> bool {
    status(pid, "Uid").is_some_and(|ids| ids.starts_with("0\t"))
}

/// Whether it is process 1 of a pid namespace below the host's.
pub fn is_namespaces_first(pid: u32) -> bool {
    status(pid, "NSpid").is_some_and(|pids| pids.ends_with("\t1"))
}

pub struct Mapping {
    pub range: Range<u64>,
    /// Such as `rw-p`.
    pub access: String,
    /// Empty for anonymous memory.
    pub name: String,
}

pub fn mappings(pid: u32) -> Option<Vec<Mapping>> {
    let mapping = |line: &str| {
        let mut fields = line.split_ascii_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        Some(Mapping { range, access: fields.next()?.to_owned(), name: fields.nth(3).unwrap_or_default().to_owned() })
    };
    Some(text(pid, "maps", LONGEST_MAPS)?.lines().filter_map(mapping).collect())
}

/// A gVisor stub's only private code is gVisor's. None while it is still a copy of the Sentry.
pub fn anonymous_code(pid: u32) -> Option<Range<u64>> {
    let mappings = mappings(pid).filter(|mappings| mappings.iter().all(|mapping| mapping.name != "[stack]"))?;
    mappings
        .into_iter()
        .find(|mapping| mapping.access == "r-xp" && mapping.name.is_empty())
        .map(|mapping| mapping.range)
}

pub fn parent(pid: u32) -> Option<u32> {
    let mut stat = [0; 128];
    let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut stat).ok()?;
    // The name before it may hold any byte.
    let after_name = stat[..length].rsplit(|byte| *byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_whitespace().nth(1)?.parse().ok()
}

/// As the process itself would name it.
pub fn working_folder(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}
