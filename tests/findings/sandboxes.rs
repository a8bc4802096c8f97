//! gVisor, emulation and other builds.

use boxtop_lab::{ContainerSpec, Runtime, require_program, require_root, workload};

use crate::judge::{explain, findings, ids, machine, planted, text};
use crate::scenes::{BusyRedis, Scene, causes, command, contained, plain, python};

#[test]
fn redis_under_gvisor() {
    require_root!();
    require_program!("redis-server");
    let _machine = machine();
    let redis = BusyRedis::start(Runtime::RunscSystrap);
    assert!(planted(&redis.container.cgroup().target(), &["sandbox-interception"]).contains("gvisor-systrap"));
}

#[test]
fn python_walking_files_under_gvisor_with_ptrace() {
    require_root!();
    require_program!("runsc");
    let _machine = machine();
    let container = contained(ContainerSpec::new(Runtime::RunscPtrace, "python"), python("os.listdir('/etc')"));
    assert!(planted(&container.cgroup().target(), &["sandbox-interception"]).contains("gvisor-ptrace"));
}

#[test]
fn a_program_under_qemu_user() {
    require_root!();
    let qemu = format!("qemu-{}", std::env::consts::ARCH);
    require_program!(&qemu);
    let _machine = machine();
    let program = workload("causes").display().to_string();
    planted(&Scene::ready(plain(), command([&qemu, &program, "drain", "-", "200"])).target(), &["emulation"]);
}

#[test]
fn another_build_is_named_and_the_same_one_is_not() {
    require_root!();
    let _machine = machine();
    let scene = Scene::ready(plain(), causes("lock own 100"));
    let other = Scene::load(plain(), "spin");
    let explanation = explain(&format!("{} --vs {}", scene.target(), other.target()));
    assert_eq!(ids(&explanation), ["different-binary"], "{}", explanation["not_checked"]);
    let evidence = text(findings(&explanation)[0], "evidence");
    assert!(evidence.contains("/causes (build ") && evidence.contains("/load (build "), "{evidence}");

    drop(other);
    let twin = Scene::ready(plain(), causes("lock own 100"));
    let explanation = explain(&format!("{} --vs {}", scene.target(), twin.target()));
    assert!(explanation["checked"].as_array().unwrap().contains(&"different-binary".into()), "{explanation}");
}
