//! `boxtop check`: one evaluation of the alert rules.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use boxtop_model::alerts::{self, Check, Rule};
use boxtop_model::export::Head;
use boxtop_model::target::Target;
use boxtop_model::{Report, Sample};
use serde::Serialize;

use crate::source::SourceArgs;
use crate::{FAILURE, files, output, units};

const FIRED: u8 = 1;
const LARGEST_FILE_MIB: u64 = 1;

#[derive(Debug, clap::Args)]
#[command(after_help = "Exit status: 0 no alert, 1 an alert fired, 2 one of your rules could not be evaluated.")]
pub struct Args {
    #[command(flatten)]
    rules: RulesArgs,
    /// How long to measure. The rules see it as one span, so their `for` does not apply
    #[arg(long, default_value = "5s", value_parser = units::duration, value_name = "TIME")]
    duration: Duration,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    /// Only read the rules and report mistakes in them; needs no privilege
    #[arg(long, conflicts_with = "json")]
    validate: bool,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Debug, clap::Args)]
pub struct RulesArgs {
    /// Alert rules in TOML, in place of the built-in ones
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
}

impl RulesArgs {
    pub fn load(&self) -> Result<Vec<Arc<Rule>>> {
        let Some(path) = &self.rules else { return Ok(alerts::built_in()) };
        let read = || anyhow::Ok(alerts::parse(&files::read_text(path, LARGEST_FILE_MIB)?)?);
        read().with_context(|| path.display().to_string())
    }
}

pub fn baselines(rules: &[Arc<Rule>]) -> impl Iterator<Item = &Target> {
    rules.iter().filter_map(|rule| rule.baseline.as_ref())
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    head: Head<'a>,
    #[serde(flatten)]
    check: &'a Check,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let rules = args.rules.load()?;
    if args.validate {
        output::print(format!("Valid rules: {}\n", rules.len()))?;
        return Ok(ExitCode::SUCCESS);
    }
    let samples = args.source.measure(args.source.live.options(baselines(&rules)), args.duration).await?;
    let report = Report::new(Sample::sum(&samples).context("nothing was measured")?);
    let check = Check::new(&rules, &report);
    let printed = if args.json {
        output::print_json(&Document { head: Head::new(&report.span), check: &check })
    } else {
        output::print(text(&check, &report)?)
    };
    // The exit status is the result, whether or not anyone reads the rest.
    printed.map_err(Into::into).or_else(|error| if output::is_closed_pipe(&error) { Ok(()) } else { Err(error) })?;
    check.rules.iter().filter(|rule| rule.reason.is_some()).for_each(output::note);
    let failed = check.rules.iter().any(|rule| rule.failed && !rule.built_in);
    Ok(ExitCode::from(if failed {
        FAILURE
    } else if check.alerts.is_empty() {
        0
    } else {
        FIRED
    }))
}

fn text(check: &Check, report: &Report) -> Result<String> {
    let mut text = String::new();
    for alert in &check.alerts {
        writeln!(text, "{} [{}] {}", <&str>::from(alert.severity).to_uppercase(), alert.rule, alert.summary)?;
        writeln!(text, "  evidence: {}\n  fix: {}", alert.evidence, alert.fix)?;
    }
    let evaluated = check.rules.iter().filter(|rule| !rule.failed).count();
    let (alerts, rules, workloads) = (check.alerts.len(), check.rules.len(), report.workloads.len());
    let seconds = report.span.seconds();
    writeln!(
        text,
        "Alerts: {alerts}. Rules evaluated: {evaluated} of {rules}, on {workloads} workloads over {seconds:.1} s."
    )?;
    Ok(text)
}
