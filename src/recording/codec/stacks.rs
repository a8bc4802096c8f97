//! Stacks. Each is spelled out once in a chunk, and has a number from then on.

use anyhow::Result;
use boxtop_model::profile::{Packer, Row, Stacks, Unpacker, Weight};

use super::stream::{Input, Output};
use super::{Renumber, get_id, json};

/// New stacks; then, for each row, its part and event, its stack, its samples and its amount.
pub const STREAMS: usize = 5;

pub fn put(streams: &mut [Output; STREAMS], packer: &mut Packer, stacks: &Stacks, renumber: Renumber) -> Result<()> {
    let [dictionaries, owners, numbers, samples, amounts] = streams;
    let mut rows = packer.pack(stacks);
    rows.sort_unstable_by_key(|row| (row.part, row.event, row.stack));
    json::put(dictionaries, &Some(packer.take_dictionary()).filter(|dictionary| !dictionary.is_empty()))?;
    owners.put(rows.len());
    let (mut previous_id, mut previous_stack) = (0, 0);
    for Row { part, event, stack, weight } in rows {
        owners.put_change(&mut previous_id, renumber(part).0.into());
        owners.put(event);
        numbers.put_change(&mut previous_stack, stack.into());
        samples.put(weight.samples);
        amounts.put(weight.amount);
    }
    Ok(())
}

/// Reads one sample's stacks, and adds them to `rows`.
pub fn get(streams: &mut [Input; STREAMS], unpacker: &mut Unpacker, rows: &mut Vec<Row>) -> Result<()> {
    let [dictionaries, owners, numbers, samples, amounts] = streams;
    if let Some(dictionary) = json::get(dictionaries)? {
        unpacker.extend(dictionary)?;
    }
    let (mut previous_id, mut previous_stack) = (0, 0);
    for _ in 0..owners.get::<usize>()? {
        rows.push(Row {
            part: get_id(owners, &mut previous_id)?,
            event: owners.get()?,
            stack: numbers.get_change(&mut previous_stack)?.try_into()?,
            weight: Weight { samples: samples.get()?, amount: amounts.get()? },
        });
    }
    Ok(())
}
