//! `boxtop ab`: runs one command under several isolations and prices each.

mod args;
mod figure;
mod inside;
mod ledger;
mod page;
mod plan;
mod protocol;
mod rounds;
mod sandbox;
mod session;
mod show;
mod task;
mod trial;
mod verify;
mod wrapper;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use boxtop_model::compare::Side;
use boxtop_model::experiment::outcome::Outcome;
use boxtop_model::experiment::saved::{Against, Machine, Saved, Setting};
use boxtop_model::experiment::statistics::Verdict;
use boxtop_model::experiment::{Arm, End, Experiment, Failure};
use boxtop_model::text::{clean, percent};
use boxtop_model::{Host, SCHEMA_VERSION};
use serde::Serialize;
use tempfile::NamedTempFile;
use tokio::signal::unix::{SignalKind, signal};

pub use self::args::Args;
use self::ledger::Explanation;
use self::page::Page;
use self::plan::Plan;
use self::rounds::Rounds;
use self::task::Task;
use crate::output;

const GATE_FAILED: u8 = 1;
const OLD_RUNSC: &str = ". On recent kernels a runsc from before August 2024 takes every namespace for the root one: \
                         use a newer runsc, or --network veth-passthrough";

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    setting: Setting,
    margin: f64,
    fail_over: Option<f64>,
    rounds: usize,
    ended: End,
    results: Vec<Entry<'a>>,
    against: Option<Against>,
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    outcome: Outcome<'a>,
    #[serde(flatten)]
    explanation: Explanation<'a>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    if args.inside {
        return inside::serve();
    }
    let (environments, rules) = (args.environments()?, args.rules());
    let load = |path: &Path| {
        let names: Vec<_> = environments.iter().map(|environment| &*environment.name).collect();
        let saved = plan::read_text(path)
            .and_then(|text| Saved::parse(&text, &rules.measure, &names).map_err(|error| anyhow!(error)));
        saved.with_context(|| format!("cannot compare against {}", path.display()))
    };
    let saved = args.against.as_deref().map(load).transpose()?;
    args.save.as_deref().map(draft).transpose()?;

    let mut interrupted = Box::pin(interruption()?);
    let (task, host) = (Task::new(&args)?, boxtop_probes::read_host());
    let plan = |environment: &_| Plan::new(Clone::clone(environment), &task, &host);
    let plans = environments.iter().map(|environment| plan(environment).with_context(|| refusal(&environment.name)));
    let mut plans = plans.collect::<Result<Vec<_>>>()?;
    let arms = tokio::select! {
        arms = rehearse(&task, &mut plans) => arms?,
        () = &mut interrupted => bail!("interrupted before the first run"),
    };

    let mut experiment = Experiment { rules, arms };
    let rounds = Rounds::new(&task, &plans)?;
    let end = tokio::select! {
        end = rounds.time(&mut experiment, args.warmup) => end,
        () = &mut interrupted => End::Interrupted,
    };
    let mut stopped = end == End::Interrupted;
    let no_ledger = if args.no_ledger {
        "--no-ledger"
    } else if end == End::Failed {
        "a run failed"
    } else {
        "interrupted"
    };
    let mut sides = vec![Err(no_ledger.to_owned()); plans.len()];
    if !args.no_ledger && matches!(end, End::Settled | End::Limit) {
        tokio::select! {
            () = rounds.profile(&experiment, &mut sides, args.ledger_time) => {}
            () = &mut interrupted => stopped = true,
        }
    }
    drop(rounds);

    let document = Document::new(setting(&args, &experiment, host), &experiment, end, &sides, saved.as_ref());
    let failed: Vec<_> = experiment.arms.iter().filter(|arm| arm.failure.is_some()).map(|arm| &*arm.under).collect();
    let whole = failed.is_empty() && end != End::Interrupted;
    let saving = args.save.as_deref().filter(|_| whole).map_or(Ok(()), |path| save(path, &document));
    let printing = match args.json {
        true => output::print_json(&document),
        false => output::print(document.show(&sides, Page::new(args.markdown))),
    };
    saving?;
    let unsaved = if args.save.is_some() && !whole { "; nothing was saved" } else { "" };
    ensure!(failed.is_empty(), "a run failed under {}{unsaved}", failed.join(", "));
    ensure!(!stopped, "interrupted after {} rounds{unsaved}", document.rounds);
    // A reader that has gone must not open the gate.
    if let (Some(gate), over @ [_, ..]) = (document.fail_over, &*document.over_the_gate()) {
        output::note(format_args!("more than {} slower: {}", percent(gate), over.join(", ")));
        return Ok(ExitCode::from(GATE_FAILED));
    }
    printing?;
    Ok(ExitCode::SUCCESS)
}

fn refusal(under: &str) -> String {
    format!("cannot run under {under}")
}

/// Tries every environment before the command runs in any.
async fn rehearse(task: &Task, plans: &mut [Plan]) -> Result<Vec<Arm>> {
    let mut arms = Vec::new();
    for plan in plans {
        let under = plan.environment.name.clone();
        let refuse = |Failure { reason, output }| {
            let last_lines = output[output.len().saturating_sub(3)..].iter().map(|line| format!("; {line}"));
            let said: String = last_lines.collect();
            let hint = if said.contains("root network namespace") { OLD_RUNSC } else { "" };
            anyhow!("{}: {reason}{said}{hint}", refusal(&under))
        };
        let verified;
        (verified, plan.hides_status) = trial::rehearse(task, plan).await.map_err(refuse)?;
        if plan.hides_status {
            trial::rehearse(task, plan).await.map_err(refuse)?;
        }
        arms.push(Arm { under, network: plan.network(task).to_owned(), verified, ..Arm::default() });
    }
    Ok(arms)
}

/// Listens from now on, and not only once it is awaited.
fn interruption() -> Result<impl Future<Output = ()>> {
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup(), SignalKind::quit()];
    let mut signals = kinds.into_iter().map(signal).collect::<Result<Vec<_>, _>>()?;
    Ok(async move {
        futures_util::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    })
}

fn setting(args: &Args, experiment: &Experiment, host: Host) -> Setting {
    let Host { name, boot_id, kernel, cpus, vulnerabilities, .. } = host;
    Setting {
        schema: SCHEMA_VERSION,
        time: format!("{:.0}", jiff::Timestamp::now()),
        command: args.command.iter().map(|word| clean(word.as_encoded_bytes())).collect(),
        client: args.client.as_ref().map(clean),
        measure: experiment.rules.measure.clone(),
        host: Machine { name, boot_id, kernel, cpus, vulnerabilities },
    }
}

impl<'a> Document<'a> {
    fn new(
        setting: Setting,
        experiment: &'a Experiment,
        ended: End,
        sides: &'a [Result<Side, String>],
        saved: Option<&Saved>,
    ) -> Self {
        let entry = |(index, (mut outcome, side)): (usize, (Outcome<'a>, &'a Result<Side, String>))| {
            let baseline = sides[0].as_ref().ok().filter(|_| index > 0);
            outcome.missing.extend(side.as_ref().err().map(|reason| ("ledger", reason.clone())));
            let mut explanation = side.as_ref().map(|side| Explanation::new(side, baseline)).unwrap_or_default();
            // Where the timed runs found no difference, there is none to explain.
            if let (Some(findings), Verdict::Same) = (&mut explanation.findings, outcome.comparison.verdict) {
                findings.clear();
            }
            Entry { outcome, explanation }
        };
        Self {
            against: saved.map(|saved| saved.compare(&setting, experiment, ended)),
            setting,
            margin: experiment.rules.margin,
            fail_over: experiment.rules.gate,
            rounds: experiment.rounds(),
            ended,
            results: experiment.outcomes(ended).into_iter().zip(sides).enumerate().map(entry).collect(),
        }
    }

    /// With a saved result the gate is on the change since then, and otherwise on the cost over the baseline.
    fn over_the_gate(&self) -> Vec<&str> {
        let rows: Vec<_> = match &self.against {
            Some(against) => against.results.iter().map(|since| (&*since.under, since.comparison)).collect(),
            None => self.results.iter().map(|entry| (entry.outcome.under, entry.outcome.comparison)).collect(),
        };
        rows.into_iter().filter(|(_, comparison)| comparison.over).map(|(under, _)| under).collect()
    }
}

/// A file that can be renamed over `path`, so that an earlier result is never left half overwritten.
fn draft(path: &Path) -> Result<NamedTempFile> {
    let make = || {
        ensure!(path.metadata().map_or(true, |file| file.is_file()), "it is not a plain file");
        let mode = std::os::unix::fs::PermissionsExt::from_mode(0o644);
        let folder = std::path::absolute(path)?.with_file_name("");
        Ok(tempfile::Builder::new().permissions(mode).tempfile_in(folder)?)
    };
    make().with_context(|| format!("cannot save to {}", path.display()))
}

fn save(path: &Path, document: &Document) -> Result<()> {
    let mut file = draft(path)?;
    let write = || {
        file.write_all(&serde_json::to_vec_pretty(document)?)?;
        // A reboot is what usually comes next.
        file.as_file().sync_all()?;
        anyhow::Ok(file.persist(path)?)
    };
    write().map(drop).with_context(|| format!("cannot save to {}", path.display()))
}
