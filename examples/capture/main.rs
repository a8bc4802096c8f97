//! Runs a command in a pseudo-terminal and prints its screen as SVG. `scripts/capture` uses it.

#[path = "../../tests/terminal/pty.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod pty;
mod svg;

use std::ffi::OsString;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use clap::Parser;
use portable_pty::CommandBuilder;

/// A pause in the output this long means that a frame is whole.
const SETTLED: Duration = Duration::from_millis(150);

#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 120)]
    columns: u16,
    #[arg(long, default_value_t = 36)]
    rows: u16,
    /// Draw it as a terminal with a light background would
    #[arg(long)]
    light: bool,
    /// In order: `see:TEXT` waits for that text, `keys:KEYS` types, `wait:SECONDS` lets it run, and `time:LABEL`
    /// prints the time since its start
    #[arg(long = "step")]
    steps: Vec<String>,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let mut command = CommandBuilder::from_argv(args.command);
    command.cwd(std::env::current_dir()?);
    let started = Instant::now();
    let mut pty = pty::Pty::spawn(command, args.columns, args.rows);
    for step in &args.steps {
        match step.split_once(':') {
            Some(("see", text)) => drop(pty.wait_for(text)),
            Some(("time", label)) => eprintln!("{label}{:.2} s", started.elapsed().as_secs_f64()),
            Some(("keys", keys)) => pty.press(keys),
            Some(("wait", seconds)) => {
                let end = Instant::now() + Duration::try_from_secs_f64(seconds.parse()?)?;
                while Instant::now() < end {
                    anyhow::ensure!(
                        pty.read(SETTLED) != Err(RecvTimeoutError::Disconnected),
                        "it ended: {}",
                        pty.text()
                    );
                }
            }
            _ => anyhow::bail!("`{step}` is no step"),
        }
    }
    while pty.read(SETTLED).is_ok() {}
    print!("{}", svg::draw(pty.terminal.screen(), args.light));
    if pty.child.try_wait()?.is_none() {
        pty.press("\x03");
    }
    anyhow::ensure!(pty.finish() == 0, "it failed: {}", pty.text());
    Ok(())
}
