//! What surrounds every view: the header, the timeline and the key bar.

use std::time::Duration;

use boxtop_model::Host;
use boxtop_model::speculation::{Mode, costly_techniques};
use boxtop_model::text::{clean, count, percent};
use jiff::Timestamp;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::action::{Clock, Seek};
use crate::app::Config;
use crate::keys::{Command, Scope};
use crate::scene::Scene;
use crate::theme;
use crate::widgets::text::{self, muted};
use crate::widgets::{Canvas, right_of, top_of};

/// Windows of this height can spare a blank row.
const ROOMY_HEIGHT: u16 = 28;

pub struct Header<'a> {
    pub scene: &'a Scene,
    pub config: &'a Config,
    pub clock: Clock,
    pub span: Duration,
}

/// A piece of the header. Where there is no room for all, those of the highest rank go first.
struct Item {
    rank: u8,
    on_right: bool,
    line: Line<'static>,
}

fn left(rank: u8, line: impl Into<Line<'static>>) -> Item {
    Item { rank, on_right: false, line: line.into() }
}

fn right(rank: u8, line: impl Into<Line<'static>>) -> Item {
    Item { rank, on_right: true, line: line.into() }
}

fn labelled(label: &str, value: impl ToString, style: Style) -> Line<'static> {
    Line::from(vec![muted(format!("{label} ")), Span::styled(value.to_string(), style)])
}

fn lay_out(canvas: &mut Canvas, mut row: Rect, mut items: Vec<Item>) {
    while items.iter().map(|item| item.line.width() + 2).sum::<usize>() > usize::from(row.width) + 2 {
        let Some(least) = (0..items.len()).max_by_key(|index| items[*index].rank) else { break };
        items.remove(least);
    }
    for Item { line, .. } in items.extract_if(.., |item| !item.on_right) {
        canvas.take(&mut row, line + text::gap(2));
    }
    for Item { line, .. } in items.into_iter().rev() {
        canvas.put(right_of(&mut row, line.width()), line);
        right_of(&mut row, 2);
    }
}

impl Header<'_> {
    /// Takes its rows from the top of `area`.
    pub fn draw(&self, canvas: &mut Canvas, area: &mut Rect) {
        let roomy = area.height >= ROOMY_HEIGHT;
        let mut row = || top_of(area, 1).inner(Margin::new(1, 0));
        lay_out(canvas, row(), self.host_and_time());
        lay_out(canvas, row(), mitigations(&self.scene.report.span.host).into_iter().chain(self.cost()).collect());
        if self.config.replay || self.clock.paused {
            self.timeline(canvas, row());
        } else if roomy {
            row();
        }
    }

    fn time(&self, time: Timestamp, with_date: bool) -> String {
        time.to_zoned_datetime(self.config.zone.clone()).strftime(if with_date { "%F %T" } else { "%T" }).to_string()
    }

    fn host_and_time(&self) -> Vec<Item> {
        let span = &self.scene.report.span;
        let (host, totals) = (&span.host, &span.totals);
        let all_ns = span.ns.max(1) as f64 * f64::from(host.cpus.max(1));
        let share = |ns: u64| (ns as f64 / all_ns).min(1.0);
        let state = match (self.clock.paused, self.config.replay) {
            (true, _) => Span::styled(" paused ", theme::ALERT),
            (false, false) => Span::styled("● live", theme::HEADING),
            (false, true) => Span::styled("▶ playing", theme::HEADING),
        };
        // Near the start of the history the span is shorter than was asked for.
        let filling = span.seconds() < self.span.as_secs_f64() - 0.5;
        let asked = if filling { format!(" of {}", self.span.as_secs()) } else { String::new() };
        let mut items = vec![
            left(1, Span::styled(" boxtop ", theme::BANNER)),
            left(2, Span::styled(text::name(&clean(&host.name), 24), theme::STRONG)),
            left(6, labelled("Linux", clean(&host.kernel), theme::PLAIN)),
            left(3, labelled(&format!("{} CPUs", host.cpus), percent(share(totals.busy_ns)) + " busy", theme::PLAIN)),
            left(7, labelled("irq", percent(share(totals.irq_ns)), theme::PLAIN)),
        ];
        if share(totals.steal_ns) >= 0.01 {
            items.push(left(4, labelled("steal", percent(share(totals.steal_ns)), theme::CAUTION)));
        }
        items.extend([
            right(0, labelled("mean of", text::span(span.seconds()) + &asked, theme::PLAIN)),
            right(0, self.time(span.end, self.config.replay)),
            right(0, state),
        ]);
        items
    }

    fn cost(&self) -> Vec<Item> {
        let span = &self.scene.report.span;
        let dropped: u64 = span.totals.dropped.values().sum();
        let mut items = Vec::new();
        if dropped > 0 {
            items.push(right(1, labelled("dropped", count(dropped as f64), theme::WORSE)));
        }
        items.extend([
            match self.config.exact {
                true => right(0, Span::styled(" exact ", theme::ALERT)),
                false => right(5, labelled("traced", percent(span.coverage()), theme::PLAIN)),
            },
            right(0, labelled("overhead", percent(span.overhead_share()), theme::PLAIN)),
            right(4, labelled("agent", percent(span.agent_cores()) + " of a core", theme::PLAIN)),
        ]);
        items
    }

    fn timeline(&self, canvas: &mut Canvas, mut row: Rect) {
        let Clock { first, last, .. } = self.clock;
        let length = last.duration_since(first).as_secs_f64();
        let with_date = length > 12.0 * 3600.0;
        canvas.take(&mut row, muted(self.time(first, with_date) + " "));
        let end = muted(format!(" {}", self.time(last, with_date)));
        canvas.put(right_of(&mut row, end.width()), end);
        let steps = f64::from(row.width.saturating_sub(1).max(1));
        let here = (self.clock.place.clamp(0.0, 1.0) * steps).round() as usize;
        let behind = Span::styled("━".repeat(here) + "●", theme::ACCENT);
        canvas.put(row, Line::from(vec![behind, Span::styled("─".repeat(row.width.into()), theme::RULE)]));
        for (step, cell) in row.columns().enumerate() {
            canvas.on_click(cell, Command::Seek(Seek::Fraction(step as f64 / steps)));
        }
    }
}

/// Those that are in force, or can be, stand out.
fn mitigations(host: &Host) -> Vec<Item> {
    let modes = host.speculation;
    let style = |mode| if matches!(mode, Mode::Conditional | Mode::On) { theme::BADGE } else { theme::PLAIN };
    let mut items = vec![
        left(2, labelled("SSBD", modes.store_bypass, style(modes.ssbd()))),
        left(2, labelled("STIBP", modes.stibp, style(modes.stibp))),
        left(3, labelled("IBPB", modes.ibpb, style(modes.ibpb))),
    ];
    for name in costly_techniques(host.vulnerabilities.values()) {
        items.push(left(if name == "PTI" { 3 } else { 6 }, Span::styled(name, theme::BADGE)));
    }
    items
}

pub fn message(canvas: &mut Canvas, foot: Rect, message: &str) {
    let lines = text::wrap(" ", message, theme::PLAIN, usize::from(foot.width).saturating_sub(1));
    let above = (lines.len() as u16).saturating_sub(1).min(foot.y);
    let area = Rect { y: foot.y - above, height: foot.height + above, ..foot };
    canvas.put(area, ratatui::widgets::Clear);
    canvas.lines(area, lines.into_iter().map(|line| line.style(theme::SELECTED)));
}

pub fn key_bar(canvas: &mut Canvas, foot: Rect, scope: Scope, config: &Config, clock: Clock) {
    let hint = |key: &'static str, label: &str| {
        Line::from(vec![Span::styled(format!(" {key}"), theme::HEADING), Span::raw(format!(" {label} "))])
    };
    let mut row = foot;
    let leave = if scope == Scope::Overview { ("q", "quit", Command::Leave) } else { ("Esc", "back", Command::Back) };
    for (key, label, command) in [leave, ("?", "help", Command::Help)] {
        let room = right_of(&mut row, hint(key, label).width());
        canvas.put(room, hint(key, label));
        canvas.on_click(room, command);
    }
    if scope == Scope::Everywhere {
        return canvas.put(row, hint("↑ ↓", "scroll"));
    }
    let (mut bindings, mut of_time) = (scope.bindings(), Scope::Time.bindings());
    if config.replay || clock.paused {
        // Moving through time is what one does next.
        bindings.splice(1..1, of_time.extract_if(.., |key| matches!(key.command, Command::Seek(_) | Command::Jump)));
    }
    for binding in bindings.into_iter().chain(of_time).filter(|binding| !binding.label.is_empty()) {
        let label = match binding.command {
            Command::Seek(Seek::Toggle) if clock.paused && config.replay => "play",
            Command::Seek(Seek::Toggle) if clock.paused => "live",
            Command::Exact if config.replay => continue,
            _ => binding.label,
        };
        let line = hint(binding.first_key(), label);
        if line.width() > row.width.into() {
            break;
        }
        let room = canvas.take(&mut row, line);
        canvas.on_click(room, binding.command);
    }
}
