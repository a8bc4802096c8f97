//! Every metric, declared once. Columns, JSON, the schema, Prometheus, alerts and the reference come from here.

mod table;

pub use table::ALL;

use crate::text::Unit;
use crate::{Figure, Host, Source, Workload};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Worse {
    Higher,
    Lower,
    /// More of it may only mean more work done.
    Neither,
}

#[derive(Clone, Copy, Debug)]
pub enum Needs {
    Nothing,
    Source(Source),
    Counters(&'static [&'static str]),
}

#[derive(Debug)]
pub struct Metric {
    /// Its name in JSON, CSV and rules.
    pub name: &'static str,
    /// A short column heading.
    pub title: &'static str,
    pub unit: Unit,
    pub worse: Worse,
    pub needs: Needs,
    /// What it means and how it is derived.
    pub help: &'static str,
    derive: fn(&Workload) -> Figure,
}

impl Metric {
    pub fn named(name: &str) -> Option<&'static Self> {
        ALL.iter().find(|metric| metric.name == name)
    }

    /// Why this host can give it for no workload.
    pub fn unavailable<'a>(&self, host: &'a Host) -> Option<&'a str> {
        match self.needs {
            Needs::Nothing => None,
            Needs::Source(source) => host.unavailable.get(&source),
            Needs::Counters(events) => events.iter().find_map(|event| host.missing_counters.get(*event)),
        }
        .map(String::as_str)
    }

    pub fn of(&self, workload: &Workload) -> Figure {
        match self.unavailable(&workload.span.host) {
            Some(reason) => Figure::missing(reason.to_owned()),
            None => (self.derive)(workload),
        }
    }
}
