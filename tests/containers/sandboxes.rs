use std::process::Command;

use boxtop_lab::*;

use crate::{outside, row, summary, unique, watch};

#[test]
fn a_bare_runc_container_goes_by_its_id() {
    require_root!();
    require_program!("runc");
    let container = ContainerSpec::new(Runtime::Runc, "job").start(load("sleep"));
    let seen = row(&mut watch(), "the container", |row| row["name"] == *container.spec.id);
    assert_eq!(summary(&seen), format!("container runc {} -", container.spec.id));
    assert_eq!((&seen["cgroup"], &seen["sandbox"]), (&json!(container.cgroup().path()), &Value::Null));
    assert!(outside(&seen, "monitor").is_some());
}

#[test]
fn a_container_with_no_cgroup_to_itself_has_a_row() {
    require_root!();
    require_program!("runc");
    let spec = ContainerSpec::new(Runtime::Runc, "session-2.scope");
    let _shell = spec.cgroup.spawn(load("sleep"));
    let mut export = watch();
    let mut container = spec.start(load("sleep"));
    let pid = container.pid();
    let seen = row(&mut export, "the container", |row| row["name"] == *container.spec.id);
    assert_eq!((&seen["kind"], &seen["pid"]), (&json!("container"), &json!(pid)));
}

/// The sandbox's row over three seconds.
fn gvisor(runtime: Runtime, workload: &str) -> Value {
    let mut container = ContainerSpec::new(runtime, "sandbox").start(load(&format!("{workload} --wait")));
    container.process.ready().go();
    let report = run(boxtop(&format!("export --count 1 --interval 3s {}", container.spec.id))).success().json();
    report["workloads"][0].clone()
}

#[test]
fn gvisors_time_is_split_by_what_was_running() {
    require_root!();
    require_program!("runsc");
    for (runtime, sandbox) in [(Runtime::RunscPtrace, "gvisor-ptrace"), (Runtime::RunscSystrap, "gvisor-systrap")] {
        let share = |row: &Value, part: &str| row["sandbox_split"]["cpu_shares"][part].as_f64().unwrap();
        let computing = gvisor(runtime, "touch --pages 16384 --work-us 100000");
        assert_eq!((&computing["kind"], &computing["sandbox"]), (&json!("sandbox"), &json!(sandbox)));
        assert!(share(&computing, "application") > 0.7, "{computing}");
        let own = computing["sandbox_split"]["own_memory_bytes"].as_f64().unwrap();
        let charged = computing["metrics"]["memory_bytes"].as_f64().unwrap();
        assert!(own > 2e6 && charged > own + 60e6, "{own} of {charged} bytes, with 64 MiB in the application");

        // The stubs use about half of this time, and almost none of that is the application's.
        let calling = gvisor(runtime, "getppid");
        assert!(share(&calling, "application") < 0.2, "{calling}");
        assert!(share(&calling, "interception") > 0.1 && share(&calling, "sentry") > 0.0, "{calling}");
        assert_eq!(calling["metrics"]["seccomp_denied_per_s"].as_f64().unwrap_or(0.0), 0.0);
        assert!(calling["sandbox_split"]["note"].as_str().unwrap().contains("not its application's"));
    }
}

#[test]
fn bubblewrap_has_a_row_without_a_cgroup_of_its_own() {
    require_root!();
    require_program!("bwrap");
    let session = Cgroup::new("session-1.scope");
    let _shell = session.spawn(load("sleep"));
    let mut export = watch();
    let mut bwrap = Command::new("bwrap");
    bwrap.args(["--ro-bind", "/", "/", "--unshare-all"]).arg(workload("load")).arg("spin");
    let sandbox = session.spawn(bwrap);
    let seen = row(&mut export, "the sandbox", |row| {
        row["pid"] == sandbox.pid() && row["processes"][0]["name"] == "load" && row["namespaces"][0].is_string()
    });
    assert_eq!((summary(&seen), &seen["sandbox"]), ("sandbox bubblewrap bwrap/load -".into(), &json!("bubblewrap")));
    assert!(seen["namespaces"].as_array().unwrap().contains(&json!("pid")), "{seen}");
    let report = export.catch_up().pop().unwrap();
    let rest = report.rows().iter().find(|row| row["cgroup"] == session.path() && row["pid"].is_null());
    assert_eq!(rest.unwrap()["metrics"]["cpu_cores"], 0.0);
}

#[test]
fn an_emulated_container_is_marked() {
    require_root!();
    let emulator = format!("qemu-{}", std::env::consts::ARCH);
    require_program!(&emulator);
    let cgroup = Cgroup::new("lxc.payload.foreign");
    let _process = cgroup.spawn(Command::new(emulator).arg(workload("load")).arg("spin"));
    let seen = row(&mut watch(), "the emulator", |row| row["cgroup"] == cgroup.path() && row["sandbox"] == "qemu-user");
    assert_eq!(summary(&seen), "container lxc foreign -");
}

#[test]
fn a_vm_is_named_and_split_into_vcpus_and_vmm() {
    require_root!();
    require_program!("qemu-system-x86_64");
    // Firmware that only jumps to itself.
    let mut firmware = vec![0; 1 << 16];
    firmware[0xfff0..0xfff2].copy_from_slice(&[0xeb, 0xfe]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, firmware).unwrap();
    let (cgroup, name) = (Cgroup::new("vms/one"), unique("guest"));
    let options = format!("-name guest={name},debug-threads=on -accel tcg,thread=multi -nodefaults -display none");
    let mut qemu = Command::new("qemu-system-x86_64");
    let _vm =
        cgroup.spawn(qemu.args(options.split(' ')).args(["-m", "256", "-mem-prealloc", "-bios"]).arg(file.path()));
    let seen = row(&mut Export::start(""), "the guest running", |row| {
        row["name"] == *name && row["sandbox_split"]["cpu_shares"]["vcpus"].as_f64() > Some(0.8)
    });
    assert_eq!((summary(&seen), &seen["sandbox"]), (format!("vm qemu {name} -"), &json!("qemu")));
    let own = seen["sandbox_split"]["own_memory_bytes"].as_f64().unwrap();
    assert!((1e6..100e6).contains(&own) && seen["metrics"]["memory_bytes"].as_f64() > Some(256e6), "{seen}");
}
