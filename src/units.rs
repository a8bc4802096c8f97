//! Quantities as they are typed on a command line.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

/// `500ms`, `5s`, `1h30m`, `2d`, or a bare number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => text
            .trim()
            .to_lowercase()
            .parse::<Span>()
            .ok()
            .and_then(|span| Duration::try_from(span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?).ok()),
    };
    parsed
        .filter(|duration| !duration.is_zero())
        .ok_or("expected a length of time above zero, such as 500ms, 5s or 2h".to_owned())
}

/// `1%` as 0.01. A bare number is refused: `1` could mean either.
pub fn percent(text: &str) -> Result<f64, String> {
    let number = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    let share = number.filter(|number| number.is_finite() && *number > 0.0).map(|number| number / 100.0);
    share.ok_or("expected a percentage above zero, such as 1% or 0.5%".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_take_units_or_seconds() {
        let parsed = ["500ms", "0.5s", "0.5", "2d", "1H 30M"].map(|text| duration(text).unwrap().as_secs_f64());
        assert_eq!(parsed, [0.5, 0.5, 0.5, 172_800.0, 5400.0]);
        assert!(["0", "-1s", "soon", "nan", ""].iter().all(|text| duration(text).is_err()));
    }

    #[test]
    fn percentages_need_their_sign() {
        assert_eq!(percent("0.5%"), Ok(0.005));
        assert!(["1", "0%", "inf%"].iter().all(|text| percent(text).is_err()));
    }

    #[test]
    fn fuzz_quantities() {
        boxtop_fuzz::text(&["1h30m", "0.5", "2d 500ms", "1.5%"], |text| duration(text).is_ok() | percent(text).is_ok());
    }
}
