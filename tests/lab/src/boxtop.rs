//! Running the boxtop binary and reading its reports.

use std::env;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;

use crate::{PATIENCE, Process};

/// `$BOXTOP`, or the binary that cargo built with this test.
pub fn boxtop_path() -> PathBuf {
    env::var_os("BOXTOP").map(PathBuf::from).unwrap_or_else(|| {
        let test = env::current_exe().expect("find the test's executable");
        test.ancestors().nth(2).expect("tests are in target/PROFILE/deps").join("boxtop")
    })
}

/// boxtop with these space-separated arguments.
pub fn boxtop(arguments: &str) -> Command {
    let mut command = Command::new(boxtop_path());
    command.args(arguments.split_whitespace());
    command
}

/// A running `boxtop export`.
pub struct Export {
    pub process: Process,
    /// The report that showed it to be measuring.
    pub first: Report,
}

impl Export {
    /// Returns after the first report, so all that happens from now on is in the later ones.
    #[track_caller]
    pub fn start(arguments: &str) -> Self {
        let mut process = Process::spawn(boxtop(&format!("export {arguments}")));
        Self { first: Report::parse(&process.line()), process }
    }

    /// The oldest report not yet read.
    #[track_caller]
    pub fn report(&mut self) -> Report {
        Report::parse(&self.process.line())
    }

    /// Reads reports until `pick` finds something in one.
    #[track_caller]
    pub fn find<T>(&mut self, what: &str, mut pick: impl FnMut(&Report) -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            let report = self.report();
            if let Some(found) = pick(&report) {
                return found;
            }
            assert!(start.elapsed() < PATIENCE, "no report showed {what}; the last was {}", report.0);
        }
    }

    /// Every unread report, up to one whose interval began after this call.
    #[track_caller]
    pub fn catch_up(&mut self) -> Vec<Report> {
        let now = Timestamp::now();
        let mut reports: Vec<_> = self.process.pending_lines().iter().map(|line| Report::parse(line)).collect();
        // One may be on its way already, and the next began before now.
        reports.extend([self.report(), self.report(), self.report()]);
        // On a busy machine more are on their way.
        while reports.last().is_some_and(|report| report.began() < now) {
            reports.push(self.report());
        }
        reports
    }

    /// A report whose whole interval lies after this call.
    #[track_caller]
    pub fn fresh(&mut self) -> Report {
        self.catch_up().pop().expect("at least one report")
    }
}

/// One line of `boxtop export`.
#[derive(Clone, Debug)]
pub struct Report(pub Value);

impl Report {
    #[track_caller]
    pub fn parse(line: &str) -> Self {
        Self(serde_json::from_str(line).unwrap_or_else(|error| panic!("not JSON ({error}): {line}")))
    }

    pub fn seconds(&self) -> f64 {
        self["interval_s"].as_f64().expect("interval_s")
    }

    fn began(&self) -> Timestamp {
        let end: Timestamp = self["time"].as_str().and_then(|time| time.parse().ok()).expect("time");
        end - Duration::from_secs_f64(self.seconds())
    }

    /// Events that it says it did not count.
    pub fn missed(&self) -> u64 {
        self["self"]["dropped"]["traced_events"].as_u64().unwrap_or(0)
    }

    pub fn rows(&self) -> &[Value] {
        self["workloads"].as_array().expect("workloads")
    }

    /// The cgroup's own row; failing that, the row of a process taken out of it.
    pub fn by_cgroup(&self, path: &str) -> Option<&Value> {
        self.rows().iter().filter(|row| row["cgroup"] == path).min_by_key(|row| row["kind"] == "process")
    }

    pub fn by_name(&self, name: &str) -> Option<&Value> {
        self.rows().iter().find(|row| row["name"] == name)
    }

    pub fn by_pid(&self, pid: u32) -> Option<&Value> {
        self.rows().iter().find(|row| row["pid"] == pid)
    }

    /// A rate metric of a cgroup times the interval: `cpu_cores` gives CPU seconds. 0 without a row or a value.
    pub fn amount(&self, cgroup: &str, metric: &str) -> f64 {
        self.by_cgroup(cgroup).and_then(|row| row["metrics"][metric].as_f64()).unwrap_or(0.0) * self.seconds()
    }

    /// A cgroup's entry for a syscall.
    pub fn syscall(&self, cgroup: &str, name: &str) -> Option<&Value> {
        self.by_cgroup(cgroup)?["syscalls"].as_array()?.iter().find(|syscall| syscall["name"] == name)
    }

    /// A cgroup's traced calls of a syscall.
    pub fn calls(&self, cgroup: &str, name: &str) -> u64 {
        self.syscall(cgroup, name).map_or(0, |syscall| syscall["calls"].as_u64().expect("calls"))
    }
}

impl Deref for Report {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

/// Exactly, except on a kernel that can preempt a hook: there, whatever is short must have been counted as dropped.
#[track_caller]
pub fn assert_counted(found: u64, expected: u64, reports: &[Report]) {
    let missed: u64 = reports.iter().map(Report::missed).sum();
    assert!(found.abs_diff(expected) <= missed, "counted {found} of {expected}, with {missed} events dropped");
}
