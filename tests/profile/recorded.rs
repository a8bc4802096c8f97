//! The always-on stacks, read back from a recording after their processes have gone.

use std::path::Path;

use boxtop_lab::*;
use tempfile::tempdir;

use crate::support::*;

const WITH_FRAME_POINTERS: &str = "-O0 -fno-omit-frame-pointer";

fn profile(file: &Path, arguments: &str) -> Finished {
    run(boxtop(&format!("profile --from {} {arguments}", file.display())))
}

/// Records until each cgroup has used that much more CPU time.
fn record(file: &Path, cgroups: &[&Cgroup], seconds: f64) {
    let mut recorder = Process::spawn(boxtop(&format!("record --interval 200ms -o {}", file.display())));
    wait_until("the first sample", || {
        run(boxtop(&format!("export --count 1 --from {}", file.display()))).status.success()
    });
    for (cgroup, goal) in cgroups.iter().map(|cgroup| (cgroup, cgroup.cpu_seconds() + seconds)).collect::<Vec<_>>() {
        wait_until("enough CPU time", || cgroup.cpu_seconds() > goal);
    }
    recorder.stop().success();
}

#[test]
fn always_on_stacks_are_whole_or_marked() {
    require_root!();
    let [first, second] = [tempdir().unwrap(), tempdir().unwrap()];
    let program = compile("known.c", WITH_FRAME_POINTERS, first.path());
    let whole = Running::start(&program, &[]);
    let cut = Running::start(compile("known.c", WITHOUT_FRAME_POINTERS, second.path()), &[]);
    let asleep = Running::start(&program, &["sleep"]);
    let script = format!("echo ready; while :; do {} cpu 0.08 >/dev/null; done", program.display());
    let brief = Running::start("sh", &["-c", &script]);
    let file = second.path().join("history");
    record(&file, &[&whole.cgroup, &cut.cgroup, &brief.cgroup], 1.5);
    let [whole, cut, asleep, brief] = [whole, cut, asleep, brief].map(|running| running.cgroup.target());
    drop(first);

    let folded = |arguments: &str| Folded::parse(&profile(&file, &format!("{arguments} -o -")).success().stdout);
    let whole = folded(&whole);
    whole.assert_known_shares(60.0);
    assert!(whole.share("[cut short]") < 0.1, "{whole:#?}");
    let cut = folded(&cut);
    assert!(cut.share("known;[cut short];") > 0.9 && cut.share(";heavy") > 0.5, "{cut:#?}");
    let brief = folded(&brief);
    assert!(brief.share(";main;outer;") > 0.2, "{brief:#?}");
    folded(&format!("{asleep} --event off-cpu")).assert_mostly("[asleep in clock_nanosleep]");

    let refused = profile(&file, &format!("{asleep} --event branch-misses"));
    assert!(refused.status.code() == Some(2) && refused.stderr.contains("holds cpu and off-cpu"), "{refused:?}");
}

#[test]
fn a_workload_is_compared_with_its_own_past() {
    require_root!();
    let folder = tempdir().unwrap();
    let (program, cgroup) = (compile("known.c", WITH_FRAME_POINTERS, folder.path()), Cgroup::new("web"));
    let [past, present] = [("past", "cpu"), ("present", "skewed")].map(|(name, mode)| {
        let (_process, file) = (cgroup.spawn(command(&program, &[mode])), folder.path().join(name));
        record(&file, &[&cgroup], 1.2);
        file
    });
    let table = profile(&present, &format!("{} --vs-from {}", cgroup.target(), past.display())).success().stdout;
    assert!(table.split_once("grew most\n").unwrap().1.lines().next().unwrap().contains("light"), "{table}");
}
