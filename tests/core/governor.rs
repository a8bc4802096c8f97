//! The default mode: exact while that is cheap, estimates within the budget when it is not.

use boxtop_lab::*;

use crate::{assert_near, calls, number, row};

#[test]
fn a_storm_is_traced_in_windows_and_its_rate_estimated() {
    require_root!();
    if is_guest() {
        skip!("emulation distorts rates");
    }
    let cgroup = Cgroup::new("storm");
    let mut export = Export::start("--interval 4s");
    let storm = cgroup.spawn(load("getppid --work-us 3 --seconds 3.5")).finish().json();
    let report = export.report();
    let row = row(&report, cgroup.path());
    assert!(number(&row["syscall_coverage"]) < 0.6, "{}", row["syscall_coverage"]);
    assert!(number(&report["self"]["overhead_share"]) <= 0.012, "{}", report["self"]);
    assert!(row["estimated"]["syscalls_per_s"].is_array());
    assert_near(report.amount(cgroup.path(), "syscalls_per_s") / number(&storm["calls"]), 1.0, 0.25);
}

#[test]
fn a_burst_is_never_shown_as_zero() {
    require_root!();
    let [storm, bursts] = ["storm", "bursts"].map(Cgroup::new);
    // The storm keeps the windows short, so that they miss the bursts.
    let _running = [storm.spawn(load("getppid")), bursts.spawn(load("burst --burst 100000"))];
    let mut export = Export::start("");
    for _ in 0..4 {
        let report = export.report();
        let row = row(&report, bursts.path());
        if number(&row["metrics"]["cpu_cores"]) > 0.001 {
            let rate = row["metrics"]["syscalls_per_s"].as_f64();
            assert!(rate.map_or(row["missing"]["syscalls_per_s"].is_string(), |rate| rate > 0.0), "{row}");
        }
    }
}

#[test]
fn a_generous_budget_keeps_the_counts_exact() {
    require_root!();
    let cgroup = Cgroup::new("steady");
    let _running = cgroup.spawn(load("getppid --work-us 500"));
    let exact = |report: &Report| report.by_cgroup(cgroup.path()).filter(|row| row["syscall_coverage"] == 1.0).cloned();
    let row = Export::start("--budget 30% --interval 500ms").find("full coverage", exact);
    assert!(number(&row["metrics"]["syscalls_per_s"]) > 1.0);
    assert_eq!(row["estimated"]["syscalls_per_s"], Value::Null);
}

#[test]
fn a_workload_that_runs_in_bursts_has_few_of_its_calls_traced() {
    require_root!();
    if is_guest() {
        skip!("emulation distorts rates");
    }
    let cgroup = Cgroup::new("bursts");
    let _running = cgroup.spawn(load("burst --burst 400000"));
    let mut export = Export::start("");
    // The first bursts spend what was saved up.
    export.report();
    let reports: Vec<_> = (0..8).map(|_| export.report()).collect();
    // A traced call takes about twice as long. The slot's whole allowance would trace a tenth of them.
    let traced = calls(&reports, cgroup.path(), "getppid");
    assert!((1..8 * 400_000 / 50).contains(&traced), "{traced}");
}
