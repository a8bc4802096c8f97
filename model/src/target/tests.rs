use std::sync::Arc;

use super::*;
use crate::settings::Account;
use crate::{Identity, Key, Part, PartId, Report, Role, Sample, Settings, Workload};

/// Part `n` used `2^n` ns, so a total tells which parts are in it.
fn report(parts: impl IntoIterator<Item = Part>) -> Report {
    let mut sample = Sample::default();
    for (id, part) in (0..).map(PartId).zip(parts) {
        sample.roster.insert(id, Arc::new(part));
        sample.usage.insert(id, [(Key::CpuNs, 1 << id.0), (Key::ThrottledNs, 5)].into_iter().collect());
    }
    Report::new(sample)
}

fn part(key: &str, name: &str, cgroup: &str, more: impl FnOnce(&mut Identity)) -> Part {
    let mut identity = Identity { key: key.into(), name: name.into(), cgroup: cgroup.into(), ..Identity::default() };
    more(&mut identity);
    let settings = Arc::new(Settings { accounts: [Account::Memory].into(), ..Settings::default() });
    let cgroup = cgroup.into();
    Part { identity: Arc::new(identity), cgroup, threads: 1, memory_bytes: Some(100), settings, ..Part::default() }
}

fn in_pod(container: &str, id: &str) -> Part {
    part(id, &format!("shop/checkout-7d9/{container}"), &format!("/kubepods/pod1/{id}"), |row| {
        (row.id, row.pod_uid) = (Some(id.into()), Some("uid-1".into()));
        row.pod = Some("shop/checkout-7d9".into());
        row.group = row.pod.clone();
    })
}

fn service(unit: &str, slice: &str) -> Part {
    part(&format!("k-{unit}"), unit, &format!("{slice}/{unit}"), |row| {
        (row.unit, row.group) = (Some(unit.into()), Some("system.slice".into()));
    })
}

fn host() -> Report {
    let web =
        part("k-web", "web", "/docker/db12", |row| (row.id, row.group) = (Some("db12".into()), Some("blog".into())));
    let shim = Part { role: Role::Monitor, cgroup: "/system.slice/containerd.service".into(), ..web.clone() };
    report([
        web,
        part("k-db", "db", "/docker/db34", |row| (row.id, row.group) = (Some("db34".into()), Some("blog".into()))),
        in_pod("app", "aa11"),
        in_pod("proxy", "aa22"),
        part("k-unnamed", "cc33", "/kubepods/pod1/cc33", |row| row.pod_uid = Some("uid-1".into())),
        service("containerd.service", "/system.slice"),
        service("postgresql@15.service", "/system.slice/system-postgresql.slice"),
        shim,
    ])
}

fn resolve(report: &Report, text: &str) -> Result<Workload, TargetError> {
    text.parse::<Target>()?.resolve(report)
}

#[test]
fn every_kind_of_name_finds_its_parts() {
    let report = host();
    for (texts, parts) in [
        (&["web", "k-web", "db1", "DB1", "db12", "cgroup:/docker/db12/"][..], 0b1),
        (&["db"], 0b10),
        (&["blog", "group:blog", "cgroup:docker"], 0b11),
        (&["app", "checkout-7d9/app", "shop/checkout-7d9/app"], 0b100),
        (&["shop/checkout-7d9", "checkout-7d9", "uid-1", "group:uid-1"], 0b1_1100),
        (&["containerd", "containerd.service"], 0b10_0000),
        (&["postgresql@15", "system-postgresql.slice"], 0b100_0000),
        (&["system.slice", "cgroup:/system.slice"], 0b1110_0000),
        (&["cgroup:/"], 0b1111_1111),
    ] {
        for text in texts {
            assert_eq!(resolve(&report, text).map(|row| row.cpu_ns()), Ok(parts), "{text}");
        }
    }
}

#[test]
fn a_monitor_stays_with_its_container_and_apart() {
    for text in ["web", "blog", "cgroup:/docker", "cgroup:/docker/db12"] {
        assert_eq!(resolve(&host(), text).unwrap().outside[&Role::Monitor].get(Key::CpuNs), 0b1000_0000, "{text}");
    }
    assert!(resolve(&host(), "cgroup:/").unwrap().outside.is_empty());
}

#[test]
fn a_miss_lists_what_was_near_or_what_matched() {
    let message = |text| resolve(&host(), text).unwrap_err().to_string();
    assert_eq!(message("wbe"), "no workload matches `wbe`; did you mean web?");
    assert!(message("cgroup:/docker/db1").contains("did you mean cgroup:/docker/db12"));
    assert!(message("aa").ends_with("aa22 (shop/checkout-7d9/proxy), aa11 (shop/checkout-7d9/app)"));
    let many = report((0..12).map(|n| part(&format!("k{n}"), "web", &format!("/{n}"), |_| {})));
    assert!(resolve(&many, "web").unwrap_err().to_string().ends_with("k2 (in /2) and 2 more"));
}

#[test]
fn a_reused_name_or_pid_means_its_latest_life() {
    let life = |key, cgroup, threads| Part { threads, ..part(key, "web", cgroup, |_| {}) };
    let found = |parts: [Part; 2], text| resolve(&report(parts), text).ok().map(|row| row.identity.key.clone());
    assert_eq!(found([life("old", "/a", 0), life("new", "/b", 1)], "web").unwrap(), "new");
    assert_eq!(found([life("old", "/a", 0), life("new", "/b", 0)], "web").unwrap(), "new");
    assert_eq!(found([life("old", "/a", 1), life("new", "/a", 1)], "web").unwrap(), "new");
    assert_eq!(found([life("lives", "/a", 1), life("ended", "/b", 0)], "web").unwrap(), "lives");
    assert_eq!(found([life("one", "/a", 1), life("other", "/b", 1)], "web"), None);
    let process = |key| part(key, key, "/", |row| row.pid = Some(7));
    assert_eq!(found([process("old"), process("new")], "pid:7").unwrap(), "new");
}

#[test]
fn groups_add_up_and_count_a_shared_quota_once() {
    let report = host();
    let groups = report.groups();
    let seen: Vec<_> = groups
        .iter()
        .map(|Group { total, members }| (&*total.identity.name, &*total.identity.cgroup, total.cpu_ns(), members.len()))
        .collect();
    assert_eq!(
        seen,
        [
            ("system.slice", "/system.slice", 0b110_0000, 2),
            ("shop/checkout-7d9", "/kubepods/pod1", 0b1_1100, 3),
            ("blog", "/docker", 0b11, 2)
        ]
    );
    assert_eq!((groups[1].total.memory_bytes(), groups[1].total.usage.get(Key::ThrottledNs)), (Some(300), 5));
}
