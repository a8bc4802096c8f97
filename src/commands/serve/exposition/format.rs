//! Prometheus's text format. Client libraries write OpenMetrics, whose counters `promtool check metrics` rejects.

use std::borrow::Cow;
use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};

use boxtop_model::Identity;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const LONGEST_LABEL: usize = 128;

/// A long value is cut, and keeps a hash of the whole so that it stays distinct.
pub fn bounded(value: &str) -> Cow<'_, str> {
    if value.len() <= LONGEST_LABEL {
        return value.into();
    }
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{}~{:016x}", &value[..value.floor_char_boundary(LONGEST_LABEL - 17)], hasher.finish()).into()
}

pub fn labels<'a>(pairs: impl IntoIterator<Item = (&'a str, impl AsRef<str>)>) -> String {
    let mut text = String::new();
    for (name, value) in pairs.into_iter().filter(|(_, value)| !value.as_ref().is_empty()) {
        text.extend([if text.is_empty() { "" } else { "," }, name, "=\""]);
        for character in bounded(value.as_ref()).chars() {
            match character {
                '\\' | '"' | '\n' => text.extend(character.escape_default()),
                _ => text.push(character),
            }
        }
        text.push('"');
    }
    text
}

/// The first two tell workloads apart; the rest describe them.
pub fn identity_labels(identity: &Identity) -> [(&'static str, Cow<'_, str>); 8] {
    let Identity { runtime, pod, image, unit, .. } = identity;
    let [runtime, pod, image, unit] = [runtime, pod, image, unit].map(|it| it.as_deref().unwrap_or_default().into());
    [
        ("workload", identity.name.as_str().into()),
        ("key", identity.key.as_str().into()),
        ("kind", identity.kind.to_string().into()),
        ("runtime", runtime),
        ("pod", pod),
        ("image", image),
        ("unit", unit),
        ("cgroup", identity.cgroup.as_str().into()),
    ]
}

/// Nothing at all where there are no series.
pub fn family<L: AsRef<str>>(name: &str, help: &str, series: impl IntoIterator<Item = (L, f64)>) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let mut text = String::new();
    for (labels, value) in series {
        if text.is_empty() {
            text = format!("# HELP boxtop_{name} {}\n# TYPE boxtop_{name} {kind}\n", help.replace('\\', "\\\\"));
        }
        match labels.as_ref() {
            "" => text.extend(["boxtop_", name, " "]),
            labels => text.extend(["boxtop_", name, "{", labels, "} "]),
        }
        _ = writeln!(text, "{value}");
    }
    text
}
