//! How it treats the terminal: signals, a hang-up, a new size, no colour, no terminal at all.

use std::num::NonZero;

use boxtop_lab::run;
use portable_pty::PtySize;
use rustix::process::{Pid, Signal, kill_process};

use crate::pty::Pty;
use crate::replay::night;
use crate::{boxtop, command};

#[test]
fn every_way_to_end_restores_the_terminal() {
    let folder = night();
    for keys in ["q", "\x03", "\rQ", "\x1b[21~"] {
        let mut pty = boxtop("replay night.db", folder.path());
        pty.wait_for("q quit");
        assert!(pty.terminal.screen().alternate_screen());
        pty.press(keys);
        pty.ends_cleanly();
    }
    for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT] {
        let mut pty = boxtop("replay night.db", folder.path());
        pty.wait_for("q quit");
        kill_process(Pid::from_raw(pty.child.process_id().unwrap() as i32).unwrap(), signal).unwrap();
        pty.ends_cleanly();
    }
}

#[test]
fn a_terminal_that_goes_away_ends_it_quietly() {
    let folder = night();
    // The hang-up races with the reading of keys.
    for _ in 0..10 {
        let mut pty = boxtop("replay night.db", folder.path());
        pty.wait_for("q quit");
        pty.line = None;
        assert_eq!(pty.finish(), 0);
    }
}

#[test]
fn it_follows_the_size_of_the_window() {
    let folder = night();
    let mut pty = boxtop("replay night.db", folder.path());
    pty.wait_for("q quit");
    for (cols, rows) in [(2, 2), (300, 80), (80, 24)] {
        pty.terminal.screen_mut().set_size(NonZero::new(rows.max(24)).unwrap(), NonZero::new(cols.max(80)).unwrap());
        pty.line.as_ref().unwrap().master.resize(PtySize { cols, rows, ..PtySize::default() }).unwrap();
        if cols > 2 {
            let fits = |line: &str| line.ends_with("q quit") && line.chars().count() + 1 == usize::from(cols);
            pty.wait_until("the key bar in the corner", |screen| screen.lines().last().is_some_and(fits));
        }
    }
    pty.press("q");
    pty.ends_cleanly();
}

#[test]
fn with_no_color_it_sends_no_colour() {
    let folder = night();
    let is_coloured = |no_color: &str| {
        let mut command = command("replay night.db", folder.path());
        command.env("NO_COLOR", no_color);
        let mut pty = Pty::spawn(command, 80, 24);
        pty.wait_for("q quit");
        String::from_utf8_lossy(&pty.output).contains("8;5;")
    };
    assert_eq!([is_coloured("1"), is_coloured("")], [false, true]);
}

#[test]
fn with_no_shell_to_return_to_it_is_not_suspended() {
    let folder = night();
    let mut pty = boxtop("replay night.db", folder.path());
    pty.wait_for("q quit");
    pty.press("\x1a");
    pty.wait_for("no shell to suspend to");
}

#[test]
fn without_a_terminal_one_line_says_what_to_use() {
    let finished = run(boxtop_lab::boxtop(""));
    assert_eq!((finished.status.code(), &*finished.stdout, finished.stderr.lines().count()), (Some(2), "", 1));
    assert!(finished.stderr.contains("needs a terminal") && finished.stderr.contains("boxtop export"));
}
