//! Results go to stdout and everything else to stderr. Neither may panic when its reader has gone.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

/// One line on stderr.
pub fn note(message: impl Display) {
    // With stderr gone there is nobody left to tell.
    let _ = writeln!(io::stderr(), "boxtop: {}", boxtop_model::text::clean(message.to_string()));
}

pub fn print(text: impl AsRef<[u8]>) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_ref())?;
    stdout.flush()
}

/// One line of JSON on stdout.
pub fn print_json(document: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(document)?;
    line.push(b'\n');
    print(line)
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
