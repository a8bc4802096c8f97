//! Reads a rules file. Keys and fixed words may be in any letter case.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use strum::{IntoEnumIterator, VariantNames};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::quantity::Scale;
use super::selector::Field;
use super::{Limit, Rule, Selector, Severity, Side, Subject, built_in};
use crate::text::{clean, nearest};
use crate::{Kind, findings, metrics};

const MOST_RULES: usize = 1000;
const RULE_KEYS: &[&str] = &[
    "name",
    "select",
    "except",
    "metric",
    "finding",
    "baseline",
    "above",
    "below",
    "for",
    "recover",
    "recover_for",
    "severity",
    "fix",
];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct RulesError {
    pub line: usize,
    pub message: String,
}

type Value<'a> = Spanned<DeValue<'a>>;
/// A message, and the bytes that it is about.
type Mistake = Spanned<String>;

fn mistake(at: Range<usize>, message: impl Into<String>) -> Mistake {
    Spanned::new(at, message.into())
}

pub fn parse(text: &str) -> Result<Vec<Arc<Rule>>, RulesError> {
    // TOML allows neither a lone CR nor the no-break space that pasting from a page brings.
    let text = &text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ");
    rules(text).map_err(|mistake| RulesError {
        line: text.bytes().take(mistake.span().start).filter(|byte| *byte == b'\n').count() + 1,
        message: clean(mistake.into_inner()),
    })
}

fn rules(text: &str) -> Result<Vec<Arc<Rule>>, Mistake> {
    let document = DeTable::parse(text).map_err(|error| mistake(error.span().unwrap_or_default(), error.message()))?;
    let document = Spanned::new(0..0, DeValue::Table(document.into_inner()));
    let top = entries(&document, &["rule", "built_in"])?;
    let tables = top.get("rule").map_or(&[][..], |rules| one_or_more(rules));
    if let Some(extra) = tables.get(MOST_RULES) {
        return Err(mistake(extra.span(), format!("a file holds at most {MOST_RULES} rules")));
    }
    let (mut rules, mut names) = (Vec::new(), HashSet::new());
    for table in tables {
        let rule = rule(table)?;
        if !names.insert(rule.name.clone()) {
            return Err(mistake(table.span(), format!("a rule is already named `{}`; give this a `name`", rule.name)));
        }
        rules.push(Arc::new(rule));
    }
    if let Some(wanted) = top.get("built_in")
        && word(wanted, "truth value", &["true", "false"])? == "true"
    {
        rules.extend(built_in().into_iter().filter(|rule| !names.contains(&rule.name)));
    }
    if rules.is_empty() {
        return Err(mistake(0..0, "there are no rules; add a [[rule]] or `built_in = true`"));
    }
    Ok(rules)
}

fn rule(table: &Value) -> Result<Rule, Mistake> {
    let entries = entries(table, RULE_KEYS)?;
    let get = |key| entries.get(key).copied();
    let subject = match (get("metric"), get("finding")) {
        (Some(name), None) => metric(name)?,
        (None, Some(id)) => {
            Subject::Finding(word(id, "finding", &findings::RULES.iter().map(|rule| rule.id).collect::<Vec<_>>())?)
        }
        _ => return Err(mistake(table.span(), "a rule needs either `metric` or `finding`")),
    };
    let name = get("name").map_or(Ok(subject.name().to_owned()), text)?;
    let mut rule = Rule::new(name, subject);
    rule.select = get("select").map(selector).transpose()?.unwrap_or_default();
    rule.except = get("except").map(selector).transpose()?.filter(|except| !except.0.is_empty());
    rule.fix = get("fix").map(text).transpose()?;
    rule.fire_after = get("for").map(duration).transpose()?.unwrap_or_default();
    rule.resolve_after = get("recover_for").map(duration).transpose()?.unwrap_or(rule.fire_after);
    if let Some(severity) = get("severity") {
        rule.severity = word(severity, "severity", Severity::VARIANTS)?.parse().unwrap_or_default();
    }
    if let Some(target) = get("baseline") {
        rule.baseline = Some(text(target)?.parse().map_err(|error| mistake(target.span(), format!("{error}")))?);
    }
    let is_finding = matches!(rule.subject, Subject::Finding(_));
    let (side, threshold) = match (get("above"), get("below")) {
        (None, None) if is_finding && get("recover").is_none() => return Ok(rule),
        (_, Some(below)) if is_finding => return Err(mistake(below.span(), "a finding's cost takes only `above`")),
        (Some(above), None) => (Side::Above, above),
        (None, Some(below)) => (Side::Below, below),
        _ => return Err(mistake(table.span(), "this rule needs either `above` or `below`")),
    };
    rule.limit = Some(limit(rule.scale(), side, threshold, get("recover"))?);
    Ok(rule)
}

fn limit(scale: Scale, side: Side, threshold: &Value, recover: Option<&Value>) -> Result<Limit, Mistake> {
    let quantity = |value: &Value| scale.parse(&text(value)?).map_err(|message| mistake(value.span(), message));
    let mut limit = Limit::new(side, quantity(threshold)?, scale.is_share());
    if let Some(recover) = recover {
        limit.recover = quantity(recover)?;
        if side.is_past(limit.recover, limit.fire) {
            return Err(mistake(recover.span(), format!("`recover` cannot lie {side} the threshold")));
        }
    }
    Ok(limit)
}

fn metric(value: &Value) -> Result<Subject, Mistake> {
    let name = text(value)?.to_lowercase();
    if name.starts_with("counter_") && name.ends_with("_per_s") {
        return Ok(Subject::Counter(name));
    }
    let names: Vec<_> = metrics::ALL.iter().map(|metric| metric.name).collect();
    metrics::Metric::named(&name).map(Subject::Metric).ok_or_else(|| unknown(value.span(), &name, "metric", &names))
}

fn selector(table: &Value) -> Result<Selector, Mistake> {
    let kinds: Vec<_> = Kind::iter().map(|kind| kind.to_string()).collect();
    let kinds: Vec<_> = kinds.iter().map(String::as_str).collect();
    let mut selector = Selector::default();
    for (key, patterns) in entries(table, Field::VARIANTS)? {
        let field = key.parse().unwrap_or(Field::Name);
        let pattern = |value| match field {
            Field::Kind => word(value, "kind", &kinds).map(str::to_owned),
            _ => text(value),
        };
        selector.0.push((field, one_or_more(patterns).iter().map(pattern).collect::<Result<_, _>>()?));
    }
    Ok(selector)
}

fn duration(value: &Value) -> Result<Duration, Mistake> {
    let text = text(value)?.to_lowercase();
    let parsed = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => text.parse::<SignedDuration>().ok().and_then(|duration| duration.try_into().ok()),
    };
    parsed.ok_or_else(|| mistake(value.span(), format!("`{text}` is no length of time, such as 30s, 5m or 2h")))
}

fn entries<'a, 'i>(
    table: &'a Value<'i>,
    keys: &[&'static str],
) -> Result<BTreeMap<&'static str, &'a Value<'i>>, Mistake> {
    let expected = || mistake(table.span(), format!("expected a table with keys among {}", keys.join(", ")));
    let mut entries = BTreeMap::new();
    for (key, value) in table.get_ref().as_table().ok_or_else(expected)? {
        let key = among(key.span(), key.get_ref(), "key", keys)?;
        // TOML keeps [[Rule]] apart from [[rule]].
        if entries.insert(key, value).is_some() {
            return Err(mistake(value.span(), format!("`{key}` is spelled in two ways; use one")));
        }
    }
    Ok(entries)
}

fn one_or_more<'a, 'i>(value: &'a Value<'i>) -> &'a [Value<'i>] {
    value.get_ref().as_array().map_or(std::slice::from_ref(value), |values| values)
}

/// Quoted or not, a single value reads the same.
fn text(value: &Value) -> Result<String, Mistake> {
    let text = match value.get_ref() {
        DeValue::String(text) => text.split_whitespace().collect::<Vec<_>>().join(" "),
        DeValue::Integer(number) => {
            i128::from_str_radix(number.as_str(), number.radix()).map_or(number.to_string(), |it| it.to_string())
        }
        DeValue::Float(number) => number.to_string(),
        DeValue::Boolean(truth) => truth.to_string(),
        other => return Err(mistake(value.span(), format!("expected text or a number, found {}", other.type_str()))),
    };
    if text.is_empty() { Err(mistake(value.span(), "this value is empty")) } else { Ok(clean(text)) }
}

fn word<'w>(value: &Value, what: &str, words: &[&'w str]) -> Result<&'w str, Mistake> {
    among(value.span(), &text(value)?, what, words)
}

fn among<'w>(at: Range<usize>, typed: &str, what: &str, words: &[&'w str]) -> Result<&'w str, Mistake> {
    let found = words.iter().find(|word| word.eq_ignore_ascii_case(typed));
    found.copied().ok_or_else(|| unknown(at, typed, what, words))
}

fn unknown(at: Range<usize>, typed: &str, what: &str, words: &[&str]) -> Mistake {
    let hint = match nearest(typed, words.iter().copied()).first() {
        Some(word) => format!("did you mean `{word}`?"),
        None => format!("expected one of {}", words.join(", ")),
    };
    mistake(at, format!("unknown {what} `{typed}`; {hint}"))
}
