//! Hardware counters, wherever a PMU driver offers them.

use std::process::Command;

use boxtop_lab::*;

/// Runs `branches` to its end, and gives all the reports that cover it.
fn measure(export: &mut Export, cgroup: &Cgroup, mode: &str, rounds: u64) -> Vec<Report> {
    let mut process = cgroup.spawn(Command::new(workload("branches")).args([mode, &rounds.to_string()]));
    process.finish().success();
    export.catch_up()
}

fn total(reports: &[Report], cgroup: &Cgroup, metric: &str) -> f64 {
    reports.iter().map(|report| report.amount(cgroup.path(), metric)).sum()
}

fn is_within(share: f64, found: f64, truth: f64) -> bool {
    (found - truth).abs() <= share * truth
}

#[test]
fn a_known_number_of_instructions_goes_to_its_cgroup() {
    require_root!();
    if is_guest() && crate::expected("PMU").is_none() {
        skip!("QEMU emulates no x86 PMU");
    }
    let mut export = Export::start("--exact --interval 200ms");
    let unavailable = &export.first["unavailable"];
    if crate::expected("PMU").is_some() {
        assert_eq!(unavailable["instructions_per_s"], Value::Null);
        let reason = unavailable["branch_misses_per_s"].as_str().expect("QEMU counts no branch misses");
        assert!(reason.contains("branch-misses"), "{reason}");
    } else if let Some(reason) = unavailable["instructions_per_s"].as_str() {
        skip!("{reason}");
    }
    // Both at once, so that they take turns wherever they share a CPU.
    let [(long, long_rounds), (short, short_rounds)] =
        [("long", 900_000_000), ("short", 400_000_000)].map(|(name, rounds)| (Cgroup::new(name), rounds));
    let mut neighbour = short.spawn(Command::new(workload("branches")).args(["counted", &short_rounds.to_string()]));
    neighbour.ready().go();
    let mut reports = measure(&mut export, &long, "counted", long_rounds);
    neighbour.finish().success();
    reports.extend(export.catch_up());
    for (cgroup, rounds) in [(&long, long_rounds), (&short, short_rounds)] {
        let (counted, truth) = (total(&reports, cgroup, "instructions_per_s"), 2.0 * rounds as f64);
        println!("{counted:.0} instructions counted, {truth} in the loop");
        assert!(is_within(0.02, counted, truth));
    }
}

fn perf_stat(mode: &str, rounds: u64) -> [f64; 2] {
    let mut command = Command::new("perf");
    command.args(["stat", "-x,", "-e", "branches,branch-misses"]).arg(workload("branches"));
    let text = run(command.args([mode, &rounds.to_string()])).success().stderr;
    // A hybrid CPU has a line for each kind of core, scaled up by the part of the time that it ran there.
    let count = |line: &str| {
        let fields: Vec<_> = line.split(',').collect();
        let ran = if line.contains("cpu_") { fields.get(4)?.parse::<f64>().ok()? / 100.0 } else { 1.0 };
        Some(fields[0].parse::<f64>().ok()? * ran)
    };
    ["branches", "branch-misses"].map(|event| text.lines().filter(|line| line.contains(event)).filter_map(count).sum())
}

#[test]
fn predictable_and_random_branches_agree_with_perf_stat() {
    const ROUNDS: u64 = 200_000_000;
    require_root!();
    require_program!("perf");
    if perf_stat("random", 100_000).contains(&0.0) {
        let unavailable = &Export::start("--interval 100ms").first["unavailable"];
        assert!(unavailable["branch_miss_ratio"].is_string(), "boxtop claims to count what perf cannot");
        skip!("perf stat counts no branch misses on this machine");
    }
    // First, so that the two never compete for the PMU.
    let truths = ["predictable", "random"].map(|mode| (mode, perf_stat(mode, ROUNDS)));
    let mut export = Export::start("--exact --interval 200ms");
    for (mode, [branches, misses]) in truths {
        let cgroup = Cgroup::new(mode);
        let reports = measure(&mut export, &cgroup, mode, ROUNDS);
        let [counted, missed] = ["branches_per_s", "branch_misses_per_s"].map(|name| total(&reports, &cgroup, name));
        assert!(is_within(0.05, counted, branches), "{mode}: {counted} branches against {branches}");
        // The predictable loop's few misses are those of interrupts, which differ from run to run.
        let both_negligible = missed.max(misses) < 0.002 * branches;
        assert!(both_negligible || is_within(0.05, missed, misses), "{mode}: {missed} misses against {misses}");
        assert_eq!(both_negligible, mode == "predictable");
    }
}
