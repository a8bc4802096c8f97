//! Filters, what they cost and what they deny.

use boxtop_lab::*;

use crate::{assert_near, calls, number, row, total};

#[test]
fn filters_are_described_and_cache_misses_named() {
    require_root!();
    let [free, cached, uncached] = ["free", "cached", "uncached"].map(Cgroup::new);
    let mut running = [(&free, ""), (&cached, "--filter cached"), (&uncached, "--filter uncached=3")]
        .map(|(cgroup, filter)| cgroup.spawn(load(&format!("{filter} getppid --work-us 200 --wait"))));
    for process in &mut running {
        process.ready();
        process.go();
    }
    let report = Export::start("--exact").first;
    let [free, cached, uncached] = [free, cached, uncached].map(|cgroup| row(&report, cgroup.path()).clone());
    assert_eq!(free["seccomp"], json!({"mode": "none", "filters": 0, "instructions": 0, "uncached": []}));
    assert_eq!(free["metrics"]["seccomp_share"], 0.0);
    assert_eq!([&uncached["seccomp"]["mode"], &uncached["seccomp"]["uncached"][0]], ["filter", "getppid"]);
    assert_eq!([&uncached["seccomp"]["filters"], &uncached["seccomp"]["instructions"]], [3, 3000]);
    // Linux 5.10 has no cache.
    let has_cache = !report["host"]["kernel"].as_str().unwrap().starts_with("5.10.");
    assert_eq!(cached["seccomp"]["uncached"].as_array().unwrap().is_empty(), has_cache, "{}", cached["seccomp"]);
}

#[test]
fn denied_calls_are_counted_though_they_never_enter() {
    require_root!();
    let mut export = Export::start("--exact --interval 200ms");
    let [denied, failing] = ["denied", "failing"].map(Cgroup::new);
    denied.spawn(load("--filter errno getppid --count 2003")).finish();
    failing.spawn(load("--filter errno fail --count 500")).finish();
    let reports = export.catch_up();
    let field = |cgroup: &Cgroup, name, pointer| {
        total(&reports, |report| {
            report.syscall(cgroup.path(), name).and_then(|call| call.pointer(pointer)?.as_f64()).unwrap_or(0.0)
        })
    };
    assert_counted(calls(&reports, denied.path(), "getppid"), 2003, &reports);
    for (cgroup, name, pointer, expected) in [
        (&denied, "getppid", "/denied", 2003),
        (&denied, "getppid", "/errors/EPERM", 2003),
        (&failing, "fchdir", "/denied", 0),
        (&failing, "fchdir", "/errors/EBADF", 500),
    ] {
        assert_counted(field(cgroup, name, pointer) as u64, expected, &reports);
    }
}

#[test]
fn the_share_in_filters_is_the_slowdown_that_they_cause() {
    require_root!();
    if is_guest() {
        skip!("emulation distorts shares of time");
    }
    let cost = |filter: &str| {
        let done = run(load(&format!("{filter} getppid --work-us 1 --seconds 0.5"))).json();
        number(&done["cpu_s"]) / number(&done["calls"])
    };
    let slowdown = 1.0 - cost("") / cost("--filter uncached");
    let cgroup = Cgroup::new("filtered");
    let _running = cgroup.spawn(load("--filter uncached getppid --work-us 1"));
    let report = Export::start("--interval 5s").first;
    assert!(slowdown > 0.2, "the filter is too cheap to test with: {slowdown}");
    // scripts/bench-accuracy holds this to ten points, with more samples.
    assert_near(number(&row(&report, cgroup.path())["metrics"]["seccomp_share"]), slowdown, 0.25);
}
