//! Turns a run of samples into a chunk, and back.
//!
//! A chunk needs no other. It is written in pieces as samples arrive, and is their streams joined end to end.

mod json;
mod roster;
mod stacks;
mod stream;
mod usage;

use std::sync::Arc;

use anyhow::{Context, Result};
use boxtop_model::profile::{Packer, Row, Unpacker};
use boxtop_model::{Host, PartId, Sample};
use jiff::Timestamp;

pub use json::Unknown;
use stream::{Input, Output};

/// Gives a part the id that it has in the file.
type Renumber<'a> = &'a dyn Fn(PartId) -> PartId;

const SAMPLE_STREAMS: usize = 4 + usage::STREAMS;

/// Compressed samples. The stacks are apart, since most readers have no use for them.
#[derive(Clone, Debug, Default)]
pub struct Packed {
    pub samples: Vec<u8>,
    pub stacks: Vec<u8>,
}

impl Packed {
    /// Consecutive pieces of a chunk as one, which is smaller.
    pub fn join(pieces: &[Self]) -> Result<Self> {
        Ok(Self {
            samples: stream::pack(&stream::unpack::<SAMPLE_STREAMS>(pieces.iter().map(|piece| &piece.samples))?)?,
            stacks: stream::pack(&stream::unpack::<{ stacks::STREAMS }>(pieces.iter().map(|piece| &piece.stacks))?)?,
        })
    }

    pub fn len(&self) -> usize {
        self.samples.len() + self.stacks.len()
    }
}

/// When a sample ended, in nanoseconds since 1970, and how long it was.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub end_ns: i64,
    pub span_ns: u64,
}

impl Timing {
    /// How far the wall clock may stray from the monotonic one between two samples before it counts as a jump.
    const SLACK_NS: u64 = 500_000_000;

    pub fn of(sample: &Sample) -> Self {
        Self { end_ns: nanoseconds(sample.end), span_ns: sample.span_ns }
    }

    pub fn start_ns(self) -> i64 {
        self.end_ns.saturating_sub_unsigned(self.span_ns)
    }

    /// Whether it began when another ended.
    pub fn follows(self, end_ns: i64) -> bool {
        self.end_ns > end_ns && self.start_ns().abs_diff(end_ns) <= Self::SLACK_NS
    }
}

pub fn nanoseconds(time: Timestamp) -> i64 {
    time.as_nanosecond().clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

pub fn timestamp(ns: i64) -> Timestamp {
    Timestamp::from_nanosecond(ns.into()).expect("64 bits of nanoseconds span fewer years than a timestamp")
}

fn get_id(input: &mut Input, previous: &mut u64) -> Result<PartId> {
    Ok(PartId(input.get_change(previous)?.try_into()?))
}

#[derive(Default)]
struct Streams<T> {
    times: T,
    /// The host where it changed, and the totals.
    machine: T,
    roster: [T; 2],
    usage: [T; usage::STREAMS],
    stacks: [T; stacks::STREAMS],
}

impl<T> Streams<T> {
    /// In the order of the file: those of the samples, then those of the stacks.
    fn all(&mut self) -> impl Iterator<Item = &mut T> {
        let first = [&mut self.times, &mut self.machine].into_iter();
        first.chain(&mut self.roster).chain(&mut self.usage).chain(&mut self.stacks)
    }
}

#[derive(Default)]
pub struct Encoder {
    streams: Streams<Output>,
    /// The size of the pieces that have been taken, before compression.
    taken: usize,
    end_ns: Option<i64>,
    host: Option<Arc<Host>>,
    roster: roster::Encoder,
    usage: usage::Encoder,
    stacks: Packer,
}

impl Encoder {
    pub fn put(&mut self, sample: &Sample, renumber: Renumber) -> Result<()> {
        // No `..`: a new field of `Sample` must be given a place in the format.
        let Sample { end: _, span_ns, host, totals, roster, usage, stacks } = sample;
        let (streams, timing) = (&mut self.streams, Timing::of(sample));
        let previous_end = self.end_ns.replace(timing.end_ns).unwrap_or(timing.start_ns());
        streams.times.put((span_ns, timing.end_ns.wrapping_sub(previous_end).wrapping_sub_unsigned(*span_ns)));
        let new_host = self.host.replace(host.clone()).is_none_or(|old| !Arc::ptr_eq(&old, host) && old != *host);
        streams.machine.put(new_host);
        if new_host {
            json::put(&mut streams.machine, host)?;
        }
        json::put(&mut streams.machine, totals)?;
        self.roster.put(&mut streams.roster, roster, renumber)?;
        stacks::put(&mut streams.stacks, &mut self.stacks, stacks, renumber)?;
        self.usage.put(&mut streams.usage, usage, renumber)
    }

    /// The size of the whole chunk so far, before compression.
    pub fn raw_size(&mut self) -> usize {
        self.taken + self.streams.all().map(|stream| stream.len()).sum::<usize>()
    }

    /// What has been put since the last piece.
    pub fn take_piece(&mut self) -> Result<Packed> {
        self.taken = self.raw_size();
        let streams: Vec<_> = self.streams.all().map(Output::take).collect();
        let (samples, stacks) = streams.split_at(SAMPLE_STREAMS);
        Ok(Packed { samples: stream::pack(samples)?, stacks: stream::pack(stacks)? })
    }
}

pub struct Decoder {
    streams: Streams<Input>,
    pub timings: Vec<Timing>,
    /// The index of the next sample.
    position: usize,
    host: Arc<Host>,
    roster: roster::Decoder,
    usage: usage::Decoder,
    stacks: Option<Unpacker>,
    /// The stacks of the samples being summed.
    rows: Vec<Row>,
}

impl Decoder {
    pub fn new(pieces: &[Packed], start_ns: i64, count: u64, with_stacks: bool) -> Result<Self> {
        let samples = stream::unpack::<SAMPLE_STREAMS>(pieces.iter().map(|piece| &piece.samples))?;
        let stacks =
            stream::unpack::<{ stacks::STREAMS }>(pieces.iter().filter(|_| with_stacks).map(|piece| &piece.stacks))?;
        let mut streams = Streams::default();
        streams.all().zip(samples.into_iter().chain(stacks)).for_each(|(stream, bytes)| *stream = Input::new(bytes));
        let mut end_ns = start_ns;
        let timing = |_| {
            let (span_ns, drift_ns): (u64, i64) = streams.times.get()?;
            end_ns = end_ns.wrapping_add_unsigned(span_ns).wrapping_add(drift_ns);
            Ok(Timing { end_ns, span_ns })
        };
        Ok(Self {
            timings: (0..count).map(timing).collect::<Result<_>>()?,
            streams,
            position: 0,
            host: Arc::default(),
            roster: roster::Decoder::default(),
            usage: usage::Decoder::default(),
            stacks: with_stacks.then(Unpacker::default),
            rows: Vec::new(),
        })
    }

    /// Whether the sample at `index` is yet to come.
    pub fn can_reach(&self, index: usize) -> bool {
        (self.position..self.timings.len()).contains(&index)
    }

    /// The sum of `count` samples from `index`, which it must be able to reach. After an error it is of no more use.
    pub fn sum(&mut self, index: usize, count: usize) -> Result<Sample> {
        while self.position < index {
            self.step(false)?;
        }
        self.rows.clear();
        let mut sum = self.step(true)?;
        for _ in 1..count {
            sum.absorb(&self.step(true)?);
        }
        let stacks = self.stacks.as_ref().map(|stacks| stacks.unpack(&self.rows)).transpose()?.unwrap_or_default();
        Ok(Sample { usage: self.usage.take(), stacks, ..sum })
    }

    /// The next sample without its usage and stacks, which are summed apart and more quickly.
    fn step(&mut self, keep: bool) -> Result<Sample> {
        let Timing { end_ns, span_ns } = *self.timings.get(self.position).context("a sample is missing")?;
        self.position += 1;
        let streams = &mut self.streams;
        if streams.machine.get()? {
            self.host = json::get(&mut streams.machine)?;
        }
        let totals = json::get(&mut streams.machine)?;
        let roster = self.roster.get(&mut streams.roster)?.clone();
        self.usage.get(&mut streams.usage, keep)?;
        if let Some(unpacker) = &mut self.stacks {
            stacks::get(&mut streams.stacks, unpacker, &mut self.rows)?;
        }
        let host = self.host.clone();
        Ok(Sample { end: timestamp(end_ns), span_ns, host, totals, roster, ..Sample::default() })
    }
}
