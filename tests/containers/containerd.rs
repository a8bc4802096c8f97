use boxtop_lab::*;

use crate::engine::Engine;
use crate::{has_outside, row, summary, unique, watch};

#[test]
fn a_pod_is_named_from_its_bundles_and_is_a_target() {
    require_root!();
    require_program!("containerd");
    let containerd = Engine::containerd();
    let (cgroup, pod) = (Cgroup::new("kubepods/pod0a1b2c3d-1111-4222-8333-444455557777"), unique("cart"));
    let mut export = watch();
    for (digit, name) in [("3", "app"), ("4", "proxy")] {
        let id = digit.repeat(64);
        let annotations = [("sandbox-namespace", "shop"), ("sandbox-name", &pod), ("container-name", name)];
        let annotations =
            annotations.map(|(key, value)| format!("--annotation io.kubernetes.cri.{key}={value}")).join(" ");
        let options = format!("--detach --null-io --cgroup {}/{id} {annotations}", cgroup.path());
        containerd.ask(&format!("run {options} --rootfs /run/image {id} /bin/sleep 300"));
        let seen = row(&mut export, name, |row| row["id"] == *id && has_outside(row, "monitor", "containerd-shim"));
        assert_eq!(summary(&seen), format!("container containerd shop/{pod}/{name} shop/{pod}"));
    }
    let report = run(boxtop(&format!("export --count 1 {pod}"))).success().json();
    let total = &report["workloads"][0];
    assert_eq!((&total["cgroup"], &total["metrics"]["threads"]), (&json!(cgroup.path()), &json!(2.0)));
}
