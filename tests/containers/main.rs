//! Names, sandboxes and totals, against real runtimes that the tests start.

mod containerd;
mod docker;
mod engine;
mod paths;
mod podman;
mod processes;
mod sandboxes;
mod settings;

use boxtop_lab::{Export, Report, Value};

fn watch() -> Export {
    Export::start("--interval 200ms")
}

/// Waits for a row that is `wanted`.
#[track_caller]
fn row(export: &mut Export, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
    export.find(what, |report| report.rows().iter().find(|row| wanted(row)).cloned())
}

/// Its kind, runtime, name and group.
fn summary(row: &Value) -> String {
    ["kind", "runtime", "name", "group"].map(|field| row[field].as_str().unwrap_or("-")).join(" ")
}

/// A rate, summed over the rows that are `wanted` and multiplied by time.
fn total(reports: &[Report], metric: &str, wanted: impl Fn(&Value) -> bool) -> f64 {
    let amount = |report: &Report| {
        let rates = report.rows().iter().filter(|row| wanted(row)).filter_map(|row| row["metrics"][metric].as_f64());
        rates.sum::<f64>() * report.seconds()
    };
    reports.iter().map(amount).sum()
}

fn outside<'a>(row: &'a Value, role: &str) -> Option<&'a Value> {
    row["outside"].as_array()?.iter().find(|cost| cost["role"] == role)
}

fn has_outside(row: &Value, role: &str, process: &str) -> bool {
    outside(row, role).is_some_and(|cost| cost["processes"].as_array().unwrap().contains(&process.into()))
}

/// Unique on this machine, where other tests may be running.
fn unique(name: &str) -> String {
    format!("{name}-{}", std::process::id())
}
