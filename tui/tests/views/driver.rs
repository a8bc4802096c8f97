//! Plays the part of the program around the screen: keys in, scenes made to order, frames out.

use std::sync::Arc;

use boxtop_model::Sample;
use boxtop_tui::{Action, App, Clock, Config, Lens, Refocused};
use jiff::tz::TimeZone;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{Event, KeyCode, KeyEvent};
use ratatui::layout::Rect;

pub struct Driver {
    pub app: App,
    lens: Lens,
    samples: Vec<Sample>,
    pub size: (u16, u16),
}

pub fn config() -> Config {
    Config { colour: true, zone: TimeZone::UTC, replay: false, exact: false }
}

pub fn key(character: char) -> Event {
    Event::Key(KeyEvent::from(match character {
        '\n' => KeyCode::Enter,
        '\x1b' => KeyCode::Esc,
        _ => KeyCode::Char(character),
    }))
}

impl Driver {
    pub fn new(config: Config, samples: impl IntoIterator<Item = Sample>) -> Self {
        let app = App::new(config);
        let mut driver = Self { lens: Lens::new(app.focus()), app, samples: Vec::new(), size: (120, 36) };
        driver.feed(samples);
        driver
    }

    pub fn feed(&mut self, samples: impl IntoIterator<Item = Sample>) {
        for sample in samples {
            self.lens.push(sample.clone());
            self.samples.push(sample);
        }
        let (first, last) = (self.samples[0].end, self.samples[self.samples.len() - 1].end);
        self.app.set_clock(Clock { first, last, place: 1.0, paused: false });
        self.app.show(Arc::new(self.lens.scene().unwrap()));
    }

    /// Gives the screen what it now needs.
    pub fn refocus(&mut self) {
        match self.lens.refocus(self.app.focus()) {
            Refocused::Done => {}
            Refocused::NeedsScene => self.feed([]),
            Refocused::NeedsSamples => {
                self.lens = Lens::new(self.app.focus());
                let samples = std::mem::take(&mut self.samples);
                self.feed(samples);
            }
        }
    }

    pub fn send(&mut self, event: &Event) -> Option<Action> {
        self.frame();
        let action = self.app.handle(event);
        self.refocus();
        action
    }

    /// Returns what the last key asked for.
    pub fn press(&mut self, keys: &str) -> Option<Action> {
        keys.chars().fold(None, |_, character| self.send(&key(character)))
    }

    pub fn frame(&mut self) -> Buffer {
        let mut buffer = Buffer::empty(Rect::new(0, 0, self.size.0, self.size.1));
        self.app.draw(&mut buffer);
        buffer
    }
}
