//! Alert rules: reading them, judging a report by them, and following alerts over time.

mod file;
mod judge;
mod quantity;
mod reading;
mod selector;
#[cfg(test)]
mod tests;
mod tracker;

use std::sync::Arc;
use std::time::Duration;

pub use file::{RulesError, parse};
pub use judge::{Check, Coverage};
pub use reading::Alert;
pub use selector::Selector;
use serde::Serialize;
use strum::{EnumString, IntoStaticStr, VariantNames};
pub use tracker::{Event, Status, Tracker};

use crate::target::Target;
use crate::text::Unit;
use crate::{findings, metrics};

/// A finding that costs less than this is not worth waking anyone for.
const BUILT_IN_COST: f64 = 0.1;
const BUILT_IN_FOR: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    pub severity: Severity,
    pub select: Selector,
    pub except: Option<Selector>,
    pub subject: Subject,
    /// With one, a metric's value is its ratio to this workload's, and a finding must explain a difference from it.
    pub baseline: Option<Target>,
    /// A metric always has one. Without one, a finding fires whatever it costs.
    pub limit: Option<Limit>,
    /// How long the condition must hold before the alert fires.
    pub fire_after: Duration,
    /// How long it must be over before the alert resolves.
    pub resolve_after: Duration,
    /// The user's own advice, in place of the finding's.
    pub fix: Option<String>,
    pub built_in: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, EnumString, IntoStaticStr, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Info,
    #[default]
    Warning,
    Critical,
}

#[derive(Clone, Debug)]
pub enum Subject {
    Metric(&'static metrics::Metric),
    /// The metric of an event that `--counter` added.
    Counter(String),
    /// Its value is the finding's cost.
    Finding(&'static str),
}

impl Subject {
    pub fn name(&self) -> &str {
        match self {
            Self::Metric(metric) => metric.name,
            Self::Counter(name) => name,
            Self::Finding(id) => id,
        }
    }

    fn unit(&self) -> Unit {
        match self {
            Self::Metric(metric) => metric.unit,
            Self::Counter(_) => Unit::PerSecond,
            Self::Finding(_) => Unit::Share,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub side: Side,
    pub fire: f64,
    /// A firing alert lasts until the value is back at this, so that one near `fire` does not flap.
    pub recover: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Side {
    Above,
    Below,
}

impl Side {
    fn is_past(self, value: f64, threshold: f64) -> bool {
        match self {
            Self::Above => value > threshold,
            Self::Below => value < threshold,
        }
    }
}

impl Limit {
    /// Recovers a tenth inside the threshold, and for a share no further than halfway to the whole.
    fn new(side: Side, fire: f64, is_share: bool) -> Self {
        let recover = match side {
            Side::Above => fire * 0.9,
            Side::Below if is_share => (fire * 1.1).min(fire.midpoint(1.0)),
            Side::Below => fire * 1.1,
        };
        Self { side, fire, recover }
    }
}

impl Rule {
    fn new(name: String, subject: Subject) -> Self {
        Self {
            name,
            severity: Severity::default(),
            select: Selector::default(),
            except: None,
            subject,
            baseline: None,
            limit: None,
            fire_after: Duration::ZERO,
            resolve_after: Duration::ZERO,
            fix: None,
            built_in: false,
        }
    }
}

/// A rule for each finding that needs no baseline, named after it.
pub fn built_in() -> Vec<Arc<Rule>> {
    let rule = |finding: &findings::Rule| Rule {
        limit: Some(Limit { side: Side::Above, fire: BUILT_IN_COST, recover: BUILT_IN_COST / 2.0 }),
        fire_after: BUILT_IN_FOR,
        resolve_after: BUILT_IN_FOR,
        built_in: true,
        ..Rule::new(finding.id.to_owned(), Subject::Finding(finding.id))
    };
    findings::RULES.iter().copied().filter(|finding| !finding.needs_baseline()).map(rule).map(Arc::new).collect()
}
