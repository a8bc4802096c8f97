//! A flame graph that hangs from its root, alone or coloured by its difference from a baseline.

mod draw;
mod graph;

use std::sync::Arc;

use boxtop_model::profile::{Event, Profile};
use ratatui::layout::Rect;

use self::graph::Graph;
use super::{Reply, View};
use crate::help::Topic;
use crate::keys::{Command, Scope};
use crate::scene::{Focus, Scene};
use crate::subject::Subject;
use crate::widgets::Canvas;

pub struct FlameGraph {
    subject: Subject,
    baseline: Option<Subject>,
    event: Event,
    /// `None` until a scene with stacks has come.
    graph: Option<Graph>,
    /// Paths, which unlike ids outlast a refresh.
    zoom: Vec<Arc<str>>,
    selected: Vec<Arc<str>>,
    search: String,
    /// The first depth in sight.
    top: usize,
}

impl FlameGraph {
    pub fn new(subject: Subject, baseline: Option<Subject>) -> Self {
        let (zoom, selected) = Default::default();
        Self { subject, baseline, event: Event::Cpu, graph: None, zoom, selected, search: String::new(), top: 0 }
    }

    fn build(&self, scene: &Scene) -> Option<Graph> {
        let report = scene.profile.as_ref()?;
        let profile_of = |subject: &Subject| match subject.find(report) {
            Some(workload) => report.stacks.profile(&workload, self.event),
            None => Profile::new(self.event, []),
        };
        let (profile, baseline) = (profile_of(&self.subject), self.baseline.as_ref().map(profile_of));
        let mut graph = Graph::new(profile, baseline, report.span.seconds());
        graph.search(&self.search);
        Some(graph)
    }
}

impl View for FlameGraph {
    fn scope(&self) -> Scope {
        Scope::Flame
    }

    fn focus(&self, focus: &mut Focus) {
        focus.subjects = self.baseline.iter().chain([&self.subject]).cloned().collect();
        // The order must not change when the two are swapped, or their samples would be read again.
        focus.subjects.sort_by(|a, b| a.key().cmp(b.key()));
        focus.stacks = true;
    }

    fn update(&mut self, scene: &Scene) {
        self.baseline.iter_mut().chain([&mut self.subject]).for_each(|subject| subject.renew(&scene.report));
        self.graph = self.build(scene);
    }

    fn apply(&mut self, command: Command, scene: &Scene) -> Reply {
        let Some(graph) = &mut self.graph else { return Reply::Unused };
        let (root, selected) = (graph.flame.find(&self.zoom), graph.flame.find(&self.selected));
        match command {
            Command::Select(id) if id >= graph.flame.nodes().len() => {}
            Command::Select(id) => {
                self.selected = graph.flame.path(id);
                if id == selected || graph.flame[id].depth < graph.flame[root].depth {
                    self.zoom.clone_from(&self.selected);
                }
            }
            Command::Open => self.zoom = graph.flame.path(selected),
            Command::Back if !self.zoom.is_empty() => self.zoom.clear(),
            Command::Back if !self.search.is_empty() => return self.apply(Command::Find(String::new()), scene),
            Command::Search => return Reply::Ask("Search", self.search.clone()),
            Command::Find(text) => {
                graph.search(&text);
                self.search = text;
            }
            Command::OtherEvent => {
                self.event = if self.event == Event::Cpu { Event::OffCpu } else { Event::Cpu };
                (self.zoom, self.selected) = Default::default();
                self.update(scene);
            }
            Command::Invert => {
                let Some(baseline) = &mut self.baseline else {
                    return Reply::Say("For a difference, press f in a comparison".to_owned());
                };
                std::mem::swap(baseline, &mut self.subject);
                self.update(scene);
            }
            Command::Back | Command::Leave => return Reply::Unused,
            command => {
                if let Some(id) = graph.step(&command, selected, root) {
                    self.selected = graph.flame.path(id);
                }
            }
        }
        Reply::Done
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect, _: &Scene) {
        self.draw_all(canvas, area);
    }

    fn topic(&self, _: &Scene) -> Option<Topic> {
        let graph = self.graph.as_ref()?;
        let id = graph.flame.find(&self.selected);
        let about = "A frame is as wide as its share of the samples, and hangs under its caller. Kernel frames are \
                     orange. In a difference, orange and ▲ grew and blue and ▼ shrank, beyond noise.";
        let paragraphs = vec![graph.flame.path(id).join(" → "), about.to_owned()];
        Some(Topic { title: "Selected frame".to_owned(), paragraphs })
    }

    fn json(&self, scene: &Scene) -> serde_json::Value {
        let stacks = |profile: &Profile| -> serde_json::Value {
            let stacks = profile.stacks.iter().map(|(stack, weight)| {
                let frames: Vec<_> = stack.frames().iter().map(|frame| &*frame.name).collect();
                serde_json::json!({"frames": frames, "ns": weight.amount, "samples": weight.samples})
            });
            stacks.collect()
        };
        let subjects = [&self.subject].into_iter().chain(&self.baseline);
        let workloads: Vec<_> = subjects.filter_map(|subject| subject.find(&scene.report)).collect();
        let mut document = super::export(scene, &workloads);
        if let Some(graph) = &self.graph {
            document["profile"] = serde_json::json!({
                "event": self.event.to_string(),
                "duration_s": graph.seconds,
                "stacks": stacks(&graph.profile),
                "baseline_stacks": graph.baseline.as_ref().map(stacks),
            });
        }
        document
    }
}
