//! The help page: what is selected, the keys that work here, how to read the screen, and what the header sums up.

use boxtop_model::text::clean;
use boxtop_model::{ledger, report};
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use strum::IntoEnumIterator;

use crate::keys::Scope;
use crate::theme;
use crate::widgets::cursor::Scroll;
use crate::widgets::text::{fit, flow, gap, muted, wrap};
use crate::widgets::{Canvas, bars, rule};

const KEYS_WIDTH: usize = 13;
const ENTRY_WIDTH: usize = 54;
const WIDEST: usize = 3 * ENTRY_WIDTH + 4;

const SIGNS: [(&str, &str); 5] = [
    ("0.41", "An exact figure."),
    ("~41%", "An estimate. Select it and press ? for its 95% interval; + averages for longer, x traces exactly."),
    ("-", "Not measured. Select it and press ? for the reason."),
    ("▲ ▼", "Higher or lower than the baseline beyond noise: orange where that is worse, blue where it is better."),
    ("= ≈", "The same as the baseline, or too close to it for the samples to tell."),
];

pub struct Topic {
    pub title: String,
    pub paragraphs: Vec<String>,
}

#[derive(Default)]
pub struct Help {
    pub scroll: Scroll,
}

impl Help {
    pub fn draw(&mut self, canvas: &mut Canvas, area: Rect, scope: Scope, topic: Option<Topic>, span: &report::Span) {
        let width = usize::from(area.width).min(WIDEST);
        let mut lines = Vec::new();
        if let Some(Topic { title, paragraphs }) = topic {
            lines.push(rule(&title, "", width));
            lines.extend(paragraphs.iter().flat_map(|text| wrap("", text, theme::PLAIN, width)));
            lines.push(Line::default());
        }
        for scope in scope.chain() {
            lines.push(rule(scope.title(), "keys", width));
            lines.extend(keys(scope, width));
            lines.push(Line::default());
        }
        lines.push(rule("Mouse", "", width));
        let mouse = "Click a heading to sort, a row to select it and again to open it, its left edge to mark it, \
                     and any tab, frame, key or point of the timeline. The right button goes back.";
        lines.extend(wrap("", mouse, theme::PLAIN, width));
        lines.extend([Line::default(), rule("Figures", "", width)]);
        for (sign, meaning) in SIGNS {
            lines.extend(wrap(fit(Span::styled(sign, theme::STRONG), 6), meaning, theme::PLAIN, width));
        }
        lines.extend([Line::default(), rule("Ledger", "where threads' time goes", width)]);
        for (label, on_cpu) in [("on a CPU  ", true), ("waiting   ", false)] {
            let legend = ledger::Line::iter().filter(|line| line.is_on_cpu() == on_cpu);
            let rows = flow(legend.map(|line| bars::legend(line, canvas.colour)), width.saturating_sub(label.len()));
            let leads = std::iter::once(muted(label)).chain(std::iter::repeat(gap(label.len())));
            lines.extend(leads.zip(rows).map(|(lead, row)| Line::from_iter([lead].into_iter().chain(row))));
        }
        let dropped = span.totals.dropped.iter().map(|(reason, count)| (reason, count.to_string()));
        lines.extend(facts("Dropped", "events lost in this span", dropped, width));
        let vulnerabilities = span.host.vulnerabilities.iter().filter(|(_, words)| *words != "Not affected");
        lines.extend(facts(
            "Mitigations",
            "in the kernel's words",
            vulnerabilities.map(|(name, words)| (name, clean(words))),
            width,
        ));
        self.scroll.draw(canvas, area, lines);
    }
}

/// Nothing at all where there are none.
fn facts<'a>(
    title: &str,
    note: &str,
    facts: impl Iterator<Item = (&'a String, String)>,
    width: usize,
) -> Vec<Line<'static>> {
    let mut lines: Vec<_> = facts
        .flat_map(|(name, text)| wrap(muted(format!("{:<26} ", clean(name))), &text, theme::PLAIN, width))
        .collect();
    if !lines.is_empty() {
        lines.splice(..0, [Line::default(), rule(title, note, width)]);
    }
    lines
}

/// In as many columns as fit, read downwards.
fn keys(scope: Scope, width: usize) -> Vec<Line<'static>> {
    let bindings = scope.bindings();
    let rows = bindings.len().div_ceil((width / ENTRY_WIDTH).max(1));
    let mut lines = vec![Line::default(); rows];
    for (index, binding) in bindings.iter().enumerate() {
        lines[index % rows].extend(fit(Span::styled(binding.keys, theme::STRONG), KEYS_WIDTH));
        lines[index % rows].extend(fit(binding.help, ENTRY_WIDTH - KEYS_WIDTH));
    }
    lines
}
