//! Follows alerts from one evaluation to the next: `for`, recovery and the end of a workload.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::judge::judge;
use super::reading::{Level, Reading};
use super::{Alert, Coverage, Rule};
use crate::{Report, SCHEMA_VERSION};

/// How long an alert outlives its figure. Some figures, such as a percentile of stalls, go missing with good health.
const UNKNOWN_FOR: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Firing,
    Resolved,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Event {
    pub schema: u32,
    pub status: Status,
    pub time: String,
    /// When it fired.
    pub since: String,
    pub host: String,
    /// Why it resolved.
    pub reason: Option<String>,
    /// Its evidence is the last from while it fired. Receivers match on the workload, so that stays as it first was.
    #[serde(flatten)]
    pub alert: Alert,
}

struct State {
    rule: Arc<Rule>,
    /// `None` while it waits out `for`.
    firing: Option<Event>,
    /// For how long it has been on the way to firing, or else to resolving.
    changing: Option<Duration>,
    unknown: Duration,
}

/// By rule and workload.
type States = BTreeMap<String, BTreeMap<String, State>>;

#[derive(Default)]
pub struct Tracker {
    rules: Vec<Arc<Rule>>,
    states: States,
    coverage: Vec<Coverage>,
}

impl Tracker {
    /// Alerts of rules that keep their name, subject and severity carry on.
    pub fn set_rules(&mut self, rules: Vec<Arc<Rule>>) {
        self.rules = rules;
    }

    /// `elapsed` is the time since the last call, by a clock that cannot be set.
    pub fn evaluate(&mut self, report: &Report, elapsed: Duration) -> Vec<Event> {
        let (mut before, mut events) = (std::mem::take(&mut self.states), Vec::new());
        self.coverage = judge(&self.rules, report, |reading| {
            let (rule, key) = (reading.rule, &reading.workload.identity.key);
            let states = before.get_mut(&rule.name);
            let carried = states.filter(|states| states.get(key).is_some_and(|state| same_alert(&state.rule, rule)));
            let state = carried.and_then(|states| states.remove(key)).or_else(|| State::begin(&reading));
            if let Some(state) = state.and_then(|state| state.advance(&reading, elapsed, &mut events)) {
                self.states.entry(rule.name.clone()).or_default().insert(key.clone(), state);
            }
        });
        let ended = before.into_values().flat_map(BTreeMap::into_values).filter_map(|state| {
            let event = state.firing?;
            let ended = report.workload(&event.alert.workload.key).is_none();
            let reason = if ended { "the workload ended" } else { "its rule no longer applies" };
            Some(event.resolved(report.span.time(), reason.to_owned(), None))
        });
        ended.chain(events).collect()
    }

    pub fn firing(&self) -> impl Iterator<Item = &Event> {
        self.states.values().flat_map(BTreeMap::values).filter_map(|state| state.firing.as_ref())
    }

    /// Of the last evaluation.
    pub fn coverage(&self) -> &[Coverage] {
        &self.coverage
    }
}

fn same_alert(old: &Rule, new: &Rule) -> bool {
    old.severity == new.severity && old.subject.name() == new.subject.name()
}

impl Event {
    fn resolved(mut self, time: String, reason: String, reading: Option<&Reading>) -> Self {
        self.alert.value = reading.and_then(Reading::value);
        self.alert.estimated = reading.and_then(Reading::estimated);
        Self { status: Status::Resolved, time, reason: Some(reason), ..self }
    }
}

impl State {
    fn begin(reading: &Reading) -> Option<Self> {
        let state = || Self { rule: reading.rule.clone(), firing: None, changing: None, unknown: Duration::ZERO };
        (reading.level == Level::Past).then(state)
    }

    /// Whether the change has now lasted for `needed`, counted from when it was first seen.
    fn has_lasted(&mut self, elapsed: Duration, needed: Duration) -> bool {
        let lasted = self.changing.map_or(Duration::ZERO, |lasted| lasted + elapsed);
        self.changing = (lasted < needed).then_some(lasted);
        lasted >= needed
    }

    /// `None` once there is nothing left to follow.
    fn advance(mut self, reading: &Reading, elapsed: Duration, events: &mut Vec<Event>) -> Option<Self> {
        let (rule, span) = (reading.rule, &reading.workload.span);
        let reason = match &reading.level {
            Level::Unknown(reason) if !reading.workload.is_idle() => {
                self.unknown += elapsed;
                if self.unknown < UNKNOWN_FOR {
                    return Some(self);
                }
                format!("it can no longer be evaluated: {reason}")
            }
            Level::Past if self.firing.is_none() => {
                self.unknown = Duration::ZERO;
                if self.has_lasted(elapsed, rule.fire_after) {
                    let event = Event {
                        schema: SCHEMA_VERSION,
                        status: Status::Firing,
                        time: span.time(),
                        since: span.time(),
                        host: span.host.name.clone(),
                        reason: None,
                        alert: reading.alert(),
                    };
                    events.push(self.firing.insert(event).clone());
                }
                return Some(self);
            }
            Level::Past | Level::Near => {
                let event = self.firing.as_mut()?;
                event.time = span.time();
                event.alert = Alert { workload: event.alert.workload.clone(), ..reading.alert() };
                return Some(Self { changing: None, unknown: Duration::ZERO, ..self });
            }
            _ if self.firing.is_some() && !self.has_lasted(elapsed, rule.resolve_after) => {
                return Some(Self { unknown: Duration::ZERO, ..self });
            }
            Level::Clear => reading.describe(),
            Level::Idle | Level::Unknown(_) => "the workload is idle".to_owned(),
        };
        events.push(self.firing?.resolved(span.time(), reason, Some(reading)));
        None
    }
}
