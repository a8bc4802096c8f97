//! Names from the table that Go 1.18 and later keeps for its own tracebacks, even in a stripped program.

use std::ops::Range;

use super::elf::{Elf, last_at_most};

const MAGICS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];

pub fn function(elf: &Elf, address: u64) -> Option<(Range<u64>, Vec<u8>)> {
    let table = elf.go_table.filter(|_| elf.is_64)?.offset;
    elf.pair(table).filter(|[magic, _]| MAGICS.contains(magic))?;
    let [_, count, _, text, names, _, _, _, functions] = elf.array::<u64>(table, 9).try_into().ok()?;
    // From Go 1.26, and in a position-independent program, the table does not say where the code starts.
    let text = if text == 0 { elf.text_address? } else { text };
    let pair = |offset: u64| elf.pair(table.wrapping_add(functions).wrapping_add(offset));
    let start = |number: u64| Some(text.wrapping_add(pair(8 * number)?[0].into()));
    let number = last_at_most(count.min(u32::MAX.into()), address, start)?;
    let bounds = Some(start(number)?..start(number + 1)?).filter(|bounds| bounds.contains(&address))?;
    let [_, name] = pair(pair(8 * number)?[1].into())?;
    Some((bounds, elf.text(table.wrapping_add(names).wrapping_add(name.into()))))
}
