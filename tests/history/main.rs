//! `boxtop record`, and the commands that read what it wrote.

mod looking_back;
mod recording;

use std::path::Path;
use std::process::Command;

use boxtop_lab::{Finished, Report, boxtop, run};

/// boxtop in a folder, so that arguments can name its files simply.
fn boxtop_in(folder: impl AsRef<Path>, arguments: &str) -> Command {
    let mut command = boxtop(arguments);
    command.current_dir(folder).env("TZ", "UTC");
    command
}

fn reports(finished: &Finished) -> Vec<Report> {
    finished.stdout.lines().map(Report::parse).collect()
}

#[track_caller]
fn assert_fails(command: Command, cause: &str) {
    let finished = run(command);
    assert!(finished.status.code() == Some(2) && finished.stderr.contains(cause), "{finished:#?}");
}
