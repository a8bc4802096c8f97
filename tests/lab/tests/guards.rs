//! The lab's own promises: known answers, and nothing left behind.

use std::fs;
use std::path::Path;

use boxtop_lab::*;

#[test]
fn load_reports_what_it_did() {
    for (arguments, calls, errors) in [
        ("getppid --count 50 --threads 3 --work-us 2 --filter uncached", 150, 0),
        ("getppid --count 50 --filter errno --one-thread", 100, 50),
        ("fail --count 7", 7, 7),
        ("pingpong --count 10", 20, 0),
        ("sleep --seconds 0.01 --threads 2", 0, 0),
    ] {
        let result = run(load(arguments)).success().json();
        assert_eq!((&result["calls"], &result["errors"]), (&json!(calls), &json!(errors)), "{arguments}");
    }
}

#[test]
fn a_dropped_cgroup_takes_its_processes_and_folders_along() {
    require_root!();
    let outer = Cgroup::new("outer");
    let inner = outer.child("inner");
    inner.set_quota(0.5).set_memory_limit(64 << 20).set_cpus("0");
    let mut process = inner.spawn(load("spin"));
    wait_until("it to use CPU time", || inner.cpu_seconds() > 0.02);
    assert_eq!(inner.pids(), [process.pid()]);
    let top = inner.file("cgroup.procs").ancestors().nth(3).unwrap().to_owned();
    drop((outer, inner));
    assert!(!process.finish().status.success());
    assert!(!top.exists());
}

#[test]
fn containers_run_under_their_profile_and_leave_nothing() {
    require_root!();
    require_program!("runc");
    require_program!("runsc");
    let profile = json!({
        "defaultAction": "SCMP_ACT_ALLOW",
        "syscalls": [{"names": ["getppid"], "action": "SCMP_ACT_ERRNO"}],
    });
    for runtime in [Runtime::Runc, Runtime::RunscPtrace, Runtime::RunscSystrap] {
        let spec = || ContainerSpec::new(runtime, "box").seccomp(profile.clone());
        assert_eq!(spec().start(load("getppid --count 9")).process.finish().success().json()["errors"], 9);

        let mut container = spec().start(load("sleep --wait"));
        container.process.ready();
        let pid = container.pid();
        assert!(container.cgroup().pids().contains(&pid), "{runtime:?}");
        let (folder, shared) = (container.cgroup().file("cgroup.procs"), container.spec.shared());
        drop(container);
        let command_line = fs::read(Path::new("/proc").join(pid.to_string()).join("cmdline")).unwrap_or_default();
        assert!(command_line.is_empty() && !folder.exists() && !shared.exists(), "{runtime:?}");
    }
}

#[test]
fn redis_answers_on_loopback() {
    require_root!();
    require_program!("redis-server");
    let cgroup = Cgroup::new("redis");
    let redis = Redis::start(&cgroup);
    assert!(run(redis.benchmark("-t get -n 100")).success().stdout.contains("\"GET\""));
}

#[test]
fn a_guest_runs_runc_under_limits_on_pure_v2() {
    in_guest!(Guest::new("6.12").with("runc"));
    let spec = ContainerSpec::new(Runtime::Runc, "box").confined();
    spec.cgroup.set_quota(0.5).set_memory_limit(64 << 20);
    let mut container = spec.start(load("sleep --wait"));
    container.process.ready();
    assert_eq!(container.cgroup().read("cpu.max"), "50000 100000\n");
    assert!(fs::read_to_string(format!("/proc/{}/status", container.pid())).unwrap().contains("Seccomp:\t2"));
}
