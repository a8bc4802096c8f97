//! `boxtop generate`: files that are derived from the command line and the metric table.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use boxtop_model::export::Document;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::Cli;
use crate::output;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(Debug, clap::Subcommand)]
enum What {
    /// Print the JSON Schema of a line of `boxtop export`
    Schema,
    /// Print the manual page boxtop(1), or write a page for every command
    Man {
        /// Write all the pages into this directory
        #[arg(short, long, value_name = "DIR")]
        output: Option<PathBuf>,
    },
    /// Print completions for a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let mut command = Cli::command().disable_help_subcommand(true);
    let mut text = Vec::new();
    match args.what {
        What::Schema => {
            serde_json::to_writer_pretty(&mut text, &Document::schema())?;
            text.push(b'\n');
        }
        What::Man { output: None } => clap_mangen::Man::new(command).render(&mut text)?,
        What::Man { output: Some(directory) } => fs::create_dir_all(&directory)
            .and_then(|()| clap_mangen::generate_to(command, &directory))
            .with_context(|| format!("cannot write to {}", directory.display()))?,
        What::Completions { shell } => clap_complete::generate(shell, &mut command, "boxtop", &mut text),
    }
    output::print(text)?;
    Ok(ExitCode::SUCCESS)
}
