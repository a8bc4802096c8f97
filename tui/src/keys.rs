//! The key table. Dispatch, the key bar and the help all come from it.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::action::Seek;

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Move(Motion),
    Left,
    Right,
    Open,
    Back,
    Mark,
    Unmark,
    Compare,
    Baseline,
    Flame,
    Tree,
    Idle,
    Search,
    /// What has been typed after `Search` so far.
    Find(String),
    NextMatch(isize),
    ChooseSort,
    /// By the column with this id.
    SortBy(String),
    SortBeside(isize),
    Invert,
    ChooseColumns,
    AllRows,
    Ratios,
    OtherEvent,
    /// A row, or a frame of the flame graph, by its place in what was drawn.
    Select(usize),
    /// A tab, a column of the comparison, or the place for a mark on a row.
    Pane(usize),
    Seek(Seek),
    Jump,
    Smooth(isize),
    Exact,
    SaveRecording,
    SaveJson,
    Help,
    Redraw,
    Suspend,
    /// Leaves a view, or the program from the overview.
    Leave,
    Quit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Motion {
    Rows(isize),
    HalfPages(isize),
    First,
    Last,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Overview,
    Compare,
    Detail,
    Flame,
    Time,
    Everywhere,
}

pub struct Binding {
    /// Separated by spaces. The key bar shows the first.
    pub keys: &'static str,
    pub command: Command,
    /// Its word in the key bar, if it has a place there.
    pub label: &'static str,
    pub help: &'static str,
}

impl Binding {
    pub fn first_key(&self) -> &'static str {
        self.keys.split(' ').next().unwrap_or_default()
    }
}

impl Scope {
    pub fn title(self) -> &'static str {
        match self {
            Self::Overview => "Overview",
            Self::Compare => "Compare",
            Self::Detail => "Detail",
            Self::Flame => "Flame graph",
            Self::Time => "Time",
            Self::Everywhere => "Everywhere",
        }
    }

    /// The scopes whose keys work in this one, the first match winning.
    pub fn chain(self) -> [Self; 3] {
        [self, Self::Time, Self::Everywhere]
    }

    pub fn bindings(self) -> Vec<Binding> {
        use Command::*;
        let key = |keys, command, label, help| Binding { keys, command, label, help };
        let sort = |keys, id: &str, help| key(keys, SortBy(id.to_owned()), "", help);
        let seek = |keys, seek, label, help| key(keys, Seek(seek), label, help);
        use crate::action::Seek as To;
        match self {
            Self::Overview => vec![
                key("Enter", Open, "why", "findings and detail"),
                key("Space m", Mark, "mark", "mark for comparison"),
                key("c", Compare, "compare", "compare the marked workloads"),
                key("U", Unmark, "", "clear the marks"),
                key("f", Flame, "flame", "flame graph"),
                key("!", SortBy("finding".to_owned()), "worst", "costliest finding first"),
                key("/ \\ F3 F4", Search, "filter", "filter by name, kind, image or path"),
                key("s F6", ChooseSort, "sort", "choose the sort column"),
                key("< ,", SortBeside(-1), "", "sort by the column to the left"),
                key("> .", SortBeside(1), "", "sort by the column to the right"),
                key("I r", Invert, "", "reverse the order"),
                sort("P", "cpu_cores", "sort by CPU"),
                sort("M", "memory_bytes", "sort by memory"),
                sort("N", "name", "sort by name"),
                key("t F5", Tree, "tree", "tree or flat list"),
                key("← h", Left, "", "fold the group"),
                key("→ l", Right, "", "unfold the group"),
                key("i", Idle, "", "hide or show idle workloads"),
                key("o F2", ChooseColumns, "columns", "choose columns"),
            ],
            Self::Compare => vec![
                key("← h S-Tab", Left, "", "previous workload"),
                key("→ l Tab", Right, "next", "next workload"),
                key("b", Baseline, "baseline", "make it the baseline"),
                key("Enter", Open, "why", "its findings against the baseline"),
                key("f", Flame, "flame diff", "its flame graph against the baseline"),
                key("r %", Ratios, "ratios", "ratios in place of figures"),
                key("a", AllRows, "all rows", "also show rows that are zero or missing"),
            ],
            Self::Detail => vec![
                key("← h S-Tab", Left, "", "previous tab"),
                key("→ l Tab", Right, "next tab", "next tab; 1 to 7 go straight to one"),
                key("f", Flame, "flame", "flame graph"),
            ],
            Self::Flame => vec![
                key("← h", Left, "", "frame to the left"),
                key("→ l", Right, "", "frame to the right"),
                key("Enter", Open, "zoom", "zoom to the frame; Esc zooms out"),
                key("/ F3", Search, "search", "highlight frames by name"),
                key("n", NextMatch(1), "next", "next match"),
                key("N", NextMatch(-1), "", "previous match"),
                key("o", OtherEvent, "off-CPU", "time on or off a CPU"),
                key("r", Invert, "swap", "swap the two sides of a difference"),
            ],
            Self::Time => vec![
                seek("p Z", To::Toggle, "pause", "pause or go on"),
                seek("[", To::Steps(-1), "back", "one sample back"),
                seek("]", To::Steps(1), "forward", "one sample forward"),
                seek("{", To::Seconds(-60), "", "a minute back"),
                seek("}", To::Seconds(60), "", "a minute forward"),
                key("@", Jump, "jump", "jump to a time: 10m ago, 03:00"),
                seek("0", To::Fraction(0.0), "", "the oldest sample"),
                seek("$ L", To::Latest, "", "the newest sample"),
                key("+ =", Smooth(1), "", "average over a longer span"),
                key("-", Smooth(-1), "", "average over a shorter span"),
                key("w", SaveRecording, "save", "save the history as a recording"),
                key("e", SaveJson, "json", "save this view as JSON"),
                key("x", Exact, "exact", "exact tracing on or off"),
            ],
            Self::Everywhere => vec![
                key("↓ j ^N ^E", Move(Motion::Rows(1)), "", "down"),
                key("↑ k ^P ^Y", Move(Motion::Rows(-1)), "", "up"),
                key("PgDn ^F", Move(Motion::HalfPages(2)), "", "a page down"),
                key("PgUp ^B", Move(Motion::HalfPages(-2)), "", "a page up"),
                key("^D d", Move(Motion::HalfPages(1)), "", "half a page down"),
                key("^U u", Move(Motion::HalfPages(-1)), "", "half a page up"),
                key("Home g", Move(Motion::First), "", "first row"),
                key("End G", Move(Motion::Last), "", "last row"),
                key("Esc Bksp", Back, "", "back"),
                key("? F1", Help, "", "this help"),
                key("^L", Redraw, "", "redraw"),
                key("^Z", Suspend, "", "suspend"),
                key("q", Leave, "", "back, or quit from the overview"),
                key("Q ^C F10", Quit, "", "quit"),
            ],
        }
    }

    pub fn command(self, key: KeyEvent) -> Option<Command> {
        let name = name(key)?;
        if let (Self::Detail | Self::Compare, Ok(number @ 1..)) = (self, name.parse::<usize>()) {
            return Some(Command::Pane(number - 1));
        }
        let mut bindings = self.chain().into_iter().flat_map(Self::bindings);
        bindings.find(|binding| binding.keys.split(' ').any(|key| key == name)).map(|binding| binding.command)
    }
}

fn name(key: KeyEvent) -> Option<String> {
    let name = match key.code {
        KeyCode::Char('j') if key.modifiers.contains(KeyModifiers::CONTROL) => "Enter",
        KeyCode::Char(letter) if key.modifiers.contains(KeyModifiers::CONTROL) => {
            return Some(format!("^{}", letter.to_ascii_uppercase()));
        }
        KeyCode::Char(' ') => "Space",
        KeyCode::Char(character) => return Some(character.to_string()),
        KeyCode::F(number) => return Some(format!("F{number}")),
        KeyCode::Enter => "Enter",
        KeyCode::Esc => "Esc",
        KeyCode::Backspace => "Bksp",
        KeyCode::Tab => "Tab",
        KeyCode::BackTab => "S-Tab",
        KeyCode::Left => "←",
        KeyCode::Right => "→",
        KeyCode::Up => "↑",
        KeyCode::Down => "↓",
        KeyCode::PageUp => "PgUp",
        KeyCode::PageDown => "PgDn",
        KeyCode::Home => "Home",
        KeyCode::End => "End",
        _ => return None,
    };
    Some(name.to_owned())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_key_means_two_things_in_one_view() {
        for scope in [Scope::Overview, Scope::Compare, Scope::Detail, Scope::Flame] {
            let mut seen = HashSet::new();
            for binding in scope.chain().into_iter().flat_map(Scope::bindings) {
                assert!(binding.keys.split(' ').all(|key| seen.insert(key)), "{} in {scope:?}", binding.keys);
            }
        }
    }
}
