use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::findings::{Diagnosis, RULES};
use crate::ledger::Line;

fn filtered(share: f64, cores: f64) -> Scene {
    Scene::new().running(Activity::OwnCode, cores * (1.0 - share)).running(Activity::Seccomp, cores * share)
}

#[test]
fn throttling_is_not_counted_again_as_contention() {
    let scene = filtered(0.0, 0.3).under_quota(0.3, 0.7);
    assert_eq!(scene.costs(None), [("cpu-throttled", Some(70))]);
    let both = filtered(0.0, 0.3).under_quota(0.3, 0.4).queued_behind(NEIGHBOUR, 0.3);
    assert_eq!(both.costs(None), [("cpu-throttled", Some(40)), ("cpu-contention", Some(30))]);
}

#[test]
fn a_tight_quota_does_not_hide_a_costly_filter() {
    assert_eq!(
        filtered(0.6, 0.1).under_quota(0.1, 0.9).costs(None),
        [("cpu-throttled", Some(90)), ("seccomp-filter", Some(6))]
    );
}

#[test]
fn cpu_time_that_is_saved_is_not_queued_for() {
    assert_eq!(filtered(0.75, 4.0).queued_behind(OWN, 4.0).costs(None), [("seccomp-filter", Some(75))]);
}

#[test]
fn only_what_exceeds_the_baseline_explains_a_difference() {
    assert_eq!(filtered(0.8, 1.0).costs(Some(&filtered(0.6, 1.0))), [("seccomp-filter", Some(50))]);
    assert_eq!(filtered(0.63, 1.0).costs(Some(&filtered(0.6, 1.0))), []);
}

#[test]
fn idleness_and_stray_samples_are_no_cause() {
    assert_eq!(filtered(0.0, 0.01).asleep(Wait::Idle, "futex", 40.0).costs(None), []);
    assert_eq!(filtered(0.0, 0.001).queued_behind(NEIGHBOUR, 0.01).costs(None), []);
    assert_eq!(Scene::new().with(Key::CpuNs, ns(0.03)).with(Key::Samples(Activity::Seccomp), 2).costs(None), []);
}

#[test]
fn the_fix_is_in_the_words_of_its_runtime() {
    let mut scene = filtered(0.0, 0.3).under_quota(0.3, 0.7);
    scene.identity.runtime = Some("podman".into());
    let fix = scene.workload().findings(None).remove(0).fix;
    assert!(
        fix.contains("Podman: a higher --cpus") && !fix.contains("Kubernetes") && fix.contains("gives up"),
        "{fix}"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_ledger_adds_up_and_no_time_is_counted_twice(cores in prop::array::uniform10(prop_oneof![Just(0.0), 0.0..2.0])) {
        let mut scene = Scene::new()
            .running(Activity::OwnCode, cores[0])
            .running(Activity::Seccomp, cores[1])
            .calling("futex", 90_000, cores[2])
            .calling("clock_gettime", 90_000, cores[3])
            .with(Key::Errors(call("clock_gettime"), 22), 450_000)
            .queued_behind(OWN, cores[4])
            .queued_behind(NEIGHBOUR, cores[5])
            .under_quota(3.0, cores[6])
            .asleep(Wait::Storage, "read", cores[7])
            .asleep(Wait::Memory, "", cores[8])
            .asleep(Wait::Output, "write", cores[9]);
        (scene.settings.limits.allowed_cpus, scene.idle_cores) = (Some(1), 3.0);
        let workload = scene.workload();
        let ledger: f64 = workload.ledger().iter().filter_map(|(_, cores)| cores.value()).sum();
        prop_assert!((ledger - cores.iter().sum::<f64>()).abs() < 1e-6);
        prop_assert!((workload.ledger_line(Line::Throttled).value().unwrap() - cores[6]).abs() < 1e-6);

        let Diagnosis { findings, checked, not_checked, .. } = Diagnosis::of(&workload, None);
        prop_assert!(findings.iter().filter_map(|finding| finding.cost_share).sum::<f64>() <= 1.0 + 1e-9);
        prop_assert!(findings.is_sorted_by(|a, b| a.cost_share >= b.cost_share));
        prop_assert_eq!(findings.len() + checked.len() + not_checked.len(), RULES.len());
    }
}
