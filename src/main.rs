//! The `boxtop` command.

mod cli;
mod commands;
mod files;
mod live;
mod output;
mod recording;
mod sheet;
mod signals;
mod source;
mod terminal;
mod units;

use std::process::ExitCode;

use clap::Parser;

/// It could not do what was asked.
const FAILURE: u8 = 2;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match cli::Cli::parse().run().await {
        Ok(status) => status,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(format_args!("{error:#}"));
            ExitCode::from(FAILURE)
        }
    }
}
