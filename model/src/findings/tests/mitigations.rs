use super::*;
use crate::compare::Side;
use crate::compare::table::metric_rows;
use crate::counter::BUILT_IN;
use crate::findings::Diagnosis;
use crate::speculation::{Mode, Modes, StoreBypass};

fn on_host(store_bypass: StoreBypass, stibp: Mode) -> Scene {
    let mut scene = Scene::new().running(Activity::OwnCode, 1.0);
    scene.host.speculation = Modes { store_bypass, stibp, ibpb: Mode::Conditional };
    scene
}

fn plain() -> Scene {
    on_host(StoreBypass::Seccomp, Mode::Conditional)
}

fn confined(scene: Scene) -> Scene {
    scene.with(Key::StoreBypassBitNs, ns(1.0)).with(Key::IndirectBranchBitNs, ns(1.0))
}

fn counted(mut scene: Scene, ipc: f64, branches: u64, misses: u64) -> Scene {
    let instructions = 6 * branches;
    scene.host.counters = BUILT_IN.map(String::from).into();
    let counts = [(instructions as f64 / ipc) as u64, instructions, branches, misses];
    (0..).zip(counts).fold(scene, |scene, (index, count)| scene.with(Key::Count(index), count))
}

/// The readings of an empty Ruby loop on a host and in Docker, from opencontainers/runc issue 2430.
#[test]
fn the_ruby_loop_of_2020_is_put_down_to_stibp() {
    let host = counted(plain(), 3.25, 1_700_742_230, 522_663);
    let docker = counted(confined(plain()), 1.17, 1_701_237_677, 199_260_442);
    assert_eq!(docker.costs(Some(&host)), [("stibp", Some(64)), ("ssbd", None)]);

    let rows = metric_rows(&[Side::from(host.workload()), docker.workload().into()]);
    let shown = |name| {
        let row = rows.iter().find(|row| row.name == name).unwrap();
        [row.unit.show(&row.cells[0].0), row.unit.show(&row.cells[1].0), row.cells[1].1.to_string()]
    };
    assert_eq!(shown("branch_miss_ratio"), ["0.03%", "11.71%", "381×"]);
    assert_eq!(shown("ipc"), ["3.25", "1.17", "0.36×"]);
}

#[test]
fn a_fall_in_ipc_without_branch_misses_is_ssbds() {
    let host = counted(plain(), 3.0, 1_000_000_000, 500_000);
    assert_eq!(counted(confined(plain()), 2.0, 1_000_000_000, 500_000).costs(Some(&host)), [("ssbd", Some(33))]);
    assert_eq!(counted(confined(plain()), 2.98, 1_000_000_000, 500_000).costs(Some(&host)), []);
}

#[test]
fn without_counters_the_cost_is_left_open() {
    let docker = confined(plain());
    assert_eq!(docker.costs(Some(&plain())), [("stibp", None), ("ssbd", None)]);
    assert!(docker.evidence().contains("not measured") && docker.evidence().contains("boxtop ab"));
}

#[test]
fn a_host_that_is_forced_or_off_leaves_the_container_blameless() {
    assert_eq!(confined(on_host(StoreBypass::On, Mode::On)).costs(None), []);
    assert_eq!(confined(on_host(StoreBypass::Off, Mode::Off)).costs(None), []);
}

#[test]
fn a_mitigation_on_both_sides_explains_no_difference() {
    let both = confined(plain()).workload();
    let diagnosis = Diagnosis::of(&both, Some(&both));
    assert_eq!((diagnosis.findings, diagnosis.shared), (vec![], vec!["stibp", "ssbd"]));
}
