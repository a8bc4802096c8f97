//! Rules that name why a workload is slow. Each is one file in `rules/` and one line in [`RULES`].

mod case;
mod diagnosis;
mod fix;
mod reference;
mod rules;
#[cfg(test)]
mod tests;

pub use diagnosis::Diagnosis;
pub use reference::reference;
pub use rules::RULES;

use schemars::JsonSchema;
use serde::Serialize;

use self::case::{Case, Claim};
use self::fix::Fix;
use crate::Workload;
use crate::text::percent;

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Finding {
    pub id: &'static str,
    /// The cause, in a few words.
    pub title: &'static str,
    /// The fraction of the workload's non-idle thread time that removing the cause would save.
    pub cost_share: Option<f64>,
    /// The 95% interval that sampling leaves around `cost_share`.
    pub cost_interval: Option<[f64; 2]>,
    pub evidence: String,
    /// What to change, and what that gives up.
    pub fix: String,
}

impl Finding {
    /// Its cost, for people.
    pub fn cost(&self) -> String {
        self.cost_share.map_or("not measured".to_owned(), |share| format!("~{}", percent(share)))
    }
}

pub struct Rule {
    pub id: &'static str,
    /// A noun phrase that can follow "it loses time to".
    pub title: &'static str,
    /// For the reference: what raises it, and how it is priced.
    about: &'static str,
    /// The least share of the workload's time that is worth a finding.
    floor: f64,
    fix: Fix,
    /// Runs for every busy row of every report.
    claim: fn(&Case) -> Claim,
    /// Runs only for a finding.
    evidence: fn(&Case) -> String,
}

impl Rule {
    /// Whether it can be found only by comparing two workloads.
    pub fn needs_baseline(&self) -> bool {
        std::ptr::eq(self, &rules::different_binary::RULE)
    }

    pub fn named(id: &str) -> Option<&'static Self> {
        RULES.iter().copied().find(|rule| rule.id == id)
    }
}

impl Workload {
    /// Costliest first. With a baseline, what explains the difference from it.
    pub fn findings(&self, baseline: Option<&Workload>) -> Vec<Finding> {
        if self.is_idle() {
            return Vec::new();
        }
        Diagnosis::of(self, baseline).findings
    }
}
