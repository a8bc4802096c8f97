//! Quotas, neighbours and cpusets.

use boxtop_lab::{Cgroup, ContainerSpec, Runtime, require_program, require_root};

use crate::judge::{machine, planted, require_idle_cpus};
use crate::scenes::{RUBY_LOOP, Scene, command, contained, pinned, with_quota};

#[test]
fn a_quota_on_ruby_under_runc() {
    require_root!();
    require_program!("runc");
    require_program!("ruby");
    let _machine = machine();
    let ruby = contained(ContainerSpec::new(Runtime::Runc, "ruby").confined(), command(RUBY_LOOP));
    ruby.cgroup().set_quota(0.2);
    let evidence = planted(&ruby.cgroup().target(), &["cpu-throttled"]);
    assert!(evidence.contains("0.20 cores") && evidence.contains("ms at a time"), "{evidence}");
}

#[test]
fn a_quota_on_a_parent_with_a_pool_of_threads() {
    require_root!();
    let _machine = machine();
    let parent = with_quota(0.3);
    let pool = Scene::load(parent.child("pool"), "spin --threads 6");
    let evidence = planted(&pool.target(), &["cpu-throttled"]);
    assert!(evidence.contains(&format!("on {} ", parent.path())), "{evidence}");
}

#[test]
fn a_neighbour_that_hides_a_quota() {
    require_root!();
    let _machine = machine();
    let hogs = ["hog", "second-hog"].map(|name| Scene::load(pinned(name, "0"), "spin"));
    let victim = Scene::load(pinned("victim", "0"), "spin");
    victim.cgroup.set_quota(0.6);
    let evidence = planted(&victim.target(), &["cpu-contention"]);
    assert!(evidence.contains(hogs[0].cgroup.path()) && evidence.contains("quota will bite next"), "{evidence}");
}

#[test]
fn a_neighbour_and_a_quota_at_once() {
    require_root!();
    let _machine = machine();
    let _hog = Scene::load(pinned("hog", "0"), "spin");
    let victim = Scene::load(pinned("victim", "0"), "spin");
    victim.cgroup.set_quota(0.3);
    planted(&victim.target(), &["cpu-contention", "cpu-throttled"]);
}

#[test]
fn threads_on_one_cpu_by_cpuset() {
    require_root!();
    let _machine = machine();
    require_idle_cpus!();
    planted(&Scene::load(pinned("pool", "0"), "spin --threads 4").target(), &["cpu-confined"]);
}

#[test]
fn processes_on_one_cpu_by_affinity() {
    require_root!();
    let _machine = machine();
    require_idle_cpus!();
    let script = "for _ in 1 2 3; do taskset -c 0 sh -c 'while :; do :; done' & done; echo ready; wait";
    let shells = Scene::ready(Cgroup::new("shells"), command(["sh", "-c", script]));
    planted(&shells.target(), &["cpu-confined"]);
}
