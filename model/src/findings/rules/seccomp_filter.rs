use super::FLOOR;
use super::failing_syscalls::denied_samples;
use crate::findings::Rule;
use crate::findings::case::{Case, Claim, list, sentences, with_rate};
use crate::findings::fix::Fix;
use crate::{Activity, Key, Source};

pub static RULE: Rule = Rule {
    id: "seccomp-filter",
    title: "its seccomp filter",
    about: "Hot syscalls miss the kernel's allow cache, or there is no cache (before Linux 5.11), so each call runs \
            every filter. The cost is the samples inside the filters, apart from those of a storm of denied calls.",
    floor: FLOOR,
    fix: Fix {
        advice: "Allow its hot syscalls by number alone, with no test of their arguments, early in a single filter.",
        docker: "--security-opt seccomp=PROFILE.json (seccomp=unconfined, once, confirms the gain)",
        kubernetes: "securityContext.seccompProfile, of type RuntimeDefault or Localhost",
        systemd: "fewer of SystemCallFilter=, RestrictAddressFamilies= and MemoryDenyWriteExecute=",
        gives_up: "the checks on those calls' arguments; with no filter, every syscall is open to an intruder",
    },
    claim,
    evidence,
};

fn claim(case: &Case) -> Claim {
    let samples = case.samples(Activity::Seccomp);
    // gVisor's own filters are part of how it intercepts.
    if case.is_gvisor() || (samples == 0.0 && case.get(Key::FilteredNs) == 0) {
        return Claim::Nothing;
    }
    if let Some(unchecked) = case.lacks(&[Source::KernelSymbols]) {
        return unchecked;
    }
    // A cached call still looks its number up, which no change to the filter saves. Much more than that means that
    // the filter is not the one that was read, but another process's.
    let uncached = case.syscalls().iter().filter(|row| row.misses_cache);
    let in_uncached: u64 = uncached.map(|row| case.get(Key::SamplesIn(row.syscall))).sum();
    let all_cached = (in_uncached as f64) < samples / 4.0;
    if all_cached && samples < 2.5 * FLOOR * case.workload.usage.samples() as f64 {
        return Claim::Nothing;
    }
    Claim::cpu(case.sampled((samples - denied_samples(case)).max(0.0)))
}

fn evidence(case: &Case) -> String {
    let filters = case.workload.seccomp().filter(|seccomp| seccomp.filters > 0).map(|seccomp| {
        let length = seccomp.instructions.map(|count| format!(" of {count} instructions")).unwrap_or_default();
        format!(" ({} filter{}{length})", seccomp.filters, if seccomp.filters == 1 { "" } else { "s" })
    });
    let mut missing: Vec<_> = case.syscalls().iter().filter(|row| row.misses_cache).collect();
    missing.sort_by_key(|row| std::cmp::Reverse(case.get(Key::SamplesIn(row.syscall))));
    let calls = list(missing.iter().map(|row| with_rate(row)));
    sentences([
        Some(format!("Seccomp{} takes {}.", filters.unwrap_or_default(), case.of_cpu(case.samples(Activity::Seccomp)))),
        (!calls.is_empty()).then(|| match case.workload.span.host.seccomp_cache {
            true => format!("These miss the kernel's allow cache: {calls}."),
            false => {
                format!("This kernel has no allow cache (Linux 5.11 adds it), so all calls are filtered: {calls}.")
            }
        }),
    ])
}
