//! A host that does not cooperate.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use boxtop_lab::*;

use crate::{assert_near, calls, total};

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
