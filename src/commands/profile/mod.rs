//! `boxtop profile`: where in its code a workload spends its time.

mod destination;
mod folded;
mod gather;
pub mod pprof;
mod summary;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use boxtop_model::profile::Event;
use boxtop_model::target::Target;
use boxtop_model::text::percent;
use boxtop_probes::stacks::LiveProfile;
use clap::builder::{PathBufValueParser, PossibleValuesParser, TypedValueParser};
use destination::{Destination, Format};
use gather::{Gathered, Side};

use crate::source::{EarlierArgs, SourceArgs, with_time};
use crate::{output, units};

/// Scans of sleeping threads are the samples of an off-CPU profile.
const OFF_CPU_SCAN_SHARE: f64 = 0.05;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The workload: a name, an id prefix, cgroup:/path or pid:N
    target: Target,
    /// Show the difference from this one
    #[arg(long, value_name = "TARGET")]
    vs: Option<Target>,
    /// What to weigh stacks by; the last three need a live host
    #[arg(long, default_value = "cpu", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(Event::names()).try_map(|name| name.parse::<Event>()))]
    event: Event,
    /// How long to measure; Ctrl-C ends it early and keeps the profile
    #[arg(long, default_value = "10s", value_parser = units::duration, value_name = "TIME")]
    duration: Duration,
    /// Write a flame graph (.svg), folded stacks (.folded, or - for stdout) or a pprof profile (.pb.gz); may be repeated
    #[arg(short, long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(Destination::parse))]
    output: Vec<Destination>,
    /// Samples a second on each CPU
    #[arg(long, default_value_t = 199, value_name = "HZ", conflicts_with = "from")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=2000))]
    frequency: u32,
    /// How many functions to list
    #[arg(long, default_value_t = 15, value_name = "N")]
    top: usize,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    earlier: EarlierArgs,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    args.output.iter().try_for_each(Destination::check)?;
    let sides = args.measure().await?;
    let (side, baseline) = (&sides[0], sides.get(1));
    for destination in &args.output {
        destination.write(&render(destination.format, side, baseline)?)?;
    }
    if args.output.iter().all(|destination| destination.path.is_some()) {
        output::print(match baseline {
            Some(baseline) => summary::growth(side, baseline, args.top),
            None => summary::top(side, args.top),
        })?;
    }
    let span = &side.workload.span;
    if args.source.from.is_none() {
        let (cores, delay_ms) =
            (percent(span.agent_cores()), span.end.duration_until(jiff::Timestamp::now()).as_millis());
        output::note(format_args!("boxtop itself used {cores} of a core; written {delay_ms} ms after the last sample"));
    }
    for (reason, count) in span.totals.dropped.iter().filter(|(reason, _)| reason.starts_with("stacks")) {
        output::note(format_args!("{count} samples of the whole host were dropped ({reason})"));
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    /// The workload, then its baseline if it has one.
    async fn measure(&self) -> Result<Vec<Side>> {
        let event = self.event;
        self.earlier.check(&self.source)?;
        let reads_the_past = self.source.from.is_some() || self.earlier.is_given();
        ensure!(event.is_time() || !reads_the_past, "a recording holds cpu and off-cpu stacks, not {event}");
        let other = self.vs.iter().filter(|_| !self.earlier.is_given());
        let targets: Vec<_> = [&self.target].into_iter().chain(other).cloned().collect();

        let mut options = self.source.live.options(&targets);
        if event == Event::OffCpu {
            options.scan_share = OFF_CPU_SCAN_SHARE;
        }
        // Against a recording, stacks are taken as it took them, or the two would not line up.
        if reads_the_past {
            options.sample_hz = self.frequency;
        } else {
            options.profile = Some(LiveProfile { event, hz: self.frequency, focus: Default::default() });
        }
        let present = match self.source.from {
            Some(_) => Gathered::recorded(self.source.measure(options, self.duration).await?, &targets, event)?,
            None => Gathered::live(options, self.duration, &targets, event).await?,
        };
        let mut sides = present.sides(&targets, event)?;

        if let Some(past) = self.earlier.measure(&self.source, present.sum.as_slice())? {
            let targets = [self.vs.as_ref().unwrap_or(&self.target).clone()];
            let past = Gathered::recorded(past, &targets, event).and_then(|past| past.sides(&targets, event));
            sides.extend(past.context("in the earlier span")?);
            sides.iter_mut().for_each(|side| side.label = with_time(&side.label, &side.workload));
        }
        Ok(sides)
    }
}

fn render(format: Format, side: &Side, baseline: Option<&Side>) -> Result<Vec<u8>> {
    let Side { label, workload, profile } = side;
    let before = baseline.map(|baseline| &baseline.profile);
    Ok(match (format, baseline) {
        (Format::Folded, _) => (folded::lines(profile, before).join("\n") + "\n").into_bytes(),
        (Format::Svg, None) => {
            folded::svg(profile, None, &format!("{label}: {}", profile.event), &summary::extent(side))?
        }
        (Format::Svg, Some(baseline)) => {
            let title = format!("{label} against {}: {}", baseline.label, profile.event);
            let legend = format!("Widths are those of {label}. Red has a larger share there, and blue a smaller one.");
            folded::svg(profile, before, &title, &legend)?
        }
        (Format::Pprof, None) => pprof::encode(&workload.span, profile.event, [(&*workload.identity, profile)]),
        (Format::Pprof, Some(baseline)) => pprof::encode_diff(
            &workload.span,
            (&workload.identity, profile),
            (&baseline.workload.identity, &baseline.profile),
        ),
    })
}
