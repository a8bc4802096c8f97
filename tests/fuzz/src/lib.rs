//! Feeds a parser mutations of valid input. It must neither panic nor take long.
//!
//! A test run tries the same few cases each time. `scripts/fuzz` tries new ones for as long as it is told, and
//! mutates further the valid ones that reach new code.

mod coverage;

use std::env;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use rustix::time::{ClockId, clock_gettime};

use coverage::Coverage;

const CASES: u64 = 300;
const LONGEST_CASE: Duration = Duration::from_secs(2);
const LONGEST_INPUT: usize = 64 << 10;
const AWKWARD: [&str; 36] = [
    "0",
    "-1",
    "255",
    "65536",
    "4294967296",
    "9223372036854775807",
    "18446744073709551615",
    "ffffffffffffffff",
    "1e308",
    "1e-320",
    "nan",
    "inf",
    "\0",
    "\n",
    "\r\n",
    " ",
    "\t",
    "\x1b[2J",
    "\u{feff}",
    "\u{202e}",
    "é",
    "箱",
    "İ",
    "/",
    "..",
    "\\",
    "\\x",
    "\"",
    "'",
    "-",
    "+",
    ":",
    ",",
    "=",
    "[",
    "{",
];

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} is no whole number")))
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("CPU time is positive")
}

/// `accepts` says whether the input was valid. Every example must be, or the mutations would never get far.
#[track_caller]
pub fn bytes(examples: &[impl AsRef<[u8]>], mut accepts: impl FnMut(&[u8]) -> bool) {
    let mut coverage = Coverage::from_now();
    let mut examples: Vec<_> = examples.iter().map(|example| example.as_ref().to_vec()).collect();
    examples.iter().for_each(|example| assert!(accepts(example), "refused: {}", example.escape_ascii()));
    let seed = setting("BOXTOP_FUZZ_SEED").unwrap_or(1);
    let end = setting("BOXTOP_FUZZ_SECONDS").map(|seconds| cpu_time() + Duration::from_secs(seconds));
    let (mut rng, mut cases, mut valid) = (Rng::with_seed(seed), 0, 0);
    while end.map_or(cases < CASES, |end| cpu_time() < end) {
        let mut input = pick(&mut rng, &examples).to_vec();
        (0..1 << rng.u8(..4)).for_each(|_| mutate(&mut rng, &mut input, &examples));
        let began = cpu_time();
        let outcome = catch_unwind(AssertUnwindSafe(|| accepts(&input))).ok();
        let outcome = outcome.filter(|_| cpu_time() - began < LONGEST_CASE);
        let is_valid = outcome.unwrap_or_else(|| panic!("a panic or a stall, seed {seed}: {}", input.escape_ascii()));
        valid += u64::from(is_valid);
        cases += 1;
        if !is_valid {
            coverage::discard();
        } else if coverage.grew() {
            examples.push(input);
        }
    }
    println!("{cases} cases, {valid} of them valid; {} edges reached by {} inputs", coverage.edges(), examples.len());
}

#[track_caller]
pub fn text(examples: &[impl AsRef<[u8]>], mut accepts: impl FnMut(&str) -> bool) {
    bytes(examples, |input| accepts(&String::from_utf8_lossy(input)));
}

fn pick<'a>(rng: &mut Rng, examples: &'a [Vec<u8>]) -> &'a [u8] {
    &examples[rng.usize(..examples.len())]
}

/// Mostly short.
fn span(rng: &mut Rng, length: usize) -> std::ops::Range<usize> {
    let start = rng.usize(..=length);
    let most = 1 << rng.u8(..8);
    start..length.min(start + rng.usize(..=most))
}

fn mutate(rng: &mut Rng, input: &mut Vec<u8>, examples: &[Vec<u8>]) {
    let mut place = span(rng, input.len());
    let awkward = AWKWARD[rng.usize(..AWKWARD.len())].as_bytes();
    let replacement = match rng.u8(..9) {
        0 => Vec::new(),
        1 => input[place.clone()].repeat(1 << rng.u8(..10)),
        2 => {
            let other = pick(rng, examples);
            other[span(rng, other.len())].to_vec()
        }
        3 => awkward.to_vec(),
        4 => {
            // A whole number, so that the text around it stays valid.
            let start = (place.start..input.len()).find(|at| input[*at].is_ascii_digit()).unwrap_or(place.start);
            place = start..start + input[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            AWKWARD[rng.usize(..12)].into()
        }
        5 => {
            place.end = if rng.bool() { place.start } else { input.len() };
            awkward.to_vec()
        }
        // The rest keep the length, as binary formats need.
        6 => {
            place.end = place.end.min(place.start + 8);
            vec![[0, 0x7f, 0x80, 0xff][rng.usize(..4)]; place.len()]
        }
        _ => {
            place.end = input.len().min(place.start + 1);
            input[place.clone()].iter().map(|byte| byte ^ 1 << rng.u8(..8)).collect()
        }
    };
    input.splice(place, replacement);
    input.truncate(LONGEST_INPUT);
}

#[cfg(test)]
mod tests {
    #[test]
    #[should_panic(expected = "a panic or a stall")]
    fn it_finds_a_slice_inside_a_character() {
        super::text(&["name=value"], |text| text.len() > 5 && !text[5..].is_empty());
    }
}
