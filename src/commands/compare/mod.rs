//! `boxtop compare`: workloads side by side, without the terminal UI.

pub mod json;
pub mod sides;
pub mod text;
mod work;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use boxtop_model::compare::Side;
use boxtop_model::compare::table::{ledger_rows, metric_rows, work_rows};
use boxtop_model::export::{Head, Row};
use boxtop_model::settings;
use boxtop_model::target::Target;
use serde::Serialize;

use self::json::{Ratios, Work};
use self::sides::SidesArgs;
use crate::output;
use crate::sheet::Sheet;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The baseline, then the others: a name, an id prefix, cgroup:/path or pid:N
    #[arg(value_name = "TARGET", required = true)]
    targets: Vec<Target>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sides: SidesArgs,
}

pub async fn run(mut args: Args) -> Result<ExitCode> {
    if args.targets.len() == 1 && args.sides.compares_with_past() {
        args.targets.extend_from_within(..);
    }
    ensure!(args.targets.len() > 1, "name two targets or more; the first is the baseline");
    let sides = args.sides.measure(&args.targets, 0).await?;
    if args.json {
        output::print_json(&Document::new(&sides))?;
    } else {
        output::print(text::show(&sides, Sheet::for_stdout()))?;
    }
    Ok(ExitCode::SUCCESS)
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    head: Head<'a>,
    workloads: Vec<Compared<'a>>,
    settings: Vec<settings::Row>,
}

#[derive(Serialize)]
struct Compared<'a> {
    #[serde(flatten)]
    row: Row<'a>,
    ratios: Ratios,
    ledger_ratios: Ratios,
    work: Option<Work>,
    why: Option<String>,
}

impl<'a> Document<'a> {
    fn new(sides: &'a [Side]) -> Self {
        let (metrics, ledger, work) = (metric_rows(sides), ledger_rows(sides), work_rows(sides));
        let compared = |(index, side): (usize, &'a Side)| Compared {
            row: Row::new(&side.workload),
            ratios: json::ratios(&metrics, index),
            ledger_ratios: json::ratios(&ledger, index),
            work: Work::new(&work, index),
            why: (index > 0).then(|| side.why(&sides[0])),
        };
        Self {
            head: Head::new(&sides[sides.len() - 1].workload.span),
            workloads: sides.iter().enumerate().map(compared).collect(),
            settings: settings::table(sides.iter().map(|side| &side.workload)),
        }
    }
}
