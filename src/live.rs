//! Samples from this host.

use std::time::Duration;

use anyhow::{Context, Result};
use boxtop_model::target::Target;
use boxtop_model::{Control, Sample};
use boxtop_probes::{Options, Probes};
use tokio::sync::mpsc::{self, error::TrySendError};

use crate::{output, units};

/// Samples that may wait for a slow reader. Later ones merge into a longer one, so nothing is lost.
const QUEUED_SAMPLES: usize = 8;
const INTERVALS: std::ops::RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(3600);

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Measuring")]
pub struct LiveArgs {
    /// Time between samples, from 100ms to 1h
    #[arg(long, default_value = "1s", value_parser = interval, value_name = "TIME")]
    pub interval: Duration,
    /// Share of the worst-hit CPU that measuring may take
    #[arg(long, default_value = "1%", value_parser = units::percent, value_name = "PERCENT")]
    pub budget: f64,
    /// Trace every syscall, whatever it costs
    #[arg(long)]
    pub exact: bool,
    /// Count a further perf event, such as cache-misses, page-faults or r01c2
    #[arg(long = "counter", value_name = "EVENT")]
    pub counters: Vec<String>,
    /// Workloads beyond these are summed in the row "other workloads"
    #[arg(long, default_value_t = Options::default().most_rows, value_name = "N")]
    pub max_rows: usize,
}

fn interval(text: &str) -> Result<Duration, String> {
    Some(units::duration(text)?)
        .filter(|interval| INTERVALS.contains(interval))
        .ok_or("expected 100ms to 1h".to_owned())
}

impl LiveArgs {
    pub fn options<'a>(&self, targets: impl IntoIterator<Item = &'a Target>) -> Options {
        let pid = |target: &Target| if let Target::Pid(pid) = target { Some(*pid) } else { None };
        let cgroup = |target: &Target| if let Target::Cgroup(path) = target { Some(path.clone()) } else { None };
        let targets: Vec<_> = targets.into_iter().collect();
        Options {
            interval: self.interval,
            budget: self.budget,
            exact: self.exact,
            counters: self.counters.clone(),
            most_rows: self.max_rows,
            pids: targets.iter().copied().filter_map(pid).collect(),
            cgroups: targets.into_iter().filter_map(cgroup).collect(),
            ..Options::default()
        }
    }
}

pub struct Live {
    probes: Probes,
    samples: mpsc::Receiver<Result<Sample>>,
}

impl Live {
    pub fn start(options: Options) -> Result<Self> {
        let (sender, samples) = mpsc::channel(QUEUED_SAMPLES);
        let probes = Probes::start(options, move |sample| match sender.try_send(sample) {
            Err(TrySendError::Full(sample)) => sample.ok(),
            _ => None,
        })?;
        if let lacking @ [_, ..] = &*boxtop_probes::lacking_capabilities() {
            output::note(format_args!("running without {}", lacking.join(", ")));
        }
        Ok(Self { probes, samples })
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Sample> {
        self.samples.recv().await.context("the probes stopped")?
    }

    pub fn control(&self, control: Control) {
        self.probes.control(control);
    }
}
