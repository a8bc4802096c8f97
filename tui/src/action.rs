//! What the screen asks of whoever drives it, and what it is told about time.

use jiff::Timestamp;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Quit,
    Suspend,
    /// Paint every cell again.
    Redraw,
    Exact(bool),
    Seek(Seek),
    SaveRecording {
        path: String,
    },
    SaveJson {
        path: String,
        document: serde_json::Value,
    },
}

/// A move through the history. All but `Toggle` and `Latest` leave it paused.
#[derive(Clone, Debug, PartialEq)]
pub enum Seek {
    Toggle,
    Steps(i32),
    Seconds(i64),
    /// From 0, the oldest sample, to 1, the newest.
    Fraction(f64),
    /// A time as the user typed it.
    To(String),
    Latest,
}

/// The history that can be walked through, and whether the screen is moving through it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Clock {
    pub first: Timestamp,
    pub last: Timestamp,
    /// Where the screen stands among the samples, from 0 to 1.
    pub place: f64,
    pub paused: bool,
}
