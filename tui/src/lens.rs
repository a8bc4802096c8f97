//! Turns consecutive samples into a [`Scene`]: the trailing span as one report, and the recent past for charts.
//! This is the heavy arithmetic, and it can run on a thread of its own while keys are answered.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use boxtop_model::profile::Stacks;
use boxtop_model::sample::Roster;
use boxtop_model::{Key, Report, Sample, Workload};
use jiff::SignedDuration;

use crate::scene::{Beat, Focus, Load, Scene, digest};

/// Samples that charts and sparklines look back over.
pub const PAST_SAMPLES: usize = 120;
/// A flame graph needs more timer samples than a figure does.
const PROFILE_SPAN: Duration = Duration::from_secs(30);
/// Samples whose ends meet no better than this have a gap, a restart or a clock jump between them.
const SEAM: SignedDuration = SignedDuration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refocused {
    Done,
    /// The screen waits for a new scene.
    NeedsScene,
    /// For that, the samples so far must be pushed again, into a new lens.
    NeedsSamples,
}

#[derive(Default)]
pub struct Lens {
    focus: Focus,
    window: VecDeque<Sample>,
    /// Cut down to the subjects.
    narrow: VecDeque<Sample>,
    past: VecDeque<Arc<Beat>>,
}

impl Lens {
    pub fn new(focus: Focus) -> Self {
        Self { focus, ..Self::default() }
    }

    pub fn focus(&self) -> &Focus {
        &self.focus
    }

    pub fn refocus(&mut self, focus: Focus) -> Refocused {
        let old = std::mem::replace(&mut self.focus, focus);
        let new = &self.focus;
        let follows_others = !new.subjects.is_empty() && (&new.subjects, new.stacks) != (&old.subjects, old.stacks);
        if new.span != old.span || follows_others {
            Refocused::NeedsSamples
        } else if (new.groups && !old.groups) || (new.findings && !old.findings) {
            Refocused::NeedsScene
        } else {
            Refocused::Done
        }
    }

    pub fn push(&mut self, mut sample: Sample) {
        let span = SignedDuration::from_nanos(sample.span_ns as i64);
        if self.window.back().is_some_and(|last| (sample.end.duration_since(last.end) - span).abs() > SEAM) {
            *self = Self::new(self.focus.clone());
        }
        let stacks = std::mem::take(&mut sample.stacks);
        let subjects = self.follow(&sample, stacks);
        let mut loads = HashMap::<u64, Load>::with_capacity(sample.usage.len());
        for (id, usage) in &sample.usage {
            if let Some(part) = sample.roster.get(id).filter(|part| !part.role.is_outside()) {
                let load = loads.entry(digest(&part.identity.key)).or_default();
                load.running += usage.get(Key::CpuNs) as f32 / sample.span_ns.max(1) as f32;
                load.waiting += usage.get(Key::WaitNs) as f32 / sample.span_ns.max(1) as f32;
            }
        }
        if self.past.len() == PAST_SAMPLES {
            self.past.pop_front();
        }
        self.past.push_back(Arc::new(Beat { end: sample.end, loads, subjects }));
        self.window.push_back(sample);
        self.window.drain(..start_of(&self.window, self.focus.span));
    }

    fn follow(&mut self, sample: &Sample, mut stacks: Stacks) -> Vec<Workload> {
        let Focus { span, subjects, .. } = &self.focus;
        if subjects.is_empty() {
            self.narrow.clear();
            return Vec::new();
        }
        let held = sample.roster.iter().filter(|(_, part)| subjects.iter().any(|subject| subject.holds(part)));
        let roster: Roster = held.map(|(id, part)| (*id, part.clone())).collect();
        let usage = roster.keys().filter_map(|id| Some((*id, sample.usage.get(id)?.clone()))).collect();
        stacks.retain(|id, _| self.focus.stacks && roster.contains_key(&id));
        let (host, totals) = (sample.host.clone(), sample.totals.clone());
        self.narrow.push_back(Sample { end: sample.end, span_ns: sample.span_ns, host, totals, roster, usage, stacks });
        self.narrow.drain(..start_of(&self.narrow, PROFILE_SPAN.max(*span)));
        let charted = self.narrow.range(start_of(&self.narrow, *span)..).filter(|_| !self.focus.stacks);
        let report = Sample::sum(charted).map(Report::new);
        report.map_or_else(Vec::new, |report| subjects.iter().filter_map(|subject| subject.find(&report)).collect())
    }

    /// `None` before the first sample.
    pub fn scene(&self) -> Option<Scene> {
        let report = Report::new(Sample::sum(&self.window)?);
        let mut scene = Scene::new(report, self.past.iter().cloned().collect(), &self.focus);
        if self.focus.stacks {
            scene.profile = Sample::sum(&self.narrow).map(Report::new);
        } else if self.focus.subjects.len() > 1 {
            let trailing = self.narrow.range(start_of(&self.narrow, self.focus.span)..);
            scene.intervals = trailing.cloned().map(Report::new).collect();
        }
        Some(scene)
    }
}

/// Where the trailing samples begin that come nearest to covering `span`. There is always one.
fn start_of(samples: &VecDeque<Sample>, span: Duration) -> usize {
    let mut covered = 0;
    let fits = |sample: &&Sample| {
        covered += sample.span_ns;
        u128::from(covered - sample.span_ns / 2) <= span.as_nanos()
    };
    samples.len().saturating_sub(samples.iter().rev().take_while(fits).count().max(1))
}
