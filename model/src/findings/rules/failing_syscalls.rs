use super::{FLOOR, clock_syscalls, lock_contention};
use crate::findings::Rule;
use crate::findings::case::{Case, Claim, list, sentences};
use crate::findings::fix::Fix;
use crate::syscall::errno_name;
use crate::syscall_table::SyscallRow;
use crate::text::{Unit, count};
use crate::{Activity, Key};

pub static RULE: Rule = Rule {
    id: "failing-syscalls",
    title: "a storm of failing syscalls",
    about: "A syscall fails a thousand times a second or more, in the workload or its short-lived children. EAGAIN, \
            timeouts and interruptions are not failures. The cost is the failing calls' part of that syscall's samples, \
            and 20 ns a call for the caller.",
    floor: FLOOR,
    fix: Fix {
        advice: "Stop the loop that fails. If it closes every descriptor, lower the open-files limit or use \
                 close_range; if it searches paths, shorten the search; if seccomp denies it, allow the call.",
        docker: "--ulimit nofile=1024:524288",
        kubernetes: "`ulimit -n` in the entry point, or LimitNOFILE= on the node's containerd",
        systemd: "LimitNOFILE=1024:524288",
        gives_up: "descriptors above the new limit, or the filter's hold on that call",
    },
    claim,
    evidence,
};

const STORM_PER_S: f64 = 1000.0;
/// About the least that a call costs in user space: libc's wrapper, errno and a turn of the loop.
const CALLER_SECONDS: f64 = 20e-9;

/// EINTR, EAGAIN, ETIME, ETIMEDOUT, EALREADY and EINPROGRESS mean "not yet"; from 512 on, the kernel restarts the call.
fn is_failure(errno: u16) -> bool {
    !matches!(errno, 4 | 11 | 62 | 110 | 114 | 115 | 512..=516)
}

/// Each syscall that fails in a storm, with the fraction of its calls that do.
fn storms<'a>(case: &'a Case) -> impl Iterator<Item = (&'a SyscallRow, f64)> {
    case.syscalls().iter().filter_map(|row| {
        let failures: u64 = row.errors.iter().filter(|(errno, _)| is_failure(*errno)).map(|(_, count)| count).sum();
        let failing = (failures as f64 / row.calls.max(1) as f64).min(1.0);
        (row.per_s.value()? * failing >= STORM_PER_S).then_some((row, failing))
    })
}

/// Samples in the seccomp filter that went on denying a storm.
pub fn denied_samples(case: &Case) -> f64 {
    storms(case).map(|(row, _)| case.filter_samples_in(row) * (row.denied as f64 / row.calls as f64).min(1.0)).sum()
}

fn samples(case: &Case) -> f64 {
    let has_own_rule = |row: &SyscallRow| {
        [clock_syscalls::CALLS, lock_contention::CALLS].iter().any(|calls| calls.contains(&&*row.syscall.name()))
    };
    let own_work = storms(case).filter(|(row, _)| !has_own_rule(row));
    own_work.map(|(row, failing)| case.samples_in(row) * failing).sum::<f64>() + denied_samples(case)
}

/// The loop that makes the calls goes with them.
fn callers_samples(case: &Case) -> f64 {
    let per_s: f64 = storms(case).filter_map(|(row, failing)| Some(row.per_s.value()? * failing)).sum();
    let share = per_s * CALLER_SECONDS / case.cpu().max(f64::MIN_POSITIVE);
    (share * case.workload.usage.samples() as f64).min(case.samples(Activity::OwnCode))
}

fn claim(case: &Case) -> Claim {
    if let Some(unchecked) = case.hides_syscalls() {
        return unchecked;
    }
    let untraced = case.syscalls().iter().filter(|row| row.calls == 0);
    let untraced: u64 = untraced.map(|row| case.get(Key::SamplesIn(row.syscall))).sum();
    match samples(case) {
        0.0 if untraced as f64 > 2.0 * FLOOR * case.workload.usage.samples() as f64 => {
            Claim::unchecked("its busiest syscalls fell outside the traced windows; --exact traces them all")
        }
        samples => Claim::cpu(case.sampled(samples + callers_samples(case).min(samples / 2.0))),
    }
}

fn evidence(case: &Case) -> String {
    let commonest = |row: &SyscallRow| row.errors.iter().map(|(errno, _)| *errno).find(|errno| is_failure(*errno));
    let calls = storms(case).filter_map(|(row, failing)| {
        let by_filter = if row.denied * 2 > row.failures() { " from its seccomp filter" } else { "" };
        let rate = Unit::PerSecond.show(&row.per_s.clone().times(failing));
        Some(format!("{} with {}{by_filter} {rate}", row.syscall, errno_name(commonest(row)?)))
    });
    let walks_descriptors = storms(case).any(|(row, _)| commonest(row).is_some_and(|it| errno_name(it) == "EBADF"));
    let forks = case.workload.rate(Key::Forks);
    sentences([
        Some(format!("Calls that fail take {}: {}.", case.of_cpu(samples(case)), list(calls))),
        (case.workload.limits().open_files)
            .filter(|_| walks_descriptors)
            .map(|limit| format!("Its open-files limit is {limit}.")),
        (forks >= 1.0).then(|| format!("It starts {} processes a second.", count(forks))),
    ])
}
