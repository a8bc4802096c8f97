//! Healthy workloads. Those that need little CPU run side by side.

use boxtop_lab::{Cgroup, ContainerSpec, Redis, Runtime, require_program, require_root, workload};

use crate::judge::{healthy, machine, require_idle_cpus};
use crate::scenes::{BusyRedis, RUBY_LOOP, Scene, causes, command, contained, plain, with_quota};

#[test]
fn control_idle_servers_beside_ruby_under_a_cached_filter_and_a_loose_quota() {
    require_root!();
    require_program!("runc");
    require_program!("ruby");
    require_program!("redis-server");
    let _machine = machine();
    let sleepers = Scene::cause(plain(), "idle - 0 16");
    let redis = Cgroup::new("redis");
    let _server = Redis::start(&redis);
    let sandbox = contained(ContainerSpec::new(Runtime::RunscSystrap, "idle"), causes("idle - 0 2"));
    let ruby = contained(ContainerSpec::new(Runtime::Runc, "ruby").confined(), command(RUBY_LOOP));
    ruby.cgroup().set_quota(1.5);
    healthy(&[ruby.cgroup().target(), sleepers.target(), redis.target(), sandbox.cgroup().target()]);
}

#[test]
fn control_eagain_and_an_occasional_denied_call() {
    require_root!();
    let _machine = machine();
    let mut filtered = boxtop_lab::load("--filter errno exec");
    filtered.arg(workload("causes")).args(["fallback", "100", "20"]);
    let denied = Scene::ready(with_quota(1.5), filtered);
    healthy(&[denied.target()]);
    drop(denied);
    let draining = Scene::cause(plain(), "drain - 0");
    healthy(&[draining.target()]);
}

#[test]
fn control_syscalls_under_a_cached_filter() {
    require_root!();
    let _machine = machine();
    let scene = Scene::load(plain(), "getppid --filter cached");
    healthy(&[scene.target()]);
}

#[test]
fn control_cpu_bound_work_in_gvisor() {
    require_root!();
    let _machine = machine();
    let sandbox = contained(ContainerSpec::new(Runtime::RunscSystrap, "sums"), causes("lock own 100"));
    healthy(&[sandbox.cgroup().target()]);
}

#[test]
fn control_busy_redis_under_runc() {
    require_root!();
    require_program!("runc");
    require_program!("redis-server");
    let _machine = machine();
    require_idle_cpus!();
    let redis = BusyRedis::start(Runtime::Runc);
    healthy(&[redis.container.cgroup().target()]);
}
