//! Moments as people type them.

use std::str::FromStr;
use std::time::Duration;

use anyhow::Result;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, ZonedDateTime};

use super::Extent;
use crate::units;

const EXPECTED: &str = "expected a time such as \"10m ago\", 03:00, \"yesterday 3am\", \"2027-01-02 03:00\", \
                        2027-01-02T03:00:00Z, start+5m or end-5m";
/// Smaller numbers are more likely a mistake than a moment before 1973.
const EARLIEST_UNIX_SECOND: f64 = 1e8;

#[derive(Clone, Debug, PartialEq)]
pub enum When {
    At(Timestamp),
    /// In the reader's time zone.
    Local(DateTime),
    /// A time of day, on whichever day suits the recording.
    Clock(Time),
    DaysAgo(u8, Time),
    Ago(Duration),
    AfterStart(Duration),
    BeforeEnd(Duration),
}

impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        relative(&text.to_lowercase()).or_else(|| absolute(text)).ok_or(EXPECTED.to_owned())
    }
}

fn relative(text: &str) -> Option<When> {
    let length = |text: &str| units::duration(text).ok();
    let offset = |rest: &str, sign| match rest.trim() {
        "" => Some(Duration::ZERO),
        rest => length(rest.strip_prefix(sign)?),
    };
    let on_day = |days, rest: &str| match rest.trim() {
        "" => Some(When::DaysAgo(days, Time::midnight())),
        rest => clock(rest.trim_start_matches("at ")).map(|time| When::DaysAgo(days, time)),
    };
    if let Some(rest) = text.strip_prefix("start") {
        offset(rest, '+').map(When::AfterStart)
    } else if let Some(rest) = text.strip_prefix("end") {
        offset(rest, '-').map(When::BeforeEnd)
    } else if let Some(rest) = text.strip_prefix("now") {
        offset(rest, '-').map(When::Ago)
    } else if let Some(rest) = text.strip_prefix("today") {
        on_day(0, rest)
    } else if let Some(rest) = text.strip_prefix("yesterday") {
        on_day(1, rest)
    } else if let Some(rest) = text.strip_suffix("ago").or(text.strip_prefix('-')) {
        length(rest).map(When::Ago)
    } else {
        let has_unit = text.ends_with(char::is_alphabetic);
        clock(text).map(When::Clock).or_else(|| length(text).filter(|_| has_unit).map(When::Ago))
    }
}

fn clock(text: &str) -> Option<Time> {
    let text = text.replace(' ', "").replace("a.m.", "am").replace("p.m.", "pm");
    ["%H:%M", "%H:%M:%S%.f", "%I%p", "%I:%M%p", "%I:%M:%S%.f%p"]
        .iter()
        .find_map(|format| Time::strptime(format, &text).ok())
}

fn absolute(text: &str) -> Option<When> {
    if let Ok(seconds) = text.trim_start_matches('@').parse::<f64>() {
        let since_1970 = Duration::try_from_secs_f64(seconds).ok().filter(|_| seconds >= EARLIEST_UNIX_SECOND)?;
        return Timestamp::UNIX_EPOCH.checked_add(since_1970).ok().map(When::At);
    }
    let text = text.replace(" UTC", "Z").replace(" +", "+").replace(" -", "-");
    let zoned = || text.parse::<ZonedDateTime>().map(|time| time.timestamp());
    text.parse().or_else(|_| zoned()).map(When::At).or_else(|_| text.parse().map(When::Local)).ok()
}

impl When {
    pub fn resolve(&self, now: &ZonedDateTime, recording: &Extent) -> Result<Timestamp> {
        let zone = now.time_zone();
        Ok(match *self {
            Self::At(time) => time,
            Self::Local(time) => zone.to_timestamp(time)?,
            Self::Clock(time) => {
                let (before, after) = around(recording.end, time, zone)?;
                let is_nearer = recording.start.duration_since(before) <= after.duration_since(recording.end);
                if is_nearer { before } else { after }
            }
            Self::DaysAgo(days, time) => {
                zone.to_timestamp(now.date().checked_sub(i32::from(days).days())?.to_datetime(time))?
            }
            Self::Ago(span) => now.timestamp().saturating_sub(span)?,
            Self::AfterStart(span) => recording.start.saturating_add(span)?,
            Self::BeforeEnd(span) => recording.end.saturating_sub(span)?,
        })
    }

    /// As the end of a span: a time of day is the first after `since`, unless the two look swapped.
    pub fn resolve_after(&self, since: Timestamp, now: &ZonedDateTime, recording: &Extent) -> Result<Timestamp> {
        let Self::Clock(time) = *self else { return self.resolve(now, recording) };
        let (before, after) = around(since, time, now.time_zone())?;
        let looks_swapped = after > recording.end && since.duration_since(before) < after.duration_since(since);
        Ok(if looks_swapped || before == since { before } else { after })
    }
}

/// The last moment up to `anchor` at which the clock showed `time`, and the first after it.
fn around(anchor: Timestamp, time: Time, zone: &TimeZone) -> Result<(Timestamp, Timestamp)> {
    let date = zone.to_datetime(anchor).date();
    let on = |days: i32| zone.to_timestamp(date.checked_add(days.days())?.to_datetime(time));
    Ok(if on(0)? <= anchor { (on(0)?, on(1)?) } else { (on(-1)?, on(0)?) })
}

/// In the reader's time zone, in a form that can be typed back.
pub fn local(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
}
