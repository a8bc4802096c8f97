//! With `--exact`, counts equal the workload's own.

use std::process::Command;

use boxtop_lab::*;

use crate::{calls, number, row, total};

fn errors(reports: &[Report], cgroup: &str, name: &str, errno: &str) -> f64 {
    total(reports, |report| report.syscall(cgroup, name).and_then(|call| call["errors"][errno].as_f64()).unwrap_or(0.0))
}

#[test]
fn every_call_is_counted_in_its_own_cgroup() {
    require_root!();
    let mut export = Export::start("--exact --interval 200ms");
    let [busy, failing, threaded] = ["busy", "failing", "threaded"].map(Cgroup::new);
    let running = [
        busy.spawn(load("getppid --count 30011")),
        failing.spawn(load("fail --count 7001")),
        threaded.spawn(load("getppid --count 5003 --threads 4")),
    ];
    for mut process in running {
        process.finish().success();
    }
    let paths = [busy, failing, threaded].map(|cgroup| cgroup.path().to_owned());

    // The cgroups are gone by now.
    let reports = export.catch_up();
    assert_counted(calls(&reports, &paths[0], "getppid"), 30011, &reports);
    assert_counted(calls(&reports, &paths[2], "getppid"), 4 * 5003, &reports);
    assert_counted(calls(&reports, &paths[1], "fchdir"), 7001, &reports);
    assert_counted(errors(&reports, &paths[1], "fchdir", "EBADF") as u64, 7001, &reports);
    assert_eq!(calls(&reports, &paths[1], "getppid"), 0);
    assert_eq!(total(&reports, |report| report.amount(&paths[1], "seccomp_denied_per_s")), 0.0);
    for row in reports.iter().filter(|report| report.missed() == 0).flat_map(|report| report.by_cgroup(&paths[0])) {
        assert_eq!(row["syscall_coverage"], 1.0);
        assert_eq!(row["estimated"]["syscalls_per_s"], Value::Null);
    }
}

#[test]
fn calls_through_the_32_bit_abi_get_their_own_names() {
    require_root!();
    if !cfg!(target_arch = "x86_64") || !run(load("int80 --count 1")).status.success() {
        skip!("this kernel runs no 32-bit x86 calls");
    }
    let mut export = Export::start("--exact --interval 200ms");
    let cgroup = Cgroup::new("compat");
    cgroup.spawn(load("int80 --count 1009")).finish().success();
    let reports = export.catch_up();
    // The same number is semget in the 64-bit table.
    assert_eq!(calls(&reports, cgroup.path(), "semget"), 0);
    assert_counted(calls(&reports, cgroup.path(), "getppid"), 1009, &reports);
    assert!(
        reports.iter().flat_map(|report| report.syscall(cgroup.path(), "getppid")).all(|call| call["compat"] == true)
    );
}

#[test]
fn short_processes_and_wild_numbers_lose_no_call() {
    require_root!();
    let mut export = Export::start("--exact --interval 500ms");
    let cgroup = Cgroup::new("wild");
    let children = if is_guest() { 30 } else { 1500 };
    let mut command = Command::new(workload("wild"));
    command.arg(children.to_string());
    cgroup.spawn(command).finish().success();
    let reports = export.catch_up();
    assert_eq!(calls(&reports, cgroup.path(), "getppid"), 3 * children);
    assert_eq!(calls(&reports, cgroup.path(), "invalid"), 4 * children);
    assert_eq!(errors(&reports, cgroup.path(), "900", "ENOSYS"), children as f64);
}

#[test]
fn latency_is_the_time_from_entry_to_exit() {
    require_root!();
    let cgroup = Cgroup::new("sleeper");
    let mut command = Command::new(workload("paced"));
    command.args(["naps", "300"]);
    let _napping = cgroup.spawn(command);
    let report = Export::start("--exact").report();
    let nap = report.syscall(cgroup.path(), "clock_nanosleep").expect("it sleeps");
    let (mean_ns, p99_ns, rate) = (number(&nap["mean_ns"]), number(&nap["p99_ns"]), number(&nap["per_s"]));
    // Each asks for 5 ms, and together they fill the interval.
    assert!(mean_ns >= 5e6 && p99_ns >= 5e6, "{nap}");
    assert!((0.6..1.1).contains(&(mean_ns * rate / 1e9)), "{nap}");
}

#[test]
fn a_process_target_takes_its_descendants_out_of_their_cgroup() {
    require_root!();
    let cgroup = Cgroup::new("family");
    let mut shell = Command::new("sh");
    shell.args(["-c", "echo ready; read go; \"$0\" getppid --count 4001; read stop"]).arg(workload("load"));
    let mut shell = cgroup.spawn(shell);
    shell.ready();
    let mut stranger = cgroup.spawn(load("getppid --count 999 --wait"));
    stranger.ready();
    let mut export = Export::start(&format!("--exact --interval 200ms pid:{} {}", shell.pid(), cgroup.target()));
    shell.go();
    stranger.go();
    shell.line();
    stranger.finish().success();

    let reports = export.catch_up();
    let getppid = |row: &Value| {
        row["syscalls"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|call| call["name"] == "getppid")
            .map(|call| number(&call["calls"]))
            .sum()
    };
    assert_eq!(total(&reports, |report| getppid(report.by_pid(shell.pid()).unwrap())), 4001.0);
    assert_eq!(total(&reports, |report| getppid(row(report, cgroup.path()))), 5000.0);
}

#[test]
fn containers_get_their_own_rows() {
    require_root!();
    if is_guest() {
        skip!("the guests have no container runtimes");
    }
    let mut confined = ContainerSpec::new(Runtime::Runc, "runc").confined().start(load("getppid --count 6007 --wait"));
    confined.process.ready();
    let mut export = Export::start("--exact --interval 200ms");
    confined.process.go();
    confined.process.line();
    assert_eq!(calls(&export.catch_up(), confined.cgroup().path(), "getppid"), 6007);

    // On a hybrid host runsc joins only the v1 trees.
    let sandbox = ContainerSpec::new(Runtime::RunscPtrace, "runsc").start(load("spin"));
    let busy =
        |report: &Report| (report.amount(sandbox.cgroup().path(), "cpu_cores") > 0.3 * report.seconds()).then_some(());
    export.find("the sandbox's CPU time", busy);
}
