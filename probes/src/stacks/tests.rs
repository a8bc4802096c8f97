//! Damaged and hostile binaries, made from this machine's own.

use std::fs;
use std::io::Write;
use std::path::Path;

use super::allowance::Allowance;
use super::binary::Binary;
use super::elf::{Elf, Extent};
use super::unwind::{Memory, Registers, Step};
use super::unwind_table::UnwindTable;

const PROGRAM: &str = "/bin/true";
const STACK: u64 = 0x7000;

fn parse(bytes: &[u8]) -> Option<Elf> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    Elf::parse(file, 0)
}

fn step(table: &UnwindTable, address: u64) -> Option<Step> {
    let memory = Memory { start: STACK, bytes: vec![1; 4096] };
    table.step(address, &Registers::new(address, STACK, Some(STACK + 64)), &memory)
}

/// Names and unwinds addresses all over its code. Returns how many had a caller.
fn use_in_every_way(elf: &Elf, addresses: &[u64]) -> usize {
    let binary = Binary::new(Path::new(PROGRAM), Some(elf));
    addresses.iter().for_each(|address| _ = binary.names.borrow_mut().want(*address));
    binary.look_up(elf, Path::new(PROGRAM), || None, &mut Allowance::new(false));
    assert!(addresses.iter().all(|address| binary.names.borrow_mut().get(*address).is_some()));
    let Some(table) = UnwindTable::read(elf) else { return 0 };
    addresses.iter().filter(|address| matches!(step(&table, **address), Some(Step::Caller { .. }))).count()
}

#[test]
fn a_damaged_binary_still_gives_every_address_a_frame() {
    let original = fs::read(PROGRAM).unwrap();
    let whole = parse(&original).unwrap();
    let (code, eh_frame) = (whole.code[0], whole.eh_frame.unwrap());
    let addresses: Vec<_> = (0..16).map(|step| code.address + code.size / 16 * step).collect();
    assert!(use_in_every_way(&whole, &addresses) >= 4);

    // The headers at both ends, the symbols after the first, and the unwind tables.
    let (end, tables) = (original.len(), eh_frame.offset as usize);
    let areas = [0..1024, 0..4096, end - 2048..end - 8, tables - 1024..tables + eh_frame.size as usize];
    let mut random = fastrand::Rng::with_seed(6);
    let mut parsed = 0;
    for round in 0..1000 {
        let mut bytes = original.clone();
        for _ in 0..random.usize(1..40) {
            let at = random.usize(areas[round % areas.len()].clone());
            let value = [u64::MAX, 1 << 63, i64::MAX as u64, 0, random.u64(..)][random.usize(..5)].to_ne_bytes();
            let size = [1, 2, 4, 8][random.usize(..4)];
            bytes[at / size * size..][..size].copy_from_slice(&value[..size]);
        }
        bytes.truncate(if round % 5 == 0 { random.usize(..end) } else { end });
        if let Some(elf) = parse(&bytes) {
            use_in_every_way(&elf, &addresses);
            parsed += 1;
        }
    }
    assert!(parsed > 500);
}

#[test]
fn fuzz_binaries() {
    let code = parse(&fs::read(PROGRAM).unwrap()).unwrap().code[0];
    let addresses = [0, 1, 2].map(|quarter| code.address + code.size / 4 * quarter);
    // The same bytes are also tried as Go's table.
    let go_table = Extent { offset: 0x400, ..code };
    let mut with_go = fs::read(PROGRAM).unwrap();
    let header = [0xffff_fff1, 1, 0, code.address, 0, 0, 0, 0, 72, 0, 1 << 20].map(u64::to_ne_bytes);
    with_go[0x400..][..88].copy_from_slice(header.as_flattened());
    boxtop_fuzz::bytes(&[fs::read(PROGRAM).unwrap(), with_go], |bytes| {
        let Some(mut elf) = parse(bytes) else { return false };
        elf.go_table = Some(go_table);
        use_in_every_way(&elf, &addresses);
        true
    });
}

#[test]
fn an_unwind_rule_that_loops_for_ever_ends_the_stack() {
    let mut bytes = fs::read(PROGRAM).unwrap();
    let section = parse(&bytes).unwrap().eh_frame.unwrap();
    let entry = |id: u32, body: &[u8]| [&(body.len() as u32 + 4).to_ne_bytes(), &id.to_ne_bytes(), body].concat();
    // Version 1, no augmentation, alignments of 1 and -8, and register 16 for the return address.
    let common = entry(0, &[1, 0, 1, 0x78, 16, 0, 0, 0]);
    // DW_CFA_def_cfa_expression, of a DW_OP_skip back to itself.
    let rule = [0x0f, 3, 0x2f, 0xfd, 0xff, 0, 0, 0];
    let function = entry(common.len() as u32 + 4, &[0x1000u64.to_ne_bytes(), 0x100u64.to_ne_bytes(), rule].concat());
    let table = [common, function, vec![0; 4]].concat();
    bytes[section.offset as usize..][..table.len()].copy_from_slice(&table);
    let table = UnwindTable::read(&parse(&bytes).unwrap()).unwrap();
    assert!(matches!(step(&table, 0x1010), Some(Step::Lost)));
}
