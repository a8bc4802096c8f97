//! A wrapper gets the command itself and not the helper, which a VM would lack and an emulator would run in its place.
//! So its start-up is measured apart, as the time that it adds to `true`.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::plan::Plan;
use super::protocol::Job;
use super::session::Session;

const STATUS_MARK: &str = "boxtop-exit-status=";

/// The job for these words. Where the wrapper would hide their exit status, a shell prints it.
pub fn job(plan: &Plan, words: Vec<OsString>) -> Result<Job> {
    let script = format!("\"$@\"; echo {STATUS_MARK}$?");
    let shell = if plan.hides_status { plan.words(&["sh", "-c", &script, "sh"])? } else { Vec::new() };
    plan.wrapped([shell, words].concat())
}

/// Checks the status that the shell printed, and gives the output before it.
pub fn own_output<'a>(plan: &Plan, output: &'a str) -> Result<&'a str> {
    if !plan.hides_status {
        return Ok(output);
    }
    let (own, rest) = output
        .rsplit_once(STATUS_MARK)
        .context("the wrapper did not run the command, or hid both its status and its output")?;
    let status = rest.split_whitespace().next().unwrap_or_default();
    ensure!(status == "0", "it ended with exit status: {status}");
    Ok(own)
}

/// Whether the wrapper turns a failure into a success.
pub async fn hides_status(plan: &Plan, session: &mut Session) -> Result<bool> {
    let job = Job { quiet: true, ..plan.wrapped(plan.words(&["false"])?)? };
    Ok(session.run(job).await?.status.success())
}

pub async fn startup(plan: &Plan, session: &mut Session, quiet: bool) -> Result<Duration> {
    let words = plan.words(&["true"])?;
    let bare = session.run(Job { words: words.clone(), ..plan.job.clone() }).await?;
    let wrapped = session.run(Job { quiet, ..job(plan, words)? }).await?;
    ensure!(wrapped.status.success(), "the wrapper cannot run `true`: it ended with {}", wrapped.status);
    Ok(wrapped.time.saturating_sub(bare.time))
}
