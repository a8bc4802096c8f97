//! Formats, comparisons and bad use.

use std::fs;
use std::path::Path;

use boxtop_lab::*;
use tempfile::tempdir;

use crate::support::*;

/// Debian's, which comes with pprof already built.
const GO: &str = "/usr/bin/go";

/// A function's flat percentage, by `go tool pprof`.
fn by_pprof(file: &Path, function: &str) -> f64 {
    let table = run(command(GO, &["tool", "pprof", "-top"]).arg(file)).success().stdout;
    let row = table.lines().find(|row| row.ends_with(function)).unwrap_or_else(|| panic!("no {function} in {table}"));
    row.split_whitespace().nth(1).unwrap().trim_end_matches('%').parse().unwrap()
}

#[test]
fn every_format_holds_the_same_profile() {
    require_root!();
    let folder = tempdir().unwrap();
    let running = Running::start(compile("known.c", WITHOUT_FRAME_POINTERS, folder.path()), &[]);
    let arguments = format!("profile {} --duration 1s -o a.SVG -o a.folded -o a.pb.gz", running.cgroup.target());
    let table = run(boxtop(&arguments).current_dir(folder.path())).success().stdout;
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    let percent = 100.0 * Folded::parse(&read("a.folded")).share_where(|stack| stack.ends_with(";heavy"));

    let listed: f64 = table.lines().find(|row| row.ends_with("heavy  (known)")).unwrap()[..6].trim().parse().unwrap();
    assert!((listed - percent).abs() < 0.1, "{percent} against {table}");
    let svg = read("a.SVG");
    assert!(svg.contains("<title>heavy (") && svg.contains("function zoom(") && svg.trim_end().ends_with("</svg>"));
    require_program!(GO);
    assert!((by_pprof(&folder.path().join("a.pb.gz"), "heavy") - percent).abs() < 0.1);
}

#[test]
fn a_difference_points_at_the_function_that_grew() {
    require_root!();
    let folder = tempdir().unwrap();
    let program = compile("known.c", WITHOUT_FRAME_POINTERS, folder.path());
    let [before, after] = ["cpu", "skewed"].map(|mode| Running::start(&program, &[mode]));
    let targets = format!("{} --vs {}", after.cgroup.target(), before.cgroup.target());
    let arguments = format!("profile {targets} --duration 2s --frequency 499 -o d.svg -o d.folded -o d.pb.gz");
    let table = run(boxtop(&arguments).current_dir(folder.path())).success().stdout;
    let first_under = |heading| table.split_once(heading).unwrap().1.lines().nth(1).unwrap();
    assert!(first_under("grew most").contains("light") && !first_under("grew most").contains("noise"), "{table}");
    assert!(first_under("shrank most").contains("heavy"), "{table}");

    let folded = fs::read_to_string(folder.path().join("d.folded")).unwrap();
    let values = folded.lines().find_map(|line| line.split_once(";outer;light ")).unwrap().1;
    let values: Vec<f64> = values.split(' ').map(|value| value.parse().unwrap()).collect();
    assert!(values[1] > values[0], "{folded}");
    assert!(fs::read_to_string(folder.path().join("d.svg")).unwrap().contains("%; +"));
    require_program!(GO);
    assert!(by_pprof(&folder.path().join("d.pb.gz"), "light") > 10.0);
}

#[test]
fn an_interrupt_ends_it_early_and_keeps_the_profile() {
    require_root!();
    let cgroup = Cgroup::new("spin");
    let _spinner = cgroup.spawn(load("spin"));
    let mut profiler = Process::spawn(boxtop(&format!("profile {} --duration 1h", cgroup.target())));
    let has_rings = || fs::read_to_string(format!("/proc/{}/maps", profiler.pid())).unwrap().contains("perf_event");
    wait_until("the sampler to open", has_rings);
    let start = cgroup.cpu_seconds();
    wait_until("some samples", || cgroup.cpu_seconds() > start + 2.0);
    profiler.signal(libc::SIGINT);
    assert!(profiler.finish().success().stdout.contains("(load)"));
}

#[test]
fn bad_use_is_refused_at_once_and_spoils_no_file() {
    require_root!();
    let (folder, idle) = (tempdir().unwrap(), Cgroup::new("idle"));
    fs::write(folder.path().join("kept.svg"), "earlier").unwrap();
    fs::create_dir(folder.path().join("folder.svg")).unwrap();
    let _sleeper = idle.spawn(command("sleep", &["600"]));
    wait_until("it to fall asleep", || {
        idle.pids().iter().any(|pid| fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains("(sleep) S"))
    });
    let cases = [
        ("x --duration 1h -o a.png".to_owned(), ".svg, .folded or .pb.gz"),
        ("x --duration 1h -o nowhere/a.svg".to_owned(), "cannot write nowhere/a.svg"),
        ("x --duration 1h -o folder.svg".to_owned(), "not a plain file"),
        ("no-such-workload --duration 1h -o kept.svg".to_owned(), "no workload matches"),
        (format!("{} --duration 200ms -o kept.svg", idle.target()), "try --event off-cpu"),
    ];
    for (arguments, reason) in cases {
        let finished = run(boxtop(&format!("profile {arguments}")).current_dir(folder.path()));
        assert!(finished.status.code() == Some(2) && finished.stderr.contains(reason), "{arguments}: {finished:?}");
    }
    assert_eq!(fs::read_to_string(folder.path().join("kept.svg")).unwrap(), "earlier");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}
