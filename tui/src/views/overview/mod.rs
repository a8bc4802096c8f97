//! The table of all workloads.

mod column;
mod draw;
mod order;

use std::collections::{HashMap, HashSet};

use boxtop_model::metrics;
use ratatui::layout::Rect;

use self::column::Column;
use self::order::{Branch, Entry, Order};
use super::{Reply, View, compare::Compare, detail::Detail, flame::FlameGraph};
use crate::app::MOST_COMPARED;
use crate::help::Topic;
use crate::keys::{Command, Scope};
use crate::measure::Measure;
use crate::scene::{Focus, Scene};
use crate::subject::Subject;
use crate::widgets::{Canvas, cursor::Cursor};

pub struct Overview {
    order: Order,
    entries: Vec<Entry>,
    /// The table never shrinks, so that what is under it stays put.
    most_entries: usize,
    cursor: Cursor,
    /// The key of the selected row.
    selected: Option<String>,
    /// The first is the baseline.
    marks: Vec<Subject>,
    /// Columns that the user turned on or off.
    chosen: HashMap<String, bool>,
    /// The columns last drawn.
    shown: Vec<Column>,
    menu: Option<Menu>,
    /// The order has changed and the rows have not, as that takes too long for a key: the next scene brings them.
    awaits_scene: bool,
}

/// A list of all columns.
struct Menu {
    sorts: bool,
    cursor: Cursor,
}

impl Default for Overview {
    fn default() -> Self {
        let column = Column::Measure(Measure::Metric(&metrics::ALL[0]));
        Self {
            order: Order {
                column,
                reversed: false,
                filter: String::new(),
                hide_idle: false,
                tree: false,
                folded: HashSet::new(),
            },
            entries: Vec::new(),
            most_entries: 0,
            cursor: Cursor::default(),
            selected: None,
            marks: Vec::new(),
            chosen: HashMap::new(),
            shown: Vec::new(),
            menu: None,
            awaits_scene: false,
        }
    }
}

impl Overview {
    fn entry(&self) -> Option<Entry> {
        self.entries.get(self.cursor.index).copied()
    }

    fn subject(&self, scene: &Scene) -> Option<Subject> {
        self.entry().map(|entry| Subject::row(&scene.workload(entry.row).identity))
    }

    fn select(&mut self, index: usize, scene: &Scene) {
        self.cursor.follow(Some(index), self.entries.len());
        self.selected = self.entry().map(|entry| scene.workload(entry.row).identity.key.clone());
    }

    /// Whoever was at the top of the old order wants the top of the new one.
    fn reorder(&mut self, scene: &Scene) {
        let at_top = self.cursor.index == 0;
        self.update(scene);
        if at_top {
            self.select(0, scene);
        }
    }

    fn sort_by(&mut self, column: Column, scene: &Scene) {
        let (worst_first, had_findings) = (matches!(column, Column::Finding), self.order.needs_findings());
        self.order.reversed = !worst_first && column.id() == self.order.column.id() && !self.order.reversed;
        self.order.column = column;
        if worst_first {
            self.cursor.index = 0;
        }
        if worst_first && !had_findings {
            (self.selected, self.awaits_scene) = (None, true);
        } else {
            self.reorder(scene);
        }
    }

    fn mark(&mut self, scene: &Scene) -> Reply {
        let Some(subject) = self.subject(scene) else { return Reply::Done };
        match self.marks.iter().position(|mark| mark.key() == subject.key()) {
            Some(place) => drop(self.marks.remove(place)),
            None if self.marks.len() == MOST_COMPARED => {
                return Reply::Say(format!("At most {MOST_COMPARED} workloads can be compared; U clears the marks"));
            }
            None => self.marks.push(subject),
        }
        self.select(self.cursor.index + 1, scene);
        Reply::Done
    }

    /// One mark is compared with the selected row.
    fn compare(&self, scene: &Scene) -> Reply {
        let mut subjects = self.marks.clone();
        if let [mark] = &self.marks[..] {
            subjects.extend(self.subject(scene).filter(|subject| subject.key() != mark.key()));
        }
        match subjects.len() {
            ..2 => Reply::Say("Mark two or more workloads with Space, the baseline first, then press c".to_owned()),
            _ => Reply::Open(Box::new(Compare::new(subjects))),
        }
    }

    fn fold(&mut self, folded: bool, scene: &Scene) {
        let Some(Entry { row, branch }) = self.entry() else { return };
        let key = scene.workload(row).identity.key.clone();
        match (branch, folded) {
            (Branch::Open, true) => drop(self.order.folded.insert(key)),
            (Branch::Folded, false) => drop(self.order.folded.remove(&key)),
            (Branch::Member | Branch::LastMember, true) => {
                let group = self.entries[..self.cursor.index].iter().rposition(|entry| entry.branch == Branch::Open);
                self.select(group.unwrap_or(0), scene);
            }
            _ => return,
        }
        self.update(scene);
    }

    fn is_shown(&self, column: &Column) -> bool {
        self.shown.iter().any(|shown| shown.id() == column.id())
    }

    fn apply_in_menu(&mut self, mut menu: Menu, command: Command, scene: &Scene) {
        let columns = Column::all(scene);
        match command {
            Command::Move(motion) => menu.cursor.go(motion, columns.len()),
            Command::Select(index) => menu.cursor.follow(Some(index), columns.len()),
            Command::Open | Command::Mark => {}
            _ => return,
        }
        if let (false, Some(column)) = (matches!(command, Command::Move(_)), columns.get(menu.cursor.index)) {
            if menu.sorts {
                return self.sort_by(column.clone(), scene);
            }
            let on = self.is_shown(column) || self.chosen.get(&column.id()) == Some(&true);
            self.chosen.insert(column.id(), !on);
        }
        self.menu = Some(menu);
    }

    fn open_menu(&mut self, sorts: bool, scene: &Scene) {
        let (columns, mut cursor) = (Column::all(scene), Cursor::default());
        cursor.follow(columns.iter().position(|column| column.id() == self.order.column.id()), columns.len());
        self.menu = Some(Menu { sorts, cursor });
    }
}

impl View for Overview {
    fn scope(&self) -> Scope {
        Scope::Overview
    }

    fn focus(&self, focus: &mut Focus) {
        focus.groups = self.order.tree;
        focus.findings = self.order.needs_findings();
    }

    fn update(&mut self, scene: &Scene) {
        (self.entries, self.awaits_scene) = (self.order.entries(scene), false);
        self.most_entries = self.most_entries.max(self.entries.len());
        let is_selected = |entry: &Entry| Some(&scene.workload(entry.row).identity.key) == self.selected.as_ref();
        self.select(self.entries.iter().position(is_selected).unwrap_or(self.cursor.index), scene);
    }

    fn apply(&mut self, command: Command, scene: &Scene) -> Reply {
        // A key typed ahead must act on the rows that were asked for.
        if self.awaits_scene {
            self.update(scene);
        }
        if let Some(menu) = self.menu.take() {
            self.apply_in_menu(menu, command, scene);
            return Reply::Done;
        }
        let open = |view: Option<Box<dyn View>>| view.map_or(Reply::Done, Reply::Open);
        match command {
            Command::Move(motion) => {
                self.cursor.go(motion, self.entries.len());
                self.select(self.cursor.index, scene);
            }
            Command::Select(index) if index != self.cursor.index => self.select(index, scene),
            Command::Open | Command::Select(_) => {
                return open(self.subject(scene).map(|subject| Box::new(Detail::new(subject, None)) as _));
            }
            Command::Flame => {
                return open(self.subject(scene).map(|subject| Box::new(FlameGraph::new(subject, None)) as _));
            }
            Command::Pane(index) => {
                self.select(index, scene);
                return self.mark(scene);
            }
            Command::Mark => return self.mark(scene),
            Command::Unmark => self.marks.clear(),
            Command::Compare => return self.compare(scene),
            Command::Search => return Reply::Ask("Filter", self.order.filter.clone()),
            Command::Find(text) => {
                self.order.filter = text;
                self.reorder(scene);
            }
            Command::Back if !self.order.filter.is_empty() => {
                self.order.filter.clear();
                self.update(scene);
            }
            Command::SortBy(id) => {
                if let Some(column) = Column::all(scene).into_iter().find(|column| column.id() == id) {
                    self.sort_by(column, scene);
                }
            }
            Command::SortBeside(step) => {
                let place = self.shown.iter().position(|column| column.id() == self.order.column.id());
                if let Some(column) = place.and_then(|place| self.shown.get(place.checked_add_signed(step)?)) {
                    self.sort_by(column.clone(), scene);
                }
            }
            Command::Invert => {
                self.order.reversed ^= true;
                self.reorder(scene);
            }
            Command::Tree => {
                self.order.tree ^= true;
                match self.order.tree {
                    true => self.awaits_scene = true,
                    false => self.update(scene),
                }
            }
            Command::Idle => {
                self.order.hide_idle ^= true;
                self.update(scene);
            }
            Command::Left => self.fold(true, scene),
            Command::Right => self.fold(false, scene),
            Command::ChooseSort => self.open_menu(true, scene),
            Command::ChooseColumns => self.open_menu(false, scene),
            _ => return Reply::Unused,
        }
        Reply::Done
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect, scene: &Scene) {
        self.draw_all(canvas, area, scene);
    }

    fn topic(&self, scene: &Scene) -> Option<Topic> {
        let in_menu = self.menu.as_ref().and_then(|menu| Column::all(scene).into_iter().nth(menu.cursor.index));
        Some(match in_menu.as_ref().unwrap_or(&self.order.column) {
            Column::Measure(measure) => measure.topic_for(self.entry().map(|entry| scene.workload(entry.row))),
            column => {
                let (_, title, help) = column.describe();
                Topic { title, paragraphs: vec![help.to_owned()] }
            }
        })
    }

    fn json(&self, scene: &Scene) -> serde_json::Value {
        // An open group's total would count its members twice.
        let entries = self.entries.iter().filter(|entry| entry.branch != Branch::Open);
        super::export(scene, entries.map(|entry| scene.workload(entry.row)))
    }
}
