//! `boxtop record`: keeps history in a file, or copies a part of it to another.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use boxtop_probes::Options;
use tokio::signal::unix::{SignalKind, signal};

use crate::live::Live;
use crate::recording::{Recorder, RetentionArgs, Writer};
use crate::signals::Ending;
use crate::source::SourceArgs;
use crate::{output, units};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The recording to begin or continue; with --from, a new one to copy into
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Stop after this long [default: at Ctrl-C or SIGTERM]
    #[arg(long, value_parser = units::duration, value_name = "TIME")]
    duration: Option<Duration>,
    /// Give this process and its descendants a row of their own, for the target pid:N
    #[arg(long = "pid", value_name = "N", conflicts_with = "from", value_parser = clap::value_parser!(u32).range(1..))]
    pids: Vec<u32>,
    #[command(flatten)]
    retention: RetentionArgs,
    #[command(flatten)]
    source: SourceArgs,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    // With a handler, a limit on file size is an error to report, not a sudden death.
    let _file_too_large = signal(SignalKind::from_raw(libc::SIGXFSZ))?;
    let Some(mut selection) = args.source.select(args.duration.unwrap_or_default(), true)? else {
        return record(args).await.map(|()| ExitCode::SUCCESS);
    };
    ensure!(
        args.retention.keep.is_none() && args.retention.max_size.is_none(),
        "--keep and --max-size are for a live host; --since and --until choose what to copy"
    );
    let mut unread = Ok(None);
    Writer::create(&args.output, |write| {
        // What could be read of a damaged recording is worth keeping.
        while let Some(sample) = selection.next().unwrap_or_else(|error| {
            unread = Err(error.context(format!("{} holds only the rest", args.output.display())));
            None
        }) {
            write(&sample)?;
        }
        Ok(())
    })?;
    unread.map(|_: Option<()>| ExitCode::SUCCESS)
}

async fn record(args: Args) -> Result<()> {
    let mut ending = Ending::on_request()?;
    // First the probes, so that a run without privilege leaves no file.
    let mut live = Live::start(Options { pids: args.pids, ..args.source.live.options([]) })?;
    let recorder = Recorder::start_attended(&args.output, &args.retention)?;
    output::note(format_args!("recording to {}", args.output.display()));
    let mut recorded = Duration::ZERO;
    while !recorder.has_failed() {
        let sample = tokio::select! {
            biased;
            sample = live.next() => sample?,
            () = ending.asked() => break,
        };
        recorder.push(&sample);
        recorded += Duration::from_nanos(sample.span_ns);
        if args.duration.is_some_and(|duration| recorded + args.source.live.interval / 2 > duration) {
            break;
        }
    }
    drop(live);
    let (lost, problem) = (recorder.lost(), recorder.problem().filter(|_| recorder.has_failed()));
    recorder.finish()?;
    ensure!(lost == 0, "{lost} samples were lost while {} could not be written", args.output.display());
    problem.map_or(Ok(()), |problem| Err(anyhow::Error::msg(problem)))
}
