//! Checks, in every run, that the isolation that was asked for took effect.

use std::fs;

use anyhow::{Context, Result, ensure};
use boxtop_model::experiment::environment::Sandbox;
use boxtop_model::text::bytes;
use boxtop_probes::isolation::Accounts;
use boxtop_probes::procfs::status_field;

use super::plan::Plan;
use super::protocol::status_of;
use super::session::Session;
use super::task::Task;

/// The kernel rounds a memory limit down to a page, of 64 KiB at most.
const PAGE: u64 = 64 << 10;

/// What was found to be so. `status` is the command's own `/proc/PID/status`.
pub fn isolation(task: &Task, plan: &Plan, session: &Session, status: &str) -> Result<Vec<String>> {
    let environment = &plan.environment;
    let mut verified = Vec::new();
    let mut check = |holds: bool, what: String| {
        ensure!(holds, "its isolation did not take effect: expected {what}");
        verified.push(what);
        Ok(())
    };
    let number = |status, field| status_field(status, field)?.split_whitespace().next()?.parse::<u32>().ok();
    let mut host_status = status.to_owned();
    match &environment.sandbox {
        None => {}
        Some(Sandbox::Runsc { platform }) => {
            let (pid, words) =
                sentry(session).context("its isolation did not take effect: no gVisor kernel is running")?;
            check(session.view.kernel != task.host.kernel, "gVisor's kernel".to_owned())?;
            // runsc passes the flag on unless it names the default.
            let running = words.split('\0').find_map(|word| word.strip_prefix("--platform="));
            if let Some(platform) = platform.as_deref().or(running) {
                check(running.is_none_or(|running| running == platform), format!("platform {platform}"))?;
            }
            host_status = status_of(pid);
        }
        Some(sandbox) => {
            check(session.view.mount_namespace != task.host.mount_namespace, "its own mount namespace".to_owned())?;
            if *sandbox == Sandbox::Runc {
                check(session.cgroups.first().is_some_and(|own| !own.pids().is_empty()), "its own cgroup".to_owned())?;
            }
        }
    }
    if let Some(filter) = plan.job.filters.first() {
        // gVisor does not count filters.
        let [before, after] = [&*session.view.status, status].map(|status| number(status, "Seccomp_filters"));
        let added = number(status, "Seccomp") == Some(2) && (after.is_none() || after > before);
        check(added, format!("a seccomp filter of {} instructions", filter.instructions.len()))?;
    }
    let state = |field| status_field(&host_status, field);
    if environment.ssbd {
        check(state("Speculation_Store_Bypass") == Some("thread force mitigated"), "SSBD on".to_owned())?;
    }
    if environment.stibp {
        // Linux 5.10 has no such line; there the prctl's success is all that can be known.
        check(
            state("SpeculationIndirectBranch").is_none_or(|state| state == "conditional force disabled"),
            "STIBP on".to_owned(),
        )?;
    }
    if let Some(cores) = environment.cpus {
        let found = session.accounts.as_ref().and_then(Accounts::cpu_limit);
        check(found.is_some_and(|found| (found - cores).abs() < 1e-4), format!("a quota of {cores} CPUs"))?;
    }
    if let Some(limit) = environment.memory_bytes {
        let found = session.accounts.as_ref().and_then(Accounts::memory_limit);
        check(
            found.is_some_and(|found| found.abs_diff(limit) < PAGE),
            format!("a memory limit of {}", bytes(limit as f64)),
        )?;
    }
    if let Some(user) = &plan.job.user {
        check(number(status, "Uid") == Some(user.uid), format!("uid {}", user.uid))?;
    }
    if !environment.is_gvisor() {
        verified.extend(side_effects(task, plan, status));
    }
    Ok(verified)
}

/// What came unasked. Whether a filter brings a mitigation with it is the kernel's choice, and often the whole answer.
fn side_effects(task: &Task, plan: &Plan, status: &str) -> impl Iterator<Item = String> {
    let environment = &plan.environment;
    let gained = |field, word| {
        let has = |status| status_field(status, field).is_some_and(|state| state.contains(word));
        has(status) && !has(&task.host.status)
    };
    let effects = [
        (environment.seccomp.is_none() && gained("Seccomp", "2"), "its engine's seccomp filter"),
        (!environment.ssbd && gained("Speculation_Store_Bypass", "force"), "SSBD with the filter"),
        (
            !environment.stibp && gained("SpeculationIndirectBranch", "force"),
            "restricted indirect branches with the filter",
        ),
    ];
    effects.into_iter().filter(|(holds, _)| *holds).map(|(_, effect)| effect.to_owned())
}

/// The pid and the command line of gVisor's kernel.
fn sentry(session: &Session) -> Option<(u32, String)> {
    let described = |pid| Some((pid, fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?));
    session
        .cgroups
        .first()?
        .pids()
        .into_iter()
        .filter_map(described)
        .find(|(_, words)| words.starts_with("runsc-sandbox"))
}
