//! Rules that name why a workload is slow.

use schemars::JsonSchema;
use serde::Serialize;

use crate::Workload;

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Finding {
    pub id: &'static str,
    /// The cause, in a few words.
    pub title: &'static str,
    /// The fraction of the workload's non-idle thread time that removing the cause would save.
    pub cost_share: Option<f64>,
    pub evidence: String,
    pub fix: String,
}

pub struct Rule {
    pub id: &'static str,
    pub title: &'static str,
    apply: fn(&Workload, Option<&Workload>) -> Option<Finding>,
}

pub static RULES: &[Rule] = &[];

impl Workload {
    /// Costliest first. With a baseline, what explains the difference from it.
    pub fn findings(&self, baseline: Option<&Workload>) -> Vec<Finding> {
        RULES.iter().filter_map(|rule| (rule.apply)(self, baseline)).collect()
    }
}
