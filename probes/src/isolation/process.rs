//! Keeping hold of a command's descendants where there is no cgroup to do it.

use std::fs;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};

/// Makes this process the parent of every descendant that loses its own.
pub fn adopt_orphans() {
    // gVisor may refuse, and there this process is init, which adopts them anyway.
    let _ = set_child_subreaper(Some(getpid()));
}

/// Asks each child to end, kills it after `grace`, and does the same to the orphans that this leaves.
pub fn end_descendants(grace: Duration) {
    let deadline = Instant::now() + grace;
    let mut asked = Vec::new();
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => continue,
            Ok(None) => {}
            Err(_) => return,
        }
        for child in children() {
            if Instant::now() >= deadline {
                let _ = kill_process(child, Signal::KILL);
            } else if !asked.contains(&child) {
                let _ = kill_process(child, Signal::TERM);
                asked.push(child);
            }
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn children() -> Vec<Pid> {
    let own = getpid().as_raw_nonzero().to_string();
    let child = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let status = fs::read(entry.path().join("status")).ok()?;
        (status_field(&String::from_utf8_lossy(&status), "PPid")? == own).then_some(pid)
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}

/// A value from the text of `/proc/PID/status`.
pub fn status_field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}
