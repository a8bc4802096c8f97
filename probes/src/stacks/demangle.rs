//! C++ and Rust names as their authors wrote them.

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, Symbol};

/// A short mangled name can stand for gigabytes.
const MAX_BYTES: usize = 2048;

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

/// Without parameters, hashes and symbol versions, so that two builds of a function have one name.
pub fn demangle(symbol: &[u8]) -> String {
    let symbol = String::from_utf8_lossy(symbol);
    let symbol = symbol.split_once("@@").or(symbol.split_once("@GLIBC")).map_or(&*symbol, |(name, _version)| name);
    let mut name = Bounded::default();
    let written = if !symbol.starts_with('_') {
        Err(fmt::Error)
    } else if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        write!(name, "{rust:#}")
    } else if symbol.starts_with("_Z")
        && let Ok(cpp) = Symbol::new(symbol)
    {
        cpp.structured_demangle(&mut name, &DemangleOptions::new().no_params().no_return_type())
    } else {
        Err(fmt::Error)
    };
    if written.is_ok() || name.0.len() > MAX_BYTES { name.0 } else { symbol.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_languages_are_demangled_and_c_is_left_alone() {
        let symbols = [
            ("_ZN4shop4CartIiE5totalEPKc", "shop::Cart<int>::total"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("_Zebra", "_Zebra"),
            ("f", "f"),
        ];
        symbols.iter().for_each(|(symbol, name)| assert_eq!(demangle(symbol.as_bytes()), *name));
    }

    #[test]
    fn a_name_that_doubles_at_each_step_is_cut() {
        let steps: String = "123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars().map(|n| format!("S0_IS{n}_S{n}_E")).collect();
        let name = demangle(format!("_Z1fI1AIiiE{steps}Evv").as_bytes());
        assert!(name.starts_with("f<A<int, int>, A<A<int, int>") && name.len() < 2 * MAX_BYTES, "{name}");
    }
}
