//! Text in cells of a fixed width.

use std::borrow::Cow;

use boxtop_model::Figure;
use boxtop_model::findings::Finding;
use boxtop_model::text::{Unit, truncate, truncate_start};
use ratatui::style::{Modifier, Style};
use ratatui::text::{Line, Span};

use crate::theme;

pub fn muted<'a>(text: impl Into<Cow<'a, str>>) -> Span<'a> {
    Span::styled(text, theme::MUTED)
}

pub fn gap(width: usize) -> Span<'static> {
    Span::raw(" ".repeat(width))
}

/// Cut to `width` with an ellipsis, and padded on the side that `line`'s alignment leaves open.
pub fn fit<'a>(line: impl Into<Line<'a>>, width: usize) -> Vec<Span<'a>> {
    let line = line.into();
    let mut left = width;
    let mut spans = Vec::new();
    for span in line.spans {
        if span.width() > left {
            let cut = Span::styled(truncate(&span.content, left), span.style);
            left = left.saturating_sub(cut.width());
            spans.push(cut);
            break;
        }
        left -= span.width();
        spans.push(span);
    }
    spans.insert(if line.alignment.is_some() { 0 } else { spans.len() }, gap(left));
    spans
}

pub fn right<'a>(line: impl Into<Line<'a>>, width: usize) -> Vec<Span<'a>> {
    fit(line.into().right_aligned(), width)
}

pub fn name(text: &str, width: usize) -> String {
    if text.starts_with('/') { truncate_start(text, width) } else { truncate(text, width) }
}

/// An estimate has a `~` and is slanted; a missing figure is a grey dash, and a zero is grey.
pub fn figure(unit: Unit, figure: &Figure) -> Span<'static> {
    let text = unit.show(figure);
    let style = if text.contains(|digit| matches!(digit, '1'..='9')) { theme::PLAIN } else { theme::MUTED };
    Span::styled(text, if figure.is_estimate() { style.add_modifier(Modifier::ITALIC) } else { style })
}

/// How well a figure is known.
pub fn certainty(unit: Unit, figure: &Figure) -> String {
    match figure {
        Figure::Exact(_) => "exact".to_owned(),
        Figure::Estimate { low, high, .. } => format!("95% within {} to {}", unit.format(*low), unit.format(*high)),
        Figure::Missing(reason) => reason.to_string(),
    }
}

pub const COST_WIDTH: usize = 5;

pub fn headline(finding: &Finding) -> Line<'static> {
    let cost = finding.cost_share.map_or("?".to_owned(), |share| format!("~{:.0}%", (share * 100.0).min(99.0)));
    Line::from(vec![Span::styled(format!("{cost:>4} "), theme::WORSE), Span::styled(finding.title, theme::CAUTION)])
}

/// `4.5 s`, `30 s`, `2 min`.
pub fn span(seconds: f64) -> String {
    match seconds {
        ..0.95 => format!("{seconds:.1} s"),
        ..100.0 => format!("{seconds:.0} s"),
        ..6000.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.0} h", seconds / 3600.0),
    }
}

/// Breaks `text` between words. Lines after the first hang under the end of `lead`.
pub fn wrap(lead: impl Into<Line<'static>>, text: &str, style: Style, width: usize) -> Vec<Line<'static>> {
    let lead = lead.into();
    let (indent, room) = (lead.width(), width.saturating_sub(lead.width()));
    let mut leads = std::iter::once(lead).chain(std::iter::repeat_with(|| gap(indent).into()));
    let lines = boxtop_model::text::wrap(text, room).into_iter().zip(&mut leads);
    lines.map(|(words, lead)| lead + Span::styled(words.into_owned(), style)).collect()
}

/// Lays whole `items` out in lines, two columns apart.
pub fn flow(items: impl IntoIterator<Item = Line<'static>>, width: usize) -> Vec<Line<'static>> {
    let mut lines = Vec::<Line>::new();
    for item in items {
        match lines.last_mut() {
            Some(line) if line.width() + 2 + item.width() <= width => line.extend([gap(2)].into_iter().chain(item)),
            _ => lines.push(item),
        }
    }
    lines
}
