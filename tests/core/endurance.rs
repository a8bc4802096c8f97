//! A host that does not cooperate.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};

use boxtop_lab::*;

use crate::{assert_near, calls, number, row, total};

#[test]
fn two_instances_each_count_every_call() {
    require_root!();
    let mut exports = [(); 2].map(|()| Export::start("--exact --interval 200ms"));
    let cgroup = Cgroup::new("twice");
    cgroup.spawn(load("getppid --count 9001")).finish().success();
    assert_eq!(exports.each_mut().map(|export| calls(&export.catch_up(), cgroup.path(), "getppid")), [9001; 2]);
}

#[test]
fn a_pause_makes_one_long_interval_and_loses_no_time() {
    require_root!();
    let mut export = Export::start("--interval 200ms");
    let cgroup = Cgroup::new("meanwhile");
    export.process.signal(libc::SIGSTOP);
    cgroup.spawn(load("spin --seconds 1")).finish().success();
    export.process.signal(libc::SIGCONT);
    let reports = export.catch_up();
    assert!(reports.iter().any(|report| report.seconds() > 0.9));
    assert_near(total(&reports, |report| report.amount(cgroup.path(), "cpu_cores")), cgroup.cpu_seconds(), 0.03);
}

#[test]
fn records_lost_to_a_full_ring_are_counted_and_measuring_goes_on() {
    require_root!();
    if is_guest() || std::thread::available_parallelism().unwrap().get() > 8 {
        skip!("filling the ring would take too long");
    }
    let mut export = Export::start("--exact --interval 200ms");
    export.process.signal(libc::SIGSTOP);
    // Every move is a record.
    let (cgroup, sleeper) = (Cgroup::new("filler"), Process::spawn(load("sleep")));
    (0..10_000).for_each(|_| _ = cgroup.write("cgroup.procs", sleeper.pid()));
    // Nothing is heard of this cgroup's making.
    let cgroup = Cgroup::new("unheard");
    let mut waiting = cgroup.spawn(load("getppid --count 777 --wait"));
    waiting.ready();
    export.process.signal(libc::SIGCONT);
    export.find("the drops", |report| {
        report["self"]["dropped"]["lifecycle_events"].as_u64().filter(|count| *count > 1000)
    });
    export.find("the cgroup by its path", |report| report.by_cgroup(cgroup.path()).map(drop));
    waiting.go();
    waiting.finish().success();
    assert_eq!(calls(&export.catch_up(), cgroup.path(), "getppid"), 777);
}

#[test]
fn a_slow_reader_gets_longer_intervals_and_loses_no_call() {
    require_root!();
    if is_guest() {
        skip!("filling the pipe would take too long");
    }
    let mut export = boxtop("export --exact --interval 100ms").stdout(Stdio::piped()).spawn().unwrap();
    let mut reports = BufReader::new(export.stdout.take().unwrap()).lines().map(|line| Report::parse(&line.unwrap()));
    reports.next();
    let cgroup = Cgroup::new("unread");
    let done = cgroup.spawn(load("getppid --work-us 100 --seconds 4")).finish().json();
    let reports: Vec<_> = reports.take(45).collect();
    export.wait().unwrap();
    assert!(reports.iter().any(|report| report.seconds() > 0.5));
    assert_eq!(json!(calls(&reports, cgroup.path(), "getppid")), done["calls"]);
}

#[test]
fn a_very_deep_cgroup_counts_as_its_ancestor() {
    require_root!();
    let mut export = Export::start("--exact --interval 200ms");
    let deep = Cgroup::new(&["d"; 60].join("/"));
    deep.spawn(load("getppid --count 333")).finish().success();
    let ancestor = deep.path().split('/').take(33).collect::<Vec<_>>().join("/");
    assert_eq!(calls(&export.catch_up(), &ancestor, "getppid"), 333);
}

#[test]
fn few_descriptors_are_enough() {
    require_root!();
    let cgroups: Vec<_> =
        (0..if is_guest() { 4 } else { 40 }).map(|index| Cgroup::new(&format!("many{index}"))).collect();
    let naps = |cgroup: &Cgroup| cgroup.set_quota(0.5).spawn(Command::new(workload("paced")).args(["naps", "300"]));
    let _running: Vec<_> = cgroups.iter().map(naps).collect();
    let limit = 72 + 6 * std::thread::available_parallelism().unwrap().get();
    let mut command = Command::new("sh");
    command.args(["-c", &format!("ulimit -n {limit}; exec \"$0\" export --interval 500ms")]).arg(boxtop_path());
    let mut process = Process::spawn(command);
    wait_until("every cgroup's files are read", || {
        let report = Report::parse(&process.line());
        cgroups
            .iter()
            .all(|cgroup| report.by_cgroup(cgroup.path()).is_some_and(|row| row["limits"]["quota"]["cores"] == 0.5))
    });
}

#[test]
fn cgroups_that_vanish_while_they_are_read_keep_their_time() {
    require_root!();
    let parent = Cgroup::new("churned");
    let files = ["cgroup.procs", "cpu.stat", "memory.stat"].map(|file| parent.file(file));
    let folders: BTreeSet<_> = files.iter().filter_map(|file| file.parent()).collect();
    let mut churn = Command::new(workload("crowd"));
    churn.args(if is_guest() { ["churn", "5", "10", "2"] } else { ["churn", "100", "300", "2"] }).args(folders);
    let driver = parent.child("driver");
    let mut export = Export::start("--interval 100ms");
    driver.spawn(churn).finish().success();
    let is_inside = |row: &&Value| row["cgroup"].as_str().is_some_and(|path| path.starts_with(parent.path()));
    let seconds = |report: &Report| {
        report.seconds()
            * report.rows().iter().filter(is_inside).map(|row| number(&row["metrics"]["cpu_cores"])).sum::<f64>()
    };
    assert_near(total(&export.catch_up(), seconds), parent.cpu_seconds(), 0.02 * parent.cpu_seconds() + 0.012);
}

#[test]
fn it_measures_under_a_tight_memory_limit() {
    require_root!();
    if is_guest() {
        skip!("a guest's files are in memory, and cannot be reclaimed");
    }
    let (cell, cgroup) = (Cgroup::new("cell"), Cgroup::new("watched"));
    let mut process = cell.set_memory_limit(40 << 20).spawn(boxtop("export --exact --interval 200ms"));
    let mut export = Export { first: Report::parse(&process.line()), process };
    cgroup.spawn(load("getppid --count 4321")).finish().success();
    let reports = export.catch_up();
    assert_counted(calls(&reports, cgroup.path(), "getppid"), 4321, &reports);
}

#[test]
fn names_that_are_no_text_stay_on_their_line() {
    require_root!();
    let parent = Cgroup::new("bytes");
    let folder = parent.file("cgroup.procs").with_file_name(OsStr::from_bytes(b"a\xff\r\xe2\x80\xae"));
    fs::create_dir(&folder).unwrap();
    let directory = tempfile::tempdir().unwrap();
    let program = directory.path().join(OsStr::from_bytes(b"b\n\xc3)\x1b]0;"));
    fs::copy(workload("load"), &program).unwrap();
    let spinner = Process::spawn(Command::new(program).arg("spin"));
    fs::write(folder.join("cgroup.procs"), spinner.pid().to_string()).unwrap();

    let report = Export::start("--interval 300ms").first;
    let row = row(&report, &format!("{}/a\u{fffd}\\r\\u{{202e}}", parent.path()));
    assert_eq!(row["processes"][0]["name"], "b\\n\u{fffd})\\u{1b}]0;");
}

#[test]
fn a_container_cannot_hide_below_a_path_too_long_to_open() {
    require_root!();
    let container = Cgroup::new(&format!("docker-{}.scope", "7".repeat(64)));
    // It leaves the tree as it found it, since no path reaches down there to clean up.
    let script = r#"name=$(printf %0250d 0); top=$PWD
        for _ in $(seq 20); do mkdir $name && cd -P $name || exit; done
        echo $$ > cgroup.procs; echo ready; read -r _; echo $$ > "$top/cgroup.procs"
        for _ in $(seq 20); do cd -P .. && rmdir $name; done"#;
    let mut command = Command::new("sh");
    command.args(["-c", script]).current_dir(container.file("cgroup.procs").parent().unwrap());
    let mut hider = Process::spawn(command);
    hider.ready();
    let report = Export::start("--interval 200ms").first;
    hider.go();
    hider.finish().success();
    assert_eq!(row(&report, container.path())["metrics"]["threads"], 1.0);
}
