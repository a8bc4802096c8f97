//! Draws the frames, a line on the selected one, and the table of functions.

use boxtop_model::Figure;
use boxtop_model::compare::{Difference, Verdict};
use boxtop_model::profile::{Event, Frame, FrameKind, NodeId, Profile};
use boxtop_model::text::{count, percent};
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span};

use super::{FlameGraph, Graph};
use crate::keys::Command;
use crate::scene::digest;
use crate::theme;
use crate::widgets::text::{self, fit, gap, muted, right};
use crate::widgets::{Canvas, bottom_of, right_of, top_of};

/// Pale backgrounds under black text, which read the same on any terminal.
const USER: [u8; 4] = [110, 116, 152, 153];
const KERNEL: [u8; 4] = [215, 216, 222, 223];
const JIT: [u8; 2] = [150, 151];
const NEUTRAL: [u8; 2] = [250, 252];
/// From a small change to a large one.
const GREW: [u8; 3] = [223, 215, 208];
const SHRANK: [u8; 3] = [153, 117, 75];
const FOUND: u8 = 213;
/// Callers of the frame zoomed to that stay in sight.
const CALLERS_SHOWN: usize = 2;

impl FlameGraph {
    pub(super) fn draw_all(&mut self, canvas: &mut Canvas, mut area: Rect) {
        self.draw_title(canvas, top_of(&mut area, 1));
        let graph = match &self.graph {
            None => return canvas.put(area, muted("Reading its stacks…")),
            Some(graph) if graph.profile.is_empty() => {
                return canvas
                    .put(area, muted("No stack of it was sampled in this span; o switches on and off a CPU."));
            }
            Some(graph) => graph,
        };
        let (root, selected) = (graph.flame.find(&self.zoom), graph.flame.find(&self.selected));
        let frames = graph.lay_out(root, area.width.into());
        let start = graph.flame[root].depth.saturating_sub(CALLERS_SHOWN);
        let depth = graph.flame[selected].depth;
        let deepest = frames.iter().map(|(id, ..)| graph.flame[*id].depth).max().unwrap_or(0).max(depth);

        let height = usize::from(area.height);
        let wanted = (deepest - start + 2).next_multiple_of(4);
        let mut below =
            bottom_of(&mut area, height.saturating_sub(wanted).max(if height < 24 { 2 } else { height / 3 }));
        canvas.lines(top_of(&mut below, 3), graph.describe(selected, area.width.into()));
        if below.height > 1 {
            graph.draw_functions(canvas, below);
        }

        let rows = usize::from(area.height).max(1);
        self.top = self
            .top
            .min(depth)
            .min((deepest + 1).saturating_sub(rows))
            .max((depth + 2).saturating_sub(rows).min(depth))
            .max(start);
        for (id, x, width) in frames {
            let Some(row) = graph.flame[id].depth.checked_sub(self.top).filter(|row| *row < rows) else { continue };
            let room = Rect::new(area.x + x as u16, area.y + row as u16, width as u16, 1).intersection(area);
            let (sign, style) = graph.look(id, id == selected, canvas.colour);
            let name = if width > 2 { &*graph.flame[id].frame.name } else { "" };
            canvas.put(room, Line::from(fit(format!("▏{sign}{name}"), width.max(2))).style(style));
            canvas.on_click(room, Command::Select(id));
        }
    }

    fn draw_title(&self, canvas: &mut Canvas, mut row: Rect) {
        let mut title = Line::from(Span::styled(text::name(&self.subject.identity.name, 30), theme::STRONG));
        if let Some(baseline) = &self.baseline {
            let compared = self.graph.as_ref().is_none_or(|graph| graph.baseline.is_some());
            title.extend([muted(" against "), Span::styled(text::name(&baseline.identity.name, 30), theme::STRONG)]);
            title.push_span(Span::styled(if compared { "" } else { " (no stacks)" }, theme::CAUTION));
        }
        title.push_span(Span::styled(if self.event == Event::Cpu { "  on CPU" } else { "  off CPU" }, theme::HEADING));
        if let Some(graph) = &self.graph {
            let samples = count(graph.profile.total.samples as f64);
            title.push_span(muted(format!("  {samples} samples in {}", text::span(graph.seconds))));
            let cut_short = graph.profile.cut_short_share();
            title.push_span(muted(if cut_short > 0.0 {
                format!(", {} cut short", percent(cut_short))
            } else {
                String::new()
            }));
            if !self.search.is_empty() {
                let found = Span::styled(format!(" /{} ~{}", self.search, percent(graph.found_share())), theme::BADGE);
                canvas.put(right_of(&mut row, found.width()), found);
            }
        }
        canvas.put(row, Line::from(fit(title, row.width.into())));
    }
}

impl Graph {
    /// The frames that are a cell or more wide, each with its first column and its width.
    fn lay_out(&self, root: NodeId, width: usize) -> Vec<(NodeId, usize, usize)> {
        let callers = std::iter::successors(self.flame[root].parent, |id| self.flame[*id].parent);
        let mut frames: Vec<_> = callers.take(CALLERS_SHOWN).map(|id| (id, 0, width)).collect();
        let scale = width as f64 / self.flame[root].total.max(1) as f64;
        let mut pending = vec![(root, 0.0_f64)];
        while let Some((id, mut x)) = pending.pop() {
            let (first, end) = (x.round() as usize, (x + self.flame[id].total as f64 * scale).round() as usize);
            if end > first {
                frames.push((id, first, end - first));
                for &child in &self.flame[id].children {
                    pending.push((child, x));
                    x += self.flame[child].total as f64 * scale;
                }
            }
        }
        frames
    }

    fn verdict(&self, id: NodeId) -> Verdict {
        let Some(baseline) = &self.baseline else { return Verdict::Unknown };
        let seen = |share: f64, profile: &Profile| {
            Figure::proportion((share * profile.total.samples as f64).round() as u64, profile.total.samples)
        };
        let (own, theirs) = (seen(self.flame.share(id), &self.profile), seen(self.flame.baseline_share(id), baseline));
        Difference::between(&own, &theirs).verdict
    }

    fn look(&self, id: NodeId, selected: bool, colour: bool) -> (&'static str, Style) {
        let frame = &self.flame[id].frame;
        let shade = |shades: &[u8]| shades[digest(&frame.name) as usize % shades.len()];
        let strength = [0.05, 0.2].iter().filter(|least| self.flame.change(id).abs() >= **least).count();
        let (sign, background) = match (self.verdict(id), frame.kind) {
            (Verdict::Higher, _) => ("▲", GREW[strength]),
            (Verdict::Lower, _) => ("▼", SHRANK[strength]),
            (Verdict::Unknown, FrameKind::User) => ("", shade(&USER)),
            (Verdict::Unknown, FrameKind::Kernel) => ("", shade(&KERNEL)),
            (Verdict::Unknown, FrameKind::Jit) => ("", shade(&JIT)),
            _ => ("", shade(&NEUTRAL)),
        };
        let painted = |background| Style::new().fg(Color::Indexed(16)).bg(Color::Indexed(background));
        let style = match (selected, self.found[id], colour) {
            (true, ..) => theme::BANNER,
            (_, true, true) => painted(FOUND).add_modifier(Modifier::BOLD),
            (_, false, true) => painted(background),
            (_, true, false) => theme::STRONG.add_modifier(Modifier::UNDERLINED),
            (_, false, false) => theme::PLAIN,
        };
        (sign, style)
    }

    fn describe(&self, id: NodeId, width: usize) -> [Line<'static>; 2] {
        let node = &self.flame[id];
        let mut figures = Line::from(format!("~{} with its callees", percent(self.flame.share(id))));
        figures.push_span(format!(", ~{} itself", percent(self.profile.share(node.own))));
        if self.baseline.is_some() && node.parent.is_some() {
            figures.push_span(format!("; ~{} in the baseline", percent(self.flame.baseline_share(id))));
            figures.push_span(muted(if self.verdict(id) == Verdict::WithinNoise { ", within noise" } else { "" }));
        }
        [Line::from(fit(named(&node.frame, theme::STRONG), width)), figures]
    }

    fn draw_functions(&self, canvas: &mut Canvas, mut area: Rect) {
        let width = usize::from(area.width);
        let line = |cells: Vec<Span<'static>>, frame: &Frame| -> Line<'static> {
            let cells: Line = cells.into_iter().flat_map(|cell| right(cell, 8)).chain([gap(2)]).collect();
            fit(Line::from_iter(cells.into_iter().chain(named(frame, theme::PLAIN))), width).into()
        };
        let share = |share| Span::raw(format!("~{}", percent(share)));
        if self.baseline.is_none() {
            canvas.section(&mut area, "Functions", "itself, and with its callees");
            let rows = self
                .functions
                .iter()
                .filter(|it| it.own > 0.0)
                .map(|it| line(vec![share(it.own), share(it.total)], &it.frame));
            return canvas.lines(area, rows);
        }
        canvas.section(&mut area, "Grew most", "points of change, own share, the baseline's");
        let rows = self.growth.iter().map(|it| {
            let style = match (it.is_beyond_noise(), it.change() > 0.0) {
                (false, _) => theme::MUTED,
                (true, true) => theme::WORSE,
                (true, false) => theme::BETTER,
            };
            let change = Span::styled(format!("{:+.1}", it.change() * 100.0), style);
            line(vec![change, share(it.share), share(it.baseline_share)], &it.frame)
        });
        canvas.lines(area, rows);
    }
}

fn named(frame: &Frame, style: Style) -> Line<'static> {
    let home = match (&frame.module, frame.kind) {
        (_, FrameKind::Kernel) => "kernel",
        (Some(module), _) => module.file_name(),
        _ => "",
    };
    Line::from(vec![Span::styled(frame.name.to_string(), style), muted(format!("  {home}"))])
}
