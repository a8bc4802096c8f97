//! One side of a comparison.

use std::sync::Arc;

use super::difference::with_counting_noise;
use super::{Difference, mean, quotient};
use crate::profile::{Event, FrameKind, Function, Module};
use crate::text::Unit;
use crate::{Figure, Kind, Report, Workload};

#[derive(Clone, Debug)]
pub struct Side {
    /// Its name, or whatever else tells it from the other sides.
    pub label: String,
    /// Over the whole span.
    pub workload: Workload,
    /// The same workload in each interval of that span. How these differ is noise too.
    pub intervals: Vec<Workload>,
    /// Units of work a second, where the user named a work counter.
    pub work: Option<Figure>,
    /// The files whose code it ran, each with its share of the CPU time, largest first.
    pub modules: Vec<(Arc<Module>, f64)>,
    /// The same for the functions of its own code.
    pub functions: Vec<Function>,
}

impl From<Workload> for Side {
    fn from(workload: Workload) -> Self {
        let label = workload.identity.name.clone();
        Self { label, workload, intervals: Vec::new(), work: None, modules: Vec::new(), functions: Vec::new() }
    }
}

impl Side {
    /// `workload` is from `whole`, which is the sum of `intervals`. Those may be left out.
    pub fn new(workload: Workload, whole: &Report, intervals: &[Report]) -> Self {
        let within = |report: &Report| report.fold(workload.identity.clone(), workload.parts.iter().map(|(id, _)| *id));
        let profile = whole.stacks.profile(&workload, Event::Cpu);
        Self {
            intervals: intervals.iter().map(within).collect(),
            modules: profile.hot_modules(),
            functions: profile.functions().into_iter().filter(|it| it.frame.kind == FrameKind::User).collect(),
            ..workload.into()
        }
    }

    /// Units of work a second, where each call of these syscalls is one.
    pub fn rate_of_work(&self, syscalls: &[String]) -> Figure {
        if self.workload.identity.is_gvisor() || self.workload.identity.kind == Kind::Vm {
            return Figure::missing("the host does not see its application's syscalls; use --work-command");
        }
        self.steady(|workload| workload.rate_of_calls(syscalls))
    }

    /// A figure over the whole span, with an interval wide enough for its swings over time.
    pub fn steady(&self, figure: impl Fn(&Workload) -> Figure) -> Figure {
        let whole = figure(&self.workload);
        let values: Vec<_> = self.intervals.iter().filter_map(|interval| figure(interval).value()).collect();
        let margin = mean(&values).margin().unwrap_or(0.0);
        match whole.value().zip(whole.bounds()) {
            Some((value, (low, high))) if margin > value * 1e-9 => {
                Figure::Estimate { value, low: low.min(value - margin).max(0.0), high: high.max(value + margin) }
            }
            _ => whole,
        }
    }

    pub fn difference(&self, baseline: &Self, unit: Unit, figure: impl Fn(&Workload) -> Figure) -> Difference {
        let figure = |workload: &Workload| with_counting_noise(figure(workload), unit, workload);
        Difference::in_unit(unit, &self.steady(figure), &baseline.steady(figure))
    }

    /// A time in cores, as nanoseconds for each unit of work.
    pub fn ns_per_unit(&self, cores: impl Fn(&Workload) -> Figure) -> Figure {
        match &self.work {
            Some(work) if work.value() == Some(0.0) => Figure::missing("it did no work"),
            Some(work) => quotient(&self.steady(cores), work).times(1e9),
            None => Figure::missing("no work counter was given"),
        }
    }
}
