//! The names of kernel functions, kept compactly.

use std::fs::File;
use std::io::{BufRead, BufReader};

/// No function is this long: an address further on lies in code that the table does not know.
const LONGEST_FUNCTION: u64 = 128 << 10;

#[derive(Default)]
pub struct KernelSymbols {
    /// Start, and the name's offset and length in `names`; in order of address.
    functions: Vec<(u64, u32, u16)>,
    names: String,
}

impl KernelSymbols {
    /// Empty where the kernel hides its addresses.
    pub fn read() -> Self {
        File::open("/proc/kallsyms")
            .map(|file| Self::parse(BufReader::with_capacity(64 << 10, file)))
            .unwrap_or_default()
    }

    fn parse(mut listing: impl BufRead) -> Self {
        let mut symbols = Self::default();
        let mut line = String::new();
        while listing.read_line(&mut line).is_ok_and(|length| length > 0) {
            symbols.add(&line);
            line.clear();
        }
        symbols.functions.sort_by_key(|(start, ..)| *start);
        symbols.functions.shrink_to_fit();
        symbols.names.shrink_to_fit();
        symbols
    }

    fn add(&mut self, line: &str) -> Option<()> {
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
        let name = name.split(['.', '\t', '\n']).next()?;
        self.functions.push((start, self.names.len() as u32, name.len() as u16));
        self.names.push_str(name);
        Some(())
    }

    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }

    pub fn name(&self, address: u64) -> Option<&str> {
        let index = self.functions.partition_point(|(start, ..)| *start <= address).checked_sub(1)?;
        let (start, offset, length) = self.functions[index];
        (address - start < LONGEST_FUNCTION).then(|| &self.names[offset as usize..][..length.into()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gets_the_function_that_holds_it() {
        let listing =
            "0000000000002000 t vmx_exit.cold\t[kvm]\n0000000000001000 T schedule\n0000000000001800 D jiffies\n";
        let symbols = KernelSymbols::parse(listing.as_bytes());
        let names = [0xfff, 0x1900, 0x2000, 0x90_0000].map(|address| symbols.name(address));
        assert_eq!(names, [None, Some("schedule"), Some("vmx_exit"), None]);
    }

    #[test]
    fn hidden_addresses_give_no_table() {
        assert!(KernelSymbols::parse("0000000000000000 T schedule\n".as_bytes()).is_empty());
    }
}
