//! Asks boxtop what is wrong, through `explain` and through the default `export`.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use boxtop_lab::{Export, Report, Value, boxtop, is_guest, run};

/// One report rests on 49 samples, so it may miss a cause; this many in a row will not.
const MOST_REPORTS: u32 = 12;

/// Two tests at once would be each other's neighbours.
pub fn machine() -> MutexGuard<'static, ()> {
    static MACHINE: Mutex<()> = Mutex::new(());
    MACHINE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Skips the test unless two CPUs are idle, as some causes and controls need. Take [`machine`] first.
macro_rules! require_idle_cpus {
    () => {
        if $crate::judge::idle_cpus() < 1.7 {
            boxtop_lab::skip!("it needs two idle CPUs");
        }
    };
}
pub(crate) use require_idle_cpus;

pub fn idle_cpus() -> f64 {
    let idle_s = || {
        let uptime = fs::read_to_string("/proc/uptime").expect("read /proc/uptime");
        uptime.split_whitespace().nth(1).and_then(|idle| idle.parse::<f64>().ok()).expect("idle time")
    };
    let (before, start) = (idle_s(), Instant::now());
    thread::sleep(Duration::from_millis(300));
    (idle_s() - before) / start.elapsed().as_secs_f64()
}

/// `scripts/acceptance` sets this, and needs a machine with no other load.
fn acceptance_repeats() -> Option<usize> {
    env::var("BOXTOP_REPEATS").ok().map(|repeats| repeats.parse().expect("BOXTOP_REPEATS is a number"))
}

pub fn repeats() -> usize {
    acceptance_repeats().unwrap_or(1)
}

pub fn explain(arguments: &str) -> Value {
    measure(&format!("explain {arguments}"))
}

fn measure(arguments: &str) -> Value {
    let duration = if is_guest() { "3s" } else { "2s" };
    run(boxtop(&format!("{arguments} --json --duration {duration}"))).success().json()
}

/// The findings of an explanation or a row. Load that no test planted is a true cause, and none of a test's business.
pub fn findings(holder: &Value) -> Vec<&Value> {
    let ours = format!("behind /boxtop-lab-{}-", process::id());
    let is_planted = |finding: &&Value| {
        finding["id"] != "cpu-contention" || acceptance_repeats().is_some() || text(finding, "evidence").contains(&ours)
    };
    holder["findings"].as_array().expect("findings").iter().filter(is_planted).collect()
}

pub fn ids(holder: &Value) -> Vec<&str> {
    findings(holder).into_iter().map(|finding| text(finding, "id")).collect()
}

pub fn text<'a>(holder: &'a Value, field: &str) -> &'a str {
    holder[field].as_str().unwrap_or_else(|| panic!("no {field} in {holder}"))
}

fn leads_with(holder: &Value, expected: &[&str]) -> bool {
    ids(holder).get(..expected.len()).is_some_and(|first| expected.iter().all(|id| first.contains(id)))
}

/// Asserts that these causes come first, in any order. Gives the evidence of all that `explain` found.
#[track_caller]
pub fn planted(target: &str, expected: &[&str]) -> String {
    let mut evidence = String::new();
    for _ in 0..repeats() {
        let explanation = explain(target);
        let ledger = &explanation["workload"]["ledger"];
        assert!(leads_with(&explanation, expected), "expected {expected:?} first in {explanation}");
        evidence =
            findings(&explanation).into_iter().map(|finding| text(finding, "evidence")).collect::<Vec<_>>().join("\n");
        let costs = Vec::from_iter(
            findings(&explanation).into_iter().map(|it| format!("{} {:.4}", it["id"], it["cost_share"].to_string())),
        );
        println!("{costs:?}\n{evidence}\nledger: {ledger}");
    }
    // Starting boxtop is most of a guest's time.
    if is_guest() {
        return evidence;
    }
    let mut export = Export::start(target);
    let mut row = export.first.rows()[0].clone();
    for reports in 1.. {
        if leads_with(&row, expected) {
            println!("export showed it in report {reports}");
            break;
        }
        assert!(reports < MOST_REPORTS, "export never put {expected:?} first; its last row was {row}");
        row = export.report().rows()[0].clone();
    }
    evidence
}

/// Asserts that neither `explain` nor `export` finds anything in any of these, which run side by side.
#[track_caller]
pub fn healthy(targets: &[String]) {
    let all = targets.join(" ");
    let export = (!is_guest()).then(|| Export::start(&all));
    for _ in 0..repeats() {
        // `compare` measures as `explain` does, and takes them all at once.
        let rows = match targets {
            [target] => vec![explain(target)["workload"].take()],
            _ => measure(&format!("compare {all}"))["workloads"].as_array().expect("workloads").clone(),
        };
        rows.iter().for_each(assert_healthy);
    }
    let Some(mut export) = export else { return };
    for line in export.process.pending_lines().into_iter().chain([export.process.line()]) {
        let report = Report::parse(&line);
        assert_eq!(report.rows().len(), targets.len());
        report.rows().iter().for_each(assert_healthy);
    }
}

fn assert_healthy(row: &Value) {
    assert!(row["metrics"]["threads"].as_f64() > Some(0.0), "{} is not running", row["name"]);
    assert!(ids(row).is_empty(), "{}: {:#}\nledger: {}", row["name"], row["findings"], row["ledger"]);
}
