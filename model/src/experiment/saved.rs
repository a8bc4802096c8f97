//! Comparing with an earlier experiment, as across a reboot or a kernel patch.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::outcome::Comparison;
use super::statistics::Ratio;
use super::{End, Experiment, Measure};
use crate::SCHEMA_VERSION;
use crate::text::clean;

/// What was run, and where. It heads the JSON result, which is also what `--save` keeps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub schema: u32,
    pub time: String,
    pub command: Vec<String>,
    pub client: Option<String>,
    pub measure: Measure,
    pub host: Machine,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub name: String,
    pub boot_id: String,
    pub kernel: String,
    pub cpus: u32,
    pub vulnerabilities: BTreeMap<String, String>,
}

impl Machine {
    fn facts(&self) -> BTreeMap<&str, String> {
        let general = [("host", self.name.clone()), ("kernel", self.kernel.clone()), ("cpus", self.cpus.to_string())];
        self.vulnerabilities.iter().map(|(name, state)| (&**name, state.clone())).chain(general).collect()
    }
}

#[derive(Debug, Deserialize)]
pub struct Saved {
    #[serde(flatten)]
    setting: Setting,
    results: Vec<SavedArm>,
}

#[derive(Debug, Deserialize)]
struct SavedArm {
    under: String,
    values: Vec<f64>,
}

#[derive(Debug, Serialize)]
pub struct Against {
    /// When the earlier experiment ran.
    pub time: String,
    pub rebooted: bool,
    /// In the host's mitigations, its kernel, or the command.
    pub changes: Vec<Change>,
    /// Each environment now against itself then.
    pub results: Vec<Since>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Change {
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Since {
    pub under: String,
    #[serde(flatten)]
    pub comparison: Comparison,
}

impl Saved {
    /// Refuses what could not be compared, before any time is spent.
    pub fn parse(text: &str, measure: &Measure, environments: &[&str]) -> Result<Self, String> {
        let saved: Self =
            serde_json::from_str(text).map_err(|error| format!("it is not a result of `boxtop ab --save`: {error}"))?;
        if saved.setting.schema > SCHEMA_VERSION {
            return Err("a later release of boxtop wrote it".to_owned());
        }
        if saved.setting.measure != *measure {
            return Err(match &saved.setting.measure {
                Measure { figure: None, .. } => "it measured wall time, so leave out --figure".to_owned(),
                Measure { figure: Some(pattern), higher_is_better } => {
                    format!(
                        "it measured --figure '{pattern}'{}",
                        if *higher_is_better { "" } else { " --lower-is-better" }
                    )
                }
            });
        }
        match environments.iter().find(|under| saved.values(under).is_none()) {
            None => Ok(saved),
            Some(under) => {
                let held: Vec<_> = saved.results.iter().map(|arm| &*arm.under).collect();
                Err(format!("it has no usable runs under `{under}`; it was made under {}", held.join(", ")))
            }
        }
    }

    fn values(&self, under: &str) -> Option<&[f64]> {
        let values = &self.results.iter().find(|arm| arm.under == under)?.values;
        (!values.is_empty() && values.iter().all(|value| *value > 0.0)).then_some(values)
    }

    pub fn compare(&self, now: &Setting, experiment: &Experiment, end: End) -> Against {
        let [before, after] = [&self.setting, now].map(|setting| {
            let mut facts = setting.host.facts();
            facts.insert("command", setting.command.join(" "));
            facts.extend(setting.client.clone().map(|client| ("client", client)));
            facts
        });
        let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        let change = |name: &&str| Change {
            name: clean(name),
            before: before.get(name).map(clean),
            after: after.get(name).map(clean),
        };
        let since = |arm: &super::Arm| {
            let then = now.measure.costs(self.values(&arm.under).unwrap_or_default().iter().copied());
            // This interval is honest only for a number of rounds that the results did not choose.
            let ratio = Ratio::unpaired(&experiment.costs(arm), &then)
                .map(|ratio| Ratio { interval: ratio.interval.filter(|_| end == End::Limit), ..ratio });
            Since { under: arm.under.clone(), comparison: Comparison::new(ratio, &experiment.rules) }
        };
        Against {
            time: clean(&self.setting.time),
            rebooted: self.setting.host.boot_id != now.host.boot_id,
            changes: names.into_iter().map(change).filter(|change| change.before != change.after).collect(),
            results: experiment.arms.iter().map(since).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::experiment::statistics::Verdict;
    use crate::experiment::tests::experiment;

    /// As the first release wrote it, less the fields that are not read back.
    const FIRST_RELEASE: &str = r#"{"schema": 1, "time": "2027-01-02T09:00:00Z", "command": ["rails"], "client": null,
        "measure": {"figure": null, "higher_is_better": false},
        "host": {"name": "a", "boot_id": "1", "kernel": "6.1", "cpus": 2, "vulnerabilities": {"meltdown": "Vulnerable"}},
        "results": [{"under": "host", "values": [1.00, 1.01, 0.99, 1.00, 1.01]}]}"#;

    #[test]
    fn a_patch_is_named_and_priced() {
        let saved = Saved::parse(FIRST_RELEASE, &Measure::default(), &["host"]).unwrap();
        let mut now = saved.setting.clone();
        now.host.vulnerabilities.insert("meltdown".into(), "Mitigation: PTI".into());
        let verdict =
            |times: &[f64], end| saved.compare(&now, &experiment(&[times]), end).results[0].comparison.verdict;
        assert_eq!(verdict(&[1.01, 1.0, 0.99, 1.0, 1.0], End::Limit), Verdict::Same);
        assert_eq!(verdict(&[1.21, 1.2, 1.19, 1.2, 1.2], End::Limit), Verdict::Slower);
        assert_eq!(verdict(&[1.21, 1.2, 1.19, 1.2, 1.2], End::Interrupted), Verdict::Inconclusive);
        let (before, after) = (Some("Vulnerable".into()), Some("Mitigation: PTI".into()));
        assert_eq!(
            saved.compare(&now, &experiment(&[&[1.0]]), End::Limit).changes,
            [Change { name: "meltdown".into(), before, after }]
        );
    }

    #[test]
    fn what_cannot_be_compared_is_refused() {
        let (wall, rate) = (Measure::default(), Measure { figure: Some("x".into()), higher_is_better: true });
        assert!(Saved::parse(FIRST_RELEASE, &rate, &["host"]).unwrap_err().contains("wall time"));
        assert!(Saved::parse(FIRST_RELEASE, &wall, &["runc"]).unwrap_err().contains("`runc`"));
        assert!(Saved::parse("{}", &wall, &["host"]).unwrap_err().contains("not a result"));
    }
}
