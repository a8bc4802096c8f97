//! A real nested guest that makes a known number of exits.

use std::process::Command;

use boxtop_lab::*;

fn vm(cgroup: &Cgroup, arguments: &str) -> Process {
    cgroup.spawn(Command::new(workload("vm")).args(arguments.split(' ')))
}

/// A VMM that shares its cgroup, as with the process that started it, has a row of its own.
fn rows<'a>(report: &'a Report, cgroup: &Cgroup) -> impl Iterator<Item = &'a Value> {
    report.rows().iter().filter(|row| row["cgroup"] == cgroup.path())
}

fn exits<'a>(report: &'a Report, cgroup: &Cgroup, reason: &str) -> impl Iterator<Item = &'a Value> {
    rows(report, cgroup)
        .flat_map(|row| row["vm_exits"].as_array().unwrap())
        .filter(move |exit| exit["reason"] == reason)
}

fn count(reports: &[Report], cgroup: &Cgroup, reason: &str) -> u64 {
    reports.iter().flat_map(|report| exits(report, cgroup, reason)).map(|exit| exit["exits"].as_u64().unwrap()).sum()
}

#[test]
#[cfg(target_arch = "aarch64")]
fn hypercalls_device_accesses_and_halts_are_counted_by_cgroup() {
    if !is_guest() {
        skip!("it runs only in a guest with KVM");
    }
    let mut export = Export::start("--exact --interval 200ms");
    let [asking, resting, writing] = ["asking", "resting", "writing"].map(Cgroup::new);
    for mut guest in [vm(&asking, "cpuid 2000"), vm(&writing, "io 300")] {
        guest.finish().success();
    }
    let reports = export.catch_up();
    let count = |cgroup, reason| count(&reports, cgroup, reason);
    let counts = [&asking, &writing].map(|cgroup| ["hvc64", "dabt_low"].map(|reason| count(cgroup, reason)));
    assert_eq!(counts, [[2000, 1], [0, 301]]);

    let _halted = vm(&resting, "halt");
    assert_eq!(export.find("a halt", |report| exits(report, &resting, "wfx").next().cloned())["halt"], true);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn exits_are_counted_by_cgroup_and_reason_once_kvm_is_loaded() {
    if crate::expected("KVM").is_none() {
        skip!("it loads KVM, and so runs only in a guest with SVM");
    }
    let mut export = Export::start("--exact --interval 200ms");
    assert!(export.first["unavailable"]["vm_exits_per_s"].as_str().unwrap().contains("KVM"));
    run(Command::new("load-kvm")).success();
    export.find("KVM", |report| report["unavailable"]["vm_exits_per_s"].is_null().then_some(()));

    let [asking, resting, writing] = ["asking", "resting", "writing"].map(Cgroup::new);
    for mut guest in [vm(&asking, "cpuid 2000"), vm(&resting, "halt 50"), vm(&writing, "io 300")] {
        guest.finish().success();
    }
    let reports = export.catch_up();
    let count = |cgroup, reason| count(&reports, cgroup, reason);
    let counts = [&asking, &resting, &writing].map(|cgroup| ["cpuid", "hlt", "io"].map(|reason| count(cgroup, reason)));
    assert_eq!(counts, [[2000, 0, 1], [0, 50, 1], [0, 0, 301]]);

    // It rests 2 ms after each halt. That is the halt's time, and no part of the rate of exits.
    let halts = reports.iter().flat_map(|report| exits(report, &resting, "hlt"));
    assert!(halts.filter_map(|halt| halt["mean_ns"].as_f64()).any(|mean_ns| mean_ns >= 1.5e6));
    for row in reports.iter().flat_map(|report| rows(report, &resting)) {
        let listed = row["vm_exits"].as_array().unwrap();
        assert!(listed.iter().all(|exit| exit["halt"] == (exit["reason"] == "hlt")), "{listed:?}");
        let others = listed.iter().filter(|exit| exit["halt"] == false).filter_map(|exit| exit["per_s"].as_f64());
        let rate = row["metrics"]["vm_exits_per_s"].as_f64().unwrap_or(0.0);
        assert!((rate - others.sum::<f64>()).abs() < 0.01, "{row}");
    }

    let _storm = vm(&asking, "cpuid");
    export.find("a VM with exits in its ledger", |report| {
        rows(report, &asking).find(|row| row["kind"] == "vm" && row["ledger"]["vm_exits"].is_number()).cloned()
    });
    drop(export);

    // Emulated exits are too slow to spend the budget, so a storm of syscalls does. The timer alone can take 5% here.
    let mut export = Export::start("--budget 20% --interval 500ms");
    let _syscalls = writing.spawn(load("getppid"));
    export.find("exits estimated from windows", |report| {
        exits(report, &asking, "cpuid").find(|exit| exit["estimated"]["per_s"].is_array()).cloned()
    });
}
