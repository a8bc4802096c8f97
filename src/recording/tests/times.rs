//! Moments as people type them.

use jiff::{Timestamp, ZonedDateTime};

use super::*;
use crate::recording::{Extent, When};

fn at(text: &str) -> Timestamp {
    text.parse().unwrap()
}

/// Noon on the 5th, an hour east of Greenwich.
fn now() -> ZonedDateTime {
    "2027-01-05T12:00:00+01:00[+01:00]".parse().unwrap()
}

fn recording(start: &str, end: &str) -> Extent {
    Extent { first: 0, last: 0, start: at(start), end: at(end) }
}

#[test]
fn every_way_to_type_a_moment() {
    let recording = recording("2027-01-01T00:00Z", "2027-01-03T12:00Z");
    let cases: [(&str, &[&str]); 8] = [
        ("2027-01-05T10:50Z", &["10m ago", "10 minutes ago", " 10M AGO ", "-10m", "now-10m", "10m", "600s ago"]),
        ("2027-01-05T11:00Z", &["now"]),
        ("2027-01-03T02:00Z", &["03:00", "3:00", "03:00:00", "3am", "3 a.m.", "3:00 AM", "end-10h", "start + 2d 2h"]),
        (
            "2027-01-02T14:00Z",
            &["15:00", "3pm", "2027-01-02 15:00", "2027-01-02T15:00:00", "1798898400", "@1798898400"],
        ),
        ("2027-01-02T14:00Z", &["2027-01-02T14:00:00.000Z", "2027-01-02 16:00 +02:00", "2027-01-02 14:00:00 UTC"]),
        ("2027-01-04T02:00Z", &["yesterday 03:00", "Yesterday at 3am"]),
        ("2027-01-04T23:00Z", &["today", "2027-01-05"]),
        ("2027-01-01T00:00Z", &["start"]),
    ];
    for (expected, texts) in cases {
        for text in texts {
            let when: When = text.parse().unwrap_or_else(|_| panic!("{text}"));
            assert_eq!(when.resolve(&now(), &recording).unwrap(), at(expected), "{text}");
        }
    }
    for text in ["", "soon", "300", "25:00", "13pm", "ago", "end+5m", "2027-02-30", "1e400", "1798898400000"] {
        assert!(text.parse::<When>().is_err(), "{text}");
    }
}

#[test]
fn a_time_of_day_falls_on_the_day_nearest_to_the_recording() {
    let recording = recording("2027-01-02T09:00Z", "2027-01-02T09:05Z");
    let resolve = |text: &str| text.parse::<When>().unwrap().resolve(&now(), &recording).unwrap();
    assert_eq!([resolve("09:30"), resolve("10:30")], [at("2027-01-02T08:30Z"), at("2027-01-02T09:30Z")]);
}

#[test]
fn a_span_of_the_day_may_pass_midnight_but_not_run_backwards() {
    let recording = recording("2027-01-01T00:00Z", "2027-01-03T12:00Z");
    let until = |since, text: &str| text.parse::<When>().unwrap().resolve_after(at(since), &now(), &recording).unwrap();
    assert_eq!(until("2027-01-01T22:50Z", "00:10"), at("2027-01-01T23:10Z"));
    assert_eq!(until("2027-01-03T09:04Z", "10:02"), at("2027-01-03T09:02Z"));
}

#[test]
fn a_span_without_samples_says_what_there_is() {
    let (_folder, path) = scratch();
    append(&path, &incident::samples());
    assert!(failure(select(&path, "2027-01-03T00:00Z", "")).contains("; it runs from 2027-01-0"));
    assert!(failure(select(&path, "end", "start")).contains("before it begins"));
}

#[test]
fn a_jump_back_in_an_old_recording_counts_from_its_end() {
    let ((_folder, path), mut samples) = (scratch(), incident::samples());
    samples.iter_mut().for_each(|sample| sample.end -= SECOND * 86_400 * 3650);
    append(&path, &samples);
    assert_eq!(Reader::open(&path).unwrap().find(&"1m ago".parse().unwrap()).unwrap(), 179);
}

#[test]
fn fuzz_moments() {
    let recording = recording("2027-01-01T00:00Z", "2027-01-03T12:00Z");
    let examples = [
        "10m ago",
        "yesterday at 3:00 a.m.",
        "start+2d",
        "end-1.5",
        "@1798898400",
        "2027-01-02 16:00 +02:00",
        "9999-12-30",
    ];
    boxtop_fuzz::text(&examples, |text| {
        let resolve = |when: &When| {
            drop([when.resolve(&now(), &recording), when.resolve_after(recording.start, &now(), &recording)])
        };
        text.parse().inspect(resolve).is_ok()
    });
}
