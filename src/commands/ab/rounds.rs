//! Warm-up, timed rounds and ledgers, with a progress bar.

use std::time::{Duration, Instant};

use anyhow::Result;
use boxtop_model::compare::Side;
use boxtop_model::experiment::{End, Experiment};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::ledger;
use super::plan::Plan;
use super::task::Task;
use super::trial::measure;

const STEPS: u64 = 1000;

pub struct Rounds<'a> {
    task: &'a Task,
    plans: &'a [Plan],
    /// Drawn only between runs, and only on a terminal.
    bar: ProgressBar,
}

impl<'a> Rounds<'a> {
    pub fn new(task: &'a Task, plans: &'a [Plan]) -> Result<Self> {
        let style = ProgressStyle::with_template("{bar:24} {elapsed:>3} {wide_msg}")?;
        Ok(Self { task, plans, bar: ProgressBar::new(STEPS).with_style(style).with_finish(ProgressFinish::AndClear) })
    }

    /// May be cancelled: `experiment` only ever holds whole rounds.
    pub async fn time(&self, experiment: &mut Experiment, warmup: u32) -> End {
        for _ in 0..warmup {
            self.round(experiment, false).await;
        }
        let began = Instant::now();
        loop {
            if let Some(end) = experiment.end(began.elapsed()) {
                return end;
            }
            let rules = &experiment.rules;
            let by_time = rules.time_limit.map_or(0.0, |limit| began.elapsed().div_duration_f64(limit));
            let done = by_time.max(experiment.rounds() as f64 / rules.most_rounds as f64);
            self.bar.set_position((done * STEPS as f64) as u64);
            self.round(experiment, true).await;
        }
    }

    async fn round(&self, experiment: &mut Experiment, counts: bool) {
        let mut order: Vec<_> = (0..self.plans.len()).filter(|arm| experiment.arms[*arm].failure.is_none()).collect();
        fastrand::shuffle(&mut order);
        let stage = if counts { format!("round {}", experiment.rounds() + 1) } else { "warm-up".to_owned() };
        let so_far = experiment.arms[1..].iter().filter_map(|arm| experiment.ratio(arm, End::Interrupted));
        let so_far: String = so_far.map(|ratio| format!(" {:.2}×", ratio.value)).collect();
        let mut runs = Vec::new();
        for arm in order {
            self.bar.set_message(format!("{stage}{so_far}: {}", experiment.arms[arm].under));
            match measure(self.task, &self.plans[arm]).await {
                Ok(run) => runs.extend(counts.then_some((arm, run))),
                Err(failure) => experiment.arms[arm].failure = Some(failure),
            }
        }
        for (arm, run) in runs {
            experiment.arms[arm].runs.push(run);
        }
    }

    /// Fills in each environment's side, or why it has none. May be cancelled.
    pub async fn profile(&self, experiment: &Experiment, sides: &mut [Result<Side, String>], at_least: Duration) {
        let mut live = match ledger::probes() {
            Ok(live) => live,
            Err(error) => return sides.fill(Err(format!("{error:#}"))),
        };
        let same_executable = self.plans.iter().all(|plan| !plan.job.in_image && plan.environment.wrapper.is_empty());
        for (index, (arm, side)) in experiment.arms.iter().zip(sides).enumerate() {
            self.bar.set_position(STEPS * index as u64 / self.plans.len() as u64);
            self.bar.set_message(format!("ledger: {}", arm.under));
            *side = match arm.failure {
                Some(_) => Err("a run failed".to_owned()),
                None => ledger::take(&mut live, self.task, &self.plans[index], at_least)
                    .await
                    .map_err(|failure| failure.reason),
            };
            // The hot files are compared to spot another build. Under gVisor they are gVisor's own.
            if let (Ok(side), true) = (side, same_executable || self.plans[index].environment.is_gvisor()) {
                side.modules.clear();
            }
        }
    }
}
