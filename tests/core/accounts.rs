//! CPU time, its ledger, waiting and memory, against the kernel's own accounts.

use std::process::Command;

use boxtop_lab::*;

use crate::{assert_near, number, row, total};

#[test]
fn short_lived_cgroups_keep_their_cpu_time_in_every_kind_of_tree() {
    require_root!();
    let mut export = Export::start("--interval 200ms");
    let mut expected = Vec::new();
    for trees in [Trees::V2Only, Trees::V1Only].into_iter().filter(|trees| trees.exist()) {
        let cgroup = Cgroup::in_trees("brief", trees);
        cgroup.spawn(load("spin --seconds 0.15 --threads 2")).finish().success();
        expected.push((cgroup.path().to_owned(), cgroup.cpu_seconds()));
    }
    let reports = export.catch_up();
    assert!(!expected.is_empty());
    for (path, seconds) in expected {
        assert!(seconds > 0.01);
        assert_near(total(&reports, |report| report.amount(&path, "cpu_cores")), seconds, 0.02 * seconds + 0.012);
    }
}

#[test]
fn switches_faults_and_an_added_counter_match_the_workloads_own() {
    require_root!();
    let [touching, talking] = ["touching", "talking"].map(Cgroup::new);
    let mut running = [
        touching.spawn(load("touch --pages 500 --fresh --count 20 --wait")),
        talking.spawn(load("pingpong --count 2000 --wait")),
    ];
    running.iter_mut().for_each(|process| _ = process.ready());
    let mut export = Export::start("--exact --interval 200ms --counter page-faults --counter context-switches");
    for mut process in running {
        process.go();
        process.finish().success();
    }
    let reports = export.catch_up();
    let amount = |cgroup: &Cgroup, metric| total(&reports, |report| report.amount(cgroup.path(), metric));
    for metric in ["page_faults_per_s", "counter_page_faults_per_s"] {
        assert_near(amount(&touching, metric), 10_000.0, 100.0);
        assert!(amount(&talking, metric) < 200.0);
    }
    let switches = amount(&talking, "context_switches_per_s");
    assert!(switches >= 2000.0, "{switches}");
    assert_near(amount(&talking, "counter_context_switches_per_s"), switches, 0.02 * switches);
}

#[test]
fn the_ledger_tells_own_code_from_syscalls_and_page_faults() {
    require_root!();
    if is_guest() {
        skip!("emulation distorts shares of time");
    }
    for (arguments, line) in
        [("spin", "own_code"), ("getppid", "syscalls"), ("touch --pages 2000 --fresh", "page_faults")]
    {
        let cgroup = Cgroup::new(line);
        let _running = cgroup.spawn(load(arguments));
        let report = Export::start("--interval 2s").first;
        let row = row(&report, cgroup.path());
        let (cpu, ledger) = (number(&row["metrics"]["cpu_cores"]), row["ledger"].as_object().unwrap());
        assert!(number(&ledger[line]) > 0.4 * cpu, "{arguments}: {ledger:?}");
        // Its one thread never sleeps.
        assert_near(ledger.values().map(number).sum(), 1.0, 0.05);
    }
}

#[test]
fn a_parents_quota_is_throttling_and_a_neighbour_is_waiting() {
    require_root!();
    let parent = Cgroup::new("limited");
    parent.set_quota(0.2);
    let limited = parent.child("leaf");
    let [first, second] = ["first", "second"].map(Cgroup::new);
    let _running =
        [(&limited, "1"), (&first, "0"), (&second, "0")].map(|(cgroup, cpu)| cgroup.set_cpus(cpu).spawn(load("spin")));
    let report = Export::start("--interval 2s").first;

    let limited = row(&report, limited.path());
    assert_eq!(limited["limits"]["quota"]["cgroup"], parent.path());
    assert_near(number(&limited["metrics"]["cpu_cores"]), 0.2, 0.05);
    assert_near(number(&limited["metrics"]["throttled_share"]), 0.75, 0.2);
    for crowded in [&first, &second].map(|cgroup| &row(&report, cgroup.path())["metrics"]) {
        assert_eq!(crowded["throttled_share"], 0.0);
        assert!(number(&crowded["runqueue_wait_cores"]) > 0.4, "{crowded}");
        assert!(crowded["cpu_pressure_share"].as_f64().is_none_or(|share| share > 0.3), "{crowded}");
    }
}

#[test]
fn memory_is_the_cgroups_charge() {
    require_root!();
    let cgroup = Cgroup::new("holder");
    let _running = cgroup.spawn(load("touch --pages 5000"));
    let held = 5000.0 * 4096.0;
    let charged = |report: &Report| {
        report.by_cgroup(cgroup.path())?["metrics"]["memory_bytes"].as_f64().filter(|bytes| *bytes >= held)
    };
    assert_near(Export::start("--interval 200ms").find("the pages", charged), held, 0.2 * held);
}

#[test]
fn a_busy_host_process_gets_a_row() {
    require_root!();
    let own = std::fs::read_to_string("/proc/self/cgroup").unwrap();
    if !own
        .lines()
        .filter(|line| line.starts_with("0:") || line.contains("cpu"))
        .all(|line| line.ends_with(":/") || line.contains("/session-"))
    {
        skip!("the tests run in a cgroup that has a row of its own");
    }
    let spinner = Process::spawn(load("spin"));
    let sleeper = Process::spawn(Command::new("sleep").arg("100"));
    let report = Export::start("").first;
    let row = report.by_pid(spinner.pid()).expect("a row for the spinner");
    assert_eq!([&row["name"], &row["kind"]], ["load", "process"]);
    assert!(number(&row["metrics"]["cpu_cores"]) > 0.3);
    assert_eq!(report.by_pid(sleeper.pid()), None);
}
