//! Anything that has one figure for a workload, and so can be a column, a row of a comparison or a chart.

use boxtop_model::metrics::{self, Metric};
use boxtop_model::text::Unit;
use boxtop_model::{Figure, Host, Key, Syscall, Workload, counter, ledger};

use crate::help::Topic;
use crate::widgets::text::certainty;

#[derive(Clone, Debug)]
pub enum Measure {
    Metric(&'static Metric),
    /// An event that `--counter` added.
    Counter {
        event: String,
        name: String,
    },
    Ledger(ledger::Line),
    /// Of the syscalls with this name.
    Calls(String),
}

impl Measure {
    pub fn metrics(host: &Host) -> Vec<Self> {
        let added = counter::added(host).map(|(event, name)| Self::Counter { event: event.to_owned(), name });
        metrics::ALL.iter().map(Self::Metric).chain(added).collect()
    }

    /// Unique, and a metric's name in JSON.
    pub fn id(&self) -> String {
        match self {
            Self::Metric(metric) => metric.name.to_owned(),
            Self::Counter { name, .. } => name.clone(),
            Self::Ledger(line) => format!("ledger.{}", line.name()),
            Self::Calls(_) => format!("syscalls.{}", self.title()),
        }
    }

    pub fn title(&self) -> String {
        match self {
            Self::Metric(metric) => metric.title.to_owned(),
            Self::Counter { event, .. } => event.clone(),
            Self::Ledger(line) => line.title().to_owned(),
            Self::Calls(name) => name.clone(),
        }
    }

    /// Its title, made unlike that of a rate of the same thing.
    pub fn label(&self) -> String {
        match self {
            Self::Metric(metric) if matches!(metric.unit, Unit::Share | Unit::FineShare) => {
                format!("{} %", metric.title)
            }
            _ => self.title(),
        }
    }

    pub fn unit(&self) -> Unit {
        match self {
            Self::Metric(metric) => metric.unit,
            Self::Counter { .. } | Self::Calls(_) => Unit::PerSecond,
            Self::Ledger(_) => Unit::Cores,
        }
    }

    pub fn help(&self) -> &'static str {
        match self {
            Self::Metric(metric) => metric.help,
            Self::Counter { .. } => "A perf event that --counter added, a second.",
            Self::Ledger(_) => "A line of the ledger: the time a second that its threads spend on this.",
            Self::Calls(_) => "Calls a second: counted where every call was traced, estimated from windows otherwise.",
        }
    }

    /// Why this host can give it for no workload.
    pub fn unavailable<'a>(&self, host: &'a Host) -> Option<&'a str> {
        match self {
            Self::Metric(metric) => metric.unavailable(host),
            Self::Counter { event, .. } => host.missing_counters.get(event).map(String::as_str),
            Self::Ledger(_) | Self::Calls(_) => None,
        }
    }

    pub fn of(&self, workload: &Workload) -> Figure {
        match self {
            Self::Metric(metric) => metric.of(workload),
            Self::Counter { event, .. } => workload.counter_rate(event),
            Self::Ledger(line) => workload.ledger_line(*line),
            Self::Calls(name) => {
                let traced = workload.usage.range(Key::Calls(Syscall::FIRST)..=Key::WindowCalls(Syscall::LAST));
                let named = |key| matches!(key, Key::Calls(call) | Key::WindowCalls(call) if call.name() == **name);
                workload.rate_among_calls(traced.filter(|(key, _)| named(*key)).map(|(_, calls)| calls).sum())
            }
        }
    }

    pub fn topic(&self, readings: impl IntoIterator<Item = (String, Figure)>) -> Topic {
        let unit = self.unit();
        let reading = |(name, figure)| format!("{name}: {} ({})", unit.show(&figure), certainty(unit, &figure));
        let paragraphs = [self.help().to_owned()].into_iter().chain(readings.into_iter().map(reading)).collect();
        Topic { title: format!("{} ({})", self.title(), self.id()), paragraphs }
    }

    pub fn topic_for(&self, workload: Option<&Workload>) -> Topic {
        self.topic(workload.map(|workload| (workload.identity.name.clone(), self.of(workload))))
    }
}
