//! Byte streams. Like values go into the same one, so that each compresses on its own statistics.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use zstd::zstd_safe::{CParameter, DCtx};

/// Far above what the writer puts in a chunk, and low enough that a crafted file cannot exhaust memory.
const LARGEST_CHUNK: usize = 512 << 20;
const COMPRESSION_LEVEL: i32 = 3;
/// Shorter repeats among symbols are chance, and cost more than they save.
const SHORTEST_MATCH: u32 = 7;

#[derive(Default)]
pub struct Output(Vec<u8>);

impl Output {
    pub fn put(&mut self, value: impl Serialize) {
        postcard::to_io(&value, &mut self.0).expect("numbers and strings always fit in a vector");
    }

    pub fn put_byte(&mut self, byte: u8) {
        self.0.push(byte);
    }

    /// Writes `value` as its distance from `previous`, which it then replaces.
    pub fn put_change(&mut self, previous: &mut u64, value: u64) {
        self.put(value.wrapping_sub(std::mem::replace(previous, value)) as i64);
    }

    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.0)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

#[derive(Default)]
pub struct Input {
    bytes: Vec<u8>,
    position: usize,
}

impl Input {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { bytes, position: 0 }
    }

    pub fn get<'a, T: Deserialize<'a>>(&'a mut self) -> Result<T> {
        let (value, rest) = postcard::take_from_bytes(&self.bytes[self.position..])?;
        self.position = self.bytes.len() - rest.len();
        Ok(value)
    }

    pub fn get_byte(&mut self) -> Option<u8> {
        let byte = *self.bytes.get(self.position)?;
        self.position += 1;
        Some(byte)
    }

    pub fn get_change(&mut self, previous: &mut u64) -> Result<u64> {
        *previous = previous.wrapping_add_signed(self.get()?);
        Ok(*previous)
    }
}

/// Bits on their way into an [`Output`], lowest first.
#[derive(Default)]
pub struct BitWriter {
    bits: u128,
    count: u32,
}

impl BitWriter {
    pub fn put(&mut self, output: &mut Output, value: u64, count: u32) {
        self.bits |= u128::from(value & low_bits(count)) << self.count;
        self.count += count;
        while self.count >= 8 {
            output.put_byte(self.bits as u8);
            self.bits >>= 8;
            self.count -= 8;
        }
    }

    pub fn finish(mut self, output: &mut Output) {
        self.put(output, 0, 7);
    }
}

#[derive(Default)]
pub struct BitReader {
    bits: u128,
    count: u32,
}

impl BitReader {
    pub fn get(&mut self, input: &mut Input, count: u32) -> Option<u64> {
        while self.count < count {
            self.bits |= u128::from(input.get_byte()?) << self.count;
            self.count += 8;
        }
        let value = self.bits as u64 & low_bits(count);
        self.bits >>= count;
        self.count -= count;
        Some(value)
    }
}

fn low_bits(count: u32) -> u64 {
    (1 << count) - 1
}

/// One zstd frame, with its checksum, for each stream.
pub fn pack(streams: &[Vec<u8>]) -> Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?;
    compressor.include_checksum(true)?;
    compressor.set_parameter(CParameter::MinMatch(SHORTEST_MATCH))?;
    let frames = streams.iter().map(|stream| compressor.compress(stream)).collect::<Result<Vec<_>, _>>()?;
    Ok(postcard::to_stdvec(&frames)?)
}

/// The streams of consecutive pieces, each joined end to end.
pub fn unpack<const STREAMS: usize>(pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<[Vec<u8>; STREAMS]> {
    let mut streams = [const { Vec::new() }; STREAMS];
    let mut room = LARGEST_CHUNK;
    let mut context = DCtx::create();
    for piece in pieces {
        let frames: Vec<&[u8]> = postcard::from_bytes(piece.as_ref())?;
        ensure!(frames.len() == STREAMS, "a stream is missing");
        for (stream, frame) in streams.iter_mut().zip(frames) {
            let read = zstd::Decoder::with_context(frame, &mut context).take(room as u64 + 1).read_to_end(stream)?;
            room = room.checked_sub(read).context("a chunk is too large")?;
        }
    }
    Ok(streams)
}
