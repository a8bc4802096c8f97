//! `boxtop replay` on a kept recording: 02:58 to 03:02 UTC, with `web` throttled in the minute after 03:00.

use std::fs;

use boxtop_lab::repository;
use tempfile::TempDir;

use crate::boxtop;

/// A folder that holds `night.db`.
pub fn night() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::copy(repository().join("tests/history/kept/0.1.0/incident.db"), folder.path().join("night.db")).unwrap();
    folder
}

fn at(time: &str) -> impl Fn(&str) -> bool {
    move |screen| screen.lines().next().is_some_and(|header| header.contains(time))
}

#[test]
fn it_steps_jumps_and_plays() {
    let folder = night();
    let mut pty = boxtop("replay night.db", folder.path());
    assert!(pty.wait_until("the end", at("03:02:00")).contains("paused"));
    for (keys, time) in [
        ("[[[", "03:01:57"),
        ("]", "03:01:58"),
        ("{", "03:00:58"),
        ("0", "02:58:01"),
        ("[}", "02:59:01"),
        ("@3am\r", "03:00:00"),
    ] {
        pty.press(keys);
        pty.wait_until(time, at(time));
    }
    pty.press("@teatime\r");
    pty.wait_until("a refusal", |screen| screen.contains("expected") || screen.contains("no time"));
    pty.press("p");
    pty.wait_until("it play", |screen| screen.contains("playing") && !at("03:00:00")(screen));
    pty.press("q");
    pty.ends_cleanly();
}

#[test]
fn it_shows_the_cause_of_the_time_and_only_then() {
    let folder = night();
    let mut pty = boxtop("replay night.db web --at 03:00:30", folder.path());
    pty.wait_for("a CPU quota");
    pty.press("{");
    pty.wait_for("no known cause");
}

#[test]
fn a_click_on_the_timeline_goes_there() {
    let folder = night();
    let mut pty = boxtop("replay night.db", folder.path());
    pty.wait_for("●");
    pty.press("\x1b[<0;11;3M\x1b[<0;11;3m");
    pty.wait_until("the start", at("02:58:01"));
}

#[test]
fn a_view_is_saved_as_json_and_nothing_is_overwritten() {
    let folder = night();
    let mut pty = boxtop("replay night.db web --at 03:00:30", folder.path());
    pty.wait_for("a CPU quota");
    pty.press("e\x15view.json\r");
    pty.wait_for("Saved view.json");
    let view: serde_json::Value = serde_json::from_slice(&fs::read(folder.path().join("view.json")).unwrap()).unwrap();
    assert_eq!(view["workloads"][0]["findings"][0]["id"], "cpu-throttled");

    let before = fs::read(folder.path().join("night.db")).unwrap();
    for (keys, refusal) in
        [("e\x15night.db\r", "cannot save night.db"), ("w\x15night.db\r", "cannot record to night.db")]
    {
        pty.press(keys);
        pty.wait_for(refusal);
    }
    assert_eq!(fs::read(folder.path().join("night.db")).unwrap(), before);
}

#[test]
fn a_mistake_costs_one_line() {
    let folder = night();
    fs::write(folder.path().join("notes.txt"), "no recording").unwrap();
    for (arguments, cause) in [
        ("replay night.db webb", "did you mean web"),
        ("replay notes.txt", "notes.txt"),
        ("replay absent.db", "absent.db"),
        ("replay night.db a b c d e f g", "at most 6"),
    ] {
        let line = boxtop(arguments, folder.path()).refusal();
        assert!(line.contains(cause), "{line}");
    }
}
