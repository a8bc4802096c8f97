//! Keeping hold of a command's descendants where there is no cgroup to do it.

use std::fs;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};

use crate::procfs;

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
    let child = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        Pid::from_raw(pid as i32).filter(|_| procfs::parent(pid) == Some(std::process::id()))
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}
