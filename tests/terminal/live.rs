//! The terminal UI on real workloads.

use std::fs;

use boxtop_lab::{Cgroup, boxtop_path, load, require_root, run};
use portable_pty::CommandBuilder;
use tempfile::TempDir;

use crate::boxtop;
use crate::pty::Pty;

#[test]
fn marked_workloads_are_compared_and_the_cause_is_named() {
    require_root!();
    let (folder, parent) = (TempDir::new().unwrap(), Cgroup::new("pair"));
    let (free, capped) = (parent.child("a-free"), parent.child("b-capped"));
    capped.set_quota(0.05);
    let _loads = [free.spawn(load("spin")), capped.spawn(load("spin"))];

    let mut pty = boxtop("--interval 250ms", folder.path());
    pty.wait_for("q quit");
    pty.press(&format!("/{}/\rN", parent.path()));
    pty.wait_until("both", |screen| {
        screen.contains("a-free") && screen.contains("b-capped") && screen.contains("/2\n")
    });
    pty.press("g  c");
    pty.wait_until("the cause", |screen| screen.contains("Time spent") && screen.contains("(cpu-throttled)"));
    pty.press("\r");
    pty.wait_for(" fix ");
    pty.press("Q");
    pty.ends_cleanly();
}

#[test]
fn exact_tracing_counts_a_workloads_syscall_and_its_flame_graph_shows_its_code() {
    require_root!();
    let (folder, cgroup) = (TempDir::new().unwrap(), Cgroup::new("failing"));
    let _load = cgroup.spawn(load("fail --work-us 2"));
    let mut pty = boxtop(&format!("--interval 250ms {}", cgroup.target()), folder.path());
    pty.wait_for("Findings");
    pty.press("2--");
    let rate = |screen: &str| {
        let row = screen.lines().find(|line| line.starts_with(" fchdir ") && line.contains("EBADF"))?;
        row.split_whitespace().nth(1).map(str::to_owned)
    };
    pty.wait_until("an estimate", |screen| rate(screen).is_some_and(|rate| rate.starts_with('~')));
    pty.press("x");
    pty.wait_until("a count", |screen| {
        rate(screen).is_some_and(|rate| rate.starts_with(|it: char| it.is_ascii_digit()))
    });
    pty.press("x");
    pty.wait_until("an estimate again", |screen| rate(screen).is_some_and(|rate| rate.starts_with('~')));
    pty.press("f");
    pty.wait_for("▏load");
}

#[test]
fn the_past_can_be_walked_through_and_saved_without_having_asked_to_record() {
    require_root!();
    let (folder, cgroup) = (TempDir::new().unwrap(), Cgroup::new("gone"));
    let process = cgroup.spawn(load("spin"));
    let target = cgroup.target();
    let mut pty = boxtop(&format!("--interval 250ms {target}"), folder.path());
    let start = Pty::clock(&pty.wait_for("Findings"));
    pty.press("--");
    drop((process, cgroup));
    pty.wait_for("it is idle");

    pty.press("0");
    let past = pty.wait_until("the past", |screen| screen.contains("paused") && !screen.contains("it is idle"));
    assert!(Pty::clock(&past).is_some_and(|time| (start.unwrap() + 86_400 - time) % 86_400 < 30), "{past}");
    pty.press("w\x15kept.db\r");
    pty.wait_for("Saved");
    pty.press("p");
    pty.wait_until("the present", |screen| screen.contains("● live") && screen.contains("it is idle"));

    let saved =
        run(boxtop_lab::boxtop(&format!("export --from kept.db --count 1 {target}")).current_dir(&folder)).json();
    assert!(saved["workloads"][0]["metrics"]["cpu_cores"].as_f64() > Some(0.0), "{saved}");
    let mut replay = boxtop(&format!("replay kept.db {target}"), folder.path());
    replay.wait_for("Findings");
}

#[test]
fn an_unknown_target_costs_one_line() {
    require_root!();
    let line = boxtop("no-such-workload-here", &std::env::temp_dir()).refusal();
    assert!(line.contains("no workload matches `no-such-workload-here`"), "{line}");
}

#[test]
fn while_suspended_nothing_is_attached_and_the_shell_has_its_terminal() {
    require_root!();
    let mut shell = CommandBuilder::from_argv(["bash", "--norc", "--noprofile", "-i"].map(Into::into).into());
    shell.env("BOXTOP", boxtop_path());
    shell.env("HISTFILE", "");
    shell.env("PS1", "status $?>");
    let mut pty = Pty::spawn(shell, 120, 36);
    pty.press("\"$BOXTOP\" --interval 250ms\r");
    pty.wait_for("q quit");
    let pid = pty.line.as_ref().unwrap().master.process_group_leader().unwrap();
    let links = || {
        let files = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flat_map(|file| fs::read_link(file?.path()));
        files.filter(|file| file.to_string_lossy().replace('_', "-").contains("bpf-link")).count()
    };
    assert!(links() > 0);

    pty.press("\x1a");
    pty.wait_for("Stopped");
    assert!(!pty.terminal.screen().alternate_screen());
    assert_eq!(links(), 0);

    pty.press("fg\r");
    let resumed = Pty::clock(&pty.wait_for("q quit"));
    pty.wait_until("new figures", |screen| Pty::clock(screen) != resumed);
    assert!(links() > 0);
    pty.press("q");
    pty.wait_until("the prompt", |screen| screen.trim_end().ends_with("status 0>"));
    pty.press("exit\r");
    pty.ends_cleanly();
}
