//! What a rule sees, and what it answers.

use std::borrow::Cow;
use std::cell::OnceCell;

use crate::compare::{Side, quotient, sum};
use crate::ledger::{FEWEST_SAMPLES, Line, Neighbour};
use crate::syscall_table::SyscallRow;
use crate::text::{Unit, count, percent};
use crate::usage::Subsystem;
use crate::{Activity, Figure, Key, Source, Workload, seconds};

const LISTED: usize = 3;

pub(super) struct Case<'a> {
    pub workload: &'a Workload,
    pub baseline: Option<&'a Workload>,
    /// The same two, where more is known of them.
    pub side: Option<&'a Side>,
    pub baseline_side: Option<&'a Side>,
    syscalls: OnceCell<Vec<SyscallRow>>,
    neighbours: OnceCell<Vec<Neighbour>>,
}

pub(super) enum Claim {
    Nothing,
    /// With the reason.
    Unchecked(Cow<'static, str>),
    /// The cause is there, and nothing measures its cost.
    Unpriced,
    Time(Time),
}

/// Thread-seconds a second that a cause takes.
pub(super) struct Time {
    pub cpu: Figure,
    /// Waiting for a CPU, throttled or not.
    pub queued: Figure,
    /// Blocked, or spent for it by a helper.
    pub elsewhere: Figure,
}

impl Time {
    pub const NONE: Self = Self { cpu: Figure::Exact(0.0), queued: Figure::Exact(0.0), elsewhere: Figure::Exact(0.0) };
}

impl Claim {
    pub fn cpu(cpu: Figure) -> Self {
        Self::Time(Time { cpu, ..Time::NONE })
    }

    pub fn queued(queued: Figure) -> Self {
        Self::Time(Time { queued, ..Time::NONE })
    }

    pub fn cpu_and_elsewhere(cpu: Figure, elsewhere: Figure) -> Self {
        Self::Time(Time { cpu, elsewhere, ..Time::NONE })
    }

    pub fn unchecked(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::Unchecked(reason.into())
    }
}

impl<'a> Case<'a> {
    pub fn new(workload: &'a Workload, baseline: Option<&'a Workload>) -> Self {
        Self {
            workload,
            baseline,
            side: None,
            baseline_side: None,
            syscalls: OnceCell::new(),
            neighbours: OnceCell::new(),
        }
    }

    pub fn of_sides(side: &'a Side, baseline_side: Option<&'a Side>) -> Self {
        Self { side: Some(side), baseline_side, ..Self::new(&side.workload, baseline_side.map(|it| &it.workload)) }
    }

    /// The baseline as a case of its own.
    pub fn baseline_alone(&self) -> Option<Self> {
        Some(Self { side: self.baseline_side, ..Self::new(self.baseline?, None) })
    }

    pub fn sides(&self) -> Option<(&'a Side, &'a Side)> {
        self.side.zip(self.baseline_side)
    }

    pub fn get(&self, key: Key) -> u64 {
        self.workload.usage.get(key)
    }

    pub fn cpu(&self) -> f64 {
        self.workload.cores(Key::CpuNs)
    }

    /// On the whole machine.
    pub fn idle_cores(&self) -> f64 {
        seconds(self.workload.span.totals.idle_ns) / self.workload.span.seconds()
    }

    /// Of the threads that wait most: pinned workers often have a main thread that is not.
    pub fn allowed_cpus(&self) -> f64 {
        let waits = self.workload.usage.range(Key::WaitOnCpusNs(1)..=Key::WaitOnCpusNs(u16::MAX));
        let allowed = match waits.max_by_key(|(_, ns)| *ns) {
            Some((Key::WaitOnCpusNs(cpus), _)) => Some(cpus.into()),
            _ => self.workload.limits().allowed_cpus,
        };
        allowed.unwrap_or(u32::MAX).min(self.workload.span.host.cpus).into()
    }

    /// How much of a wait goes if it gets more cores: they finish the same work sooner, for every thread.
    pub fn saved_by(&self, more_cores: f64, wait: f64) -> f64 {
        if more_cores > 0.0 { (self.cpu() + wait) * more_cores / (self.cpu() + more_cores) } else { 0.0 }
    }

    pub fn syscalls(&self) -> &[SyscallRow] {
        self.syscalls.get_or_init(|| self.workload.syscalls())
    }

    pub fn syscalls_named(&self, names: &'static [&str]) -> impl Iterator<Item = &SyscallRow> {
        self.syscalls().iter().filter(|row| row.syscall.known_name().is_some_and(|name| names.contains(&name)))
    }

    pub fn neighbours(&self) -> &[Neighbour] {
        self.neighbours.get_or_init(|| self.workload.neighbours())
    }

    /// Time queued behind its own threads, or behind those of others.
    pub fn queued_behind(&self, itself: bool) -> Figure {
        sum(self.neighbours().iter().filter(|other| other.is_self == itself).map(|other| other.cores.clone()))
    }

    /// The claim of a rule that needs one of these, if the host lacks it.
    pub fn lacks(&self, sources: &[Source]) -> Option<Claim> {
        let unavailable = &self.workload.span.host.unavailable;
        sources.iter().find_map(|source| unavailable.get(source)).map(|reason| Claim::unchecked(reason.clone()))
    }

    pub fn is_gvisor(&self) -> bool {
        self.workload.identity.is_gvisor()
    }

    /// The claim of a rule about the application's syscalls, where the host does not see them.
    pub fn hides_syscalls(&self) -> Option<Claim> {
        let hidden = self.is_gvisor() || self.samples(Activity::Guest) > 0.0;
        hidden.then(|| Claim::unchecked("the host sees its runtime's syscalls, not its application's"))
    }

    pub fn samples(&self, activity: Activity) -> f64 {
        self.get(Key::Samples(activity)) as f64
    }

    pub fn samples_through(&self, subsystem: Subsystem) -> f64 {
        self.get(Key::SamplesThrough(subsystem)) as f64
    }

    /// Samples in a syscall's own work: its filter and audit have findings of their own.
    pub fn samples_in(&self, row: &SyscallRow) -> f64 {
        let all = self.get(Key::SamplesIn(row.syscall)) as f64;
        (all - self.filter_samples_in(row) - self.part_of(Activity::Audit, all, |_| true)).max(0.0)
            + self.returns_from(row)
    }

    /// Its part of the samples that fell on a return to user mode, and so name no syscall.
    fn returns_from(&self, row: &SyscallRow) -> f64 {
        let usage = &self.workload.usage;
        let in_calls = [Activity::Syscall, Activity::Seccomp, Activity::Audit].map(|activity| self.samples(activity));
        let unnamed = (in_calls.iter().sum::<f64>() - usage.over_syscalls(Key::SamplesIn) as f64).max(0.0);
        unnamed * row.calls as f64
            / (usage.over_syscalls(Key::Calls) + usage.over_syscalls(Key::WindowCalls)).max(1) as f64
    }

    /// Its part of the samples in the filter. Calls that the cache allows have next to none.
    pub fn filter_samples_in(&self, row: &SyscallRow) -> f64 {
        let all = if row.misses_cache { self.get(Key::SamplesIn(row.syscall)) as f64 } else { 0.0 };
        self.part_of(Activity::Seccomp, all, |other| other.misses_cache).min(all)
    }

    fn part_of(&self, activity: Activity, own: f64, shares_it: fn(&SyscallRow) -> bool) -> f64 {
        let samples = self.samples(activity);
        if samples == 0.0 {
            return 0.0;
        }
        let sharers = self.syscalls().iter().filter(|row| shares_it(row));
        samples * own / sharers.map(|row| self.get(Key::SamplesIn(row.syscall))).sum::<u64>().max(1) as f64
    }

    /// The CPU time that this many of its samples stand for.
    pub fn sampled(&self, hits: f64) -> Figure {
        match Figure::proportion(hits.round() as u64, self.workload.usage.samples()).times(self.cpu()) {
            Figure::Estimate { value, high, .. } if hits < FEWEST_SAMPLES as f64 => {
                Figure::Estimate { value, low: 0.0, high }
            }
            Figure::Missing(_) => Figure::Exact(0.0),
            figure => figure,
        }
    }

    /// Such as "~41% of its CPU time".
    pub fn of_cpu(&self, hits: f64) -> String {
        format!("~{} of its CPU time", percent((hits / self.workload.usage.samples().max(1) as f64).min(1.0)))
    }

    /// Such as "~41% of its time".
    pub fn of_time(&self, cores: &Figure) -> String {
        let share = cores.clone().map(|cores| (cores / self.workload.busy_cores()).min(1.0));
        format!("{} of its time", Unit::Share.show(&share))
    }

    /// The time that its own code takes beyond the baseline's for the same work. It needs a work counter.
    pub fn extra_own_code(&self) -> Option<Figure> {
        let (side, baseline) = self.sides()?;
        let per_unit = |side: &Side| side.ns_per_unit(|workload| workload.ledger_line(Line::OwnCode));
        let slowdown = quotient(&per_unit(side), &per_unit(baseline));
        let own = slowdown.value().and(self.workload.ledger_line(Line::OwnCode).value())?;
        Some(slowdown.map(|slowdown| own * (1.0 - 1.0 / slowdown).max(0.0)))
    }
}

/// The first few, with commas.
pub(super) fn list(items: impl IntoIterator<Item = String>) -> String {
    let mut items = items.into_iter();
    let listed = items.by_ref().take(LISTED).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => listed,
        more => format!("{listed} and {} more", count(more as f64)),
    }
}

/// Such as "read ~91k/s".
pub(super) fn with_rate(row: &SyscallRow) -> String {
    match row.per_s.value() {
        Some(_) => format!("{} {}", row.syscall, Unit::PerSecond.show(&row.per_s)),
        None => row.syscall.to_string(),
    }
}

/// The sentences that are there, in a row.
pub(super) fn sentences(parts: impl IntoIterator<Item = Option<String>>) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
