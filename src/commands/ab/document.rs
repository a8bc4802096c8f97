//! The result, as it is printed in JSON and saved.

use boxtop_model::compare::Side;
use boxtop_model::experiment::outcome::Outcome;
use boxtop_model::experiment::saved::{Against, Machine, Saved, Setting};
use boxtop_model::experiment::statistics::Verdict;
use boxtop_model::experiment::{End, Experiment};
use boxtop_model::text::clean;
use boxtop_model::{Host, SCHEMA_VERSION};
use serde::Serialize;

use super::Args;
use super::ledger::Explanation;

#[derive(Serialize)]
pub struct Document<'a> {
    #[serde(flatten)]
    pub setting: Setting,
    pub margin: f64,
    pub fail_over: Option<f64>,
    pub rounds: usize,
    pub ended: End,
    pub results: Vec<Entry<'a>>,
    pub against: Option<Against>,
}

#[derive(Serialize)]
pub struct Entry<'a> {
    #[serde(flatten)]
    pub outcome: Outcome<'a>,
    #[serde(flatten)]
    pub explanation: Explanation<'a>,
}

pub fn setting(args: &Args, experiment: &Experiment, host: Host) -> Setting {
    let Host { name, boot_id, kernel, cpus, vulnerabilities, .. } = host;
    Setting {
        schema: SCHEMA_VERSION,
        time: format!("{:.0}", jiff::Timestamp::now()),
        command: args.command.iter().map(|word| clean(word.as_encoded_bytes())).collect(),
        client: args.client.as_ref().map(clean),
        measure: experiment.rules.measure.clone(),
        host: Machine { name, boot_id, kernel, cpus, vulnerabilities },
    }
}

impl<'a> Document<'a> {
    pub fn new(
        setting: Setting,
        experiment: &'a Experiment,
        ended: End,
        sides: &'a [Result<Side, String>],
        saved: Option<&Saved>,
    ) -> Self {
        let entry = |(index, (mut outcome, side)): (usize, (Outcome<'a>, &'a Result<Side, String>))| {
            let baseline = sides[0].as_ref().ok().filter(|_| index > 0);
            outcome.missing.extend(side.as_ref().err().map(|reason| ("ledger", reason.clone())));
            let mut explanation = side.as_ref().map(|side| Explanation::new(side, baseline)).unwrap_or_default();
            // Where the timed runs found no difference, there is none to explain.
            if let (Some(findings), Verdict::Same) = (&mut explanation.findings, outcome.comparison.verdict) {
                findings.clear();
            }
            Entry { outcome, explanation }
        };
        Self {
            against: saved.map(|saved| saved.compare(&setting, experiment, ended)),
            setting,
            margin: experiment.rules.margin,
            fail_over: experiment.rules.gate,
            rounds: experiment.rounds(),
            ended,
            results: experiment.outcomes(ended).into_iter().zip(sides).enumerate().map(entry).collect(),
        }
    }

    /// With a saved result the gate is on the change since then, and otherwise on the cost over the baseline.
    pub fn over_the_gate(&self) -> Vec<&str> {
        let rows: Vec<_> = match &self.against {
            Some(against) => against.results.iter().map(|since| (&*since.under, since.comparison)).collect(),
            None => self.results.iter().map(|entry| (entry.outcome.under, entry.outcome.comparison)).collect(),
        };
        rows.into_iter().filter(|(_, comparison)| comparison.over).map(|(under, _)| under).collect()
    }
}
