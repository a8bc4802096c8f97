//! Whole stacks for each event, from code with no frame pointers.

use boxtop_lab::*;
use tempfile::tempdir;

use crate::support::*;

fn known(mode: &str) -> Running {
    let folder = tempdir().unwrap();
    let running = Running::start(compile("known.c", WITHOUT_FRAME_POINTERS, folder.path()), &[mode]);
    // So each of these tests is of a deleted file too.
    folder.close().unwrap();
    running
}

#[test]
fn cpu_time_goes_to_the_functions_that_took_it() {
    require_root!();
    let profile = known("cpu").profile(300);
    profile.assert_known_shares(300.0);
    assert!(profile.share_where(|stack| stack.starts_with("known;_start;") && stack.contains(";main;outer")) > 0.98);
}

#[test]
fn stacks_cross_signal_frames_and_the_vdso() {
    require_root!();
    let profile = known("signal").profile(30);
    profile.assert_mostly(";handler;outer");
    profile.assert_mostly(";main;");
    let profile = known("clock").profile(50);
    profile.assert_mostly(";main;outer");
    assert!(profile.share("clock_gettime;") > 0.1, "{profile:#?}");
}

#[test]
fn a_process_whose_first_thread_has_ended_keeps_its_names() {
    require_root!();
    let profile = known("thread").profile(30);
    profile.assert_mostly(";outer;");
    assert!(profile.share("[cut short]") < 0.1, "{profile:#?}");
}

#[test]
fn a_stack_deeper_than_the_copy_is_marked() {
    require_root!();
    known("deep").profile(30).assert_mostly("known;[cut short];recurse;recurse");
}

#[test]
fn sleep_goes_to_the_functions_that_slept() {
    require_root!();
    let profile = Folded::of(&known("sleep").cgroup, "--event off-cpu", 2.4e6);
    // A round of both sleeps takes 40 ms, and is seen at least once.
    profile.assert_known_shares(60.0);
    profile.assert_mostly("nanosleep_[k]");
}

#[test]
fn a_thread_that_never_wakes_is_in_an_off_cpu_profile() {
    require_root!();
    let sleeper = Running::start("sh", &["-c", "echo ready; exec sleep 600"]);
    let profile = Folded::of(&sleeper.cgroup, "--event off-cpu", 1.0);
    assert!(profile.total() > 400_000.0, "{profile:#?}");
    profile.assert_mostly("nanosleep");
}

#[test]
fn a_counter_weighs_stacks_by_its_events() {
    require_root!();
    let profile = Folded::of(&known("faults").cgroup, "--event page-faults", 300_000.0);
    profile.assert_known_shares(50.0);
}

#[test]
fn branch_misses_are_sampled_or_refused_with_the_reason() {
    require_root!();
    let running = known("cpu");
    let finished = run(boxtop(&format!("profile {} --event branch-misses --duration 1s", running.cgroup.target())));
    if finished.stderr.contains("no hardware counter") {
        assert_eq!((finished.status.code(), finished.stderr.lines().count()), (Some(2), 1));
        skip!("this machine has no hardware counters; page faults test the same path");
    }
    assert!(finished.success().stdout.contains("heavy"));
}
