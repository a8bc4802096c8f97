//! More processes, threads, cgroups and kinds of event than get an account of their own.

use std::process::Command;
use std::time::Duration;

use boxtop_lab::*;

use crate::{assert_near, calls, number, row, total};

fn wild(arguments: &str) -> Command {
    let mut command = Command::new(workload("wild"));
    command.args(arguments.split(' '));
    command
}

/// The kernel frees a thread, and boxtop hears the last of it, a little after its end.
fn reports_until_freed(export: &mut Export) -> Vec<Report> {
    std::thread::sleep(Duration::from_millis(300));
    export.catch_up()
}

#[test]
fn storms_of_forks_and_threads_keep_their_time_their_count_and_their_calls() {
    require_root!();
    let mut export = Export::start("--exact --interval 200ms");
    let count = if is_guest() { 600 } else { 6000 };
    for (mode, processes) in [("fork", count), ("exec", 2 * count), ("threads", 0)] {
        if is_guest() && mode == "exec" {
            continue;
        }
        let cgroup = Cgroup::new(mode);
        cgroup.spawn(wild(&format!("{count} {mode}"))).finish().success();
        let reports = reports_until_freed(&mut export);
        let amount = |metric| total(&reports, |report| report.amount(cgroup.path(), metric));
        assert_near(amount("cpu_cores"), cgroup.cpu_seconds(), 0.01 * cgroup.cpu_seconds() + 0.012);
        assert_near(amount("forks_per_s"), processes as f64, 0.5);
        assert_counted(calls(&reports, cgroup.path(), "getppid"), 3 * count, &reports);
    }
}

#[test]
fn a_storm_counts_under_the_named_process_that_it_descends_from() {
    require_root!();
    if is_guest() {
        skip!("emulation is too slow for a storm of execs");
    }
    let cgroup = Cgroup::new("shared");
    let mut command = load("--wait exec");
    command.arg(workload("wild")).args(["3000", "exec"]);
    let mut storm = cgroup.spawn(command);
    storm.ready();
    let pid = storm.pid();
    let mut export = Export::start(&format!("pid:{pid} --exact --interval 200ms"));
    storm.go();
    storm.finish().success();
    let reports = reports_until_freed(&mut export);
    let amount = |metric| total(&reports, |report| report.amount(cgroup.path(), metric));
    assert!(reports.iter().flat_map(Report::rows).all(|row| row["pid"] == pid));
    assert_near(amount("cpu_cores"), cgroup.cpu_seconds(), 0.01 * cgroup.cpu_seconds() + 0.012);
    assert_near(amount("forks_per_s"), 6000.0, 0.5);
    assert_counted(calls(&reports, cgroup.path(), "getppid"), 9000, &reports);
}

#[test]
fn past_the_limit_on_rows_the_rest_is_summed_and_busy_workloads_keep_theirs() {
    require_root!();
    let rows = Export::start("--interval 200ms").first.rows().len() + 96;
    let parent = Cgroup::new("crowd");
    let idle: Vec<_> = (0..rows).map(|index| parent.child(&index.to_string())).collect();
    let _sleeping: Vec<_> = idle.iter().map(|cgroup| cgroup.spawn(load("sleep"))).collect();
    let mut export = Export::start(&format!("--exact --interval 500ms --max-rows {rows}"));
    let busy = parent.child("busy");
    let _spinning = busy.spawn(load("spin"));
    export.catch_up();
    let report = export.fresh();

    // `interrupts` and the sum itself come on top.
    assert!(report.rows().len() <= rows + 2, "{} rows", report.rows().len());
    assert!(number(&row(&report, busy.path())["metrics"]["cpu_cores"]) > 0.3);
    let without_row = idle.iter().filter(|cgroup| report.by_cgroup(cgroup.path()).is_none()).count();
    let others = report.by_name("other workloads").expect("a row for the rest");
    assert!(without_row > 0 && number(&others["metrics"]["threads"]) >= without_row as f64, "{others}");
    assert_eq!(others["limits"]["quota"], Value::Null);

    let brief = parent.child("brief");
    brief.spawn(load("fail --count 55")).finish().success();
    let failed = |row: &Value| {
        let calls = row["syscalls"].as_array()?.iter().find(|syscall| syscall["name"] == "fchdir")?;
        calls["errors"]["EBADF"].as_u64()
    };
    let reports = export.catch_up();
    assert_counted(reports.iter().flat_map(Report::rows).filter_map(failed).sum(), 55, &reports);
}

#[test]
fn every_failure_is_counted_however_many_errnos_there_are() {
    require_root!();
    if is_guest() {
        skip!("emulation is too slow to fail in enough ways");
    }
    let mut export = Export::start("--exact");
    let cgroup = Cgroup::new("inventive");
    cgroup.spawn(wild("20000 errnos")).finish().success();
    let reports = export.catch_up();
    let syscalls =
        reports.iter().filter_map(|report| report.by_cgroup(cgroup.path())?["syscalls"].as_array()).flatten();
    let wild = syscalls.filter(|syscall| syscall["name"].as_str().is_some_and(|name| name.starts_with("90")));
    let errors: Vec<_> = wild.flat_map(|syscall| syscall["errors"].as_object().unwrap()).collect();
    assert_counted(errors.iter().map(|(_, count)| count.as_u64().unwrap()).sum(), 20_000, &reports);
    assert!(errors.len() < 15_000 && errors.iter().any(|(errno, _)| *errno == "other"), "{} kinds", errors.len());
}

#[test]
fn a_container_with_more_cgroups_than_are_told_apart_keeps_every_thread() {
    require_root!();
    if is_guest() {
        skip!("emulation is too slow to start so many");
    }
    let container = Cgroup::new(&format!("docker-{}.scope", "c".repeat(64)));
    let inner: Vec<_> = (0..300).map(|index| container.child(&index.to_string())).collect();
    let _sleeping: Vec<_> = inner.iter().map(|cgroup| cgroup.spawn(load("sleep"))).collect();
    let report = Export::start("--interval 200ms").first;
    assert_eq!(number(&row(&report, container.path())["metrics"]["threads"]), 300.0);
}

#[test]
fn a_flood_of_brief_cgroups_keeps_its_time_and_gets_few_rows() {
    require_root!();
    if is_guest() || !Trees::V2Only.exist() {
        skip!("it needs cgroup v2, and more speed than emulation has");
    }
    let home = Cgroup::in_trees("home", Trees::V2Only);
    let mut export = Export::start("");
    home.spawn(wild("4000 visits").arg(home.file("cgroup.procs").with_file_name(""))).finish().success();
    let reports = reports_until_freed(&mut export);
    let is_below = |row: &&Value| row["cgroup"].as_str().is_some_and(|path| path.starts_with(home.path()));
    let cores = |report: &Report| -> Vec<f64> {
        report.rows().iter().filter(is_below).map(|row| number(&row["metrics"]["cpu_cores"])).collect()
    };
    let seconds = total(&reports, |report| cores(report).iter().sum::<f64>() * report.seconds());
    assert_near(seconds, home.cpu_seconds(), 0.01 * home.cpu_seconds() + 0.012);
    let most_rows = reports.iter().map(|report| cores(report).len()).max().unwrap();
    assert!((200..400).contains(&most_rows), "{most_rows} rows");
}
