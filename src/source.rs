//! Where a command's samples come from: this host, or a recording.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use boxtop_model::target::Target;
use boxtop_model::{Report, Sample, Workload};
use boxtop_probes::Options;
use clap::parser::ValueSource;
use clap::{ArgGroup, ArgMatches, Command};
use jiff::tz::TimeZone;

use crate::live::{Live, LiveArgs};
use crate::output;
use crate::recording::{Reader, Selection, When, Window};

const TYPED_DURATION: &str = "typed_duration";
const HEADING: &str = "Reading a recording";

#[derive(Clone, Debug, clap::Args)]
pub struct SourceArgs {
    #[command(flatten)]
    typed: Typed,
    #[command(flatten)]
    pub live: LiveArgs,
    /// Read this recording in place of the live host
    #[arg(long, value_name = "FILE", conflicts_with_all = ["budget", "exact", "counters", "max_rows"], help_heading = HEADING)]
    pub from: Option<PathBuf>,
    /// Begin here: "10m ago", 03:00, a timestamp, start+5m or end-5m [default: its start]
    #[arg(long, value_name = "WHEN", requires = "from", allow_hyphen_values = true, help_heading = HEADING)]
    since: Option<When>,
    /// End here [default: its end]
    #[arg(long, value_name = "WHEN", requires = "from", allow_hyphen_values = true, help_heading = HEADING)]
    until: Option<When>,
}

pub enum Source {
    Live(Live),
    Recorded(Box<Selection>),
}

impl SourceArgs {
    /// `options` apply to a live host; get them from `self.live.options(targets)`. A recording's stacks are left out.
    pub fn open(&self, options: Options) -> Result<Source> {
        self.open_for(options, Duration::MAX)
    }

    /// As [`Self::open`], but a `--duration` that was typed bounds what is read from a recording.
    pub fn open_for(&self, options: Options, duration: Duration) -> Result<Source> {
        Ok(match self.select(duration, false)? {
            Some(selection) => Source::Recorded(selection.into()),
            None => Source::Live(Live::start(options)?),
        })
    }

    /// Consecutive samples, oldest first, and never none. Live, they cover `duration`. From a recording, they are a
    /// few sums that cover the span asked for.
    pub async fn measure(&self, options: Options, duration: Duration) -> Result<Vec<Sample>> {
        self.measure_targets(&[], options, duration).await
    }

    /// As [`Self::measure`], but a live run ends with its first sample if that lacks one of the targets.
    pub async fn measure_targets(
        &self,
        targets: &[Target],
        mut options: Options,
        duration: Duration,
    ) -> Result<Vec<Sample>> {
        if let Some(selection) = self.select(duration, true)? {
            return selection.slices();
        }
        let count = duration.div_duration_f64(options.interval).ceil().max(1.0);
        options.interval = duration.div_f64(count);
        let mut live = Live::start(options)?;
        let mut samples = vec![live.next().await?];
        let report = Report::new(samples[0].clone());
        targets.iter().try_for_each(|target| target.resolve(&report).map(drop))?;
        while samples.len() < count as usize {
            samples.push(live.next().await?);
        }
        Ok(samples)
    }

    /// What was asked for of a recording, if one was named.
    pub fn select(&self, duration: Duration, with_stacks: bool) -> Result<Option<Selection>> {
        let Some(path) = &self.from else { return Ok(None) };
        let length = self.typed.duration.then_some(duration);
        ensure!(
            length.is_none() || self.since.is_none() || self.until.is_none(),
            "give at most two of --since, --until and --duration"
        );
        let window = Window { since: self.since.clone(), until: self.until.clone(), length };
        let selection = Selection::new(Reader::open(path)?.with_stacks(with_stacks), &window)?;
        Ok(Some(if self.typed.interval { selection.every(self.live.interval) } else { selection }))
    }
}

impl Source {
    /// `None` at the end of a recording.
    pub async fn next(&mut self) -> Result<Option<Sample>> {
        match self {
            Self::Live(live) => live.next().await.map(Some),
            Self::Recorded(selection) => selection.next(),
        }
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct EarlierArgs {
    /// Compare with the past, beginning here; as long as the span measured, unless --vs-until is given
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true, help_heading = HEADING)]
    vs_since: Option<When>,
    /// Compare with the past, ending here
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true, help_heading = HEADING)]
    vs_until: Option<When>,
    /// Take the past from this recording [default: that of --from]
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    vs_from: Option<PathBuf>,
}

impl EarlierArgs {
    pub fn is_given(&self) -> bool {
        self.vs_since.is_some() || self.vs_until.is_some() || self.vs_from.is_some()
    }

    /// Finds bad use before any time is spent on measuring.
    pub fn check(&self, source: &SourceArgs) -> Result<()> {
        if self.is_given() { self.reader(source)?.extent().map(drop) } else { Ok(()) }
    }

    fn reader(&self, source: &SourceArgs) -> Result<Reader> {
        let path = self.vs_from.as_ref().or(source.from.as_ref());
        Reader::open(path.context("--vs-since and --vs-until need a recording: give --from or --vs-from")?)
    }

    /// The past to compare the `measured` samples with, if one was asked for.
    pub fn measure(&self, source: &SourceArgs, measured: &[Sample]) -> Result<Option<Vec<Sample>>> {
        if !self.is_given() {
            return Ok(None);
        }
        let length = Duration::from_nanos(measured.iter().map(|sample| sample.span_ns).sum());
        let (since, until) = (self.vs_since.clone(), self.vs_until.clone());
        let window = Window { length: (since.is_some() || until.is_some()).then_some(length), since, until };
        let earlier = Selection::new(self.reader(source)?, &window)?.slices()?;
        let ends = |samples: &[Sample]| Some((samples.first()?.end, samples.last()?.end));
        if let (None, Some(past), Some(present)) = (&self.vs_from, ends(&earlier), ends(measured))
            && past.0 < present.1
            && present.0 < past.1
        {
            output::note("the two spans overlap; --since, --until, --vs-since and --vs-until set them apart");
        }
        Ok(Some(earlier))
    }
}

/// What tells one span of a workload from another.
pub fn with_time(label: &str, workload: &Workload) -> String {
    format!("{label} at {}", workload.span.end.to_zoned_datetime(TimeZone::system()).strftime("%m-%d %T"))
}

/// Which of the command's options were typed. Their defaults are meant for a live host, not for a recording.
#[derive(Clone, Debug)]
struct Typed {
    interval: bool,
    duration: bool,
}

impl clap::FromArgMatches for Typed {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let typed = |id| {
            matches.try_contains_id(id).unwrap_or(false) && matches.value_source(id) == Some(ValueSource::CommandLine)
        };
        Ok(Self { interval: typed("interval"), duration: typed("duration") || typed(TYPED_DURATION) })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|typed| *self = typed)
    }
}

impl clap::Args for Typed {
    fn augment_args(command: Command) -> Command {
        // An option declared before this one is gone from the matches by now, but leaves a trace in its group.
        if command.get_arguments().any(|option| option.get_id() == "duration") {
            command.group(ArgGroup::new(TYPED_DURATION).arg("duration"))
        } else {
            command
        }
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
