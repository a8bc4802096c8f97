use super::FLOOR;
use crate::findings::Rule;
use crate::findings::case::{Case, Claim, sentences};
use crate::findings::fix::Fix;
use crate::ledger::Line;
use crate::settings::Account;
use crate::text::{duration, percent};
use crate::{Key, Source};

pub static RULE: Rule = Rule {
    id: "cpu-throttled",
    title: "a CPU quota",
    about: "A quota on its cgroup, or on one above it, stops its threads. Throttled time is their wait for a CPU, less \
            the part in which samples saw them queued. The cost is what running in that time, on the CPUs that it may \
            use, would save.",
    floor: FLOOR / 2.0,
    fix: Fix {
        advice: "Raise or remove the quota, or size thread pools to it (GOMAXPROCS, -XX:ActiveProcessorCount).",
        docker: "a higher --cpus",
        kubernetes: "a higher resources.limits.cpu, or a request alone",
        systemd: "a higher CPUQuota=",
        gives_up: "the cap on what it can take from its neighbours",
    },
    claim,
    evidence,
};

fn claim(case: &Case) -> Claim {
    if case.get(Key::ThrottledNs) == 0 && !case.workload.has_account(Account::Throttling) {
        return Claim::unchecked("its cgroup's cpu.stat was not read");
    }
    if let Some(unchecked) = case.lacks(&[Source::SchedInfo]) {
        return unchecked;
    }
    if case.get(Key::ThrottledNs) == 0 {
        return Claim::Nothing;
    }
    // Threads that are released together pile up on one CPU, so part of their queueing is the quota's doing.
    let behind_itself = case.queued_behind(true).value().unwrap_or(0.0);
    let room = (case.allowed_cpus() - case.cpu()).max(0.0);
    let saved =
        |throttled: f64| case.saved_by((throttled + behind_itself.min(throttled)).min(room), throttled + behind_itself);
    Claim::queued(case.workload.ledger_line(Line::Throttled).map(saved))
}

fn evidence(case: &Case) -> String {
    let workload = case.workload;
    let quota = workload.limits().quota;
    let which = quota.as_ref().map_or("A quota".to_owned(), |quota| {
        let place = if quota.cgroup == workload.identity.cgroup { "" } else { &format!(" on {}", quota.cgroup) };
        format!("A quota of {:.2} cores{place}", quota.cores)
    });
    let stop = workload.stalls().and_then(|stalls| stalls.throttle_ns);
    let (stopped, periods) = (case.get(Key::ThrottledPeriods), case.get(Key::QuotaPeriods));
    let runnable = workload.runnable_cores();
    sentences([
        Some(format!(
            "{which} stopped it in {stopped} of {} periods{}.",
            periods.max(stopped),
            stop.map(|ns| format!(", for ~{} at a time", duration(ns))).unwrap_or_default()
        )),
        Some(format!("{runnable:.1} of its {} threads were runnable, on average.", workload.threads()))
            .filter(|_| workload.threads() > 1),
    ])
}

/// A neighbour can hold a workload under its quota, so that the throttling shows only once the neighbour has gone.
pub fn next_to_bite(case: &Case) -> Option<String> {
    let quota = case.workload.limits().quota?.cores;
    let behind_others = case.queued_behind(false).value()?;
    let wanted = (case.cpu() + behind_others).min(case.allowed_cpus());
    let hidden = behind_others >= FLOOR * case.workload.busy_cores() && wanted > quota * (1.0 + FLOOR / 2.0);
    hidden.then(|| {
        if case.cpu() >= quota * (1.0 - FLOOR / 2.0) {
            return "It is at its quota too, so moving the neighbour helps little until that is raised.".to_owned();
        }
        format!(
            "Its quota will bite next: without its neighbours it wants {wanted:.2} cores and is throttled at \
             {quota:.2}, so moving them saves only ~{} until the quota is raised.",
            percent(1.0 - case.cpu() / quota)
        )
    })
}
