//! `boxtop ab`: runs one command under several isolations and prices each.

mod args;
mod document;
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

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use boxtop_model::experiment::saved::Saved;
use boxtop_model::experiment::{Arm, End, Experiment, Failure};
use boxtop_model::text::percent;

pub use self::args::Args;
use self::document::{Document, setting};
use self::page::Page;
use self::plan::Plan;
use self::rounds::Rounds;
use self::task::Task;
use crate::signals::Ending;
use crate::{files, output};

/// Of a seccomp profile or a saved result.
const LARGEST_FILE_MIB: u64 = 32;
const GATE_FAILED: u8 = 1;
const OLD_RUNSC: &str = ". On recent kernels a runsc from before August 2024 takes every namespace for the root one: \
                         use a newer runsc, or --network veth-passthrough";

pub async fn run(args: Args) -> Result<ExitCode> {
    if args.inside {
        return inside::serve();
    }
    let (environments, rules) = (args.environments()?, args.rules());
    let load = |path: &Path| {
        let names: Vec<_> = environments.iter().map(|environment| &*environment.name).collect();
        let saved = files::read_text(path, LARGEST_FILE_MIB)
            .and_then(|text| Saved::parse(&text, &rules.measure, &names).map_err(|error| anyhow!(error)));
        saved.with_context(|| format!("cannot compare against {}", path.display()))
    };
    let saved = args.against.as_deref().map(load).transpose()?;
    args.save.as_deref().map(files::check_writable).transpose()?;

    let mut ending = Ending::on_any()?;
    let (task, host) = (Task::new(&args)?, boxtop_probes::read_host());
    let plan = |environment: &_| Plan::new(Clone::clone(environment), &task, &host);
    let plans = environments.iter().map(|environment| plan(environment).with_context(|| refusal(&environment.name)));
    let mut plans = plans.collect::<Result<Vec<_>>>()?;
    let arms = tokio::select! {
        arms = rehearse(&task, &mut plans) => arms?,
        () = ending.asked() => bail!("interrupted before the first run"),
    };

    let mut experiment = Experiment { rules, arms };
    let rounds = Rounds::new(&task, &plans)?;
    let end = tokio::select! {
        end = rounds.time(&mut experiment, args.warmup) => end,
        () = ending.asked() => End::Interrupted,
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
            () = ending.asked() => stopped = true,
        }
    }
    drop(rounds);

    let document = Document::new(setting(&args, &experiment, host), &experiment, end, &sides, saved.as_ref());
    let failed: Vec<_> = experiment.arms.iter().filter(|arm| arm.failure.is_some()).map(|arm| &*arm.under).collect();
    let whole = failed.is_empty() && end != End::Interrupted;
    let saving = args
        .save
        .as_deref()
        .filter(|_| whole)
        .map_or(Ok(()), |path| files::replace(path, &serde_json::to_vec_pretty(&document)?));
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
