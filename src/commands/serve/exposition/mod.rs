//! `/metrics`. It is written a family at a time, so that a scrape takes little memory.

mod agent;
pub mod format;

use std::collections::HashSet;
use std::sync::Arc;

use boxtop_model::metrics::{self, Metric};
use boxtop_model::text::Unit;
use boxtop_model::{Report, Workload};

use self::format::{family, identity_labels, labels};
use super::counters::{Rate, Tally, is_rate};
use super::state::State;

/// The metric's name by Prometheus's conventions, and the factor that gives base units.
pub fn series(metric: &Metric) -> (String, f64) {
    let (endings, ending, factor): (&[_], _, _) = match metric.unit {
        Unit::Cores => (&["_cores"], "_seconds_total", 1.0),
        Unit::PerSecond | Unit::BytesPerSecond => (&["_per_s"], "_total", 1.0),
        Unit::Share | Unit::FineShare => (&["_share", "_ratio"], "_ratio", 1.0),
        Unit::Nanoseconds => (&["_ns"], "_seconds", 1e-9),
        Unit::Bytes | Unit::Count | Unit::Number => (&[], "", 1.0),
    };
    let stem = endings.iter().find_map(|ending| metric.name.strip_suffix(ending)).unwrap_or(metric.name);
    (format!("workload_{stem}{ending}"), factor)
}

struct Row {
    labels: String,
    tally: Arc<Tally>,
}

impl Row {
    fn with(&self, name: &str, value: &str) -> String {
        format!("{},{}", self.labels, labels([(name, value)]))
    }
}

pub struct Scrape {
    report: Report,
    rates: Arc<Vec<Rate>>,
    /// In the order of the report's workloads, and then those that ended before it.
    rows: Vec<Row>,
    agent: String,
}

impl Scrape {
    pub fn new(state: &mut State) -> Option<Self> {
        let mut report = state.report()?;
        let counters = &state.counters;
        let reported = report.workloads.len();
        report.workloads.retain(|workload| counters.workloads.contains_key(&workload.identity.key));
        let keys = report.workloads.iter().map(|workload| &workload.identity.key);
        let current: HashSet<_> = keys.clone().collect();
        let ended = counters.workloads.keys().filter(|key| !current.contains(key));
        let row = |tally: &Arc<Tally>| Row {
            labels: labels(identity_labels(&tally.identity).into_iter().take(2)),
            tally: tally.clone(),
        };
        let rows: Vec<_> =
            keys.chain(ended).take(counters.max_workloads).map(|key| row(&counters.workloads[key])).collect();
        let omitted = reported - report.workloads.len().min(rows.len());
        Some(Self { agent: agent::families(state, &report, omitted), rates: counters.rates.clone(), rows, report })
    }

    pub fn families(self) -> impl Iterator<Item = String> + Send {
        let scrape = Arc::new(self);
        let (for_counters, for_gauges) = (scrape.clone(), scrape.clone());
        let gauges = metrics::ALL.iter().filter(|metric| !is_rate(metric)).map(move |metric| for_gauges.gauge(metric));
        let counters = (0..scrape.rates.len()).map(move |index| for_counters.counter(index));
        let others = [|scrape: &Self| scrape.agent.clone(), Self::info, Self::events, Self::ledger, Self::findings];
        others.into_iter().map(move |write| write(&scrape)).chain(counters).chain(gauges)
    }

    fn current(&self) -> impl Iterator<Item = (&Row, &Workload)> {
        self.rows.iter().zip(&self.report.workloads)
    }

    fn info(&self) -> String {
        let series = self.rows.iter().map(|row| (labels(identity_labels(&row.tally.identity)), 1.0));
        family("workload_info", "What each workload is. Join it to the other series on `key`.", series)
    }

    fn counter(&self, index: usize) -> String {
        let Rate::Metric(metric) = self.rates[index] else { return String::new() };
        let estimated = self.rows.iter().any(|row| row.tally.totals[index].is_estimate());
        let values = self.rows.iter().filter_map(|row| Some((&row.labels, row.tally.totals[index].value()?)));
        family(&series(metric).0, &format!("Its rate is {}: {}", metric.name, help(metric, estimated)), values)
    }

    fn gauge(&self, metric: &Metric) -> String {
        let (name, factor) = series(metric);
        let figures: Vec<_> = self.current().map(|(row, workload)| (&row.labels, metric.of(workload))).collect();
        let help = help(metric, figures.iter().any(|(_, figure)| figure.is_estimate()));
        family(&name, &help, figures.iter().filter_map(|(labels, figure)| Some((labels, figure.value()? * factor))))
    }

    fn events(&self) -> String {
        let mut series = Vec::new();
        for (index, rate) in self.rates.iter().enumerate() {
            let Rate::Event(event) = rate else { continue };
            let value = |row: &Row| Some((row.with("event", event), row.tally.totals[index].value()?));
            series.extend(self.rows.iter().filter_map(value));
        }
        family("workload_perf_events_total", "Events that --counter added; estimated unless always counted.", series)
    }

    fn ledger(&self) -> String {
        let series = self
            .rows
            .iter()
            .flat_map(|row| row.tally.ledger.iter().map(|(line, seconds)| (row.with("line", line.name()), *seconds)));
        family("workload_ledger_seconds_total", "Where its threads' time went, estimated from samples.", series)
    }

    fn findings(&self) -> String {
        let found = self.current().flat_map(|(row, workload)| {
            workload.findings(None).into_iter().map(|finding| (row.with("finding", finding.id), finding.cost_share))
        });
        let found: Vec<_> = found.collect();
        let costs = found.iter().filter_map(|(labels, cost)| Some((labels, (*cost)?)));
        family(
            "workload_finding",
            "A cause of slowness that it has now.",
            found.iter().map(|(labels, _)| (labels, 1.0)),
        ) + &family("workload_finding_cost_ratio", "Estimated share of its time that the finding costs.", costs)
    }
}

fn help(metric: &Metric, estimated: bool) -> String {
    format!("{}{}", metric.help, if estimated { " Estimated; /report has the intervals." } else { "" })
}
