//! C++ and Rust names as their authors wrote them.

use std::fmt::{self, Write};
use std::time::Duration;

use cpp_demangle::error::Error;
use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

use crate::clock::thread_cpu_time;

/// A short mangled name can stand for gigabytes.
const MAX_BYTES: usize = 2048;
/// Nesting that is quick to parse whatever the name.
const SHALLOW: u32 = 32;
const PROBE_STEP_BYTES: usize = 8;
const PROBE_TIME: Duration = Duration::from_millis(20);

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

/// The parser backtracks, so each level of nesting can double its time. A deep name is therefore tried at growing
/// lengths, and given up before the doubling gets out of hand.
fn parse_cpp(symbol: &[u8]) -> Option<Symbol<&[u8]>> {
    match Symbol::new_with_options(symbol, &ParseOptions::default().recursion_limit(SHALLOW)) {
        Err(Error::TooMuchRecursion) => {}
        result => return result.ok(),
    }
    let deadline = thread_cpu_time() + PROBE_TIME;
    let is_quick = |length| {
        drop(Symbol::new(&symbol[..length]));
        thread_cpu_time() < deadline
    };
    (0..symbol.len()).step_by(PROBE_STEP_BYTES).all(is_quick).then(|| Symbol::new(symbol).ok())?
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
        && let Some(cpp) = parse_cpp(symbol.as_bytes())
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
    fn a_name_that_would_take_hours_to_parse_stays_as_it_is() {
        for (start, piece) in [("_Z", "CI1"), ("_Z1fI", "DpDtL"), ("_Z1fI", "S_ICI1v")] {
            for symbol in [6, 10, 14, 18, 22, 30].map(|count| start.to_owned() + &piece.repeat(count)) {
                assert_eq!(demangle(symbol.as_bytes()), symbol);
            }
        }
        assert_eq!(demangle(format!("_Z1f{}i", "P".repeat(50)).as_bytes()), "f");
    }

    #[test]
    fn the_deepest_nesting_fits_on_a_threads_stack() {
        let symbol = format!("_Z1fIDt{}", "ng".repeat(2000));
        assert_eq!(demangle(symbol.as_bytes()), symbol);
    }

    #[test]
    fn a_name_that_doubles_at_each_step_is_cut() {
        let steps: String = "123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars().map(|n| format!("S0_IS{n}_S{n}_E")).collect();
        let name = demangle(format!("_Z1fI1AIiiE{steps}Evv").as_bytes());
        assert!(name.starts_with("f<A<int, int>, A<A<int, int>") && name.len() < 2 * MAX_BYTES, "{name}");
    }

    #[test]
    fn fuzz_symbols() {
        let symbols = [
            "_ZN4shop4CartIiE5totalEPKc",
            "_Z1fIDpDtL1aEES0_IS1_EEvv",
            "_RNvNtCs1234_7mycrate3foo3bar",
            "_ZN4core3fmt5write17h0123456789abcdefE@@V1",
        ];
        // No longer than what is read of a binary's names.
        boxtop_fuzz::bytes(&symbols, |symbol| !demangle(&symbol[..symbol.len().min(4096)]).is_empty());
    }
}
