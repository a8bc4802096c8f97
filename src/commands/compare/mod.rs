//! `boxtop compare`: workloads side by side, without the terminal UI.

pub mod json;
pub mod screen;
pub mod sides;
mod work;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use boxtop_model::compare::Side;
use boxtop_model::compare::table::{ledger_rows, metric_rows, syscall_rows, work_rows};
use boxtop_model::export::{Head, Row};
use boxtop_model::settings;
use boxtop_model::target::Target;
use serde::Serialize;

use self::json::{Ratios, Work};
use self::screen::{Screen, cells, headings};
use self::sides::SidesArgs;
use crate::output;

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
        output::print(text(&sides, Screen::for_stdout()))?;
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

fn text(sides: &[Side], mut screen: Screen) -> String {
    let mut table = vec![headings("", sides)];
    let sections = [
        ("Metrics", metric_rows(sides)),
        ("Time, in cores", ledger_rows(sides)),
        ("For each unit of work", work_rows(sides)),
        ("Syscalls", syscall_rows(sides)),
    ];
    for (title, rows) in sections {
        let rows: Vec<_> = rows.iter().filter(|row| !row.is_blank()).map(cells).collect();
        table.extend((!rows.is_empty()).then(|| vec![title.to_owned()]).into_iter().chain(rows));
    }
    screen.table(&table);

    let mut differing = settings::table(sides.iter().map(|side| &side.workload));
    differing.retain(|row| row.differs);
    if !differing.is_empty() {
        screen.paragraph("", "Settings that differ");
    }
    for row in differing {
        let values: Vec<_> = row.values.iter().map(|value| value.as_deref().unwrap_or("-")).collect();
        screen.paragraph(&format!("  {}: ", row.title), &values.join(" | "));
    }
    screen.blank();
    for side in sides {
        if let Some(note) = side.workload.syscall_note() {
            screen.paragraph("", &format!("Syscalls of {}: {note}", side.label));
        }
    }
    for side in &sides[1..] {
        screen.paragraph("", &side.why(&sides[0]));
    }
    screen.footer(sides);
    screen.finish()
}
