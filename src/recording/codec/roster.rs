//! The roster, as changes from one sample to the next. A chunk begins with an empty one.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use boxtop_model::sample::{Roster, differences};
use boxtop_model::{Part, Settings};

use super::json;
use super::stream::{Input, Output};
use super::{Renumber, get_id};

const END: u8 = 0;
const REMOVED: u8 = 1;
const WHOLE: u8 = 2;
const GAUGES: u8 = 3;
const GAUGES_AND_SETTINGS: u8 = 4;
/// Memory comes in pages. Rotating moves the zeros to the top, and loses nothing where there are none.
const PAGE_BITS: u32 = 12;

/// The fields that change at nearly every sample.
fn gauges(part: &Part) -> [u64; 3] {
    let pages = |bytes: u64| bytes.rotate_right(PAGE_BITS);
    [part.threads.into(), pages(part.memory_bytes.unwrap_or(0)), pages(part.resident_bytes)]
}

fn set_gauges(part: &mut Part, [threads, memory, resident]: [u64; 3]) {
    part.threads = threads as u32;
    part.memory_bytes = part.memory_bytes.map(|_| memory.rotate_left(PAGE_BITS));
    part.resident_bytes = resident.rotate_left(PAGE_BITS);
}

/// Whether the two differ in nothing but their gauges and settings.
fn is_update(old: &Part, new: &Part) -> bool {
    let mut updated = Part { settings: new.settings.clone(), ..old.clone() };
    set_gauges(&mut updated, gauges(new));
    updated == *new
}

#[derive(Default)]
pub struct Encoder {
    roster: Roster,
    /// The settings that parts have changed to, as JSON, and their numbers. Some change back and forth.
    settings: HashMap<String, usize>,
}

impl Encoder {
    pub fn put(&mut self, [changes, texts]: &mut [Output; 2], roster: &Roster, renumber: Renumber) -> Result<()> {
        let mut previous_id = 0;
        for (id, before, after) in differences(&self.roster, roster) {
            let mut begin = |kind| {
                changes.put_byte(kind);
                changes.put_change(&mut previous_id, renumber(id).0.into());
            };
            match (before, after) {
                (Some(before), Some(after)) if is_update(before, after) => {
                    let has_new_settings = before.settings != after.settings;
                    begin(if has_new_settings { GAUGES_AND_SETTINGS } else { GAUGES });
                    for (mut previous, value) in gauges(before).into_iter().zip(gauges(after)) {
                        changes.put_change(&mut previous, value);
                    }
                    if has_new_settings {
                        let unused = self.settings.len();
                        let number = self.settings.entry(serde_json::to_string(&after.settings)?);
                        changes.put(*number.or_insert_with_key(|text| {
                            texts.put(text);
                            unused
                        }));
                    }
                }
                (_, Some(after)) => {
                    begin(WHOLE);
                    json::put(texts, after)?;
                }
                (_, None) => begin(REMOVED),
            }
        }
        changes.put_byte(END);
        self.roster = roster.clone();
        Ok(())
    }
}

#[derive(Default)]
pub struct Decoder {
    roster: Roster,
    settings: Vec<Arc<Settings>>,
}

impl Decoder {
    pub fn get(&mut self, [changes, texts]: &mut [Input; 2]) -> Result<&Roster> {
        let mut previous_id = 0;
        loop {
            let kind: u8 = changes.get()?;
            if kind == END {
                return Ok(&self.roster);
            }
            let id = get_id(changes, &mut previous_id)?;
            match kind {
                REMOVED => drop(self.roster.remove(&id)),
                WHOLE => drop(self.roster.insert(id, json::get(texts)?)),
                GAUGES | GAUGES_AND_SETTINGS => {
                    let part = Arc::make_mut(self.roster.get_mut(&id).context("a change to no part")?);
                    let mut values = gauges(part);
                    for value in &mut values {
                        changes.get_change(value)?;
                    }
                    set_gauges(part, values);
                    if kind == GAUGES_AND_SETTINGS {
                        let number: usize = changes.get()?;
                        if number == self.settings.len() {
                            self.settings.push(json::get(texts)?);
                        }
                        part.settings = self.settings.get(number).context("a change to no settings")?.clone();
                    }
                }
                _ => bail!("an unknown change to the roster"),
            }
        }
    }
}
