//! Running totals of every metric that is a rate. Only amounts above zero are added, so none steps back.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use boxtop_model::ledger::Line;
use boxtop_model::metrics::{self, Metric};
use boxtop_model::sample::{Roster, differences};
use boxtop_model::text::Unit;
use boxtop_model::{Figure, Host, Identity, Key, PartId, Report, Sample, Workload, counter};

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
    /// None once it has ended.
    parts: Vec<PartId>,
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
    roster: Roster,
}

impl Counters {
    pub fn new(max_workloads: usize, window: Duration) -> Self {
        Self {
            max_workloads,
            kept_for: window.saturating_mul(WINDOWS_KEPT),
            rates: Arc::default(),
            workloads: HashMap::new(),
            whole: Sample::default(),
            roster: Roster::new(),
        }
    }

    fn measured(&self) -> Duration {
        Duration::from_nanos(self.whole.span_ns)
    }

    pub fn add(&mut self, sample: &Sample) {
        self.whole.absorb(&Sample { span_ns: sample.span_ns, totals: sample.totals.clone(), ..Sample::default() });
        self.follow(rates(&sample.host));
        let stirred = self.follow_parts(sample);
        let report = Report::of_parts(sample.clone(), stirred.iter().map(|id| (*id, &sample.roster[id])));
        for workload in &report.workloads {
            let tally = Arc::make_mut(self.workloads.get_mut(&workload.identity.key).expect("its parts were followed"));
            tally.identity = workload.identity.clone();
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
        self.retire();
    }

    /// Gives all parts of the workloads that ran or changed; the others, which may be thousands, cost nothing.
    fn follow_parts(&mut self, sample: &Sample) -> BTreeSet<PartId> {
        let (before, now) = (std::mem::replace(&mut self.roster, sample.roster.clone()), self.measured());
        let mut stirred: Vec<_> = sample.usage.keys().filter_map(|id| sample.roster.get(id)).collect();
        for (id, old, new) in differences(&before, &sample.roster) {
            if let Some(tally) = old.and_then(|part| self.workloads.get_mut(&part.identity.key)).map(Arc::make_mut) {
                tally.parts.retain(|part| *part != id);
                tally.last_seen = now.saturating_sub(Duration::from_nanos(sample.span_ns));
            }
            if let Some(part) = new {
                let (identity, totals, ledger, parts) =
                    (part.identity.clone(), Vec::new(), BTreeMap::new(), Vec::new());
                let fresh = Tally { identity, totals, ledger, parts, last_seen: now };
                let tally = self.workloads.entry(part.identity.key.clone()).or_insert_with(|| fresh.into());
                Arc::make_mut(tally).parts.push(id);
                stirred.push(part);
            }
        }
        let keys: BTreeSet<_> = stirred.into_iter().map(|part| &part.identity.key).collect();
        keys.into_iter().flat_map(|key| &self.workloads[key].parts).copied().collect()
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
    fn retire(&mut self) {
        let mut oldest = self.measured().saturating_sub(self.kept_for);
        let ended = self.workloads.values().filter(|tally| tally.parts.is_empty());
        let mut seen: Vec<_> = ended.map(|tally| Reverse(tally.last_seen)).collect();
        if seen.len() > self.max_workloads {
            oldest = oldest.max(seen.select_nth_unstable(self.max_workloads).1.0 + Duration::from_nanos(1));
        }
        if seen.iter().any(|seen| seen.0 < oldest) {
            self.workloads.retain(|_, tally| !tally.parts.is_empty() || tally.last_seen >= oldest);
        }
    }
}
