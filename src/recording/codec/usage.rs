//! Usage, which is most of a recording.
//!
//! Each key that a part has used in the chunk is a column. A value is a symbol for its length in bits, which is
//! predictable and compresses well, and the bits below its highest, which are noise and are packed as they are.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};
use boxtop_model::{Key, PartId, Usage};

use super::stream::{BitReader, BitWriter, Input, Output};
use super::{Renumber, get_id, json};

const CONTEXTS: usize = 8;
/// The keys' names, the layout of parts and columns, the low bits, and the symbols of each context.
pub const STREAMS: usize = 3 + CONTEXTS;

const ZERO: u8 = 0;
const SAME_AS_TWIN: u8 = 1;
const FIRST_LENGTH: u8 = 2;
/// Smaller values are often equal by chance.
const SMALLEST_TWIN: u64 = 32;

/// What both sides know of a column, and predict its next value from.
#[derive(Clone, Copy, Default)]
struct Column {
    value: u64,
    /// How far back the column lies that it equalled at first, as filtered time equals CPU time; or 0.
    twin: u32,
    /// The highest bit of its last value above zero.
    top_bit: u8,
}

impl Column {
    fn context(&self, neighbour: u64) -> usize {
        usize::from(self.value > 0) | usize::from(neighbour > 0) << 1 | usize::from(self.top_bit > 4) << 2
    }

    fn set(&mut self, value: u64) {
        self.value = value;
        if value > 0 {
            self.top_bit = value.ilog2() as u8;
        }
    }
}

#[derive(Default)]
struct WrittenPart {
    positions: BTreeMap<Key, u32>,
    columns: Vec<Column>,
}

#[derive(Default)]
pub struct Encoder {
    keys: HashMap<Key, u64>,
    parts: HashMap<PartId, WrittenPart>,
}

impl Encoder {
    pub fn put(
        &mut self,
        streams: &mut [Output; STREAMS],
        usage: &BTreeMap<PartId, Usage>,
        renumber: Renumber,
    ) -> Result<()> {
        let [names, layout, low_bits, symbols @ ..] = streams;
        let mut bits = BitWriter::default();
        let (mut previous_id, mut values, mut added) = (0, Vec::new(), Vec::new());
        layout.put(usage.len());
        for (id, used) in usage {
            let part = self.parts.entry(*id).or_default();
            values.clear();
            values.resize(part.columns.len(), 0);
            let mut known = part.positions.iter().peekable();
            for (key, value) in used.iter() {
                while known.next_if(|(other, _)| **other < key).is_some() {}
                match known.next_if(|(other, _)| **other == key) {
                    Some((_, position)) => values[*position as usize] = value,
                    None => added.push((key, value)),
                }
            }

            layout.put_change(&mut previous_id, renumber(*id).0.into());
            layout.put(added.len());
            let (mut previous_key, mut first_with) = (0, HashMap::new());
            for (key, value) in added.drain(..) {
                let stored = if let Key::BehindNs(other) = key { Key::BehindNs(renumber(other)) } else { key };
                let unused = self.keys.len() as u64;
                let number = *self.keys.entry(stored).or_insert(unused);
                if number == unused {
                    json::put(names, &stored)?;
                }
                let position = values.len() as u32;
                let twin =
                    if value < SMALLEST_TWIN { 0 } else { position - *first_with.entry(value).or_insert(position) };
                layout.put_change(&mut previous_key, number);
                layout.put(twin);
                part.positions.insert(key, position);
                part.columns.push(Column { twin, ..Column::default() });
                values.push(value);
            }

            let mut neighbour = 0;
            for (position, (column, &value)) in part.columns.iter_mut().zip(&values).enumerate() {
                let symbol = if value == 0 {
                    ZERO
                } else if column.twin > 0 && values[position - column.twin as usize] == value {
                    SAME_AS_TWIN
                } else {
                    bits.put(low_bits, value, value.ilog2());
                    FIRST_LENGTH + (value.ilog2() as u8).wrapping_sub(column.top_bit) % 64
                };
                symbols[column.context(neighbour)].put_byte(symbol);
                column.set(value);
                neighbour = value;
            }
        }
        bits.finish(low_bits);
        Ok(())
    }
}

#[derive(Default)]
struct ReadPart {
    keys: Vec<Key>,
    columns: Vec<Column>,
    /// `None` unless the part appeared since the last [`Decoder::take`].
    sums: Option<Vec<u64>>,
}

#[derive(Default)]
pub struct Decoder {
    keys: Vec<Key>,
    parts: BTreeMap<PartId, ReadPart>,
}

impl Decoder {
    /// Reads one sample. With `keep`, adds it to what [`Self::take`] returns.
    pub fn get(&mut self, streams: &mut [Input; STREAMS], keep: bool) -> Result<()> {
        let [names, layout, low_bits, symbols @ ..] = streams;
        let mut bits = BitReader::default();
        let mut previous_id = 0;
        for _ in 0..layout.get::<usize>()? {
            let part = self.parts.entry(get_id(layout, &mut previous_id)?).or_default();
            let mut previous_key = 0;
            for _ in 0..layout.get::<usize>()? {
                let number = layout.get_change(&mut previous_key)? as usize;
                if number == self.keys.len() {
                    self.keys.push(json::get(names)?);
                }
                let twin: u32 = layout.get()?;
                ensure!(twin as usize <= part.columns.len(), "a column refers to no other");
                part.keys.push(*self.keys.get(number).context("a column has no key")?);
                part.columns.push(Column { twin, ..Column::default() });
            }
            get_values(&mut part.columns, symbols, &mut bits, low_bits).context("its values end too soon")?;
            if keep {
                let sums = part.sums.get_or_insert_default();
                sums.resize(part.columns.len(), 0);
                sums.iter_mut().zip(&part.columns).for_each(|(sum, column)| *sum = sum.saturating_add(column.value));
            }
        }
        Ok(())
    }

    pub fn take(&mut self) -> BTreeMap<PartId, Usage> {
        let usage = |(id, part): (&PartId, &mut ReadPart)| {
            Some((*id, part.keys.iter().copied().zip(part.sums.take()?).collect()))
        };
        self.parts.iter_mut().filter_map(usage).collect()
    }
}

fn get_values(
    columns: &mut [Column],
    symbols: &mut [Input; CONTEXTS],
    bits: &mut BitReader,
    low_bits: &mut Input,
) -> Option<()> {
    let mut value = 0;
    for position in 0..columns.len() {
        let column = columns[position];
        value = match symbols[column.context(value)].get_byte()? {
            ZERO => 0,
            SAME_AS_TWIN => columns[position - column.twin as usize].value,
            symbol => {
                let top_bit = u32::from((symbol - FIRST_LENGTH).wrapping_add(column.top_bit) % 64);
                1 << top_bit | bits.get(low_bits, top_bit)?
            }
        };
        columns[position].set(value);
    }
    Some(())
}
