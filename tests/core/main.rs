//! The real BPF programs against workloads whose answers are known.

mod accounts;
mod crowds;
mod endurance;
mod failures;
mod governor;
mod output;
mod seccomp;
mod syscalls;

use boxtop_lab::{Report, Value};

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn total(reports: &[Report], amount: impl Fn(&Report) -> f64) -> f64 {
    reports.iter().map(amount).sum()
}

fn calls(reports: &[Report], cgroup: &str, name: &str) -> u64 {
    reports.iter().map(|report| report.calls(cgroup, name)).sum()
}

fn row<'a>(report: &'a Report, cgroup: &str) -> &'a Value {
    report.by_cgroup(cgroup).unwrap_or_else(|| panic!("no row for {cgroup} in {}", report.0))
}

#[track_caller]
fn assert_near(found: f64, expected: f64, margin: f64) {
    assert!((found - expected).abs() <= margin, "{found} is not within {margin} of {expected}");
}
