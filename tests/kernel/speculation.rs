//! boxtop's speculation state against the kernel's own.

use std::collections::BTreeMap;
use std::fs;

use boxtop_lab::*;

use crate::{expected, vulnerability};

/// A thread as `/proc` and the host's line describe it, in the form of an export's `threads`.
fn kernels_view(pid: u32, tid: u64) -> Value {
    let status = fs::read_to_string(format!("/proc/{pid}/task/{tid}/status")).unwrap();
    let field = |key| status.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default().trim();
    let (store_bypass, branches) = (field("Speculation_Store_Bypass:"), field("SpeculationIndirectBranch:"));
    let host = vulnerability("spectre_v2");
    let in_effect = |name| {
        let says = |mode| host.contains(&format!("{name}: {mode}"));
        says("forced") || says("always-on") || (says("conditional") && branches.ends_with("disabled"))
    };
    json!({
        "seccomp": if field("Seccomp:") == "2" { "filter" } else { "none" },
        "ssbd": store_bypass.ends_with("mitigated"),
        "ssbd_forced": store_bypass.contains("force"),
        "stibp": in_effect("STIBP"),
        "ibpb": in_effect("IBPB"),
        "indirect_branch_forced": branches.contains("force"),
    })
}

/// What a row says of a process's threads and CPU time that the kernel does not.
fn disagreement(pid: u32, row: &Value) -> Option<String> {
    let mut listed = BTreeMap::new();
    for group in row["threads"].as_array().unwrap() {
        listed.extend(group["tids"].as_array().unwrap().iter().map(|tid| (tid.as_u64().unwrap(), group)));
    }
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let tids = threads.map(|entry| entry.unwrap().file_name().to_str().unwrap().parse().unwrap());
    let views: BTreeMap<u64, Value> = tids.map(|tid| (tid, kernels_view(pid, tid))).collect();
    let thread_agrees =
        |(tid, view): (&u64, &Value)| view.as_object().unwrap().iter().all(|(key, value)| listed[tid][key] == *value);
    let shares = ["ssbd", "stibp", "ibpb"].map(|name| (name, row["metrics"][format!("{name}_share")].as_f64()));
    let share_agrees =
        |&(name, share): &(&str, Option<f64>)| match views.values().filter(|view| view[name] == true).count() {
            0 => share == Some(0.0),
            count if count == views.len() => share == Some(1.0),
            _ => share.is_some(),
        };
    let agrees = listed.keys().eq(views.keys()) && views.iter().all(thread_agrees) && shares.iter().all(share_agrees);
    (!agrees).then(|| format!("boxtop: {} {shares:?}; the kernel: {}", row["threads"], json!(views)))
}

/// For each cgroup, a row in which its process ran and which agrees with the kernel.
/// Where scans are slow, as in a guest, the first rows may still show a process as it was before it set itself up.
fn agreeing_rows(export: &mut Export, processes: &[(&Cgroup, u32)]) -> Vec<Value> {
    export.catch_up();
    let mut rows = vec![None; processes.len()];
    export.find("the kernel's view of every thread", |report| {
        for (found, (cgroup, pid)) in rows.iter_mut().zip(processes) {
            if found.is_none() && report.amount(cgroup.path(), "cpu_cores") > 0.0 {
                let row = report.by_cgroup(cgroup.path())?;
                match disagreement(*pid, row) {
                    Some(difference) => println!("{}: {difference}", cgroup.path()),
                    None => *found = Some(row.clone()),
                }
            }
        }
        rows.iter().cloned().collect()
    })
}

fn modes_are_known(report: &Report) -> bool {
    report["host"]["speculation"].as_object().unwrap().values().all(|mode| mode != "unknown")
}

#[test]
fn every_thread_agrees_with_proc() {
    require_root!();
    let exec = format!("exec {}", workload("load").display());
    let cases = [
        String::new(),
        "--filter cached".into(),
        "--spec-allow --filter cached".into(),
        "--prctl ssbd".into(),
        "--prctl ib".into(),
        "--prctl ssbd-force --prctl ib-force --threads 2".into(),
        "--one-thread --filter cached --threads 3".into(),
        "--one-thread --prctl ssbd".into(),
        format!("--filter cached {exec}"),
        format!("--prctl ssbd --prctl ib {exec}"),
        format!("--prctl ssbd-noexec {exec}"),
    ];
    let start = |case: &String| {
        let cgroup = Cgroup::new("case");
        let mut process = cgroup.spawn(load(&format!("{case} burst --burst 100 --wait")));
        process.ready().go();
        (process, cgroup)
    };
    // Threads that boxtop finds when it starts take another path than those that it sees being made.
    let mut running: Vec<_> = cases.iter().map(start).collect();
    let mut export = Export::start("--interval 300ms");
    running.extend(cases.iter().map(start));

    if let Some(modes) = expected("MODES") {
        let found = ["store_bypass", "stibp", "ibpb"].map(|key| export.first["host"]["speculation"][key].as_str());
        assert_eq!(found.map(Option::unwrap).join(","), modes);
    } else if !modes_are_known(&export.first) {
        skip!("this kernel does not state its modes");
    }
    let processes: Vec<_> = running.iter().map(|(process, cgroup)| (cgroup, process.pid())).collect();
    assert_eq!(agreeing_rows(&mut export, &processes).len(), 2 * cases.len());
}

/// In 2020 an empty loop ran at half speed in a container, because its seccomp profile had turned on STIBP and SSBD.
#[test]
fn a_container_is_blamed_only_for_what_its_profile_turned_on() {
    require_root!();
    require_program!("runc");
    let Some(turned_on) = expected("BY_SECCOMP") else { skip!("it needs the known modes of a guest") };
    let start = |spec: ContainerSpec| {
        let mut container = spec.start(load("spin --wait"));
        container.process.ready();
        container
    };
    let mut confined = start(ContainerSpec::new(Runtime::Runc, "confined").confined());
    let mut unconfined = start(ContainerSpec::new(Runtime::Runc, "unconfined"));
    let pids = [confined.pid(), unconfined.pid()];
    let mut export = Export::start("--interval 300ms");
    confined.process.go();
    unconfined.process.go();

    let rows = agreeing_rows(&mut export, &[(confined.cgroup(), pids[0]), (unconfined.cgroup(), pids[1])]);
    for name in ["ssbd", "stibp"] {
        let is_blamed = |row: &Value| row["findings"].as_array().unwrap().iter().any(|finding| finding["id"] == name);
        let [with, without] = [0, 1].map(|index| rows[index]["metrics"][format!("{name}_share")].as_f64().unwrap());
        assert_eq!(with - without > 0.99, turned_on.contains(name), "{name}: {with} against {without}");
        assert_eq!(is_blamed(&rows[0]), turned_on.contains(name), "{name}: {}", rows[0]);
        assert!(!is_blamed(&rows[1]), "{name}: {}", rows[1]);
    }
}
