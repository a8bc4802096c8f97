//! Recording a live host.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use boxtop_lab::{Cgroup, Process, Report, boxtop_path, load, require_program, require_root, run, wait_for};
use tempfile::TempDir;

use crate::{assert_fails, boxtop_in, reports};

/// The reports of `history.db` that show one cgroup, once there are more than `known`.
fn more_than(known: usize, folder: &Path, cgroup: &Cgroup) -> Vec<Report> {
    wait_for("samples to be recorded", || {
        let export = run(boxtop_in(folder, &format!("export {} --from history.db", cgroup.target())));
        assert!(export.status.success() || known == 0, "{export:#?}");
        Some(reports(&export)).filter(|reports| reports.len() > known)
    })
}

fn assert_whole(path: &Path) {
    let database = rusqlite::Connection::open(path).unwrap();
    assert_eq!(database.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
}

#[test]
fn a_workload_is_known_exactly_after_it_has_gone() {
    require_root!();
    let (folder, cgroup) = (TempDir::new().unwrap(), Cgroup::new("gone"));
    let (path, target) = (cgroup.path().to_owned(), cgroup.target());
    let mut workload = cgroup.spawn(load("getppid --count 20000 --work-us 20 --wait"));
    workload.ready();
    let mut recorder = Process::spawn(boxtop_in(&folder, "record -o history.db --exact --interval 200ms"));
    more_than(0, folder.path(), &cgroup);
    assert_fails(boxtop_in(&folder, "record -o history.db"), "another boxtop is recording");
    workload.go().finish().success();
    drop(cgroup);

    let calls = || {
        let export = run(boxtop_in(&folder, &format!("export {target} --from history.db"))).success();
        reports(&export).iter().map(|report| report.calls(&path, "getppid")).sum::<u64>()
    };
    wait_for("the calls to be recorded", || (calls() >= 20_000).then_some(()));
    recorder.stop().success();
    assert_eq!(calls(), 20_000);
    run(boxtop_in(&folder, &format!("profile {target} --from history.db -o gone.folded"))).success();
    assert!(fs::read_to_string(folder.path().join("gone.folded")).unwrap().starts_with("load;"));
    assert_eq!(folder.path().join("history.db").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_kill_even_inside_a_write_keeps_the_file_and_all_that_was_in_it() {
    require_root!();
    require_program!("strace");
    let (folder, cgroup) = (TempDir::new().unwrap(), Cgroup::new("witness"));
    let _witness = cgroup.spawn(load("sleep"));
    let mut recorder = Process::spawn(boxtop_in(&folder, "record -o history.db --interval 100ms"));
    let mut known = more_than(0, folder.path(), &cgroup).len();
    recorder.signal(libc::SIGKILL);
    recorder.finish();
    // A commit syncs its journal, the folder, the journal again and the file.
    for sync in [1, 3, 4] {
        let mut killed = Command::new("strace");
        killed.args(["-f", "-o/dev/null", "-etrace=fsync", &format!("-einject=fsync:signal=KILL:when={sync}")]);
        killed.arg(boxtop_path()).args(["record", "-o", "history.db", "--interval", "100ms"]).current_dir(&folder);
        run(killed);
        assert!(folder.path().join("history.db-journal").exists(), "it was not killed inside a write");
        known = more_than(known - 1, folder.path(), &cgroup).len().max(known);
        assert_whole(&folder.path().join("history.db"));
    }
    run(boxtop_in(&folder, "record -o history.db --interval 100ms --duration 300ms")).success();
    more_than(known, folder.path(), &cgroup);
}

#[test]
fn a_full_disk_is_named_and_spoils_nothing() {
    require_root!();
    let (folder, cgroup) = (TempDir::new().unwrap(), Cgroup::new("witness"));
    let _witness = cgroup.spawn(load("sleep"));
    let mut shell = Command::new("unshare");
    let script = r#"mount -t tmpfs -o size=8m small "$PWD" && cd "$PWD" && echo ready &&
                    "$0" record -o history.db --interval 100ms; echo $?; read -r _"#;
    let mut recorder =
        Process::spawn(shell.args(["--mount", "sh", "-c", script]).arg(boxtop_path()).current_dir(&folder));
    let disk = Path::new("/proc").join(recorder.ready().pid().to_string()).join("cwd");
    let inside = |arguments: &str| {
        let mut command = Command::new("nsenter");
        command.args(["--mount", "--wd", "--target", &recorder.pid().to_string()]).arg(boxtop_path());
        run(command.args(arguments.split(' ')))
    };
    let export = format!("export {} --from history.db", cgroup.target());
    let known = wait_for("samples to be recorded", || Some(reports(&inside(&export)).len()).filter(|count| *count > 0));
    fs::write(disk.join("filler"), vec![1; 8 << 20]).unwrap_err();
    let while_full = reports(&inside(&export).success()).len();

    assert_eq!(recorder.line(), "2");
    assert!(recorder.stderr().contains("cannot record to history.db: the disk is full"), "{}", recorder.stderr());
    assert!(while_full >= known);
    fs::copy(disk.join("history.db"), folder.path().join("history.db")).unwrap();
    assert_whole(&folder.path().join("history.db"));
    more_than(known - 1, folder.path(), &cgroup);
}

#[test]
fn another_file_is_not_overwritten() {
    require_root!();
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("notes"), "mine").unwrap();
    assert_fails(boxtop_in(&folder, "record -o notes"), "not a boxtop recording");
    assert_eq!(fs::read_to_string(folder.path().join("notes")).unwrap(), "mine");
}
