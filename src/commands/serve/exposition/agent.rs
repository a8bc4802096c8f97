//! The series about the host and about boxtop itself.

use std::collections::BTreeMap;

use boxtop_model::Report;

use super::format::{family, labels};
use crate::commands::serve::queue::Outcome;
use crate::commands::serve::state::State;
use crate::recording::Recorder;

pub fn families(state: &State, report: &Report, omitted: usize) -> String {
    let (host, totals) = (&report.span.host, &state.counters.whole.totals);
    let one = |name, help, value| family(name, help, [("", value)]);
    let seconds = |name, help, ns: u64| one(name, help, ns as f64 / 1e9);
    let about = [("version", env!("CARGO_PKG_VERSION")), ("host", &host.name), ("kernel", &host.kernel)];
    let unavailable = boxtop_model::export::unavailable(host).into_keys().map(|name| (labels([("metric", name)]), 1.0));
    let dropped = totals.dropped.iter().map(|(reason, count)| (labels([("reason", &**reason)]), *count as f64));
    let rules = state.tracker.coverage().iter().filter(|rule| !rule.built_in);
    let mut firing = BTreeMap::new();
    for alert in state.tracker.firing().map(|event| &event.alert) {
        *firing.entry(labels([("rule", &*alert.rule), ("severity", alert.severity.into())])).or_default() += 1.0;
    }
    let deliveries = state.receivers.queues().flat_map(|queue| {
        let series = |outcome: Outcome| labels([("receiver", &*queue.name), ("outcome", outcome.name())]);
        Outcome::ALL.map(|outcome| (series(outcome), queue.count(outcome) as f64))
    });
    let recorder = |value: fn(&Recorder) -> f64| state.recorder.as_ref().map(|it| ("", value(it)));
    [
        family("info", "The version of boxtop and the host that it measures.", [(labels(about), 1.0)]),
        family("metric_unavailable", "A metric that this host cannot give; /report says why.", unavailable),
        seconds("measured_seconds_total", "Time that the samples so far cover.", state.counters.whole.span_ns),
        seconds("traced_seconds_total", "Time in which every syscall was counted.", totals.traced_ns),
        seconds("overhead_seconds_total", "What the timer and hooks cost the worst-hit CPU.", totals.overhead_ns),
        seconds("agent_cpu_seconds_total", "CPU time of the boxtop process.", totals.agent_cpu_ns),
        family("dropped_events_total", "Events that measuring lost.", dropped),
        one("workloads_omitted", "Workloads left out by --max-workloads.", omitted as f64),
        one("rules_reload_successful", "Whether the last reload worked.", state.rules_are_current.into()),
        family(
            "rule_unevaluated_workloads",
            "Workloads that a rule of yours selects and has no figure for.",
            rules.clone().map(|rule| (labels([("rule", &*rule.rule)]), rule.unknown as f64)),
        ),
        family(
            "rule_failing",
            "Whether a rule of yours cannot be evaluated; /alerts says why.",
            rules.map(|rule| (labels([("rule", &*rule.rule)]), rule.failed.into())),
        ),
        family("alerts_firing", "Workloads for which a rule fires.", firing),
        family("notifications_total", "Messages to each receiver, by what became of them.", deliveries),
        family("recording_failing", "Whether --record cannot write.", recorder(|it| it.problem().is_some().into())),
        family("recording_lost_samples_total", "Samples that --record gave up.", recorder(|it| it.lost() as f64)),
    ]
    .concat()
}
