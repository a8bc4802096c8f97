//! The part of a recording that a command asked for, sample by sample or summed.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use boxtop_model::{Host, Key, Sample, Usage};
use jiff::{Timestamp, ZonedDateTime};

use super::codec::nanoseconds;
use super::when::local;
use super::{Reader, When};
use crate::output;

/// However long a span is, it is summed into no more samples than this.
const SLICES: u64 = 30;
/// The lightest stacks past this many are summed up.
const STACKS_IN_SLICE: usize = 20_000;
const MILLISECOND: i64 = 1_000_000;

/// A span of time. With a `length`, an open end lies that far from the other, or from the recording's end.
#[derive(Clone, Debug, Default)]
pub struct Window {
    pub since: Option<When>,
    pub until: Option<When>,
    pub length: Option<Duration>,
}

pub struct Selection {
    reader: Reader,
    runs: VecDeque<Range<u64>>,
    /// Samples are summed to this length.
    interval_ns: u64,
    unreadable: u64,
    /// Fails if the window reaches into a lost end.
    end: Result<()>,
}

impl Selection {
    /// The samples that end within the window.
    pub fn new(mut reader: Reader, window: &Window) -> Result<Self> {
        let (now, extent) = (ZonedDateTime::now(), reader.extent()?);
        let mut since = window.since.as_ref().map(|when| when.resolve(&now, &extent)).transpose()?;
        let resolve_until = |when: &When| {
            since.map_or_else(|| when.resolve(&now, &extent), |since| when.resolve_after(since, &now, &extent))
        };
        let mut until = window.until.as_ref().map(resolve_until).transpose()?;
        match (since, until, window.length) {
            (Some(since), Some(until), _) => {
                ensure!(since <= until, "the span ends ({}) before it begins ({})", local(until), local(since))
            }
            (Some(since), None, Some(length)) => until = Some(since.saturating_add(length)?),
            (None, _, Some(length)) => since = Some(until.unwrap_or(extent.end).saturating_sub(length)?),
            _ => {}
        }
        // Times are printed to the millisecond, and one that is typed back must find its sample.
        let past = |until| nanoseconds(until).saturating_add(MILLISECOND);
        let runs = reader.ending_within(since.map_or(i64::MIN, nanoseconds)..until.map_or(i64::MAX, past))?;
        let end = reader.check_end(runs.last().unwrap_or(&(0..u64::MAX)));
        if runs.is_empty() {
            end?;
            let bound = |word, time: Option<Timestamp>| time.map(|time| format!(" {word} {}", local(time)));
            let asked: String = [bound("since", since), bound("until", until)].into_iter().flatten().collect();
            let (name, start, end) = (reader.name(), local(extent.start), local(extent.end));
            bail!("{name} has no sample{asked}; it runs from {start} to {end}");
        }
        Ok(Self { reader, runs: runs.into(), interval_ns: 0, unreadable: 0, end })
    }

    /// Makes [`Self::next`] sum samples until they cover `interval`, or reach a gap.
    pub fn every(self, interval: Duration) -> Self {
        Self { interval_ns: interval.as_nanos().try_into().unwrap_or(u64::MAX), ..self }
    }

    /// Passes over what cannot be read, with a note, and then fails in place of ending.
    pub fn next(&mut self) -> Result<Option<Sample>> {
        while let Some(run) = self.runs.pop_front() {
            let (sample, next) = match self.interval_from(run.clone()) {
                Ok((sample, next)) => (Some(sample), next),
                Err(error) => (None, self.pass_over(&run, &error)),
            };
            if next < run.end {
                self.runs.push_front(next..run.end);
            }
            if sample.is_some() {
                return Ok(sample);
            }
        }
        ensure!(self.unreadable == 0, "{} samples of {} could not be read", self.unreadable, self.reader.name());
        std::mem::replace(&mut self.end, Ok(())).map(|()| None)
    }

    fn pass_over(&mut self, run: &Range<u64>, error: &anyhow::Error) -> u64 {
        if let Some(oldest) = self.expired_before(run) {
            return oldest;
        }
        output::note(error);
        let next = self.reader.past(run.start).unwrap_or(run.end).min(run.end);
        self.unreadable += next - run.start;
        next
    }

    /// The oldest sample, if the writer has dropped the start of `run` since it was selected.
    fn expired_before(&self, run: &Range<u64>) -> Option<u64> {
        let oldest = Some(self.reader.extent().ok()?.first).filter(|oldest| *oldest > run.start)?;
        output::note(format_args!("{} samples expired before they were read", oldest.min(run.end) - run.start));
        Some(oldest)
    }

    fn interval_from(&mut self, run: Range<u64>) -> Result<(Sample, u64)> {
        let (mut sum, mut next) = self.reader.sum_in_chunk(run.clone(), self.interval_ns)?;
        while next < run.end
            && sum.span_ns < self.interval_ns
            && let Ok(timing) = self.reader.timing(next)
            && timing.follows(nanoseconds(sum.end))
            && timing.span_ns / 2 <= self.interval_ns - sum.span_ns
        {
            let (more, after) = self.reader.sum_in_chunk(next..run.end, self.interval_ns - sum.span_ns)?;
            if more.host.counters != sum.host.counters {
                break;
            }
            sum.absorb(&more);
            next = after;
        }
        Ok((sum, next))
    }

    /// All of it as a few consecutive sums, oldest first. Fails if any of it cannot be read.
    pub fn slices(mut self) -> Result<Vec<Sample>> {
        std::mem::replace(&mut self.end, Ok(()))?;
        let per_slice = self.runs.iter().map(|run| run.end - run.start).sum::<u64>().div_ceil(SLICES);
        let Some(last) = self.runs.back().map(|run| run.end - 1) else { return Ok(Vec::new()) };
        let host = self.reader.get(last)?.host;
        let (mut slices, mut room, mut other_boot) = (Vec::<Sample>::new(), 0, None);
        for mut run in std::mem::take(&mut self.runs) {
            while !run.is_empty() {
                let most = if room == 0 { per_slice } else { room };
                let (mut sum, next) = match self.reader.sum_in_chunk(run.start..run.end.min(run.start + most), u64::MAX)
                {
                    Ok(read) => read,
                    Err(error) => {
                        run.start = self.expired_before(&run).ok_or(error)?;
                        continue;
                    }
                };
                if sum.host.boot_id != host.boot_id {
                    other_boot = Some(sum.end);
                }
                if sum.host.counters != host.counters {
                    sum.usage.values_mut().for_each(|usage| *usage = recounted(usage, &sum.host, &host));
                }
                match slices.last_mut() {
                    Some(slice) if room > 0 => slice.absorb(&sum),
                    _ => {
                        slices.last_mut().into_iter().for_each(|slice| slice.stacks.shrink(STACKS_IN_SLICE));
                        slices.push(sum);
                    }
                }
                room = most - (next - run.start);
                run.start = next;
            }
        }
        if let Some(time) = other_boot {
            output::note(format_args!("the host rebooted after {}; its kernel and modes are those since", local(time)));
        }
        ensure!(!slices.is_empty(), "that part of {} is no longer kept", self.reader.name());
        Ok(slices)
    }
}

/// Usage that was measured with one list of counters, in terms of another.
fn recounted(usage: &Usage, from: &Host, to: &Host) -> Usage {
    let index = |old: u8| {
        let name = from.counters.get(usize::from(old))?;
        to.counters.iter().position(|other| other == name).map(|index| index as u8)
    };
    let moved = usage.iter().filter_map(|(key, amount)| {
        let key = match key {
            Key::Count(old) => Key::Count(index(old)?),
            Key::CountedNs(old) => Key::CountedNs(index(old)?),
            Key::UncountedNs(old) => Key::UncountedNs(index(old)?),
            other => other,
        };
        Some((key, amount))
    });
    let untraced_ns = usage.get(Key::WindowedCpuNs).saturating_sub(usage.get(Key::WindowNs));
    let traced_ns = usage.get(Key::CpuNs).saturating_sub(untraced_ns);
    let absent = to.counters.iter().zip(0..).filter(|(name, _)| !from.counters.contains(name));
    moved.chain(absent.map(|(_, index)| (Key::UncountedNs(index), traced_ns))).collect()
}
