//! Causes that need another kernel, another CPU or a change to the whole host.

use std::process::Command;

use boxtop_lab::{Guest, in_guest, run, workload};

use crate::judge::{healthy, machine, planted};
use crate::scenes::{Scene, causes, plain};

#[test]
fn seccomp_turns_on_the_mitigations_as_in_2020() {
    let _machine = machine();
    in_guest!(Guest::mitigating_seccomp());
    let evidence = planted(&Scene::load(plain(), "spin --filter cached").target(), &["stibp", "ssbd"]);
    assert!(evidence.contains("seccomp") && evidence.contains("not measured"), "{evidence}");
}

#[test]
fn audit_rules_for_every_syscall() {
    let _machine = machine();
    in_guest!(Guest::new("6.12").append("audit=1"));
    run(causes("audit 300")).success();
    assert!(planted(&Scene::load(plain(), "getppid").target(), &["audit"]).contains("getppid"));
}

#[test]
#[ignore = "another form of a cause that is planted on the host"]
fn a_clocksource_without_a_vdso_path() {
    let _machine = machine();
    in_guest!(Guest::new("6.12").append("clocksource=acpi_pm"));
    assert!(planted(&Scene::cause(plain(), "clock vdso 0").target(), &["clock-syscalls"]).contains("acpi_pm"));
}

fn vm(mode: &str) -> Scene {
    let mut program = Command::new(workload("vm"));
    program.args([mode, "--wait"]);
    let mut scene = Scene::ready(plain(), program);
    scene.process.go();
    scene
}

#[test]
fn a_guest_that_loops_on_cpuid() {
    let _machine = machine();
    in_guest!(Guest::with_kvm("6.1"));
    run(Command::new("load-kvm")).success();
    // An emulated timer takes the whole of the usual budget, which leaves none for learning the reason.
    let guest = vm("cpuid");
    assert!(planted(&format!("{} --budget 30%", guest.target()), &["vm-exits"]).contains("cpuid"));
}

#[test]
fn control_a_halted_guest() {
    let _machine = machine();
    in_guest!(Guest::with_kvm("6.1"));
    run(Command::new("load-kvm")).success();
    let halted = vm("halt");
    healthy(&[halted.target()]);
}
