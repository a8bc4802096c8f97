//! The functions that samples have met in one file. Only these are kept, never a whole symbol table.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use boxtop_model::profile::Frame;

const MAX_WANTED: usize = 4096;
/// What an entry takes besides its name.
const ENTRY_BYTES: usize = 128;

struct Entry {
    end: u64,
    frame: Arc<Frame>,
    used: bool,
}

#[derive(Default)]
pub struct Names {
    /// By start; they do not overlap.
    known: BTreeMap<u64, Entry>,
    wanted: BTreeSet<u64>,
    name_bytes: usize,
}

impl Names {
    pub fn get(&mut self, address: u64) -> Option<&Arc<Frame>> {
        let (_, entry) = self.known.range_mut(..=address).next_back().filter(|(_, entry)| address < entry.end)?;
        entry.used = true;
        Some(&entry.frame)
    }

    /// Notes an address for the next look-up, unless it is known. Returns whether it was not.
    pub fn want(&mut self, address: u64) -> bool {
        let is_missing = self.get(address).is_none();
        if is_missing && self.wanted.len() < MAX_WANTED {
            self.wanted.insert(address);
        }
        is_missing
    }

    /// In order.
    pub fn take_wanted(&mut self) -> Vec<u64> {
        std::mem::take(&mut self.wanted).into_iter().collect()
    }

    /// Replaces whatever it overlaps.
    pub fn insert(&mut self, bounds: Range<u64>, frame: Arc<Frame>) {
        self.remove(&bounds);
        self.name_bytes += frame.name.len();
        self.known.insert(bounds.start, Entry { end: bounds.end, frame, used: true });
    }

    /// Gives `address` its function, whose bounds yield to the neighbours that are known.
    pub fn insert_around(&mut self, address: u64, bounds: Range<u64>, frame: Arc<Frame>) {
        let floor = self.known.range(..=address).next_back().map_or(0, |(_, entry)| entry.end);
        let ceiling = self.known.range(address..).next().map_or(u64::MAX, |(start, _)| *start);
        if floor <= address {
            self.insert(bounds.start.max(floor)..bounds.end.min(ceiling), frame);
        }
    }

    pub fn absorb(&mut self, newer: Self) {
        newer.known.into_iter().for_each(|(start, entry)| self.insert(start..entry.end, entry.frame));
    }

    pub fn remove(&mut self, bounds: &Range<u64>) {
        while let Some((&start, entry)) = self.known.range(..bounds.end).next_back()
            && entry.end > bounds.start
        {
            self.name_bytes -= entry.frame.name.len();
            self.known.remove(&start);
        }
    }

    pub fn bytes(&self) -> usize {
        self.name_bytes + ENTRY_BYTES * self.known.len() + 16 * self.wanted.len()
    }

    /// Forgets what was not used since the last call.
    pub fn forget_unused(&mut self) {
        self.wanted.clear();
        self.known.retain(|_, entry| std::mem::take(&mut entry.used));
        self.name_bytes = self.known.values().map(|entry| entry.frame.name.len()).sum();
    }
}

/// The positions in `sorted` of the addresses inside `bounds`.
pub fn inside(sorted: &[u64], bounds: &Range<u64>) -> Range<usize> {
    let first = sorted.partition_point(|address| *address < bounds.start);
    match sorted.get(first) {
        Some(address) if *address < bounds.end => first..sorted.partition_point(|address| *address < bounds.end),
        _ => first..first,
    }
}
