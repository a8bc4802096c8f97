//! The names of kernel functions, kept compactly.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::ops::Range;

/// No function is this long: an address further on lies in code that the table does not know.
const LONGEST_FUNCTION: u64 = 128 << 10;

/// Names are looked up seldom and take megabytes, so runs of this many functions are kept compressed.
const FUNCTIONS_IN_BLOCK: usize = 128;

#[derive(Default)]
pub struct KernelSymbols {
    /// In order of address: where a block begins, and its lines of a distance from the last start and a name.
    blocks: Vec<(u64, Box<[u8]>)>,
}

/// The start and the name of the function on a line of `/proc/kallsyms`.
fn function(line: &str) -> Option<(u64, &str)> {
    let (start, rest) = line.split_once(' ')?;
    let (kind, name) = rest.split_at_checked(2)?;
    // Half of all symbols only mark the padding before a function.
    if !matches!(kind, "t " | "T " | "w " | "W ") || name.starts_with("__pfx_") || name.starts_with("__cfi_") {
        return None;
    }
    // BPF programs come and go, and seccomp filters lie unlisted among them.
    if name.ends_with("[bpf]\n") {
        return None;
    }
    let start = u64::from_str_radix(start, 16).ok().filter(|start| *start > 0)?;
    // `name.constprop.0` is a part or a copy of `name`.
    Some((start, name.split(['.', '\t', '\n']).next()?))
}

impl KernelSymbols {
    /// Empty where the kernel hides its addresses.
    pub fn read() -> Self {
        File::open("/proc/kallsyms")
            .and_then(|file| Self::parse(BufReader::with_capacity(64 << 10, file)))
            .unwrap_or_default()
    }

    fn parse(mut listing: impl BufRead) -> io::Result<Self> {
        let (mut functions, mut names, mut line) = (Vec::new(), String::new(), String::new());
        while listing.read_line(&mut line)? > 0 {
            if let Some((start, name)) = function(&line) {
                functions.push((start, names.len()..names.len() + name.len()));
                names.push_str(name);
            }
            line.clear();
        }
        functions.sort_by_key(|(start, _)| *start);
        let mut compressor = zstd::bulk::Compressor::new(1)?;
        let block = |functions: &[(u64, Range<usize>)]| {
            let (mut lines, mut last) = (Vec::new(), functions[0].0);
            for (start, name) in functions {
                writeln!(lines, "{} {}", start - std::mem::replace(&mut last, *start), &names[name.clone()])?;
            }
            Ok((functions[0].0, compressor.compress(&lines)?[..].into()))
        };
        Ok(Self { blocks: functions.chunks(FUNCTIONS_IN_BLOCK).map(block).collect::<io::Result<_>>()? })
    }

    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    pub fn name(&self, address: u64) -> Option<String> {
        let (first, block) = self.blocks[..self.blocks.partition_point(|(first, _)| *first <= address)].last()?;
        let lines = String::from_utf8(zstd::decode_all(&**block).ok()?).ok()?;
        let functions = lines.lines().scan(*first, |start, line| {
            let (distance, name) = line.split_once(' ')?;
            *start += distance.parse::<u64>().ok()?;
            Some((*start, name))
        });
        let (start, name) = functions.take_while(|(start, _)| *start <= address).last()?;
        (address - start < LONGEST_FUNCTION).then(|| name.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gets_the_function_that_holds_it() {
        let listing =
            "0000000000002000 t vmx_exit.cold\t[kvm]\n0000000000001000 T schedule\n0000000000001800 D jiffies\n";
        let symbols = KernelSymbols::parse(listing.as_bytes()).unwrap();
        let names = [0xfff, 0x1900, 0x2000, 0x90_0000].map(|address| symbols.name(address));
        assert_eq!(names.each_ref().map(Option::as_deref), [None, Some("schedule"), Some("vmx_exit"), None]);
    }

    #[test]
    fn every_function_is_found_across_blocks() {
        let listing: String = (1..1000).rev().map(|index| format!("{:016x} T f{index}\n", index * 16)).collect();
        let symbols = KernelSymbols::parse(listing.as_bytes()).unwrap();
        (16..16_000)
            .step_by(5)
            .for_each(|address| assert_eq!(symbols.name(address), Some(format!("f{}", address / 16))));
    }

    #[test]
    fn hidden_addresses_give_no_table() {
        assert!(KernelSymbols::parse("0000000000000000 T schedule\n".as_bytes()).unwrap().is_empty());
    }

    #[test]
    fn fuzz_kallsyms() {
        boxtop_fuzz::bytes(&["0000000000001000 T schedule\nffffffffc0002000 t vmx.cold\t[kvm]\n"], |listing| {
            KernelSymbols::parse(listing)
                .is_ok_and(|symbols| [0x1001, u64::MAX].map(|at| symbols.name(at))[0].is_some())
        });
    }
}
