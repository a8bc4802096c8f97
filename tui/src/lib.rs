//! boxtop's terminal views. This crate draws [`Scene`]s and turns keys into [`Action`]s; it does no I/O and knows
//! no kernel. A [`Lens`] makes scenes from samples, live or recorded.

mod action;
mod app;
mod chrome;
mod help;
mod keys;
mod lens;
mod measure;
mod prompt;
mod scene;
mod subject;
mod theme;
mod views;
mod widgets;

pub use action::{Action, Clock, Seek};
pub use app::{App, Config, MOST_COMPARED};
pub use lens::{Lens, PAST_SAMPLES, Refocused};
pub use scene::{Focus, Scene};
