//! `boxtop doctor` against the host's own files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use boxtop_lab::*;

use crate::{expected, vulnerability};

const NOBODY: u32 = 65534;

/// Runs a copy, since the build folder may be closed to other users.
fn without_root(arguments: &[&str]) -> Finished {
    let folder = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o755)).tempdir().unwrap();
    let copy = folder.path().join("boxtop");
    // By another process: one that forks while a file is open for writing cannot execute it.
    run(Command::new("cp").arg(boxtop_path()).arg(&copy)).success();
    let mut command = Command::new(copy);
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    run(command.args(arguments).current_dir("/")).success()
}

fn files() -> Vec<String> {
    let entries = fs::read_dir("/sys/devices/system/cpu/vulnerabilities").unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn without_root_it_gives_every_mitigation_and_the_verdict_on_seccomp() {
    let checkup = without_root(&["doctor", "--json"]).json();
    let reason = checkup["cannot_measure"].as_str().unwrap();
    assert!(reason.contains("root") || reason.contains("sudo"), "{reason}");
    assert_eq!(checkup["unavailable"]["cpu_cores"], reason);
    for name in files() {
        let entry = checkup["mitigations"].as_array().unwrap().iter().find(|entry| entry["name"] == name).unwrap();
        assert_eq!(entry["kernel_says"], vulnerability(&name));
        assert_eq!(checkup["host"]["vulnerabilities"][&name], vulnerability(&name));
    }
    if let Some(turned_on) = expected("BY_SECCOMP") {
        let names: Vec<_> = turned_on.split(',').filter(|name| *name != "none").collect();
        assert_eq!(checkup["seccomp"]["turns_on"], json!(names));
        assert_eq!(checkup["seccomp"]["slows_containers"], !names.is_empty());
    }
}

#[test]
fn as_root_it_reports_that_the_probes_work() {
    require_root!();
    let text = run(boxtop("doctor")).success().stdout;
    assert!(text.contains("The probes work") && text.contains("Will seccomp slow containers here?"), "{text}");
    for name in files() {
        assert!(text.contains(&name), "{name} is not in:\n{text}");
    }
}
