use super::*;
use crate::compare::Side;
use crate::findings::Diagnosis;
use crate::profile::Module;
use crate::settings::{Seccomp, SeccompMode};
use crate::usage::Subsystem;
use crate::vm_exit::{ExitReason, Isa};
use crate::{Figure, Kind};

fn busy(cores: f64) -> Scene {
    Scene::new().running(Activity::OwnCode, cores)
}

#[test]
fn confinement_costs_what_the_idle_cpus_would_save() {
    let mut scene = busy(1.0).queued_behind(OWN, 7.0);
    scene.settings.limits.allowed_cpus = Some(1);
    for (idle_cores, expected) in [(3.0, Some(75)), (1.0, Some(50)), (0.0, None)] {
        scene.idle_cores = idle_cores;
        assert_eq!(
            scene.costs(None).first().map(|(id, cost)| (*id, cost.unwrap())),
            expected.map(|it| ("cpu-confined", it))
        );
    }
}

#[test]
fn a_quota_that_a_neighbour_hides_is_foretold() {
    let scene = busy(0.25).queued_behind(NEIGHBOUR, 0.75);
    assert_eq!(scene.clone().under_quota(0.5, 0.0).costs(None), [("cpu-contention", Some(75))]);
    let evidence = scene.clone().under_quota(0.5, 0.0).evidence();
    assert!(evidence.contains("behind hog") && evidence.contains("quota will bite next"), "{evidence}");
    assert!(!scene.under_quota(2.0, 0.0).evidence().contains("quota"));
}

#[test]
fn taking_turns_with_a_client_is_contention_only_with_nowhere_else_to_run() {
    let mut scene = busy(0.5).queued_behind(NEIGHBOUR, 0.31).with(Key::Waits, 100_000);
    scene.idle_cores = 3.0;
    assert_eq!(scene.costs(None), []);
    scene.settings.limits.allowed_cpus = Some(1);
    assert_eq!(scene.costs(None), [("cpu-contention", Some(38))]);
}

#[test]
fn reads_of_evicted_pages_are_memorys_and_syncs_stay_storages() {
    let scene = busy(0.1).asleep(Wait::Storage, "pread64", 0.6).asleep(Wait::Storage, "fsync", 0.3);
    assert_eq!(scene.costs(None), [("storage-wait", Some(90))]);
    let squeezed = scene.with(Key::Refaults, 50_000).with(Key::MemoryLimitHits, 1000);
    assert_eq!(squeezed.costs(None), [("memory-thrash", Some(60)), ("storage-wait", Some(30))]);
}

#[test]
fn only_real_failures_make_a_storm() {
    let failing = |errno| busy(0.5).calling("read", 100_000, 0.5).with(Key::Errors(call("read"), errno), 250_000);
    assert_eq!(failing(9).costs(None), [("failing-syscalls", Some(25))]);
    assert_eq!(failing(11).costs(None), []);
}

#[test]
fn a_storm_that_was_not_traced_is_not_called_checked() {
    let scene = busy(0.2).calling("close", 0, 0.8).with(Key::WindowedCpuNs, ns(1.0));
    assert!(Diagnosis::of(&scene.workload(), None).not_checked.iter().any(|(id, _)| *id == "failing-syscalls"));
}

#[test]
fn looking_a_call_up_in_the_cache_is_not_the_filters_cost() {
    let mut scene = busy(0.2).calling("read", 900_000, 0.65).running(Activity::Seccomp, 0.15);
    scene.settings.seccomp = Some(Seccomp { mode: SeccompMode::Filter, filters: 1, ..Seccomp::default() });
    assert_eq!(scene.costs(None), [("seccomp-filter", Some(15))]);
    scene.settings.seccomp.as_mut().unwrap().cached_native = vec![u64::MAX];
    assert_eq!(scene.costs(None), []);
}

#[test]
fn softirqs_alone_are_no_network_path() {
    let scene = busy(0.2).running(Activity::Softirq, 0.8);
    assert_eq!(scene.costs(None), []);
    let filtered = scene.with(Key::SamplesThrough(Subsystem::Netfilter), samples(0.4));
    assert_eq!(filtered.costs(None), [("network-path", Some(40))]);
}

#[test]
fn gvisors_own_futexes_and_filters_are_interception() {
    let mut scene = busy(0.2).calling("futex", 50_000, 0.6).running(Activity::Seccomp, 0.2);
    scene.identity.sandbox = Some("gvisor-systrap".into());
    assert_eq!(scene.costs(None), [("sandbox-interception", Some(80))]);
}

#[test]
fn halts_are_not_overhead() {
    let exiting = |code| {
        let reason = ExitReason { isa: Isa::Vmx, code };
        let mut scene = Scene::new().running(Activity::Guest, 0.4).running(Activity::VmExit, 0.6);
        scene.identity.kind = Kind::Vm;
        scene
            .with(Key::VmExits(reason), 2_000_000)
            .with(Key::VmExitNs(reason), ns(0.6))
            .with(Key::VmExitsTimed(reason), 2_000_000)
    };
    assert_eq!(exiting(10).costs(None), [("vm-exits", Some(60))]);
    assert_eq!(exiting(12).costs(None), []);
}

#[test]
fn another_build_is_priced_by_the_work_that_it_does() {
    let side = |build, work: Option<f64>| Side {
        modules: vec![(Module::new("/usr/bin/python3", Some(build)), 0.9)],
        work: work.map(Figure::Exact),
        ..busy(1.0).workload().into()
    };
    let costs = |own, baseline| {
        let findings = Diagnosis::of_sides(&own, Some(&baseline)).findings;
        findings.into_iter().map(|it| (it.id, it.cost())).collect::<Vec<_>>()
    };
    assert_eq!(costs(side("aa", None), side("bb", None)), [("different-binary", "not measured".into())]);
    assert_eq!(costs(side("aa", Some(75.0)), side("bb", Some(100.0))), [("different-binary", "~25%".into())]);
    assert_eq!(costs(side("aa", Some(100.0)), side("bb", Some(100.0))), []);
    assert_eq!(costs(side("aa", Some(75.0)), side("aa", Some(100.0))), []);
}
