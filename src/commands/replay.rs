//! `boxtop replay FILE`: the terminal UI on a recording.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use boxtop_model::Report;
use boxtop_model::target::Target;

use crate::recording::{Extent, Reader, When};
use crate::terminal;

/// Places at which a recording is searched for targets that had gone by its end.
const PROBES: u64 = 32;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A recording, made by `boxtop record` or saved from the terminal UI
    file: PathBuf,
    /// Open on this workload, or on these side by side: a name, an id prefix, cgroup:/path or pid:N
    #[arg(value_name = "TARGET")]
    targets: Vec<Target>,
    /// Open at this time and not at the end: "10m ago", 03:00, a timestamp or start
    #[arg(long, visible_alias = "since", value_name = "TIME")]
    at: Option<When>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let mut reader = Reader::open(&args.file)?;
    let number = match &args.at {
        Some(when) => reader.find(when)?,
        None => latest_with(&mut reader, &args.targets)?,
    };
    terminal::check(&args.targets)?;
    terminal::show_recording(reader, number, &args.targets).await?;
    Ok(ExitCode::SUCCESS)
}

/// A late sample that can be read and holds all the targets, or else the last.
fn latest_with(reader: &mut Reader, targets: &[Target]) -> Result<u64> {
    let Extent { first, last, .. } = reader.extent()?;
    let holds_them = |number: &u64| {
        let report = reader.get(*number).map(Report::new);
        report.is_ok_and(|report| targets.iter().all(|target| target.resolve(&report).is_ok()))
    };
    let stride = (last - first).div_ceil(PROBES).max(1) as usize;
    Ok((first..=last).rev().step_by(stride).find(holds_them).unwrap_or(last))
}
