//! Measures the workloads that `compare` and `explain` are about.

use std::time::Duration;

use anyhow::{Context, Result};
use boxtop_model::compare::Side;
use boxtop_model::target::Target;
use boxtop_model::{Report, Sample};
use boxtop_probes::Options;

use super::work::WorkArgs;
use crate::source::SourceArgs;
use crate::units;

/// Five seconds at this rate give a busy thread's shares to within 3 points.
const SAMPLE_HZ: u32 = 199;
/// What the added samples take of a CPU in a VM, where they cost most.
const ADDED_BUDGET: f64 = 0.0075;
const SCAN_SHARE: f64 = 0.03;
/// Enough intervals to show how a workload swings; more would only hold memory.
const MOST_INTERVALS: u32 = 60;

#[derive(Debug, clap::Args)]
pub struct SidesArgs {
    /// How long to measure
    #[arg(long, default_value = "5s", value_parser = units::duration, value_name = "TIME")]
    duration: Duration,
    #[command(flatten)]
    work: WorkArgs,
    #[command(flatten)]
    source: SourceArgs,
}

impl SidesArgs {
    /// One side for each target, in their order.
    pub async fn measure(&self, targets: &[Target]) -> Result<Vec<Side>> {
        let options = self.source.live.options(targets);
        let options = Options {
            sample_hz: SAMPLE_HZ,
            scan_share: SCAN_SHARE,
            budget: options.budget + ADDED_BUDGET,
            interval: options.interval.max(self.duration / MOST_INTERVALS),
            ..options
        };
        let (samples, rates) = self.work.count_during(targets, self.source.measure(options, self.duration)).await?;
        let mut sides = resolve(targets, samples)?;
        self.work.assign(&mut sides, rates);
        Ok(sides)
    }
}

fn resolve(targets: &[Target], samples: Vec<Sample>) -> Result<Vec<Side>> {
    let whole = Report::new(Sample::sum(&samples).context("nothing was measured")?);
    let intervals: Vec<_> = samples.into_iter().map(Report::new).collect();
    targets.iter().map(|target| Ok(Side::new(target.resolve(&whole)?, &whole, &intervals))).collect()
}
