//! Collects the targets' stacks, live or from a recording.

use std::collections::HashSet;
use std::sync::PoisonError;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use boxtop_model::profile::{Event, Profile, Stacks};
use boxtop_model::target::Target;
use boxtop_model::{PartId, Report, Sample, Workload};
use boxtop_probes::Options;

use crate::live::Live;
use crate::output;
use crate::signals::Ending;

/// Stacks are named as each interval ends, and a process's files are easiest to find while it lives.
const LONGEST_INTERVAL: Duration = Duration::from_millis(200);
/// The first interval only shows which workloads there are.
const FIRST_INTERVAL: Duration = Duration::from_millis(20);
/// How long to go on while stacks are still being named.
const OVERTIME: Duration = Duration::from_secs(10);

pub struct Side {
    pub label: String,
    pub workload: Workload,
    pub profile: Profile,
}

/// The sum of the samples so far, with the stacks of the targets alone.
#[derive(Default)]
pub struct Gathered {
    pub sum: Option<Sample>,
    stacks: Stacks,
}

impl Gathered {
    /// Ctrl-C ends it early, with what there is.
    pub async fn live(mut options: Options, duration: Duration, targets: &[Target], event: Event) -> Result<Self> {
        let count = duration.div_duration_f64(options.interval.min(LONGEST_INTERVAL)).ceil().max(1.0);
        let interval = duration.div_f64(count).max(2 * FIRST_INTERVAL);
        (options.interval, options.first_interval) = (interval, Some(FIRST_INTERVAL));
        let focus = options.profile.as_ref().map(|profile| profile.focus.clone()).unwrap_or_default();
        let mut ending = Ending::on_request()?;
        let (mut live, mut gathered, mut wanted) = (Live::start(options)?, Self::default(), HashSet::new());
        let (mut measured, mut goal) = (Duration::ZERO, duration.saturating_sub(interval / 2));
        for index in 0u64.. {
            let mut sample = loop {
                tokio::select! {
                    sample = live.next() => break sample?,
                    () = ending.asked() => goal = goal.min(measured),
                }
            };
            let stacks = std::mem::take(&mut sample.stacks);
            let report = Report::new(sample.clone());
            for target in targets {
                match target.resolve(&report) {
                    Ok(workload) => wanted.extend(workload.parts.iter().map(|(id, _)| *id)),
                    Err(error) if index == 0 => return Err(error.into()),
                    // It has ended, and may come back.
                    Err(_) => {}
                }
            }
            let verdicts = sample.roster.keys().chain(&wanted).map(|id| (*id, wanted.contains(id))).collect();
            *focus.verdicts.lock().unwrap_or_else(PoisonError::into_inner) = verdicts;
            if index == 0 {
                gathered.add(&Sample {
                    end: sample.end,
                    host: sample.host,
                    roster: sample.roster,
                    ..Sample::default()
                });
                continue;
            }
            measured += Duration::from_nanos(sample.span_ns);
            gathered.add(&sample);
            gathered.add_stacks(stacks, &wanted, event);
            if measured > goal && !focus.is_behind.load(Ordering::Relaxed) {
                break;
            }
            if measured > goal.saturating_add(OVERTIME) {
                output::note("naming the stacks could not keep up, so the last are missing; try a lower --frequency");
                break;
            }
        }
        // Detaching waits on the kernel, and the profile need not.
        tokio::task::spawn_blocking(move || drop(live));
        Ok(gathered)
    }

    pub fn recorded(mut samples: Vec<Sample>, targets: &[Target], event: Event) -> Result<Self> {
        let stacks: Vec<_> = samples.iter_mut().map(|sample| std::mem::take(&mut sample.stacks)).collect();
        let mut gathered = Self { sum: Sample::sum(&samples), stacks: Stacks::default() };
        let workloads = gathered.workloads(targets)?;
        let wanted = workloads.iter().flat_map(|workload| &workload.parts).map(|(id, _)| *id).collect();
        stacks.into_iter().for_each(|stacks| gathered.add_stacks(stacks, &wanted, event));
        Ok(gathered)
    }

    fn add(&mut self, sample: &Sample) {
        match &mut self.sum {
            Some(sum) => sum.absorb(sample),
            None => self.sum = Some(sample.clone()),
        }
    }

    fn add_stacks(&mut self, mut stacks: Stacks, wanted: &HashSet<PartId>, event: Event) {
        stacks.retain(|part, of| of == event && wanted.contains(&part));
        self.stacks.absorb(&stacks);
    }

    fn workloads(&self, targets: &[Target]) -> Result<Vec<Workload>> {
        let report = Report::new(self.sum.clone().context("nothing was measured")?);
        targets.iter().map(|target| Ok(target.resolve(&report)?)).collect()
    }

    pub fn sides(&self, targets: &[Target], event: Event) -> Result<Vec<Side>> {
        let side = |workload: Workload| {
            let (label, profile) = (workload.identity.name.clone(), self.stacks.profile(&workload, event));
            let hint = if event == Event::Cpu { "; if it is waiting, try --event off-cpu" } else { "" };
            ensure!(!profile.is_empty(), "no {event} sample of `{label}` in {:.1}s{hint}", workload.span.seconds());
            Ok(Side { label, workload, profile })
        };
        self.workloads(targets)?.into_iter().map(side).collect()
    }
}
