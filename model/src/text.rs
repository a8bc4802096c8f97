//! Words and numbers as people read them.

use std::borrow::Cow;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::Figure;

/// Makes a workload's own text safe to show: what could steer a terminal or reorder a line is spelled out.
pub fn clean(bytes: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    for character in String::from_utf8_lossy(bytes.as_ref()).chars() {
        let steers = matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || steers {
            text.extend(character.escape_default());
        } else {
            text.push(character);
        }
    }
    text
}

/// Cuts `text` to `columns` of a terminal, ending in `…` if anything was lost.
pub fn truncate(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.to_owned();
    }
    let mut used = 1;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used <= columns
    };
    text.chars().take_while(fits).chain((columns > 0).then_some('…')).collect()
}

/// As [`truncate`], but it keeps the end, which is what tells a path from its siblings.
pub fn truncate_start(text: &str, columns: usize) -> String {
    truncate(&text.chars().rev().collect::<String>(), columns).chars().rev().collect()
}

/// Breaks `text` between words. A flag such as `--security-opt` stays in one piece, to be copied.
pub fn wrap(text: &str, columns: usize) -> Vec<Cow<'_, str>> {
    textwrap::wrap(text, textwrap::Options::new(columns.max(1)).word_splitter(textwrap::WordSplitter::NoHyphenation))
}

/// The few `words` most like a mistyped one, best first.
pub fn nearest<'a>(typed: &str, words: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let typed = typed.to_lowercase();
    let likeness = |word: &str| {
        let word = word.to_lowercase();
        strsim::normalized_damerau_levenshtein(&typed, &word).max(if word.contains(&typed) { 0.6 } else { 0.0 })
    };
    let mut scored: Vec<_> =
        words.into_iter().map(|word| (likeness(word), word)).filter(|(score, _)| *score >= 0.5).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.dedup();
    scored.into_iter().take(5).map(|(_, word)| word).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Thread-seconds a second.
    Cores,
    /// A fraction from 0 to 1.
    Share,
    /// A fraction whose hundredths of a percent matter.
    FineShare,
    PerSecond,
    Bytes,
    BytesPerSecond,
    Nanoseconds,
    Count,
    /// A quotient with no unit, such as IPC.
    Number,
}

impl Unit {
    pub fn format(self, value: f64) -> String {
        match self {
            Self::Cores | Self::Number => format!("{value:.2}"),
            Self::Share => percent(value),
            Self::FineShare => format!("{:.2}%", value * 100.0),
            Self::PerSecond => format!("{}/s", count(value)),
            Self::Bytes => bytes(value),
            Self::BytesPerSecond => format!("{}/s", bytes(value)),
            Self::Nanoseconds => duration(value),
            Self::Count => count(value),
        }
    }

    /// An estimate is marked `~`, and a missing figure is `-`.
    pub fn show(self, figure: &Figure) -> String {
        match figure {
            Figure::Exact(value) => self.format(*value),
            Figure::Estimate { value, .. } => format!("~{}", self.format(*value)),
            Figure::Missing(_) => "-".to_owned(),
        }
    }
}

pub fn percent(share: f64) -> String {
    let percent = share * 100.0;
    let decimals = if percent > 0.0 && percent < 0.995 { 2 } else { usize::from(percent > 0.0 && percent < 9.95) };
    format!("{percent:.decimals$}%")
}

pub fn count(value: f64) -> String {
    scaled(value, 1000.0, &["", "k", "M", "G", "T"])
}

pub fn bytes(value: f64) -> String {
    scaled(value, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// A size such as `500MB` or `2GiB`. A prefix with no `i` steps by `kilo`, on which tools disagree.
pub fn parse_bytes(text: &str, kilo: f64) -> Option<u64> {
    let text = text.trim().to_lowercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = &text[number.len()..];
    let unit = unit.strip_suffix('b').unwrap_or(unit);
    let (prefix, step) = unit.strip_suffix('i').map_or((unit, kilo), |prefix| (prefix, 1024.0));
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix)?;
    let bytes = number.trim().parse::<f64>().ok()? * step.powi(power as i32);
    (bytes < i64::MAX as f64).then_some(bytes as u64)
}

pub fn duration(ns: f64) -> String {
    scaled(ns, 1000.0, &["ns", "µs", "ms", "s"])
}

/// Three significant digits at most.
fn scaled(mut value: f64, step: f64, suffixes: &[&str]) -> String {
    let mut index = 0;
    while value >= 999.5 && index + 1 < suffixes.len() {
        value /= step;
        index += 1;
    }
    let whole = value >= 99.95 || (index == 0 && (value >= 9.95 || value.fract() == 0.0));
    format!("{value:.*}{}", usize::from(!whole), suffixes[index])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_text_is_spelled_out() {
        assert_eq!(clean(b"a\x1b[2J\n\xff\xc2\x9b"), "a\\u{1b}[2J\\n\u{fffd}\\u{9b}");
        assert_eq!(clean("日本\u{202e}"), "日本\\u{202e}");
    }

    #[test]
    fn wide_characters_are_cut_by_columns() {
        assert_eq!([truncate("日本語です", 6), truncate("web", 3), truncate("web", 0)], ["日本…", "web", ""]);
    }

    #[test]
    fn numbers_keep_three_digits() {
        assert_eq!([count(0.0), count(2.5), count(999.7), count(182_400.0)], ["0", "2.5", "1.0k", "182k"]);
        assert_eq!([percent(0.0003), percent(0.052), percent(0.41), percent(0.0)], ["0.03%", "5.2%", "41%", "0%"]);
        assert_eq!([duration(1900.0), bytes(3.0 * 1024.0 * 1024.0)], ["1.9µs", "3.0MiB"]);
    }

    #[test]
    fn a_typo_finds_its_word() {
        assert_eq!(nearest("redsi", ["web", "redis", "postgres"]), ["redis"]);
    }
}
