//! Everything about one workload, a tab for each topic.

mod pages;
pub mod summary;
mod syscalls;

use boxtop_model::Workload;
use boxtop_model::metrics::Metric;
use boxtop_model::syscall_table::SyscallRow;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::{Reply, View, flame::FlameGraph};
use crate::help::Topic;
use crate::keys::{Command, Scope};
use crate::measure::Measure;
use crate::scene::{Focus, Scene};
use crate::subject::Subject;
use crate::theme;
use crate::widgets::cursor::{Cursor, Scroll};
use crate::widgets::text::{self, certainty, fit, gap, muted, right};
use crate::widgets::{Canvas, bottom_of, chart, left_of, top_of};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Tab {
    Why,
    Syscalls,
    Isolation,
    Neighbours,
    Processes,
    VmExits,
    Metrics,
}

const TABS: [(Tab, &str); 7] = [
    (Tab::Why, "Why"),
    (Tab::Syscalls, "Syscalls"),
    (Tab::Isolation, "Isolation"),
    (Tab::Neighbours, "Neighbours"),
    (Tab::Processes, "Processes"),
    (Tab::VmExits, "VM exits"),
    (Tab::Metrics, "Metrics"),
];
/// Charted under the findings, as many as there is room for.
const VITALS: [&str; 4] = ["cpu_cores", "runqueue_wait_cores", "syscalls_per_s", "memory_bytes"];
/// Longer lines of prose are hard to read.
const WIDEST_TEXT: usize = 140;
const CHART_WIDTH: usize = 38;

pub struct Detail {
    subject: Subject,
    baseline: Option<Subject>,
    workload: Option<Workload>,
    syscalls: Vec<SyscallRow>,
    measures: Vec<Measure>,
    tab: usize,
    syscall: Cursor,
    measure: Cursor,
    scroll: Scroll,
}

impl Detail {
    pub fn new(subject: Subject, baseline: Option<Subject>) -> Self {
        Self {
            subject,
            baseline,
            workload: None,
            syscalls: Vec::new(),
            measures: Vec::new(),
            tab: 0,
            syscall: Cursor::default(),
            measure: Cursor::default(),
            scroll: Scroll::default(),
        }
    }

    fn draw_title_and_tabs(&self, canvas: &mut Canvas, area: &mut Rect) {
        let identity = self.workload.as_ref().map_or(&self.subject.identity, |workload| &workload.identity);
        let name = Span::styled(text::name(&identity.name, usize::from(area.width) / 2), theme::STRONG);
        let title = Line::from(name) + gap(2) + muted(summary::facts(identity).join(" · "));
        canvas.put(top_of(area, 1), Line::from(fit(title, area.width.into())));
        let mut row = top_of(area, 1);
        let numbered = row.width >= 82;
        for (index, (_, title)) in TABS.iter().enumerate() {
            let number = if numbered { format!(" {}", index + 1) } else { String::new() };
            let tab = match index == self.tab {
                true => Line::from(Span::styled(format!("{number} {title} "), theme::BANNER)),
                false => Line::from(vec![muted(number), Span::raw(format!(" {title} "))]),
            };
            let room = canvas.take(&mut row, tab);
            canvas.on_click(room, Command::Pane(index));
        }
        top_of(area, usize::from(area.height >= 24));
    }

    fn draw_chart(&self, canvas: &mut Canvas, mut area: Rect, scene: &Scene, measure: &Measure) {
        canvas.section(&mut area, &measure.label(), "");
        let subjects = std::slice::from_ref(&self.subject);
        chart::history(canvas, area, scene, subjects, measure.unit(), |workload| measure.of(workload));
    }

    fn draw_why(&mut self, canvas: &mut Canvas, mut area: Rect, scene: &Scene, workload: &Workload) {
        let baseline = self.baseline.as_ref().and_then(|baseline| baseline.find(&scene.report));
        let lines = summary::page(workload, baseline.as_ref(), usize::from(area.width).min(WIDEST_TEXT), canvas.colour);
        let spare = usize::from(area.height).saturating_sub(lines.len() + 1);
        let mut charts = bottom_of(&mut area, if spare < 6 { 0 } else { spare.min(24) });
        self.scroll.draw(canvas, area, lines);
        let count = (usize::from(charts.width) / CHART_WIDTH).clamp(1, VITALS.len());
        let width = (usize::from(charts.width) + 2) / count;
        for metric in VITALS.into_iter().filter_map(Metric::named).take(count) {
            self.draw_chart(canvas, left_of(&mut charts, width.saturating_sub(2)), scene, &Measure::Metric(metric));
            left_of(&mut charts, 2);
        }
    }

    fn draw_metrics(&mut self, canvas: &mut Canvas, mut area: Rect, scene: &Scene, workload: &Workload) {
        let (list, mut about) = if area.width >= 140 {
            let list = left_of(&mut area, 84);
            left_of(&mut area, 2);
            (list, top_of(&mut area, 24))
        } else {
            let height = usize::from(area.height) * 2 / 5;
            let about = bottom_of(&mut area, height);
            (area, about)
        };
        let measures = &self.measures;
        self.measure.draw(canvas, list, measures.len(), |index| {
            let (measure, figure) = (&measures[index], measures[index].of(workload));
            let mut line = Line::from(fit(measure.label(), 20));
            line.extend(right(text::figure(measure.unit(), &figure), 10));
            fit(line + gap(2) + muted(certainty(measure.unit(), &figure)), list.width.into()).into()
        });
        let Some(measure) = measures.get(self.measure.index) else { return };
        let help = text::wrap("", measure.help(), theme::MUTED, about.width.into());
        canvas.lines(bottom_of(&mut about, help.len().min(3)), help);
        self.draw_chart(canvas, about, scene, measure);
    }
}

impl View for Detail {
    fn scope(&self) -> Scope {
        Scope::Detail
    }

    fn focus(&self, focus: &mut Focus) {
        focus.subjects = vec![self.subject.clone()];
    }

    fn update(&mut self, scene: &Scene) {
        self.subject.renew(&scene.report);
        self.workload = self.subject.find(&scene.report);
        self.measures = Measure::metrics(&scene.report.span.host);
        let selected = self.syscalls.get(self.syscall.index).map(|row| row.syscall);
        self.syscalls = self.workload.as_ref().map_or(Vec::new(), Workload::syscalls);
        self.syscall.follow(self.syscalls.iter().position(|row| Some(row.syscall) == selected), self.syscalls.len());
    }

    fn apply(&mut self, command: Command, _: &Scene) -> Reply {
        let old_tab = self.tab;
        match (command, TABS[self.tab].0) {
            (Command::Move(motion), Tab::Syscalls) => self.syscall.go(motion, self.syscalls.len()),
            (Command::Move(motion), Tab::Metrics) => self.measure.go(motion, self.measures.len()),
            (Command::Move(motion), _) => self.scroll.go(motion),
            (Command::Select(index), Tab::Syscalls) => self.syscall.follow(Some(index), self.syscalls.len()),
            (Command::Select(index), Tab::Metrics) => self.measure.follow(Some(index), self.measures.len()),
            (Command::Left, _) => self.tab = (self.tab + TABS.len() - 1) % TABS.len(),
            (Command::Right, _) => self.tab = (self.tab + 1) % TABS.len(),
            (Command::Pane(tab), _) if tab < TABS.len() => self.tab = tab,
            (Command::Flame, _) => {
                return Reply::Open(Box::new(FlameGraph::new(self.subject.clone(), self.baseline.clone())));
            }
            _ => return Reply::Unused,
        }
        if self.tab != old_tab {
            self.scroll = Scroll::default();
        }
        Reply::Done
    }

    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect, scene: &Scene) {
        self.draw_title_and_tabs(canvas, &mut area);
        let Some(workload) = self.workload.clone() else {
            return canvas.put(area, muted("It is not running at this time; [ and { go back."));
        };
        let page = match TABS[self.tab].0 {
            Tab::Why => return self.draw_why(canvas, area, scene, &workload),
            Tab::Syscalls => return syscalls::draw(canvas, area, &workload, &self.syscalls, &mut self.syscall),
            Tab::Metrics => return self.draw_metrics(canvas, area, scene, &workload),
            Tab::Isolation => pages::isolation,
            Tab::Neighbours => pages::neighbours,
            Tab::Processes => pages::processes,
            Tab::VmExits => pages::vm_exits,
        };
        self.scroll.draw(canvas, area, page(&workload, usize::from(area.width).min(WIDEST_TEXT)));
    }

    fn topic(&self, _: &Scene) -> Option<Topic> {
        match TABS[self.tab].0 {
            Tab::Syscalls => self.syscalls.get(self.syscall.index).map(syscalls::topic),
            Tab::Metrics => self.measures.get(self.measure.index).map(|it| it.topic_for(self.workload.as_ref())),
            _ => None,
        }
    }

    fn json(&self, scene: &Scene) -> serde_json::Value {
        let mut document = super::export(scene, &self.workload);
        let baseline = self.baseline.as_ref().and_then(|baseline| baseline.find(&scene.report));
        if let Some((workload, baseline)) = self.workload.as_ref().zip(baseline) {
            document["baseline"] = baseline.identity.key.as_str().into();
            document["findings"] = serde_json::json!(workload.findings(Some(&baseline)));
        }
        document
    }
}
