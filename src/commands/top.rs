//! `boxtop [TARGET...]`: the terminal UI on this host.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use boxtop_model::target::Target;
use boxtop_probes::Options;

use crate::live::LiveArgs;
use crate::terminal;

/// Long enough for a first ranking, and short enough to feel immediate.
const FIRST_INTERVAL: Duration = Duration::from_millis(400);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Open on this workload, or on these side by side: a name, an id prefix, cgroup:/path or pid:N
    #[arg(value_name = "TARGET")]
    targets: Vec<Target>,
    #[command(flatten)]
    live: LiveArgs,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    show(args.targets, args.live).await
}

/// Returns, with the terminal restored, on quit, SIGINT, SIGTERM or a hang-up.
pub async fn show(targets: Vec<Target>, live: LiveArgs) -> Result<ExitCode> {
    terminal::check(&targets)?;
    terminal::show_live(Options { first_interval: Some(FIRST_INTERVAL), ..live.options(&targets) }, &targets).await?;
    Ok(ExitCode::SUCCESS)
}
