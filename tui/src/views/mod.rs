//! The screens. The overview is always there, and the others stack on it.

pub mod compare;
pub mod detail;
pub mod flame;
pub mod overview;

use boxtop_model::Workload;
use boxtop_model::export::Document;
use ratatui::layout::Rect;

use crate::help::Topic;
use crate::keys::{Command, Scope};
use crate::scene::{Focus, Scene};
use crate::widgets::Canvas;

pub trait View {
    fn scope(&self) -> Scope;
    /// Adds what it needs of the scenes to come.
    fn focus(&self, focus: &mut Focus);
    /// Called before anything else is done with a scene that it has not seen.
    fn update(&mut self, scene: &Scene);
    fn apply(&mut self, command: Command, scene: &Scene) -> Reply;
    fn draw(&mut self, canvas: &mut Canvas, area: Rect, scene: &Scene);
    /// What is selected, for the help to explain.
    fn topic(&self, scene: &Scene) -> Option<Topic>;
    fn json(&self, scene: &Scene) -> serde_json::Value;
}

pub enum Reply {
    Done,
    /// It means nothing in this view as it stands.
    Unused,
    Open(Box<dyn View>),
    Say(String),
    /// Read a line, beginning with this text, and send it back as `Command::Find`.
    Ask(&'static str, String),
}

/// These rows as `boxtop export` prints them.
fn export<'a>(scene: &'a Scene, rows: impl IntoIterator<Item = &'a Workload>) -> serde_json::Value {
    serde_json::json!(Document::new(&scene.report.span, rows))
}
