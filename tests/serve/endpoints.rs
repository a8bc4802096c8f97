use std::io::{Read, Write};
use std::net::TcpStream;

use boxtop_lab::*;

use crate::daemon::{Daemon, rule, series, throttled};

#[test]
fn counters_match_the_workloads_own_counts_and_retire_after_it() {
    require_root!();
    let daemon = Daemon::start("built_in = true", "--exact --counter page-faults");
    let cgroup = Cgroup::new("counted");
    let mut workload = cgroup.spawn(load("getppid --count 200000 --wait"));
    workload.ready();
    daemon.measure(1.0);
    let key = format!("key={}", Report(daemon.json("/report", &[])).by_cgroup(cgroup.path()).unwrap()["key"]);
    let before = daemon.series(&["boxtop_workload_syscalls_total", &key]).unwrap();
    let counted = workload.go().finish().success().json();
    daemon.measure(1.0);

    let metrics = daemon.metrics();
    let value = |name| series(&metrics, &[name, &key]).unwrap();
    let calls = value("boxtop_workload_syscalls_total") - before;
    assert!((199_999.0..200_100.0).contains(&calls), "{calls} {counted}");
    let cpu = value("boxtop_workload_cpu_seconds_total");
    assert!((cpu - cgroup.cpu_seconds()).abs() < 0.02 + 0.1 * cpu, "{cpu} against {}", cgroup.cpu_seconds());
    assert!(value("boxtop_workload_perf_events_total") > 0.0);

    drop(cgroup);
    wait_until("its series to go", || !daemon.metrics().contains(&key));
}

#[test]
fn the_report_follows_the_schema_and_the_profile_holds_the_workloads_stacks() {
    require_root!();
    let (_spinner, cgroup) = throttled("reported");
    let daemon = Daemon::start("built_in = true", "");
    assert!(daemon.address.starts_with("127.0.0.1:"));
    let schema = run(boxtop("generate schema")).success().json();
    let report = Report(daemon.json("/report", &[]));
    jsonschema::validate(&schema, &report).unwrap();
    assert!(report.by_cgroup(cgroup.path()).is_some());

    wait_until("a sampled stack", || {
        let (status, gzipped) = daemon.get("/profile", &[("workload", &cgroup.target()), ("seconds", "1")]);
        assert_eq!(status, 200);
        let mut profile = Vec::new();
        flate2::read::GzDecoder::new(&*gzipped).read_to_end(&mut profile).unwrap();
        // The spinning function's name, as an entry of the string table.
        profile.windows(6).any(|bytes| bytes == b"\x32\x04work")
    });
    for (path, query, status) in [
        ("/report", ("workload", "no-such-workload"), 404),
        ("/report", ("wrokload", "web"), 400),
        ("/profile", ("seconds", "1000"), 400),
        ("/profile", ("event", "cycles"), 400),
        ("/elsewhere", ("a", "b"), 404),
    ] {
        assert_eq!(daemon.get(path, &[query]).0, status, "{path} {query:?}");
    }
}

#[test]
fn scrapers_that_hang_hold_up_nothing() {
    require_root!();
    let daemon = Daemon::start("built_in = true", "");
    let hang = |request: &str| {
        let mut stream = TcpStream::connect(&daemon.address).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    };
    let mut first = hang("GET /met");
    let _others: Vec<_> = ["", "GET /metrics HTTP/1.1\r\n\r\n", "GET /"].repeat(20).into_iter().map(hang).collect();
    daemon.measure(1.0);
    first.set_read_timeout(Some(PATIENCE)).unwrap();
    let closed =
        first.read(&mut [0]).map_or_else(|error| error.kind() == std::io::ErrorKind::ConnectionReset, |n| n == 0);
    assert!(closed, "the oldest connection gives way");
}

#[test]
fn sighup_takes_good_rules_and_keeps_the_old_for_bad() {
    require_root!();
    let (_spinner, cgroup) = throttled("reloaded");
    let named = |name| rule(&cgroup, &format!("name = '{name}'; metric = 'threads'; above = 0"));
    let mut daemon = Daemon::start(&named("old"), "");
    assert_eq!(daemon.event()["rule"], "old");

    daemon.reload("[[rule]]\nmetrc = 'threads'", "keeping the old rules");
    daemon.measure(1.5);
    assert_eq!(daemon.series(&["boxtop_rules_reload_successful"]), Some(0.0));
    assert_eq!(daemon.json("/alerts", &[])["alerts"][0]["rule"], "old");

    daemon.reload(&(named("new") + &rule(&cgroup, "metric = 'vm_exits_per_s'; above = 1")), "cannot evaluate rule");
    let events = [daemon.event(), daemon.event()].map(|event| format!("{} {}", event["rule"], event["status"]));
    assert_eq!(events, [r#""old" "resolved""#, r#""new" "firing""#]);
    assert_eq!(daemon.series(&["boxtop_rules_reload_successful"]), Some(1.0));
    assert_eq!(daemon.series(&["boxtop_rule_failing", "vm_exits_per_s"]), Some(1.0));
}

#[test]
fn a_baseline_that_a_reload_names_has_a_row_though_it_is_empty() {
    require_root!();
    let [watched, empty] = ["watched", "empty"].map(Cgroup::new);
    let mut daemon = Daemon::start(&rule(&watched, "metric = 'threads'; above = 9"), "");
    let has_row = |daemon: &Daemon| Report(daemon.json("/report", &[])).by_cgroup(empty.path()).is_some();
    assert!(!has_row(&daemon));
    daemon.reload(
        &rule(&watched, &format!("metric = 'threads'; above = 9; baseline = '{}'", empty.target())),
        "reloaded",
    );
    wait_until("its row", || has_row(&daemon));
}
