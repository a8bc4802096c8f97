//! Measures the workloads that `compare` and `explain` are about.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use boxtop_model::compare::Side;
use boxtop_model::target::Target;
use boxtop_model::{Report, Sample};
use boxtop_probes::Options;

use super::work::WorkArgs;
use crate::source::{EarlierArgs, SourceArgs, with_time};
use crate::units;

/// Five seconds at this rate give a busy thread's shares to within 3 points.
const SAMPLE_HZ: u32 = 199;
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
    #[command(flatten)]
    earlier: EarlierArgs,
}

impl SidesArgs {
    pub fn compares_with_past(&self) -> bool {
        self.earlier.is_given()
    }

    /// One side for each target, in their order. The past, where it is asked for, is that of `targets[baseline]`.
    pub async fn measure(&self, targets: &[Target], baseline: usize) -> Result<Vec<Side>> {
        self.earlier.check(&self.source)?;
        let recorded = self.source.from.is_some() || self.compares_with_past();
        ensure!(!(recorded && self.work.has_commands()), "--work-command cannot count the past; use --work SYSCALL");
        let mut present = targets.to_vec();
        let past = self.compares_with_past().then(|| present.remove(baseline));

        let measuring = self.source.measure_targets(&present, self.options(&present), self.duration);
        let (samples, rates) = self.work.count_during(targets, measuring).await?;
        let earlier = self.earlier.measure(&self.source, &samples)?;
        let mut sides = resolve(&present, samples)?;
        if let Some((target, samples)) = past.zip(earlier) {
            sides.splice(baseline..baseline, resolve(&[target], samples).context("in the earlier span")?);
            sides.iter_mut().for_each(|side| side.label = with_time(&side.label, &side.workload));
        }
        self.work.assign(&mut sides, rates);
        Ok(sides)
    }

    fn options(&self, targets: &[Target]) -> Options {
        let options = self.source.live.options(targets);
        Options {
            sample_hz: SAMPLE_HZ,
            scan_share: SCAN_SHARE,
            interval: options.interval.max(self.duration / MOST_INTERVALS),
            ..options
        }
    }
}

fn resolve(targets: &[Target], samples: Vec<Sample>) -> Result<Vec<Side>> {
    let whole = Report::new(Sample::sum(&samples).context("nothing was measured")?);
    let intervals: Vec<_> = samples.into_iter().map(Report::new).collect();
    targets.iter().map(|target| Ok(Side::new(target.resolve(&whole)?, &whole, &intervals))).collect()
}
