//! A line of input at the foot of the screen.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::theme;
use crate::widgets::Canvas;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Find,
    Jump,
    SaveRecording,
    SaveJson,
}

pub struct Prompt {
    pub purpose: Purpose,
    pub question: &'static str,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Typed {
    More,
    Entered,
    Cancelled,
}

impl Prompt {
    pub fn press(&mut self, key: KeyEvent) -> Typed {
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Enter, _) | (KeyCode::Char('j'), true) => return Typed::Entered,
            (KeyCode::Esc, _) | (KeyCode::Char('c' | 'g'), true) => return Typed::Cancelled,
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => drop(self.text.pop()),
            (KeyCode::Char('u'), true) => self.text.clear(),
            (KeyCode::Char('w'), true) => {
                let word = self.text.trim_end_matches([' ', '/']).rfind([' ', '/']);
                self.text.truncate(word.map_or(0, |at| at + 1));
            }
            (KeyCode::Char(character), false) if !character.is_control() => self.text.push(character),
            _ => {}
        }
        Typed::More
    }

    pub fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        canvas.take(&mut area, Span::styled(format!(" {} ", self.question), theme::BANNER));
        let line = Line::from(vec![Span::raw(format!(" {}", self.text)), Span::styled(" ", theme::SELECTED)]);
        // Too long a line loses its start, not the place where one types.
        canvas.put(area, if line.width() > area.width.into() { line.right_aligned() } else { line });
    }
}
