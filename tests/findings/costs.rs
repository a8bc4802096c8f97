//! The reported cost against the true one: the time for each step that taking the cause away saves.

use std::thread::sleep;
use std::time::Duration;

use boxtop_lab::{Runtime, boxtop, run};

use crate::judge::{findings, machine, text};
use crate::scenes::{BusyRedis, Disk, Scene, behind_netfilter, pinned, plain, with_memory, with_quota};

const TOLERANCE: f64 = 0.10;
/// Rounds of the two in turn, because the machine's own speed drifts.
const ROUNDS: usize = 3;

fn steps_per_s(mut scene: Scene) -> f64 {
    let totals = scene.process.stop().json();
    totals["steps"].as_f64().expect("steps") / totals["wall_s"].as_f64().expect("wall_s")
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn reported(id: &str, target: &str) -> f64 {
    let explanation = run(boxtop(&format!("explain {target} --json --duration 3s"))).success().json();
    let first = *findings(&explanation).first().unwrap_or_else(|| panic!("no finding: {explanation}"));
    assert_eq!(text(first, "id"), id);
    first["cost_share"].as_f64().expect("a cost")
}

fn judge(id: &str, reported: f64, truth: f64) {
    println!("COST {id}: reported {:.0}%, true {:.0}%", reported * 100.0, truth * 100.0);
    assert!((reported - truth).abs() <= TOLERANCE, "{id}: reported {reported:.2}, true {truth:.2}");
}

/// `with` gives the slow scene and whatever must live beside it.
fn price<T>(id: &str, with: impl Fn() -> (Scene, T), without: impl Fn() -> Scene) {
    let _machine = machine();
    let timed = |scene| {
        sleep(Duration::from_millis(1500));
        steps_per_s(scene)
    };
    let round = |_| {
        let (scene, beside) = with();
        let slow = timed(scene);
        drop(beside);
        1.0 - slow / timed(without())
    };
    let truth = median((0..ROUNDS).map(round).collect());
    let (scene, _beside) = with();
    judge(id, reported(id, &scene.target()), truth);
}

fn price_causes(id: &str, with: &str, without: &str) {
    price(id, || (Scene::cause(plain(), with), ()), || Scene::cause(plain(), without));
}

#[test]
#[ignore = "it measures speed"]
fn cost_of_a_quota() {
    let pool = |cgroup| Scene::cause(cgroup, "lock own 100 4");
    price("cpu-throttled", || (pool(with_quota(0.6)), ()), || pool(plain()));
}

#[test]
#[ignore = "it measures speed"]
fn cost_of_a_neighbour() {
    let spin = |name| Scene::cause(pinned(name, "0"), "lock own 100");
    price("cpu-contention", || (spin("victim"), spin("hog")), || spin("victim"));
}

#[test]
#[ignore = "it measures speed"]
fn cost_of_a_cpuset() {
    let pool = |cgroup| Scene::cause(cgroup, "lock own 100 4");
    price("cpu-confined", || (pool(pinned("pool", "0")), ()), || pool(plain()));
}

#[test]
#[ignore = "it measures speed"]
fn cost_of_a_filter() {
    let calls = |filter| Scene::load(plain(), &format!("getppid --work-us 1 {filter}"));
    price("seccomp-filter", || (calls("--filter uncached"), ()), || calls(""));
}

#[test]
#[ignore = "it measures speed"]
fn cost_of_failing_calls() {
    price_causes("failing-syscalls", "close-all 65536 10000", "close-all 64 10000");
}

#[test]
#[ignore = "it measures speed"]
fn cost_of_clock_syscalls() {
    price_causes("clock-syscalls", "clock cpu 0.5", "clock vdso 0.5");
}

#[test]
#[ignore = "it measures speed"]
fn cost_of_a_shared_lock() {
    price_causes("lock-contention", "lock shared 0.2 4", "lock own 0.2 4");
}

#[test]
#[ignore = "it measures speed"]
fn cost_of_fsync() {
    let disk = Disk::new();
    let log = disk.path("log");
    price_causes("storage-wait", &format!("fsync {log} 200"), &format!("write {log} 200"));
}

#[test]
#[ignore = "it measures speed"]
fn cost_of_a_slow_reader() {
    price_causes("blocked-output", "log 2000 100", "log 0 100");
}

#[test]
#[ignore = "it measures speed"]
fn cost_of_a_memory_limit() {
    let disk = Disk::new();
    let arguments = format!("read {} 50", disk.file("data", 64));
    price("memory-thrash", || (Scene::cause(with_memory(16), &arguments), ()), || Scene::cause(plain(), &arguments));
}

#[test]
#[ignore = "it measures speed"]
fn cost_of_netfilter() {
    price("network-path", || (behind_netfilter(300), ()), || behind_netfilter(0));
}

#[test]
#[ignore = "it measures speed"]
fn cost_of_gvisor_to_redis() {
    let _machine = machine();
    let explain = |runtime| {
        let redis = BusyRedis::start(runtime);
        let mut explain = boxtop(&format!("explain {} --json --duration 3s", redis.container.cgroup().target()));
        run(explain.args(["--work-command", &redis.counter()])).success().json()
    };
    let (sandboxed, plain) = (explain(Runtime::RunscSystrap), explain(Runtime::Runc));
    let ns_each = |explanation: &boxtop_lab::Value| explanation["work"]["ns_per_unit"]["total"].as_f64().expect("work");
    let reported = findings(&sandboxed)[0]["cost_share"].as_f64().expect("a cost");
    judge("sandbox-interception", reported, 1.0 - ns_each(&plain) / ns_each(&sandboxed));
}
