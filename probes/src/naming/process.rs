//! What procfs says a process is.

use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;

use boxtop_model::naming::program::Program;

const LONGEST_COMMAND_LINE: u64 = 64 << 10;

/// Reading a command line waits for the process's memory lock: call this under a [`super::Guard`].
pub fn program(pid: u32) -> Option<Program> {
    Program::recognise(&executable(pid)?, || arguments(pid))
}

/// The file name of what it runs.
pub fn executable(pid: u32) -> Option<String> {
    let path = fs::read_link(format!("/proc/{pid}/exe")).ok()?;
    Some(path.file_name()?.to_string_lossy().trim_end_matches(" (deleted)").to_owned())
}

pub fn arguments(pid: u32) -> Vec<String> {
    let mut bytes = Vec::with_capacity(4096);
    // A process that has gone has no arguments.
    let _ = File::open(format!("/proc/{pid}/cmdline"))
        .and_then(|file| file.take(LONGEST_COMMAND_LINE).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect()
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
