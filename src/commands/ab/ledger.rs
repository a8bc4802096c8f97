//! Further runs, with the probes attached, that tell where each environment's time goes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use boxtop_model::compare::Side;
use boxtop_model::experiment::Failure;
use boxtop_model::export::Row;
use boxtop_model::findings::{Diagnosis, Finding};
use boxtop_model::target::Target;
use boxtop_model::{Figure, Report, Sample};
use boxtop_probes::Options;
use jiff::Timestamp;
use serde::Serialize;

use super::plan::Plan;
use super::task::Task;
use super::trial::Trial;
use crate::live::Live;

/// Short, because a run's first and last samples hold idle time too.
const INTERVAL: Duration = Duration::from_millis(100);

/// These runs are not timed, so the probes may cost more than they usually do.
pub fn probes() -> Result<Live> {
    Live::start(Options { interval: INTERVAL, sample_hz: 499, budget: 0.05, scan_share: 0.02, ..Options::default() })
}

pub async fn take(live: &mut Live, task: &Task, plan: &Plan, at_least: Duration) -> Result<Side, Failure> {
    let profile = async |trial: &mut Trial| {
        let cgroup = trial.accounts().context("it has no cgroup of its own on this host")?.path.clone();
        trial.prepare().await?;
        // What came before is start-up.
        up_to_now(live).await?;
        let (began, mut runs) = (Instant::now(), 0);
        while runs == 0 || began.elapsed() < at_least {
            trial.run().await?;
            runs += 1;
        }
        // Samples that have to wait are merged, so none is lost meanwhile.
        let samples = up_to_now(live).await?;
        let report = Report::new(Sample::sum(&samples).context("no sample was taken")?);
        let workload = Target::Cgroup(cgroup).resolve(&report)?;
        // A benchmark that prints a figure may run for a fixed time, so that a run is no unit of work.
        let work = task.figure.is_none().then(|| Figure::Exact(f64::from(runs) / report.span.seconds()));
        Ok(Side { label: plan.environment.name.clone(), work, ..Side::new(workload, &report, &[]) })
    };
    Trial::with(task, plan, profile).await.map(|(side, _)| side)
}

async fn up_to_now(live: &mut Live) -> Result<Vec<Sample>> {
    let (now, mut samples) = (Timestamp::now(), Vec::<Sample>::new());
    while samples.last().is_none_or(|sample| sample.end < now) {
        samples.push(live.next().await?);
    }
    Ok(samples)
}

/// An environment's ledger and findings, in JSON.
#[derive(Default, Serialize)]
pub struct Explanation<'a> {
    /// Thread-seconds a second.
    ledger: Option<BTreeMap<&'static str, f64>>,
    /// Thread-seconds a run.
    ledger_per_run_s: Option<BTreeMap<&'static str, f64>>,
    /// What explains the difference from the baseline.
    pub findings: Option<Vec<Finding>>,
    /// As in `boxtop export`, with the intervals of the ledger.
    workload: Option<Row<'a>>,
}

impl<'a> Explanation<'a> {
    pub fn new(side: &'a Side, baseline: Option<&Side>) -> Self {
        let row = Row::new(&side.workload);
        let per_run = |runs_per_s: f64| row.ledger.iter().map(|(line, cores)| (*line, cores / runs_per_s)).collect();
        Self {
            ledger: Some(row.ledger.clone()),
            ledger_per_run_s: side.work.as_ref().and_then(Figure::value).map(per_run),
            findings: Some(Diagnosis::of_sides(side, baseline).findings),
            workload: Some(row),
        }
    }
}
