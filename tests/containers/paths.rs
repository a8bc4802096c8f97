//! Real cgroups under the names that runtimes give them.

use std::fs;
use std::process::Command;

use boxtop_lab::*;

use crate::{outside, row, summary, total, unique, watch};

fn long_id(digit: char) -> String {
    format!("{:08x}{}", std::process::id(), digit.to_string().repeat(56))
}

fn burn(cgroup: &Cgroup) -> f64 {
    cgroup.spawn(load("spin --seconds 0.3")).finish().success().json()["cpu_s"].as_f64().unwrap()
}

#[test]
fn children_fold_into_their_container_and_its_monitor_stays_apart() {
    require_root!();
    let (id, slice) = (long_id('a'), Cgroup::new("machine.slice"));
    let container = slice.child(&format!("libpod-{id}.scope"));
    let inside = [container.child("container"), container.child("system.slice/cron.service")];
    let conmon = slice.child(&format!("libpod-conmon-{id}.scope"));
    let _init = inside[0].spawn(load("sleep"));
    let mut export = watch();
    let (own, monitor) = (burn(&inside[0]) + burn(&inside[1]), burn(&conmon));
    let reports = export.catch_up();
    let is_it = |row: &Value| row["id"] == *id;
    for (metric, expected) in [("cpu_cores", own), ("outside_cpu_cores", monitor)] {
        let counted = total(&reports, metric, is_it);
        assert!((counted - expected).abs() < 0.05, "{metric}: {counted} s for {expected} s");
    }
    let rows =
        reports.iter().flat_map(Report::rows).filter(|row| row["cgroup"].as_str().unwrap().starts_with(slice.path()));
    for row in rows {
        assert_eq!(summary(row), format!("container podman {} machine.slice", &id[..12]));
    }
}

#[test]
fn katas_overhead_is_outside_its_vm() {
    require_root!();
    let id = long_id('b');
    let (vm, overhead) = (Cgroup::new(&format!("default/kata_{id}")), Cgroup::new(&format!("kata_overhead/{id}")));
    let _processes = [overhead.spawn(load("sleep")), vm.spawn(load("sleep"))];
    let seen = row(&mut watch(), "the VM", |row| row["id"] == *id && outside(row, "monitor").is_some());
    assert_eq!((&seen["kind"], &seen["cgroup"]), (&json!("vm"), &json!(vm.path())));
}

#[test]
fn a_name_that_comes_late_is_picked_up_under_the_same_key() {
    require_root!();
    let (id, name) = (long_id('c'), unique("late"));
    let cgroup = Cgroup::new(&format!("docker/{id}"));
    let _process = cgroup.spawn(load("sleep"));
    let script = r#"mount -t tmpfs lab /var/lib && exec "$0" export --interval 200ms"#;
    let mut process = Process::spawn(Command::new("unshare").args(["-m", "sh", "-c", script]).arg(boxtop_path()));
    let folder = format!("/proc/{}/root/var/lib/docker/containers/{id}", process.pid());
    let mut export = Export { first: Report::parse(&process.line()), process };
    let unnamed = row(&mut export, "the short id", |row| row["name"] == id[..12]);
    fs::create_dir_all(&folder).unwrap();
    fs::write(format!("{folder}/config.v2.json"), json!({"Name": format!("/{name}")}).to_string()).unwrap();
    assert_eq!(row(&mut export, "the name", |row| row["name"] == *name)["key"], unnamed["key"]);
}

#[test]
fn a_cgroup_made_again_is_another_workload() {
    require_root!();
    let slice = Cgroup::new("system.slice");
    let unit = unique("job") + ".service";
    let mut export = Export::start("");
    let lives = [0.1, 0.4].map(|seconds| {
        let ended = slice.child(&unit).spawn(load(&format!("spin --seconds {seconds}"))).finish();
        ended.success().json()["cpu_s"].as_f64().unwrap()
    });
    let reports = export.catch_up();
    let rows = reports.iter().flat_map(Report::rows).filter(|row| row["name"] == *unit);
    let keys: std::collections::BTreeSet<_> = rows.map(|row| row["key"].as_str().unwrap()).collect();
    let counted: Vec<_> = keys.iter().map(|key| total(&reports, "cpu_cores", |row| row["key"] == *key)).collect();
    assert_eq!(counted.len(), 2);
    assert!(lives.iter().all(|own| counted.iter().any(|seen| (seen - own).abs() < 0.03)), "{counted:?} for {lives:?}");
}
