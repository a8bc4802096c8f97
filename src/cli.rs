//! The command line.

use std::process::ExitCode;

use crate::commands::*;

/// Why is this container slower than the host? With no command, opens the terminal UI.
#[derive(Debug, clap::Parser)]
#[command(name = "boxtop", version, args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    top: top::Args,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Print one report per interval, as JSON Lines or CSV
    Export(export::Args),
    /// Say why a workload is slow
    Explain(explain::Args),
    /// Show workloads side by side; the first is the baseline
    Compare(compare::Args),
    /// Write a flame graph, folded stacks or a pprof profile
    Profile(profile::Args),
    /// Keep history in a file
    Record(record::Args),
    /// Walk through a recording in the terminal UI
    Replay(replay::Args),
    /// Evaluate the alert rules once, for cron and CI
    Check(check::Args),
    /// Run as a daemon with a metrics endpoint, alerts and recording
    Serve(serve::Args),
    /// Run one command under several isolations and price each
    Ab(ab::Args),
    /// Show what this host can measure, and its mitigation modes
    Doctor(doctor::Args),
    /// Start example workloads and open the terminal UI on them
    Demo(demo::Args),
    /// Print a manual page, shell completions or the JSON Schema
    Generate(generate::Args),
}

impl Cli {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self.command {
            None => top::run(self.top).await,
            Some(Command::Export(args)) => export::run(args).await,
            Some(Command::Explain(args)) => explain::run(args).await,
            Some(Command::Compare(args)) => compare::run(args).await,
            Some(Command::Profile(args)) => profile::run(args).await,
            Some(Command::Record(args)) => record::run(args).await,
            Some(Command::Replay(args)) => replay::run(args).await,
            Some(Command::Check(args)) => check::run(args).await,
            Some(Command::Serve(args)) => serve::run(args).await,
            Some(Command::Ab(args)) => ab::run(args).await,
            Some(Command::Doctor(args)) => doctor::run(args).await,
            Some(Command::Demo(args)) => demo::run(args).await,
            Some(Command::Generate(args)) => generate::run(args).await,
        }
    }
}
