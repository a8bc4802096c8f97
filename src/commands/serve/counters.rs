//! Running totals of every metric that is a rate. Only amounts above zero are added, so none steps back.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use boxtop_model::ledger::Line;
use boxtop_model::metrics::{self, Metric};
use boxtop_model::text::Unit;
use boxtop_model::{Figure, Host, Identity, Key, Report, Sample, Workload, counter};

/// How many windows a workload's counters outlast it, so that a scrape finds their last values.
const WINDOWS_KEPT: u32 = 6;

pub enum Rate {
    Metric(&'static Metric),
    /// One that `--counter` added.
    Event(String),
}

pub fn is_rate(metric: &Metric) -> bool {
    matches!(metric.unit, Unit::Cores | Unit::PerSecond | Unit::BytesPerSecond)
}

/// What the totals of a [`Tally`] count, in order.
pub fn rates(host: &Host) -> Vec<Rate> {
    let available = metrics::ALL.iter().filter(|metric| is_rate(metric) && metric.unavailable(host).is_none());
    available.map(Rate::Metric).chain(counter::added(host).map(|(event, _)| Rate::Event(event.to_owned()))).collect()
}

impl Rate {
    fn name(&self) -> &str {
        match self {
            Self::Metric(metric) => metric.name,
            Self::Event(event) => event,
        }
    }

    fn of(&self, workload: &Workload) -> Figure {
        match self {
            Self::Metric(metric) => metric.of(workload),
            Self::Event(event) => workload.counter_rate(event),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Total {
    sum: f64,
    /// CPU seconds since the rate was last known.
    unseen: f32,
    known: bool,
    estimated: bool,
}

impl Total {
    fn add(&mut self, rate: Figure, workload: &Workload) {
        let cpu = (workload.cores(Key::CpuNs) * workload.span.seconds()) as f32;
        let Some(per_s) = rate.value() else {
            self.unseen += cpu;
            self.known = false;
            return;
        };
        // A quiet workload meets a traced window only now and then; that one stands for those it missed.
        let stretch = if rate.is_estimate() && cpu > 0.0 { 1.0 + self.unseen / cpu } else { 1.0 };
        let amount = per_s * workload.span.seconds() * f64::from(stretch);
        let sum = self.sum + if amount.is_finite() { amount.max(0.0) } else { 0.0 };
        *self =
            Self { sum, unseen: 0.0, known: true, estimated: self.estimated || (rate.is_estimate() && amount > 0.0) };
    }

    /// Missing while the rate is, since a counter that stood still would read as a rate of zero.
    pub fn value(&self) -> Option<f64> {
        self.known.then_some(self.sum)
    }

    pub fn is_estimate(&self) -> bool {
        self.estimated
    }
}

#[derive(Clone)]
pub struct Tally {
    pub identity: Arc<Identity>,
    pub totals: Vec<Total>,
    /// Thread-seconds.
    pub ledger: BTreeMap<Line, f64>,
    last_seen: Duration,
}

pub struct Counters {
    pub max_workloads: usize,
    kept_for: Duration,
    pub rates: Arc<Vec<Rate>>,
    /// Shared with the scrapes under way.
    pub workloads: HashMap<String, Arc<Tally>>,
    /// The span and totals of all samples so far.
    pub whole: Sample,
}

impl Counters {
    pub fn new(max_workloads: usize, window: Duration) -> Self {
        Self {
            max_workloads,
            kept_for: window.saturating_mul(WINDOWS_KEPT),
            rates: Arc::default(),
            workloads: HashMap::new(),
            whole: Sample::default(),
        }
    }

    fn measured(&self) -> Duration {
        Duration::from_nanos(self.whole.span_ns)
    }

    pub fn add(&mut self, sample: &Sample) {
        self.whole.absorb(&Sample { span_ns: sample.span_ns, totals: sample.totals.clone(), ..Sample::default() });
        self.follow(rates(&sample.host));
        let report = Report::new(sample.clone());
        for workload in &report.workloads {
            let (identity, last_seen) = (workload.identity.clone(), self.measured());
            let new = || Arc::new(Tally { identity, totals: Vec::new(), ledger: BTreeMap::new(), last_seen });
            let tally = Arc::make_mut(self.workloads.entry(workload.identity.key.clone()).or_insert_with(new));
            (tally.identity, tally.last_seen) = (workload.identity.clone(), last_seen);
            if workload.usage.is_empty() && workload.outside.is_empty() && !tally.totals.is_empty() {
                continue;
            }
            tally.totals.resize(self.rates.len(), Total::default());
            for (total, rate) in tally.totals.iter_mut().zip(&*self.rates) {
                total.add(rate.of(workload), workload);
            }
            for (line, cores) in workload.ledger() {
                *tally.ledger.entry(line).or_default() += cores.value().unwrap_or(0.0) * report.span.seconds();
            }
        }
        self.retire(report.workloads.len());
    }

    /// A source can come or go, as VM exits do with the kvm module. The other totals carry on.
    fn follow(&mut self, rates: Vec<Rate>) {
        if rates.iter().map(Rate::name).eq(self.rates.iter().map(Rate::name)) {
            return;
        }
        let before: Vec<_> =
            rates.iter().map(|new| self.rates.iter().position(|old| old.name() == new.name())).collect();
        for tally in self.workloads.values_mut().map(Arc::make_mut) {
            tally.totals =
                before.iter().map(|index| index.map(|index| tally.totals[index]).unwrap_or_default()).collect();
        }
        self.rates = rates.into();
    }

    /// Forgets ended workloads after a while, and sooner where they end faster than they could be exported.
    fn retire(&mut self, alive: usize) {
        let mut oldest = self.measured().saturating_sub(self.kept_for);
        let room = alive.saturating_add(self.max_workloads);
        if self.workloads.len() > room {
            let mut seen: Vec<_> = self.workloads.values().map(|tally| Reverse(tally.last_seen)).collect();
            oldest = oldest.max(seen.select_nth_unstable(room).1.0 + Duration::from_nanos(1));
        }
        self.workloads.retain(|_, tally| tally.last_seen >= oldest);
    }
}
