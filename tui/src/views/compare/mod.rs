//! Workloads side by side, against a baseline.

mod draw;
mod names;
mod table;

use std::sync::Arc;

use boxtop_model::Workload;
use boxtop_model::compare::{self, Side};
use ratatui::layout::Rect;

use self::table::Row;
use super::{Reply, View, detail::Detail, flame::FlameGraph};
use crate::help::Topic;
use crate::keys::{Command, Scope};
use crate::scene::{Focus, Scene};
use crate::subject::Subject;
use crate::widgets::{Canvas, cursor::Cursor};

pub struct Compare {
    /// Two or more, one a column.
    subjects: Vec<Subject>,
    names: Vec<String>,
    /// Each as it is in this scene, under its short name, if it is alive.
    workloads: Vec<Option<Workload>>,
    /// Why each differs from the baseline; `None` for the baseline itself.
    reasons: Vec<Option<String>>,
    baseline: usize,
    column: usize,
    with_blank: bool,
    ratios: bool,
    rows: Vec<Row>,
    cursor: Cursor,
}

impl Compare {
    pub fn new(subjects: Vec<Subject>) -> Self {
        Self {
            subjects,
            names: Vec::new(),
            workloads: Vec::new(),
            reasons: Vec::new(),
            baseline: 0,
            column: 1,
            with_blank: false,
            ratios: false,
            rows: Vec::new(),
            cursor: Cursor::default(),
        }
    }

    fn name(&self, column: usize) -> &str {
        &self.names[column]
    }

    fn reason(&self, column: usize) -> String {
        match (&self.workloads[column], &self.workloads[self.baseline]) {
            (Some(workload), Some(baseline)) => compare::why(workload, baseline),
            (None, _) => format!("{} is not running at this time.", self.name(column)),
            (_, None) => format!("The baseline, {}, is not running at this time.", self.name(self.baseline)),
        }
    }

    /// The selected workload, and the baseline unless that is the one.
    fn pair(&self) -> (Subject, Option<Subject>) {
        let baseline = (self.column != self.baseline).then(|| self.subjects[self.baseline].clone());
        (self.subjects[self.column].clone(), baseline)
    }
}

impl View for Compare {
    fn scope(&self) -> Scope {
        Scope::Compare
    }

    fn focus(&self, focus: &mut Focus) {
        focus.subjects.clone_from(&self.subjects);
    }

    fn update(&mut self, scene: &Scene) {
        self.subjects.iter_mut().for_each(|subject| subject.renew(&scene.report));
        self.workloads = self.subjects.iter().map(|subject| subject.find(&scene.report)).collect();
        let latest = self
            .workloads
            .iter()
            .zip(&self.subjects)
            .map(|(it, subject)| it.as_ref().map_or(&*subject.identity, |it| &it.identity));
        self.names = names::short(&Vec::from_iter(latest));
        for (workload, name) in self.workloads.iter_mut().zip(&self.names) {
            workload.iter_mut().for_each(|workload| Arc::make_mut(&mut workload.identity).name.clone_from(name));
        }
        let columns = 0..self.subjects.len();
        self.reasons = columns.clone().map(|column| (column != self.baseline).then(|| self.reason(column))).collect();

        let side = |column: usize| {
            let intervals = scene.intervals.iter().filter_map(|report| self.subjects[column].find(report)).collect();
            Some((column, Side { intervals, ..self.workloads[column].clone()?.into() }))
        };
        let order = [self.baseline].into_iter().chain(columns.filter(|column| *column != self.baseline));
        let (places, sides): (Vec<_>, Vec<_>) = order.filter_map(side).unzip();
        let selected = self.rows.get(self.cursor.index).map(Row::id);
        self.rows = table::rows(&sides, &places, self.subjects.len(), self.with_blank);
        self.cursor.follow(self.rows.iter().position(|row| Some(row.id()) == selected), self.rows.len());
    }

    fn apply(&mut self, command: Command, scene: &Scene) -> Reply {
        let columns = self.subjects.len();
        match command {
            Command::Move(motion) => self.cursor.go(motion, self.rows.len()),
            Command::Select(index) => self.cursor.follow(Some(index), self.rows.len()),
            Command::Left => self.column = (self.column + columns - 1) % columns,
            Command::Right => self.column = (self.column + 1) % columns,
            Command::Pane(column) => self.column = column.min(columns - 1),
            Command::Baseline => {
                std::mem::swap(&mut self.baseline, &mut self.column);
                self.update(scene);
            }
            Command::AllRows => {
                self.with_blank ^= true;
                self.update(scene);
            }
            Command::Ratios => self.ratios ^= true,
            Command::Open => {
                let (subject, baseline) = self.pair();
                return Reply::Open(Box::new(Detail::new(subject, baseline)));
            }
            Command::Flame => {
                let (subject, baseline) = self.pair();
                return Reply::Open(Box::new(FlameGraph::new(subject, baseline)));
            }
            _ => return Reply::Unused,
        }
        Reply::Done
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect, scene: &Scene) {
        self.draw_all(canvas, area, scene);
    }

    fn topic(&self, _: &Scene) -> Option<Topic> {
        let named = |column: usize| self.name(column).to_owned();
        match self.rows.get(self.cursor.index)? {
            Row::Heading(..) => None,
            Row::Figures { measure, cells, .. } => {
                let readings = cells.iter().enumerate().filter_map(|(at, cell)| Some((named(at), cell.clone()?.0)));
                Some(measure.topic(readings))
            }
            Row::Setting { title, values } => {
                let reading = |(at, value): (_, &Option<String>)| {
                    format!("{}: {}", named(at), value.as_deref().unwrap_or("could not be read"))
                };
                Some(Topic { title: (*title).to_owned(), paragraphs: values.iter().enumerate().map(reading).collect() })
            }
        }
    }

    fn json(&self, scene: &Scene) -> serde_json::Value {
        let workloads: Vec<_> = self.subjects.iter().filter_map(|subject| subject.find(&scene.report)).collect();
        let mut document = super::export(scene, &workloads);
        document["baseline"] = self.subjects[self.baseline].key().into();
        document["why"] = self.reasons.iter().flatten().cloned().collect();
        document
    }
}
