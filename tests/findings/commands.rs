//! `explain` and `compare` as a user meets them.

use boxtop_lab::{Cgroup, Value, boxtop, require_root, run};

use crate::judge::{explain, ids, machine, require_idle_cpus, text};
use crate::scenes::{Disk, Scene, plain, with_quota};

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn a_difference_is_explained_on_one_screen() {
    require_root!();
    let _machine = machine();
    require_idle_cpus!();
    let (host, slow) = (Scene::load(plain(), "spin"), Scene::load(with_quota(0.1), "spin"));
    let screen =
        run(boxtop(&format!("explain {} --vs {} --duration 2s", slow.target(), host.target()))).success().stdout;
    for expected in ["throttled", "1. cpu-throttled", "Fix: ", "--cpus", "gives up", "Stalls: ", "Checked: "] {
        assert!(screen.contains(expected), "no {expected} in\n{screen}");
    }
    assert!(screen.lines().count() <= 32, "{screen}");

    let screen = run(boxtop(&format!("compare {} {} --duration 2s", host.target(), slow.target()))).success().stdout;
    for expected in ["cpu_cores", "throttled_share", "CPU quota: none | 0.1 cores per 100ms", "(cpu-throttled)"] {
        assert!(screen.contains(expected), "no {expected} in\n{screen}");
    }
}

#[test]
fn a_cause_on_both_sides_explains_no_difference() {
    require_root!();
    let _machine = machine();
    let twins = [(); 2].map(|()| Scene::load(with_quota(0.05), "spin"));
    let explanation = explain(&format!("{} --vs {}", twins[0].target(), twins[1].target()));
    assert!(!ids(&explanation).contains(&"cpu-throttled"), "{}", explanation["findings"]);
    assert!(explanation["shared_with_baseline"].as_array().unwrap().contains(&"cpu-throttled".into()));
}

#[test]
fn the_same_cores_can_do_different_work() {
    require_root!();
    let _machine = machine();
    let [light, heavy] = [200, 2000].map(|work| Scene::cause(with_quota(0.2), &format!("fallback 1 {work}")));
    let compare = format!("compare {} {} --json --exact --duration 3s --work getppid", light.target(), heavy.target());
    let rows = &run(boxtop(&compare)).success().json()["workloads"];
    assert_eq!(rows[0]["ratios"]["cpu_cores"]["ratio"], 1.0);
    let own_code = &rows[1]["work"]["ratios"]["own_code"];
    assert!((4.0..25.0).contains(&number(&own_code["ratio"])), "{own_code}");
    assert!(number(&own_code["ratio_low"]) < number(&own_code["ratio"]), "{own_code}");
    assert!(text(&rows[1], "why").contains("baseline's rate"), "{}", rows[1]["why"]);
}

#[test]
fn a_command_counts_work_and_a_bad_one_is_named() {
    require_root!();
    let _machine = machine();
    let scene = Scene::load(plain(), "sleep");
    let with = |counter: &str| {
        run(boxtop(&format!("explain {} --json --duration 2s", scene.target())).args(["--work-command", counter]))
    };
    let milliseconds = with("test -n \"$BOXTOP_TARGET\" && echo ms:$(date +%s%3N)").success().json();
    assert!((500.0..2000.0).contains(&number(&milliseconds["work"]["per_s"])), "{}", milliseconds["work"]);
    let failed = with("echo many");
    assert_eq!(failed.status.code(), Some(2));
    assert!(failed.stderr.contains("must print one number, and printed `many`"), "{}", failed.stderr);
}

#[test]
fn a_workload_is_compared_with_its_own_past() {
    require_root!();
    let (_machine, disk) = (machine(), Disk::new());
    let (scene, recording) = (Scene::load(Cgroup::new("web"), "spin"), disk.path("before.boxtop"));
    run(boxtop(&format!("record -o {recording} --duration 2s"))).success();
    scene.cgroup.set_quota(0.1);
    let explanation = explain(&format!("{} --vs-from {recording}", scene.target()));
    assert_eq!(ids(&explanation).first(), Some(&"cpu-throttled"));
    assert_eq!(explanation["baseline"]["limits"]["quota"], Value::Null);
}

#[test]
fn bad_use_is_refused_in_one_line() {
    for (arguments, cause) in [
        ("compare web", "two targets"),
        ("compare a b c --work-command true --work-command true", "once for each of the 3 targets"),
        ("explain web --from none --work-command true", "cannot count the past"),
        ("explain web --vs-since start", "need a recording"),
        ("explain web --work wrte", "no syscall has this name"),
    ] {
        let refused = run(boxtop(arguments));
        assert_eq!((refused.status.code(), &*refused.stdout), (Some(2), ""), "{arguments}");
        assert!(refused.stderr.lines().next().unwrap().contains(cause), "{arguments}: {}", refused.stderr);
    }
}
