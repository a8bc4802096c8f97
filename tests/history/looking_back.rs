//! Questions to the kept recording of an invented night, which `src/recording/tests/incident.rs` describes.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use boxtop_lab::{Report, Value, boxtop_path, repository, require_root, run};
use tempfile::TempDir;

use crate::{assert_fails, boxtop_in, reports};

fn night() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::copy(repository().join("tests/history/kept/0.1.0/incident.db"), folder.path().join("night.db")).unwrap();
    folder
}

fn export(folder: &TempDir, arguments: &str) -> Vec<Report> {
    reports(&run(boxtop_in(folder, &format!("export {arguments}"))).success())
}

fn times(reports: &[Report]) -> Vec<&str> {
    reports.iter().map(|report| &report["time"].as_str().unwrap()[11..19]).collect()
}

fn findings(explanation: &Value) -> Vec<&str> {
    explanation["findings"].as_array().unwrap().iter().map(|finding| finding["id"].as_str().unwrap()).collect()
}

#[test]
fn export_gives_the_samples_of_a_span() {
    let folder = night();
    assert_eq!(export(&folder, "--from night.db").len(), 240);
    assert_eq!(
        times(&export(&folder, "--from night.db --since 3am --until 03:00:02")),
        ["03:00:00", "03:00:01", "03:00:02"]
    );
    assert_eq!(times(&export(&folder, "--from night.db --since end-1s")), ["03:01:59", "03:02:00"]);

    let minutes = export(&folder, "--from night.db --interval 1m");
    let cores: Vec<_> = minutes.iter().map(|report| &report.by_name("web").unwrap()["metrics"]["cpu_cores"]).collect();
    assert_eq!(cores, [0.2, 0.2, 0.5, 0.2]);

    let mut in_tokyo = boxtop_in(&folder, "export --from night.db --since 12:00 --count 1");
    assert_eq!(times(&reports(&run(in_tokyo.env("TZ", "JST-9")).success())), ["03:00:00"]);
}

#[test]
fn export_finds_a_workload_that_came_later() {
    let folder = night();
    let found = export(&folder, "batch --from night.db");
    assert_eq!(found.iter().filter(|report| report.by_name("batch").is_some()).count(), 60);
    assert_fails(boxtop_in(&folder, "export absent --from night.db"), "no workload matches");
}

#[test]
fn explain_tells_why_it_was_slow_at_three_and_not_before() {
    let folder = night();
    let explain =
        |span| run(boxtop_in(&folder, &format!("explain web --json --from night.db {span}"))).success().json();
    for span in ["--since 03:00:01 --until 03:01", "--since 03:00:01 --duration 20s", "--until 03:01 --duration 20s"] {
        let slow = explain(span);
        assert_eq!(findings(&slow), ["cpu-throttled"], "{span}");
        assert_eq!(slow["workload"]["metrics"]["cpu_cores"], 0.5);
    }
    assert_eq!(findings(&explain("--until 03:00")), [""; 0]);
    assert_eq!(explain("")["workload"]["metrics"]["cpu_cores"], 0.275);

    let against_itself = explain("--since 03:00:01 --until 03:01 --vs-since 02:58:30");
    assert_eq!(findings(&against_itself), ["cpu-throttled"]);
    assert_eq!(against_itself["baseline"]["metrics"]["cpu_cores"], 0.2);
}

#[test]
fn compare_and_profile_set_a_workload_against_its_past() {
    let (folder, spans) = (night(), "--from night.db --since 03:00:01 --until 03:01 --vs-until 03:00");
    let comparison = run(boxtop_in(&folder, &format!("compare web --json {spans}"))).success().json();
    assert_eq!([0, 1].map(|side| &comparison["workloads"][side]["metrics"]["cpu_cores"]), [0.2, 0.5]);

    let profile = run(boxtop_in(&folder, &format!("profile web -o change.svg {spans}"))).success();
    assert!(profile.stdout.contains("compress"), "{profile:#?}");
    assert!(fs::read_to_string(folder.path().join("change.svg")).unwrap().contains("compress"));
}

#[test]
fn a_part_can_be_copied_out_but_never_over_a_file() {
    let folder = night();
    let copy = "record --from night.db --since 03:00 --until 03:00:30 -o part.db";
    run(boxtop_in(&folder, copy)).success();
    assert_fails(boxtop_in(&folder, copy), "exists already");
    let [part, original] = ["--from part.db", "--from night.db --since 03:00 --until 03:00:30"]
        .map(|source| export(&folder, source).into_iter().map(|report| report.0).collect::<Vec<_>>());
    assert!(part.len() == 31 && part == original);
}

#[test]
fn reading_needs_no_privilege_and_no_right_to_write() {
    require_root!();
    const NOBODY: u32 = 65534;
    let folder = night();
    fs::copy(boxtop_path(), folder.path().join("boxtop")).unwrap();
    fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
    let as_nobody = |mode| {
        fs::set_permissions(folder.path().join("night.db"), PermissionsExt::from_mode(mode)).unwrap();
        let mut command = Command::new(folder.path().join("boxtop"));
        command.args(["export", "--from", "night.db"]).current_dir(&folder).uid(NOBODY).gid(NOBODY);
        command
    };
    assert_eq!(reports(&run(as_nobody(0o444)).success()).len(), 240);
    assert_fails(as_nobody(0o600), "private to its owner");
}

#[test]
fn bad_questions_get_their_reason() {
    let folder = night();
    for (arguments, cause) in [
        ("export --since 03:00", "--from"),
        ("export --from night.db --since soon", "10m ago"),
        ("export --from night.db --exact", "cannot be used with"),
        ("export --from night.db --since 04:00", "it runs from 2027-01-02T02:58:00+00:00 to 2027-01-02T03:02:00+00:00"),
        ("export --from night.db --since 03:01 --until 03:00", "before it begins"),
        ("explain web --from night.db --since start --until end --duration 5s", "at most two"),
        ("explain web --vs-since 03:00", "need a recording"),
        ("explain web --from absent.db", "cannot read absent.db"),
    ] {
        assert_fails(boxtop_in(&folder, arguments), cause);
    }
}
