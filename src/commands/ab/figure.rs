//! A figure that a command prints, such as requests a second.

use std::str::FromStr;

use anyhow::{Context, Result};
use regex::{Regex, RegexBuilder};

#[derive(Clone, Debug)]
pub struct Pattern(Regex);

impl FromStr for Pattern {
    type Err = regex::Error;

    fn from_str(text: &str) -> Result<Self, regex::Error> {
        RegexBuilder::new(text).multi_line(true).crlf(true).build().map(Self)
    }
}

impl Pattern {
    pub fn text(&self) -> &str {
        self.0.as_str()
    }

    /// From the last match, since benchmarks print their progress before their result.
    pub fn read(&self, output: &str) -> Result<f64> {
        let found = self
            .0
            .captures_iter(output)
            .last()
            .with_context(|| format!("nothing that it printed matches `{}`", self.text()))?;
        let text = found.iter().skip(1).flatten().next().map_or(&found[0], |group| group.as_str()).trim();
        // A comma is taken only where it can be nothing but a separator of thousands.
        let (whole, _) = text.split_once('.').unwrap_or((text, ""));
        let grouped = !whole.starts_with(['0', ',']) && whole.split(',').skip(1).all(|group| group.len() == 3);
        let number = if grouped { text.replace(',', "") } else { text.to_owned() }.parse::<f64>().ok();
        number.filter(|number| number.is_normal() && *number > 0.0).with_context(|| {
            format!(
                "the figure `{text}` is no number above zero; put brackets around the number, as in '([0-9.]+) ops'"
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pattern: &str, output: &str) -> Result<f64> {
        pattern.parse::<Pattern>().unwrap().read(output)
    }

    #[test]
    fn the_last_match_counts() {
        assert_eq!(read(r"(\S+) rps$", "10 rps\r20 rps\r\n12,345.5 rps\r\ndone").unwrap(), 12_345.5);
        assert_eq!(read(r"[0-9.e]+", "7 1.5e3").unwrap(), 1500.0);
    }

    #[test]
    fn only_a_plain_positive_number_will_do() {
        for figure in ["1,5", "0,500", "0", "-3", "inf", "nan", "12k"] {
            assert!(read(r"= (\S+)", &format!("x = {figure}")).unwrap_err().to_string().contains(figure));
        }
        assert!(read("rps", "nothing").unwrap_err().to_string().contains("matches"));
    }

    #[test]
    fn fuzz_figures() {
        let pattern: Pattern = r"(\S+) rps$".parse().unwrap();
        boxtop_fuzz::text(&["10 rps\r\n12,345.5 rps\n"], |output| {
            pattern.read(output).inspect(|it| assert!(*it > 0.0)).is_ok()
        });
    }
}
