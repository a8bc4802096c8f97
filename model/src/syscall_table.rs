//! A workload's syscalls: how many, how they failed and how long they took.

use std::collections::BTreeSet;

use crate::figure::Z_95;
use crate::histogram::{Bucket, Histogram};
use crate::windows::Extrapolation;
use crate::{Figure, Key, Syscall, Workload};

const MISSED: &str = "its calls fell outside the traced windows; --exact counts them all";

#[derive(Clone, Debug)]
pub struct SyscallRow {
    pub syscall: Syscall,
    /// Calls that were traced: all of them where coverage is 1.
    pub calls: u64,
    pub per_s: Figure,
    /// Traced failures by errno, commonest first.
    pub errors: Vec<(u16, u64)>,
    /// The failures that a seccomp filter caused.
    pub denied: u64,
    /// Fraction of the workload's CPU time, filter and audit included.
    pub cpu_share: Figure,
    /// From entry to exit, so sleep is included and the filter is not.
    pub mean_ns: Figure,
    pub p99_ns: Figure,
    pub latency: Histogram,
    /// Whether every call runs the workload's seccomp filters.
    pub misses_cache: bool,
}

impl SyscallRow {
    pub fn failures(&self) -> u64 {
        self.errors.iter().map(|(_, count)| count).sum()
    }
}

impl Workload {
    /// Every syscall that was traced or sampled, most frequent first.
    pub fn syscalls(&self) -> Vec<SyscallRow> {
        self.syscalls_where(|_| true)
    }

    pub fn syscalls_where(&self, wanted: impl Fn(Syscall) -> bool) -> Vec<SyscallRow> {
        let windows = Extrapolation::of(&self.usage);
        let syscall_of = |(key, _)| match key {
            // A call may end in a later interval than it began.
            Key::Calls(syscall) | Key::WindowCalls(syscall) | Key::Errors(syscall, _) => Some(syscall),
            // With every call traced, a sample in no known call lies at the edge of the interval.
            Key::SamplesIn(syscall) if !windows.is_exact() => Some(syscall),
            _ => None,
        };
        let seen: BTreeSet<_> = self.usage.iter().filter_map(syscall_of).collect();
        let mut rows: Vec<_> = seen
            .into_iter()
            .filter(|syscall| wanted(*syscall))
            .map(|syscall| self.syscall_row(syscall, &windows))
            .collect();
        rows.sort_by(|a, b| b.per_s.value().unwrap_or(0.0).total_cmp(&a.per_s.value().unwrap_or(0.0)));
        rows
    }

    fn traced_calls(&self, syscall: Syscall) -> u64 {
        self.usage.get(Key::Calls(syscall)) + self.usage.get(Key::WindowCalls(syscall))
    }

    fn syscall_row(&self, syscall: Syscall, windows: &Extrapolation) -> SyscallRow {
        let usage = &self.usage;
        let calls = self.traced_calls(syscall);
        let total = match calls {
            0 if !windows.is_exact() => Figure::missing(MISSED),
            _ => windows.total(usage.get(Key::Calls(syscall)), usage.get(Key::WindowCalls(syscall))),
        };
        let errno = |(key, count)| if let Key::Errors(_, errno) = key { Some((errno, count)) } else { None };
        let mut errors: Vec<_> =
            usage.range(Key::Errors(syscall, 0)..=Key::Errors(syscall, u16::MAX)).filter_map(errno).collect();
        errors.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let latency = usage.histogram(|bucket| Key::Latency(syscall, bucket));
        let timed = usage.get(Key::Timed(syscall));
        let (mean_ns, p99_ns) =
            latency_figures(&latency, usage.get(Key::LatencyNs(syscall)), timed, windows.is_exact() && timed >= calls);
        SyscallRow {
            syscall,
            calls,
            per_s: total.times(1.0 / self.span.seconds()),
            errors,
            denied: usage.get(Key::Denied(syscall)),
            cpu_share: Figure::proportion(usage.get(Key::SamplesIn(syscall)), usage.samples()),
            mean_ns,
            p99_ns,
            latency,
            misses_cache: self.seccomp().is_some_and(|seccomp| seccomp.misses_cache(syscall)),
        }
    }

    /// Calls of every name, a second.
    pub fn syscall_rate(&self) -> Figure {
        let usage = &self.usage;
        let (counted, in_windows) = (usage.over_syscalls(Key::Calls), usage.over_syscalls(Key::WindowCalls));
        let total = Extrapolation::of(usage).total(counted, in_windows).times(1.0 / self.span.seconds());
        let Figure::Estimate { value, low, high } = total else { return total };

        // The sampler sees the bursts that fall between windows.
        let sampled = usage.range(Key::SamplesIn(Syscall::FIRST)..=Key::SamplesIn(Syscall::LAST));
        let missed: u64 = sampled
            .filter(|(key, _)| matches!(key, Key::SamplesIn(call) if self.traced_calls(*call) == 0))
            .map(|(_, n)| n)
            .sum();
        let entered_kernel = missed > 0 || usage.get(Key::SystemNs) > 0 || usage.get(Key::VoluntarySwitches) > 0;
        if (value == 0.0 && entered_kernel) || (missed > 1 && missed * 2 > usage.over_syscalls(Key::SamplesIn)) {
            return Figure::missing(MISSED);
        }
        let missed_ns = missed as f64 / usage.samples().max(1) as f64 * self.rate(Key::CpuNs);
        Figure::Estimate { value, low, high: high + missed_ns / self.span.host.null_syscall_ns.max(1) as f64 }
    }

    /// The rate of some of the traced calls, such as those that failed.
    pub fn rate_among_calls(&self, traced: u64) -> Figure {
        let all = self.usage.over_syscalls(Key::Calls) + self.usage.over_syscalls(Key::WindowCalls);
        match self.syscall_rate() {
            Figure::Exact(_) => Figure::Exact(traced as f64 / self.span.seconds()),
            Figure::Estimate { value, low, high } if all > 0 => {
                let share = Figure::proportion(traced, all);
                let (least, most) = share.bounds().unwrap_or_default();
                Figure::Estimate {
                    value: value * share.value().unwrap_or_default(),
                    low: low * least,
                    high: high * most,
                }
            }
            other => other,
        }
    }
}

fn latency_figures(latency: &Histogram, total_ns: u64, timed: u64, all_timed: bool) -> (Figure, Figure) {
    let Some((p99, _)) = latency.quantile(0.99) else {
        let missing = Figure::missing("no call both began and ended while traced");
        return (missing.clone(), missing);
    };
    let (count, n) = (latency.count() as f64, timed.max(1) as f64);
    let mean = total_ns as f64 / count;
    let deviation =
        |&(bucket, weight): &(Bucket, u64)| weight as f64 * (bucket.low_ns().midpoint(bucket.high_ns()) - mean).powi(2);
    let variance = latency.0.iter().map(deviation).sum::<f64>() / count;
    let mean = if all_timed { Figure::Exact(mean) } else { Figure::around(mean, Z_95 * (variance / n).sqrt()) };
    let rank_margin = if all_timed { 0.0 } else { Z_95 * (0.99 * 0.01 / n).sqrt() };
    let edge = |fraction, side: fn(Bucket) -> f64| latency.quantile(fraction).map_or(p99, |(_, bucket)| side(bucket));
    (
        mean,
        Figure::Estimate {
            value: p99,
            low: edge(0.99 - rank_margin, Bucket::low_ns),
            high: edge(0.99 + rank_margin, Bucket::high_ns),
        },
    )
}
