//! `boxtop export`: one report per interval on stdout.

mod table;

use std::process::ExitCode;

use anyhow::Result;
use boxtop_model::export::Document;
use boxtop_model::target::{Target, TargetError};
use boxtop_model::{Report, Workload};

use crate::output;
use crate::source::SourceArgs;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only these workloads: a name, an id prefix, cgroup:/path or pid:N
    #[arg(value_name = "TARGET")]
    targets: Vec<Target>,
    /// Stop after this many reports
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// JSON Lines, or CSV with a row for each workload and interval
    #[arg(long, default_value = "json", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Json,
    Csv,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let mut source = args.source.open(args.source.live.options(&args.targets))?;
    let is_recording = args.source.from.is_some();
    // Why each target has yet to match. In a recording it may start later; live, it may end and come back.
    let mut unmatched = vec![None; args.targets.len()];
    let mut matched = vec![false; args.targets.len()];
    let mut printed = 0;
    while Some(printed) != args.count {
        let Some(sample) = source.next().await? else {
            return unmatched
                .into_iter()
                .flatten()
                .next()
                .map_or(Ok(ExitCode::SUCCESS), |error: TargetError| Err(error.into()));
        };
        let report = Report::new(sample);
        let mut chosen = Vec::<Workload>::new();
        for (index, target) in args.targets.iter().enumerate() {
            match target.resolve(&report) {
                Ok(workload) => {
                    (matched[index], unmatched[index]) = (true, None);
                    if chosen.iter().all(|row| row.identity.key != workload.identity.key) {
                        chosen.push(workload);
                    }
                }
                Err(_) if matched[index] => {}
                Err(error) if is_recording => unmatched[index] = Some(error),
                Err(error) => return Err(error.into()),
            }
        }
        let rows = if args.targets.is_empty() { &report.workloads } else { &chosen };
        match args.format {
            _ if is_recording && !args.targets.is_empty() && rows.is_empty() => continue,
            Format::Json => output::print_json(&Document::new(&report.span, rows))?,
            Format::Csv => output::print(table::csv(&report, rows, printed == 0)?)?,
        }
        printed += 1;
    }
    Ok(ExitCode::SUCCESS)
}
