//! Keeps the history, moves through it and makes scenes, on a thread of its own so that no key waits for that.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result};
use boxtop_model::Sample;
use boxtop_tui::{Clock, Focus, Lens, PAST_SAMPLES, Refocused, Scene, Seek};
use jiff::SignedDuration;

use crate::recording::{Extent, Reader, Scrollback, When};

/// How often a replay looks whether its file has grown, and the longest that it lingers on a sample.
const REPLAY_BEAT: Duration = Duration::from_secs(1);
/// Where reading the charts' past takes longer than this, the figures are shown without waiting for it.
const NOTICEABLE: Duration = Duration::from_millis(40);

pub enum History {
    Live(Box<Scrollback>),
    Recorded(Box<Reader>, u64),
}

pub enum Request {
    Sample(Sample),
    Seek(Seek),
    Focus(Focus),
    SaveRecording(String),
    SaveJson(String, serde_json::Value),
}

pub enum Update {
    Moment(Clock, Option<Arc<Scene>>),
    Message(String),
}

/// How much of the scene on the screen is out of date.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stale {
    Nothing,
    Clock,
    Scene,
    /// The lens must be filled again.
    Past,
    /// And it is of another time.
    Everything,
}

struct Timeline {
    history: History,
    updates: tokio::sync::mpsc::Sender<Update>,
    lens: Lens,
    position: u64,
    paused: bool,
    stale: Stale,
    next_beat: Instant,
    refill_took: Duration,
    /// Kept so that this thread, and not the screen's, spends the time to free them.
    scenes: [Option<Arc<Scene>>; 2],
}

/// The thread ends once the sender is dropped and what was asked is done.
pub fn start(
    history: History,
    focus: Focus,
) -> Result<(mpsc::Sender<Request>, tokio::sync::mpsc::Receiver<Update>, std::thread::JoinHandle<()>)> {
    let ((sender, requests), (updates, receiver)) = (mpsc::channel(), tokio::sync::mpsc::channel(2));
    let (position, paused, stale) = match history {
        History::Live(_) => (0, false, Stale::Nothing),
        History::Recorded(_, position) => (position, true, Stale::Everything),
    };
    let timeline = Timeline {
        history,
        updates,
        lens: Lens::new(focus),
        position,
        paused,
        stale,
        next_beat: Instant::now(),
        refill_took: NOTICEABLE,
        scenes: [None, None],
    };
    let thread = std::thread::Builder::new().name("timeline".to_owned()).spawn(move || timeline.run(&requests))?;
    Ok((sender, receiver, thread))
}

impl Timeline {
    fn run(mut self, requests: &mpsc::Receiver<Request>) {
        loop {
            let published = self.publish();
            self.report(published);
            let wait = if self.is_live() { Duration::MAX } else { self.next_beat.duration_since(Instant::now()) };
            match requests.recv_timeout(wait) {
                // A key that is held down gives many requests, and only the last scene is wanted.
                Ok(first) => [first].into_iter().chain(requests.try_iter()).for_each(|request| {
                    let served = self.serve(request);
                    self.report(served);
                }),
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    let played = self.play();
                    self.report(played);
                }
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn is_live(&self) -> bool {
        matches!(self.history, History::Live(_))
    }

    fn reader(&mut self) -> &mut Reader {
        match &mut self.history {
            History::Live(scrollback) => scrollback.reader(),
            History::Recorded(reader, _) => reader,
        }
    }

    fn say(&self, message: String) {
        // With the screen gone there is nobody to tell.
        let _ = self.updates.blocking_send(Update::Message(message));
    }

    fn report(&self, result: Result<()>) {
        result.unwrap_or_else(|error| self.say(format!("{error:#}")));
    }

    fn spoil(&mut self, stale: Stale) {
        if stale > self.stale {
            self.stale = stale;
        }
    }

    fn serve(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Sample(sample) => {
                let History::Live(scrollback) = &mut self.history else { return Ok(()) };
                let kept = scrollback.push(&sample).context("cannot keep the history");
                self.spoil(if self.paused { Stale::Clock } else { Stale::Scene });
                if !self.paused {
                    self.lens.push(sample);
                    self.position = self.reader().extent()?.last;
                }
                kept?;
            }
            Request::Seek(seek) => self.seek(seek)?,
            Request::Focus(focus) => {
                let stale = match self.lens.refocus(focus) {
                    Refocused::Done => Stale::Nothing,
                    Refocused::NeedsScene => Stale::Scene,
                    Refocused::NeedsSamples => Stale::Past,
                };
                self.spoil(stale);
            }
            Request::SaveRecording(name) => {
                let Extent { first, last, .. } = self.reader().extent()?;
                self.reader().save(path(&name), first..=last)?;
                self.say(format!("Saved {} samples; `boxtop replay {name}` opens them", last - first + 1));
            }
            Request::SaveJson(name, document) => {
                let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path(&name));
                let line = format!("{document}\n");
                file.and_then(|mut file| file.write_all(line.as_bytes())).context(format!("cannot save {name}"))?;
                self.say(format!("Saved {name}"));
            }
        }
        Ok(())
    }

    fn seek(&mut self, seek: Seek) -> Result<()> {
        let Extent { first, last, .. } = self.reader().extent()?;
        let (here, live) = (self.position.clamp(first, last), self.is_live());
        let (wanted, paused) = match seek {
            Seek::Toggle if self.paused && live => (last, false),
            Seek::Toggle => (here, !self.paused),
            Seek::Latest => (last, false),
            Seek::Steps(steps) => (here.saturating_add_signed(steps.into()), true),
            Seek::Fraction(fraction) => (first + ((last - first) as f64 * fraction).round() as u64, true),
            Seek::To(text) => {
                let when = text.parse::<When>().map_err(Error::msg)?;
                (self.reader().find(&when)?, true)
            }
            Seek::Seconds(seconds) => {
                let time = self.reader().get(here).map(|sample| sample.end + SignedDuration::from_secs(seconds));
                // Damage or a gap must not hold one back.
                let found = time.and_then(|time| self.reader().find(&When::At(time))).ok();
                let onwards = found.filter(|found| found.cmp(&here) == seconds.cmp(&0));
                (onwards.unwrap_or(here.saturating_add_signed(seconds)), true)
            }
        };
        (self.paused, self.next_beat) = (paused, Instant::now() + REPLAY_BEAT);
        if !live && !paused && wanted == last {
            self.say("This is the end of the recording; the screen follows if it grows. 0 goes to its start".into());
        }
        self.go_to(wanted.clamp(first, last))
    }

    fn go_to(&mut self, number: u64) -> Result<()> {
        let from = std::mem::replace(&mut self.position, number);
        self.spoil(Stale::Clock);
        if number == from + 1 && self.stale < Stale::Past {
            let sample = self.reader().get(number).inspect_err(|_| self.paused = true)?;
            self.next_beat = Instant::now() + REPLAY_BEAT.min(Duration::from_nanos(sample.span_ns));
            self.lens.push(sample);
            self.spoil(Stale::Scene);
        } else if number != from {
            self.spoil(Stale::Everything);
        }
        Ok(())
    }

    fn play(&mut self) -> Result<()> {
        self.next_beat = Instant::now() + REPLAY_BEAT;
        let Extent { first, last, .. } = self.reader().extent()?;
        self.go_to(if self.paused { self.position } else { (self.position + 1).clamp(first, last) })
    }

    fn publish(&mut self) -> Result<()> {
        let stale = std::mem::replace(&mut self.stale, Stale::Nothing);
        if stale >= Stale::Past {
            let (position, focus) = (self.position, self.lens.focus().clone());
            let trailing =
                self.reader().trailing(position, focus.span).or_else(|error| self.send(false).and(Err(error)))?;
            let oldest = position.saturating_sub((trailing.len() + PAST_SAMPLES) as u64);
            if stale == Stale::Everything && self.refill_took >= NOTICEABLE {
                self.lens = Lens::new(focus.clone());
                trailing.into_iter().for_each(|sample| self.lens.push(sample));
                self.send(true)?;
            }
            let (started, mut lens) = (Instant::now(), Lens::new(focus));
            // What cannot be read leaves a gap, and the charts begin after it.
            for number in oldest.max(self.reader().extent()?.first)..=position {
                self.reader().get(number).into_iter().for_each(|sample| lens.push(sample));
            }
            (self.lens, self.refill_took) = (lens, started.elapsed());
        }
        if stale > Stale::Nothing { self.send(stale > Stale::Clock) } else { Ok(()) }
    }

    fn send(&mut self, with_scene: bool) -> Result<()> {
        let Extent { first, last, start, end } = self.reader().extent()?;
        let place = if last > first { self.position.saturating_sub(first) as f64 / (last - first) as f64 } else { 1.0 };
        let clock = Clock { first: start, last: end, place, paused: self.paused };
        let scene = with_scene.then(|| self.lens.scene()).flatten().map(Arc::new);
        let _ = self.updates.blocking_send(Update::Moment(clock, scene.clone()));
        if scene.is_some() {
            self.scenes = [self.scenes[1].take(), scene];
        }
        Ok(())
    }
}

/// No shell has seen the name.
fn path(name: &str) -> PathBuf {
    name.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or_else(|| name.into())
}
