//! Drives the terminal UI: keys and signals in, frames out, and the samples to the timeline.

mod input;
mod screen;
mod timeline;

use std::future::{pending, ready};
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use boxtop_model::target::Target;
use boxtop_model::{Control, Sample};
use boxtop_probes::Options;
use boxtop_tui::{Action, App, Config, MOST_COMPARED};
use crossterm::event::{Event, MouseEvent, MouseEventKind};
use jiff::tz::TimeZone;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc::Receiver;

use self::screen::Screen;
use self::timeline::{History, Request, Update};
use crate::live::Live;
use crate::recording::{Reader, Scrollback};
use crate::signals::Ending;

const SCROLLBACK: Duration = Duration::from_secs(600);

/// Fails at once where the screen could not be shown.
pub fn check(targets: &[Target]) -> Result<()> {
    ensure!(
        targets.len() <= MOST_COMPARED,
        "at most {MOST_COMPARED} workloads fit side by side; `boxtop compare` takes more"
    );
    screen::check()
}

/// Returns on quit, SIGINT, SIGTERM or a hang-up, with the terminal restored.
pub async fn show_live(options: Options, targets: &[Target]) -> Result<()> {
    let signals = Signals::new()?;
    let live = Some(Live::start(options.clone())?);
    show(History::Live(Box::new(Scrollback::new(SCROLLBACK)?)), Some(options), live, targets, signals).await
}

/// Opens paused at the sample with this number.
pub async fn show_recording(reader: Reader, number: u64, targets: &[Target]) -> Result<()> {
    show(History::Recorded(Box::new(reader), number), None, None, targets, Signals::new()?).await
}

async fn show(
    history: History,
    options: Option<Options>,
    live: Option<Live>,
    targets: &[Target],
    signals: Signals,
) -> Result<()> {
    let app = App::new(Config {
        colour: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        zone: TimeZone::system(),
        replay: options.is_none(),
        exact: options.as_ref().is_some_and(|options| options.exact),
    });
    let (requests, updates, timeline) = timeline::start(history, app.focus())?;
    let result = Session { app, options, live, requests, updates, signals }.run(targets).await;
    // A file that is being saved must be finished.
    ensure!(timeline.join().is_ok(), "the screen's figures could not be worked out");
    result
}

struct Signals {
    ending: Ending,
    stop: Signal,
    resume: Signal,
}

enum Signalled {
    End,
    Stop,
    Resume,
}

impl Signals {
    fn new() -> Result<Self> {
        let on = |number| signal(SignalKind::from_raw(number));
        Ok(Self { ending: Ending::on_any()?, stop: on(libc::SIGTSTP)?, resume: on(libc::SIGCONT)? })
    }

    async fn next(&mut self) -> Signalled {
        tokio::select! {
            biased;
            () = self.ending.asked() => Signalled::End,
            _ = self.stop.recv() => Signalled::Stop,
            _ = self.resume.recv() => Signalled::Resume,
        }
    }
}

struct Session {
    app: App,
    /// How to start the probes again; `None` in a replay.
    options: Option<Options>,
    live: Option<Live>,
    requests: Sender<Request>,
    updates: Receiver<Update>,
    signals: Signals,
}

async fn next_sample(live: &mut Option<Live>) -> Result<Sample> {
    match live {
        Some(live) => live.next().await,
        None => pending().await,
    }
}

impl Session {
    async fn run(mut self, targets: &[Target]) -> Result<()> {
        // The terminal is left alone until the targets are known, so that a mistake costs one line.
        loop {
            tokio::select! {
                signalled = self.signals.next() => if matches!(signalled, Signalled::End) { return Ok(()) },
                sample = next_sample(&mut self.live) => self.ask(Request::Sample(sample?)),
                update = self.updates.recv() => match update.context("the timeline stopped")? {
                    Update::Message(error) => bail!(error),
                    Update::Moment(_, None) => {}
                    first => break self.apply(first),
                },
            }
        }
        self.app.open(targets)?;
        match self.interact(Screen::take()?).await {
            Err(error) if is_hang_up(&error) => Ok(()),
            result => result,
        }
    }

    async fn interact(&mut self, mut screen: Screen) -> Result<()> {
        let mut events = input::start()?;
        let (mut focus, mut changed) = (None, true);
        loop {
            if focus.replace(self.app.focus()) != focus {
                self.ask(Request::Focus(self.app.focus()));
            }
            // Drawing comes last, so a burst of keys costs one frame.
            let action = tokio::select! {
                biased;
                signalled = self.signals.next() => Some(match signalled {
                    Signalled::End => Action::Quit,
                    Signalled::Stop => Action::Suspend,
                    Signalled::Resume => Action::Redraw,
                }),
                event = events.recv() => match event.transpose()? {
                    None => Some(Action::Quit),
                    Some(Event::Mouse(MouseEvent { kind: MouseEventKind::Moved | MouseEventKind::Up(_), .. })) => continue,
                    Some(event) => self.app.handle(&event),
                },
                () = ready(()), if changed => {
                    screen.draw(&mut self.app)?;
                    changed = false;
                    continue;
                }
                update = self.updates.recv() => {
                    self.apply(update.context("the timeline stopped")?);
                    None
                }
                sample = next_sample(&mut self.live) => {
                    self.ask(Request::Sample(sample?));
                    continue;
                }
            };
            changed = true;
            match action {
                None => {}
                Some(Action::Quit) => return Ok(()),
                Some(Action::Redraw) => screen.retake()?,
                Some(Action::Suspend) => self.suspend(&mut screen)?,
                Some(Action::Exact(exact)) => {
                    self.options.iter_mut().for_each(|options| options.exact = exact);
                    self.live.iter().for_each(|live| live.control(Control::Exact(exact)));
                }
                Some(Action::Seek(seek)) => self.ask(Request::Seek(seek)),
                Some(Action::SaveRecording { path }) => self.ask(Request::SaveRecording(path)),
                Some(Action::SaveJson { path, document }) => self.ask(Request::SaveJson(path, document)),
            }
        }
    }

    /// If the timeline has stopped, the end of its updates says so.
    fn ask(&self, request: Request) {
        let _ = self.requests.send(request);
    }

    fn apply(&mut self, update: Update) {
        match update {
            Update::Moment(clock, scene) => {
                self.app.set_clock(clock);
                scene.into_iter().for_each(|scene| self.app.show(scene));
            }
            Update::Message(message) => self.app.say(message),
        }
    }

    fn suspend(&mut self, screen: &mut Screen) -> Result<()> {
        if !screen::has_job_control() {
            self.app.say("There is no shell to suspend to; q quits");
            return Ok(());
        }
        // A stopped governor could not take the hooks off, whatever they came to cost.
        self.live = None;
        screen.suspend()?;
        // In the background this stops again, before the probes are attached.
        screen.retake()?;
        screen.draw(&mut self.app)?;
        self.live = self.options.clone().map(Live::start).transpose()?;
        Ok(())
    }
}

fn is_hang_up(error: &anyhow::Error) -> bool {
    error.chain().count() == 1
        && error.downcast_ref::<std::io::Error>().is_some_and(|it| it.raw_os_error() == Some(libc::EIO))
}
