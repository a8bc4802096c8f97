//! `boxtop explain`: where a workload's time went, and why.

mod text;

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use boxtop_model::compare::Side;
use boxtop_model::compare::table::{ledger_rows, work_rows};
use boxtop_model::export::{Head, Row};
use boxtop_model::findings::{Diagnosis, Finding};
use boxtop_model::ledger::Stalls;
use boxtop_model::target::Target;
use serde::Serialize;

use super::compare::json::{Ratios, Work, ratios};
use super::compare::sides::SidesArgs;
use crate::output;
use crate::sheet::Sheet;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The slow workload: a name, an id prefix, cgroup:/path or pid:N
    target: Target,
    /// Explain the difference from this one
    #[arg(long, value_name = "TARGET")]
    vs: Option<Target>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sides: SidesArgs,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let baseline = args.vs.or_else(|| args.sides.compares_with_past().then(|| args.target.clone()));
    let targets: Vec<_> = [args.target].into_iter().chain(baseline).collect();
    let mut sides = args.sides.measure(&targets, 1).await?;
    sides.reverse();
    let explanation = Explanation::new(&sides);
    if args.json {
        output::print_json(&explanation.document())?;
    } else {
        output::print(explanation.text(Sheet::for_stdout()))?;
    }
    Ok(ExitCode::SUCCESS)
}

struct Explanation<'a> {
    /// The baseline, if there is one, then the workload.
    sides: &'a [Side],
    side: &'a Side,
    baseline: Option<&'a Side>,
    diagnosis: Diagnosis,
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    head: Head<'a>,
    workload: Row<'a>,
    baseline: Option<Row<'a>>,
    findings: &'a [Finding],
    checked: &'a [&'static str],
    shared_with_baseline: &'a [&'static str],
    not_checked: BTreeMap<&'static str, &'a str>,
    notes: &'a [String],
    stalls: Option<Stalls>,
    queued_behind: Vec<QueuedBehind>,
    blocked: Vec<Blocked>,
    ledger_ratios: Option<Ratios>,
    work: Option<Work>,
    baseline_work: Option<Work>,
}

#[derive(Serialize)]
struct QueuedBehind {
    key: String,
    name: String,
    itself: bool,
    cores: Option<f64>,
    interval: Option<(f64, f64)>,
}

#[derive(Serialize)]
struct Blocked {
    wait: String,
    syscall: Option<String>,
    cores: Option<f64>,
    interval: Option<(f64, f64)>,
}

impl<'a> Explanation<'a> {
    fn new(sides: &'a [Side]) -> Self {
        let (side, baseline) = (&sides[sides.len() - 1], sides.first().filter(|_| sides.len() > 1));
        Self { sides, side, baseline, diagnosis: Diagnosis::of_sides(side, baseline) }
    }

    fn document(&self) -> Document<'_> {
        let Self { side: Side { workload, .. }, diagnosis, .. } = self;
        let work = work_rows(self.sides);
        let queued_behind = workload.neighbours().into_iter().map(|neighbour| QueuedBehind {
            key: neighbour.identity.key.clone(),
            name: neighbour.identity.name.clone(),
            itself: neighbour.is_self,
            cores: neighbour.cores.value(),
            interval: neighbour.cores.bounds(),
        });
        let blocked = workload.blocked_by().into_iter().map(|sleep| Blocked {
            wait: sleep.wait.to_string(),
            syscall: sleep.syscall.map(|syscall| syscall.to_string()),
            cores: sleep.cores.value(),
            interval: sleep.cores.bounds(),
        });
        Document {
            head: Head::new(&workload.span),
            workload: Row::new(workload),
            baseline: self.baseline.map(|baseline| Row::new(&baseline.workload)),
            findings: &diagnosis.findings,
            checked: &diagnosis.checked,
            shared_with_baseline: &diagnosis.shared,
            not_checked: diagnosis.not_checked.iter().map(|(id, reason)| (*id, &**reason)).collect(),
            notes: &diagnosis.notes,
            stalls: workload.stalls(),
            queued_behind: queued_behind.collect(),
            blocked: blocked.collect(),
            ledger_ratios: self.baseline.map(|_| ratios(&ledger_rows(self.sides), 1)),
            work: Work::new(&work, self.sides.len() - 1),
            baseline_work: self.baseline.and_then(|_| Work::new(&work, 0)),
        }
    }
}
