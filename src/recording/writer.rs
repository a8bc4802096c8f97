//! Appends samples to a recording.

use std::path::Path;

use anyhow::{Context, Error, Result, anyhow};
use boxtop_model::Sample;

use super::codec::{Decoder, Encoder, Packed, Timing};
use super::renumbering::Renumbering;
use super::retention::{Retention, RetentionArgs};
use super::store::{self, Piece, Store};

/// A chunk is long enough to make its roster cheap, and short enough to decode in the blink of a jump.
const CHUNK_SAMPLES: u64 = 600;
const CHUNK_RAW_BYTES: usize = 2 << 20;
/// History is dropped by the chunk, so a limit must hold several.
const CHUNKS_WITHIN_LIMIT: i64 = 8;

struct OpenChunk {
    encoder: Encoder,
    /// The size of its first sample, which holds the whole roster.
    first_raw_bytes: usize,
    packed_bytes: usize,
    span_ns: i64,
}

pub struct Writer {
    store: Store,
    retention: Retention,
    renumbering: Renumbering,
    chunk: Option<OpenChunk>,
    /// The samples that are encoded and not yet packed; where there are none, the end of the recording.
    piece: Piece,
    unsaved: Vec<(Piece, Packed)>,
}

impl Writer {
    /// Continues the recording at `path`, or begins it.
    pub fn append_to(path: &Path, retention: &RetentionArgs) -> Result<Self> {
        let mut writer = Self::new(Store::open_for_writing(path, false)?, Retention::UNLIMITED)?;
        writer.retention = writer.store.settle_retention(retention)?;
        Ok(writer)
    }

    pub(super) fn new(store: Store, retention: Retention) -> Result<Self> {
        let (mut piece, mut renumbering) = (Piece { end_ns: i64::MIN, ..Piece::default() }, Renumbering::default());
        if let Some(newest) = store.newest()? {
            let (whole, pieces) = store.chunk(newest.chunk, true)?;
            let last = Decoder::new(&pieces, whole.start_ns, whole.count, true)
                .and_then(|mut decoder| decoder.sum(whole.count as usize - 1, 1))
                .context("its end is damaged or comes from a newer boxtop; record to another file")?;
            renumbering = Renumbering::after(&last.roster, newest.next_part);
            piece = Piece { first: newest.next(), count: 0, ..newest };
        }
        Ok(Self { store, retention, renumbering, chunk: None, piece, unsaved: Vec::new() })
    }

    /// Encodes the sample. It reaches the file with the next [`Self::flush`].
    pub fn push(&mut self, sample: &Sample) -> Result<()> {
        let timing = Timing::of(sample);
        if !timing.follows(self.piece.end_ns) || self.chunk_is_full() {
            self.pack()?;
            self.chunk = None;
        }
        let piece = &mut self.piece;
        if timing.end_ns <= piece.end_ns {
            piece.era += 1;
        }
        if piece.count == 0 {
            piece.start_ns = timing.start_ns();
        }
        let chunk = self.chunk.get_or_insert_with(|| {
            piece.chunk = piece.first;
            OpenChunk { encoder: Encoder::default(), first_raw_bytes: 0, packed_bytes: 0, span_ns: 0 }
        });
        self.renumbering.learn(&sample.roster);
        chunk.encoder.put(sample, &|id| self.renumbering.in_file(id))?;
        if piece.next() == piece.chunk {
            chunk.first_raw_bytes = chunk.encoder.raw_size();
        }
        chunk.span_ns = chunk.span_ns.saturating_add_unsigned(timing.span_ns);
        piece.count += 1;
        piece.end_ns = timing.end_ns;
        piece.recorded_ns = piece.recorded_ns.saturating_add_unsigned(timing.span_ns);
        piece.next_part = self.renumbering.next_part();
        Ok(())
    }

    fn chunk_is_full(&mut self) -> bool {
        self.chunk.as_mut().is_some_and(|chunk| {
            self.piece.next() - self.piece.chunk >= CHUNK_SAMPLES
                || chunk.encoder.raw_size() - chunk.first_raw_bytes >= CHUNK_RAW_BYTES.max(chunk.first_raw_bytes)
                || chunk.span_ns >= self.retention.keep_ns / CHUNKS_WITHIN_LIMIT
                || chunk.packed_bytes as i64 >= self.retention.max_bytes / CHUNKS_WITHIN_LIMIT
        })
    }

    fn pack(&mut self) -> Result<()> {
        if let Some(chunk) = &mut self.chunk
            && self.piece.count > 0
        {
            let packed = chunk.encoder.take_piece()?;
            chunk.packed_bytes += packed.len();
            self.unsaved.push((self.piece, packed));
            self.piece = Piece { first: self.piece.next(), count: 0, ..self.piece };
        }
        Ok(())
    }

    /// Commits all that was pushed. After a failure it is still held, and the next call tries again.
    pub fn flush(&mut self) -> Result<()> {
        self.pack()?;
        if !self.unsaved.is_empty() {
            self.store.append(self.unsaved.iter(), self.retention)?;
            self.unsaved.clear();
        }
        Ok(())
    }

    pub fn unsaved_bytes(&self) -> usize {
        self.unsaved.iter().map(|(_, packed)| packed.len()).sum()
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        // Everything is saved. Without room or a turn to compact it, the next writer will.
        let _ = self.store.compact();
        Ok(())
    }

    /// Writes a new recording of whatever `fill` passes to its argument. A failure leaves no file.
    pub fn create(path: &Path, fill: impl FnOnce(&mut dyn FnMut(&Sample) -> Result<()>) -> Result<()>) -> Result<()> {
        let failed = |error| cannot_write(path, &error);
        let store = Store::open_for_writing(path, true).map_err(failed)?;
        let write = || {
            let mut writer = Self::new(store, Retention::UNLIMITED).map_err(failed)?;
            fill(&mut |sample| {
                writer.push(sample)?;
                if writer.unsaved.is_empty() { Ok(()) } else { writer.flush().map_err(failed) }
            })?;
            writer.finish().map_err(failed)
        };
        write().inspect_err(|_| drop(std::fs::remove_file(path)))
    }
}

pub(super) fn cannot_write(path: &Path, error: &Error) -> Error {
    anyhow!("cannot record to {}: {}", path.display(), store::cause(error))
}
