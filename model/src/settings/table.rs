//! Limits and isolation as text, aligned across workloads.

use schemars::JsonSchema;
use serde::Serialize;
use strum::Display;

use super::SeccompMode;
use crate::Workload;
use crate::speculation::Threads;
use crate::text::{bytes, duration};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Section {
    Limits,
    Isolation,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(rename = "Setting")]
pub struct Row {
    pub section: Section,
    pub name: &'static str,
    #[serde(skip)]
    pub title: &'static str,
    /// One for each workload, in their order; null where it could not be read.
    pub values: Vec<Option<String>>,
    /// Whether two of the known values differ.
    pub differs: bool,
}

type Describe = fn(&Workload) -> Option<String>;

const ROWS: [(Section, &str, &str, Describe); 12] = [
    (Section::Limits, "quota", "CPU quota", |workload| {
        let period = |us| duration(us as f64 * 1e3);
        let quota = workload.limits().quota;
        limit(workload, quota.map(|quota| format!("{} cores per {}", cores(quota.cores), period(quota.period_us))))
    }),
    (Section::Limits, "cpuset", "cpuset", |workload| workload.limits().cpuset),
    (Section::Limits, "allowed_cpus", "allowed CPUs", |workload| Some(workload.limits().allowed_cpus?.to_string())),
    (Section::Limits, "memory", "memory limit", |workload| {
        limit(workload, workload.limits().memory_bytes.map(|limit| bytes(limit as f64)))
    }),
    (Section::Limits, "open_files", "open files", |workload| Some(workload.limits().open_files?.to_string())),
    (Section::Isolation, "sandbox", "sandbox", |workload| Some(or_none(workload.identity.sandbox.clone()))),
    (Section::Isolation, "namespaces", "namespaces", |workload| {
        let kinds = Vec::from_iter(workload.namespaces()?.iter().map(String::as_str));
        Some(or_none((!kinds.is_empty()).then(|| kinds.join(" "))))
    }),
    (Section::Isolation, "network", "network", |workload| {
        let own = workload.namespaces()?.contains("net");
        Some(match workload.setting(|settings| settings.network_owner.as_ref()) {
            Some(owner) => format!("shared with {owner}"),
            None => if own { "its own" } else { "the host's" }.to_owned(),
        })
    }),
    (Section::Isolation, "seccomp", "seccomp", |workload| {
        let seccomp = workload.seccomp()?;
        let filters = format!("{} filter{}", seccomp.filters, if seccomp.filters == 1 { "" } else { "s" });
        Some(match (seccomp.mode, seccomp.instructions) {
            (SeccompMode::Filter, Some(instructions)) => format!("{filters}, {instructions} instructions"),
            (SeccompMode::Filter, None) => filters,
            (mode, _) => mode.to_string(),
        })
    }),
    (Section::Isolation, "ssbd", "SSBD", |workload| mitigation(workload, |threads| threads.ssbd)),
    (Section::Isolation, "stibp", "STIBP", |workload| mitigation(workload, |threads| threads.stibp)),
    (Section::Isolation, "ibpb", "IBPB", |workload| mitigation(workload, |threads| threads.ibpb)),
];

/// Always the same rows in the same order. For one workload's own page, pass it alone.
pub fn table<'a>(workloads: impl IntoIterator<Item = &'a Workload>) -> Vec<Row> {
    let workloads = Vec::from_iter(workloads);
    let row = |(section, name, title, describe): (_, _, _, Describe)| {
        let values: Vec<_> = workloads.iter().map(|workload| describe(workload)).collect();
        let mut known = values.iter().flatten();
        let differs = known.next().is_some_and(|first| known.any(|value| value != first));
        Row { section, name, title, values, differs }
    };
    ROWS.map(row).into()
}

fn or_none(text: Option<String>) -> String {
    text.unwrap_or_else(|| "none".to_owned())
}

/// An absent limit is "none" only where the cgroup's files were read.
fn limit(workload: &Workload, text: Option<String>) -> Option<String> {
    let read = workload.own_parts().any(|part| part.settings.limits != Default::default());
    read.then(|| or_none(text))
}

fn cores(cores: f64) -> f64 {
    (cores * 1e3).round() / 1e3
}

fn mitigation(workload: &Workload, applies: fn(&Threads) -> Option<bool>) -> Option<String> {
    let (mut on, mut all) = (0, 0);
    for threads in workload.thread_states() {
        on += if applies(&threads)? { threads.count } else { 0 };
        all += threads.count;
    }
    (all > 0).then(|| match on {
        0 => "off".to_owned(),
        _ if on == all => "on".to_owned(),
        _ => format!("on in {on} of {all} threads"),
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::settings::{Limits, Quota};
    use crate::{Part, PartId, Report, Sample, Settings};

    fn workload(limits: Limits, namespaces: Option<&[&str]>) -> Workload {
        let namespaces = namespaces.map(|kinds| kinds.iter().map(|kind| kind.to_string()).collect());
        let settings = Arc::new(Settings { limits, namespaces, ..Settings::default() });
        let mut sample = Sample::default();
        sample.roster.insert(PartId(0), Arc::new(Part { settings, ..Part::default() }));
        Report::new(sample).workloads.remove(0)
    }

    #[test]
    fn only_known_values_can_differ() {
        let host = Limits { open_files: Some(1024), ..Limits::default() };
        let quota = Some(Quota { cores: 0.5, period_us: 100_000, cgroup: "/a".into() });
        let boxed = workload(Limits { quota, ..host.clone() }, Some(&["net", "pid"]));
        let rows = table([&workload(host, Some(&[])), &boxed, &workload(Limits::default(), None)]);
        let differing: Vec<_> = rows.iter().filter(|row| row.differs).collect();
        let shown: Vec<Vec<_>> =
            differing.iter().map(|row| row.values.iter().map(Option::as_deref).collect()).collect();
        assert_eq!(
            shown,
            [
                [Some("none"), Some("0.5 cores per 100ms"), None],
                [Some("none"), Some("net pid"), None],
                [Some("the host's"), Some("its own"), None]
            ]
        );
    }
}
