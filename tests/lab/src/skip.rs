//! Tests that cannot run here say so.

use std::io::Write;
use std::{env, io, thread};

/// Leaves the test, saying why. Takes the arguments of `format!`.
#[macro_export]
macro_rules! skip {
    ($($reason:tt)+) => {{
        $crate::note_skipped(&format!($($reason)+));
        return;
    }};
}

/// Skips the test unless it runs as root.
#[macro_export]
macro_rules! require_root {
    () => {
        if !$crate::is_root() {
            $crate::skip!("it needs root");
        }
    };
}

/// Skips the test unless the program is on the `PATH`.
#[macro_export]
macro_rules! require_program {
    ($program:expr) => {
        if !$crate::is_installed($program) {
            $crate::skip!("{} is not installed", $program);
        }
    };
}

pub fn note_skipped(reason: &str) {
    let line = format!("SKIPPED {}: {reason}\n", thread::current().name().unwrap_or("a test"));
    // The test harness captures `eprintln!`, and hides it when the test passes.
    io::stderr().write_all(line.as_bytes()).expect("write to stderr");
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn is_installed(program: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}
