//! Causes that lie in what a workload asks of the kernel.

use boxtop_lab::{ContainerSpec, Runtime, json, require_program, require_root, workload};

use crate::judge::{machine, planted, require_idle_cpus};
use crate::scenes::{Scene, behind_netfilter, command, contained, plain, python, with_quota};

#[test]
fn a_filter_that_misses_the_cache_and_a_quota_at_once() {
    require_root!();
    let _machine = machine();
    let scene = Scene::load(with_quota(0.5), "getppid --filter uncached");
    let evidence = planted(&scene.target(), &["seccomp-filter", "cpu-throttled"]);
    assert!(evidence.contains("4 filters") && evidence.contains("getppid"), "{evidence}");
}

#[test]
fn a_profile_that_tests_arguments_on_python_under_runc() {
    require_root!();
    require_program!("runc");
    let _machine = machine();
    let rule = |value| {
        let arguments = [json!({"index": 1, "value": 1_000_000 + value, "op": "SCMP_CMP_EQ"})];
        json!({"names": ["lseek"], "action": "SCMP_ACT_ERRNO", "args": arguments})
    };
    let profile = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": Vec::from_iter((0..1500).map(rule))});
    let seek = python("f = globals().get('f') or os.open('/etc/passwd', 0); os.lseek(f, 0, 0)");
    let container = contained(ContainerSpec::new(Runtime::Runc, "python").seccomp(profile), seek);
    assert!(planted(&container.cgroup().target(), &["seccomp-filter"]).contains("lseek"));
}

#[test]
fn children_that_close_every_descriptor() {
    require_root!();
    let _machine = machine();
    let evidence = planted(&Scene::cause(plain(), "close-all 200000 0").target(), &["failing-syscalls"]);
    assert!(evidence.contains("close with EBADF") && evidence.contains("open-files limit"), "{evidence}");
}

#[test]
fn a_shell_that_starts_such_a_child_now_and_then() {
    require_root!();
    let _machine = machine();
    require_idle_cpus!();
    let script = "echo ready; while :; do timeout 0.08 \"$0\" close-all 100000 0 >/dev/null; sleep 0.4; done";
    let shell = command(["sh", "-c", script, &workload("causes").display().to_string()]);
    planted(&Scene::ready(plain(), shell).target(), &["failing-syscalls"]);
}

#[test]
fn a_search_for_files_that_are_not_there() {
    require_root!();
    let _machine = machine();
    assert!(planted(&Scene::cause(plain(), "search 100 50").target(), &["failing-syscalls"]).contains("ENOENT"));
}

#[test]
fn a_storm_of_denied_calls() {
    require_root!();
    let _machine = machine();
    let evidence = planted(&Scene::load(plain(), "getppid --filter errno").target(), &["failing-syscalls"]);
    assert!(evidence.contains("EPERM from its seccomp filter"), "{evidence}");
}

#[test]
fn python_reading_its_cpu_clock() {
    require_root!();
    let _machine = machine();
    let evidence = planted(&Scene::ready(plain(), python("time.process_time()")).target(), &["clock-syscalls"]);
    assert!(evidence.contains("clock_gettime") && evidence.contains("clocksource"), "{evidence}");
}

#[test]
fn threads_that_share_one_mutex() {
    require_root!();
    let _machine = machine();
    require_idle_cpus!();
    assert!(planted(&Scene::cause(plain(), "lock shared 0.2 4").target(), &["lock-contention"]).contains("futex"));
}

#[test]
fn a_long_netfilter_chain() {
    require_root!();
    require_program!("ip");
    require_program!("iptables-restore");
    let _machine = machine();
    assert!(planted(&behind_netfilter(300).target(), &["network-path"]).contains("Netfilter"));
}
