//! However an experiment ends, nothing of it stays.

use std::fs;
use std::path::{Path, PathBuf};

use boxtop_lab::*;

use crate::{Ab, BRIEFLY, ab, results};

/// A sleep of a length that nothing else on the host uses.
fn sleeper(test: u32) -> String {
    format!("sleep 300.{test}{}", std::process::id())
}

fn is_running(command: &str) -> bool {
    let wanted = format!("{}\0", command.replace(' ', "\0"));
    let mut processes = fs::read_dir("/proc").unwrap().flatten();
    processes.any(|process| fs::read(process.path().join("cmdline")).is_ok_and(|words| words == wanted.as_bytes()))
}

/// The cgroups and temporary folders of this run of boxtop.
fn folders(pid: u32) -> Vec<PathBuf> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let parents = entries(Path::new("/sys/fs/cgroup")).chain(["/sys/fs/cgroup".into(), std::env::temp_dir()]);
    let is_its = |path: &PathBuf| path.file_name().unwrap().to_string_lossy().starts_with(&format!("boxtop.{pid}."));
    parents.flat_map(|parent| entries(&parent)).filter(is_its).collect()
}

/// Starts an experiment under runc whose seventh run leaves a daemon behind and hangs.
fn hanging(sleeper: &str) -> (Process, tempfile::TempDir) {
    let shared = tempfile::tempdir().unwrap();
    let log = shared.path().join("log").display().to_string();
    let script = format!("echo >> {log}; [ $(wc -l < {log}) -lt 7 ] || {{ setsid {sleeper} & wait; }}");
    let mut command = ab(&["runc", "runc+seccomp"], &format!("--warmup 0 --share {}", shared.path().display()));
    let process = Process::spawn(command.args(["--", "sh", "-c", &script]));
    wait_until("the command to hang", || is_running(sleeper));
    assert!(!folders(process.pid()).is_empty());
    (process, shared)
}

#[test]
fn ctrl_c_prints_the_whole_rounds_and_leaves_nothing() {
    require_root!();
    require_program!("runc");
    let (mut process, _shared) = hanging(&sleeper(1));
    process.signal(libc::SIGINT);
    let finished = process.finish();
    assert_eq!((finished.status.code(), &finished.json()["ended"]), (Some(2), &json!("interrupted")));
    assert!(results(&finished).iter().all(|result| result["values"].as_array().unwrap().len() == 3));
    assert!(!is_running(&sleeper(1)));
    assert_eq!(folders(process.pid()), [] as [PathBuf; 0]);
    assert!(!fs::read_to_string("/proc/self/mountinfo").unwrap().contains(&format!("boxtop.{}.", process.pid())));
}

#[test]
fn after_a_sigkill_processes_end_at_once_and_the_rest_at_the_next_run() {
    require_root!();
    require_program!("runc");
    let (mut process, _shared) = hanging(&sleeper(2));
    process.signal(libc::SIGKILL);
    process.finish();
    wait_until("the command to end", || !is_running(&sleeper(2)));
    wait_until("a later run to tidy up", || {
        ab(&["host", "host"], BRIEFLY).script("true").success();
        folders(process.pid()).is_empty()
    });
}

#[test]
fn a_hang_is_reported_and_killed() {
    let script = format!("trap '' TERM; echo stuck; {} & wait", sleeper(3));
    let finished = ab(&["host", "host"], &format!("{BRIEFLY} --timeout 1s")).script(&script);
    assert_eq!(
        results(&finished)[0]["failure"],
        json!({"reason": "it hung: it did not end within 1s", "output": ["stuck"]})
    );
    assert!(finished.status.code() == Some(2) && !is_running(&sleeper(3)));
}
