//! Reads a recording at any place, even while it is written.

use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use boxtop_model::Sample;
use jiff::{Timestamp, ZonedDateTime};

use super::codec::{self, Decoder, Packed, Timing, nanoseconds, timestamp};
use super::store::{self, Piece, Store};
use super::when::{When, local};
use super::writer::Writer;

/// The samples that a recording holds, by number and by time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extent {
    pub first: u64,
    pub last: u64,
    pub start: Timestamp,
    pub end: Timestamp,
}

struct Chunk {
    place: Piece,
    pieces: Vec<Packed>,
    decoder: Decoder,
}

pub struct Reader {
    store: Store,
    name: String,
    with_stacks: bool,
    chunk: Option<Chunk>,
}

impl Reader {
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        let store = Store::open_for_reading(path.as_ref()).map_err(|error| cannot_read(&name, &error))?;
        Ok(Self::new(store, name))
    }

    pub(super) fn new(store: Store, name: String) -> Self {
        Self { store, name, with_stacks: true, chunk: None }
    }

    /// Samples are quicker to read without their stacks.
    pub fn with_stacks(self, with_stacks: bool) -> Self {
        Self { with_stacks, chunk: None, ..self }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// An error if `numbers` reach the end of a file that may have lost what came after.
    pub(super) fn check_end(&self, numbers: &Range<u64>) -> Result<()> {
        if self.store.is_salvaged
            && let Extent { last, end, .. } = self.extent()?
            && numbers.end > last
        {
            bail!("cannot read {} past {}: it is damaged or cut short", self.name, local(end));
        }
        Ok(())
    }

    fn query<T>(&self, query: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        self.store.consistently(|| query(&self.store)).map_err(|error| cannot_read(&self.name, &error))
    }

    pub fn extent(&self) -> Result<Extent> {
        let (oldest, newest) = self.query(|store| store.oldest()?.zip(store.newest()?).context(NO_SAMPLES))?;
        let (start, end) = (timestamp(oldest.start_ns), timestamp(newest.end_ns));
        Ok(Extent { first: oldest.first, last: newest.next() - 1, start, end })
    }

    pub fn get(&mut self, number: u64) -> Result<Sample> {
        self.sum_in_chunk(number..number + 1, u64::MAX).map(|(sample, _)| sample)
    }

    /// The samples that cover `span` and end with `number`, oldest first. It stops short at a gap.
    pub fn trailing(&mut self, number: u64, span: Duration) -> Result<Vec<Sample>> {
        let mut timing = self.timing(number)?;
        let (mut first, mut covered_ns) = (number, u128::from(timing.span_ns));
        while first > 0
            && let Ok(before) = self.timing(first - 1)
            && timing.follows(before.end_ns)
            && covered_ns + u128::from(before.span_ns / 2) < span.as_nanos()
        {
            (first, timing) = (first - 1, before);
            covered_ns += u128::from(before.span_ns);
        }
        (first..=number).map(|number| self.get(number)).collect()
    }

    /// The sample that covers the time, or the nearest. Where the clock showed that time twice, the later.
    pub fn find(&mut self, when: &When) -> Result<u64> {
        let extent = self.extent()?;
        let mut time = when.resolve(&ZonedDateTime::now(), &extent)?;
        if let When::Ago(span) = when
            && time > extent.end
        {
            time = extent.end.saturating_sub(*span)?;
        }
        let time_ns = nanoseconds(time);
        let mut nearest = (u64::MAX, extent.last);
        for [first, last] in self.query(Store::eras)? {
            let next = self.first_ending_from(&last, time_ns)?;
            for number in (next.saturating_sub(1).max(first.first)..=next.min(last.next() - 1)).rev() {
                let timing = self.timing(number)?;
                let distance = time_ns.abs_diff(time_ns.clamp(timing.start_ns(), timing.end_ns));
                // A time as it is shown, to the millisecond, finds the sample that ends then.
                if distance < 1_000_000 || distance <= nearest.0 {
                    nearest = (distance, number);
                }
            }
        }
        Ok(nearest.1)
    }

    /// Writes some of the samples as a new recording.
    pub fn save(&mut self, path: impl AsRef<Path>, mut numbers: RangeInclusive<u64>) -> Result<()> {
        Writer::create(path.as_ref(), |write| numbers.try_for_each(|number| write(&self.get(number)?)))
    }

    /// The samples that end within the times, as recorded: one run for each era of the clock.
    pub(super) fn ending_within(&mut self, times_ns: Range<i64>) -> Result<Vec<Range<u64>>> {
        let mut runs = Vec::new();
        for [_, last] in self.query(Store::eras)? {
            runs.push(self.first_ending_from(&last, times_ns.start)?..self.first_ending_from(&last, times_ns.end)?);
        }
        runs.retain(|run| !run.is_empty());
        Ok(runs)
    }

    /// The first sample to end at or after the time, in the era that ends with `last`; else the number past the era.
    fn first_ending_from(&mut self, last: &Piece, time_ns: i64) -> Result<u64> {
        match self.query(|store| store.reaching(last.era, time_ns))? {
            None => Ok(last.next()),
            Some(piece) if time_ns <= piece.start_ns => Ok(piece.first),
            Some(piece) => {
                let Chunk { place, decoder, .. } = self.load(piece.next() - 1)?;
                Ok(place.first + decoder.timings.partition_point(|timing| timing.end_ns < time_ns) as u64)
            }
        }
    }

    pub(super) fn timing(&mut self, number: u64) -> Result<Timing> {
        let chunk = self.load(number)?;
        Ok(chunk.decoder.timings[(number - chunk.place.first) as usize])
    }

    /// Where to go on when `number` cannot be read.
    pub(super) fn past(&self, number: u64) -> Option<u64> {
        self.query(|store| store.after(number)).ok()?.map(|piece| piece.first).filter(|next| *next > number)
    }

    /// The sum of the first of `numbers`, until they come nearest to `span_ns` or their chunk ends; and the next number.
    pub(super) fn sum_in_chunk(&mut self, numbers: Range<u64>, span_ns: u64) -> Result<(Sample, u64)> {
        let with_stacks = self.with_stacks;
        let Chunk { place, pieces, decoder } = self.load(numbers.start)?;
        let (place, index) = (*place, (numbers.start - place.first) as usize);
        let mut covered_ns = 0u64;
        let is_wanted = |timing: &&Timing| {
            covered_ns = covered_ns.saturating_add(timing.span_ns);
            covered_ns - timing.span_ns / 2 <= span_ns
        };
        let available = decoder.timings[index..].iter().take((numbers.end - numbers.start) as usize);
        let count = available.take_while(is_wanted).count().max(1);
        let mut sum = || {
            if !decoder.can_reach(index) {
                *decoder = Decoder::new(pieces, place.start_ns, place.count, with_stacks)?;
            }
            decoder.sum(index, count)
        };
        let sum = sum().inspect_err(|_| self.chunk = None).map_err(|error| self.unreadable(&place, &error))?;
        Ok((sum, numbers.start + count as u64))
    }

    fn load(&mut self, number: u64) -> Result<&mut Chunk> {
        let holds = |place: &Piece| (place.first..place.next()).contains(&number);
        if let Some(chunk) = self.chunk.take().filter(|chunk| holds(&chunk.place)) {
            return Ok(self.chunk.insert(chunk));
        }
        let (piece, read) = self.query(|store| {
            let piece = store.holding(number)?.context("that sample is no longer kept")?;
            Ok((piece, store.chunk(piece.chunk, self.with_stacks)))
        })?;
        let decode = |(place, pieces): (Piece, Vec<Packed>)| {
            let decoder = Decoder::new(&pieces, place.start_ns, place.count, self.with_stacks)?;
            let end_ns = decoder.timings.last().map(|timing| timing.end_ns);
            ensure!(holds(&place) && end_ns == Some(place.end_ns), "its index disagrees with its samples");
            Ok(Chunk { place, pieces, decoder })
        };
        let chunk = read.and_then(decode).map_err(|error| self.unreadable(&piece, &error))?;
        Ok(self.chunk.insert(chunk))
    }

    fn unreadable(&self, place: &Piece, error: &Error) -> Error {
        let [start, end] = [place.start_ns, place.end_ns].map(|ns| local(timestamp(ns)));
        let cause = if error.is::<codec::Unknown>() || error.is::<rusqlite::Error>() {
            store::cause(error)
        } else {
            format!("it is damaged ({error})")
        };
        anyhow!("cannot read {} from {start} to {end}: {cause}", self.name)
    }
}

const NO_SAMPLES: &str = "it holds no samples yet";

fn cannot_read(name: &str, error: &Error) -> Error {
    anyhow!("cannot read {name}: {}", store::cause(error))
}
