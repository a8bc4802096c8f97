//! A CPU that goes away and comes back.

use std::fs;

use boxtop_lab::*;

const CALLS: u64 = 2000;
const PAGES: u64 = 3000;

fn set_online(online: bool) {
    fs::write("/sys/devices/system/cpu/cpu1/online", if online { "1" } else { "0" }).unwrap();
}

/// Checks the hooks, the counters and the timer on one CPU.
fn assert_measured_on(cpu: u32, cpus: u32, export: &mut Export) {
    export.find("the CPUs that are online", |report| (report["host"]["cpus"] == cpus).then_some(()));
    let cgroup = Cgroup::new("pinned");
    let pinned = |arguments: &str| {
        let mut command = std::process::Command::new("taskset");
        command.args(["-c", &cpu.to_string()]).arg(workload("load")).args(arguments.split(' '));
        cgroup.spawn(command)
    };
    pinned(&format!("fail --count {CALLS}")).finish().success();
    pinned(&format!("touch --count 1 --pages {PAGES}")).finish().success();
    let reports = export.catch_up();
    let calls: u64 = reports.iter().map(|report| report.calls(cgroup.path(), "fchdir")).sum();
    assert_counted(calls, CALLS, &reports);
    let faults: f64 = reports.iter().map(|report| report.amount(cgroup.path(), "counter_page_faults_per_s")).sum();
    assert!((PAGES..PAGES + 1000).contains(&(faults as u64)), "{faults} faults on CPU {cpu}");

    let _spinner = pinned("spin");
    export.find("timer samples", |report| {
        (report.by_cgroup(cgroup.path())?["metrics"]["own_code_share"].as_f64()? > 0.5).then_some(())
    });

    let is_conditional = crate::vulnerability("spectre_v2").contains("STIBP: conditional");
    export.find("STIBP following SMT", |report| {
        ((report["host"]["speculation"]["stibp"] == "conditional") == is_conditional).then_some(())
    });
}

#[test]
fn measuring_follows_a_cpu_that_comes_goes_and_returns() {
    if !is_guest() || !fs::exists("/sys/devices/system/cpu/cpu1").unwrap() {
        skip!("it takes a CPU offline, and so runs only in a guest with two");
    }
    set_online(false);
    let mut export = Export::start("--exact --interval 200ms --counter page-faults");
    set_online(true);
    assert_measured_on(1, 2, &mut export);
    set_online(false);
    assert_measured_on(0, 1, &mut export);
    set_online(true);
    assert_measured_on(1, 2, &mut export);

    // Too quick for the list of online CPUs to show it, but its perf events are dead all the same.
    set_online(false);
    set_online(true);
    // That is noticed after three periods of a timer that may be slow here.
    (0..3).for_each(|_| drop(export.catch_up()));
    assert_measured_on(1, 2, &mut export);
}
