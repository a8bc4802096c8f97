//! What the daemon knows: a trailing window of samples, the counters and the alerts.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use boxtop_model::alerts::{Rule, Tracker};
use boxtop_model::{Report, Sample};
use tokio::sync::broadcast;

use super::counters::Counters;
use super::receivers::Receivers;
use crate::recording::Recorder;

/// How late a sample may be before the daemon counts as stuck.
const LATENESS: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Shared(Arc<Mutex<State>>);

impl Shared {
    pub fn new(state: State) -> Self {
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct State {
    pub interval: Duration,
    window: Duration,
    /// The window, as a few sums of samples, so that each sample is added up and counted once.
    closed: VecDeque<Sample>,
    open: Option<Sample>,
    last_sample: Option<Instant>,
    since_evaluation: Duration,
    /// Rules whose gaps have been reported since they were loaded.
    reported: HashSet<String>,
    /// For requests that follow the next few seconds.
    pub samples: broadcast::Sender<Arc<Sample>>,
    pub counters: Counters,
    pub tracker: Tracker,
    pub rules_are_current: bool,
    pub receivers: Receivers,
    pub recorder: Option<Recorder>,
}

impl State {
    pub fn new(interval: Duration, window: Duration, max_workloads: usize, receivers: Receivers) -> Self {
        Self {
            interval,
            window,
            closed: VecDeque::new(),
            open: None,
            last_sample: None,
            since_evaluation: Duration::ZERO,
            reported: HashSet::new(),
            samples: broadcast::Sender::new(64),
            counters: Counters::new(max_workloads, window),
            tracker: Tracker::default(),
            rules_are_current: true,
            receivers,
            recorder: None,
        }
    }

    pub fn set_rules(&mut self, rules: Vec<Arc<Rule>>) {
        self.tracker.set_rules(rules);
        self.rules_are_current = true;
        self.reported.clear();
    }

    pub fn push(&mut self, sample: Sample) {
        self.last_sample = Some(Instant::now());
        self.since_evaluation += Duration::from_nanos(sample.span_ns);
        if let Some(recorder) = &mut self.recorder {
            recorder.push(&sample);
        }
        if self.samples.receiver_count() > 0 {
            drop(self.samples.send(Arc::new(sample.clone())));
        }
        match &mut self.open {
            Some(open) => open.absorb(&sample),
            None => self.open = Some(sample),
        }
        if self.since_evaluation + self.interval / 2 >= self.window / 2 {
            self.evaluate();
        }
        self.receivers.repeat(self.tracker.firing());
    }

    fn evaluate(&mut self) {
        let Some(report) = self.report() else { return };
        for event in self.tracker.evaluate(&report, std::mem::take(&mut self.since_evaluation)) {
            self.receivers.send(&event);
        }
        for rule in self.tracker.coverage() {
            if (rule.failed || (rule.unknown > 0 && !rule.built_in)) && self.reported.insert(rule.rule.clone()) {
                self.receivers.note(rule);
            }
        }
    }

    /// The window up to the latest sample. Brings the counters up to the same moment.
    pub fn report(&mut self) -> Option<Report> {
        if let Some(sum) = self.open.take() {
            self.counters.add(&sum);
            self.closed.push_back(sum);
        }
        let without_oldest =
            |sums: &VecDeque<Sample>| Duration::from_nanos(sums.iter().skip(1).map(|sum| sum.span_ns).sum());
        while self.closed.len() > 1 && without_oldest(&self.closed) + self.interval / 2 >= self.window {
            self.closed.pop_front();
        }
        Sample::sum(&self.closed).map(Report::new)
    }

    pub fn is_measuring(&self) -> bool {
        self.last_sample.is_some_and(|time| time.elapsed() < self.interval + LATENESS)
    }
}
