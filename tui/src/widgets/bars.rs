//! Ledger bars, meters and sparklines.

use boxtop_model::Figure;
use boxtop_model::ledger;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::text::muted;
use crate::theme;

pub type Ledger = [(ledger::Line, Figure)];

const LEVELS: [&str; 8] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇"];

pub fn is_bar(symbol: &str) -> bool {
    symbol == "▒" || LEVELS[1..].contains(&symbol)
}

/// `sum` would make an empty ledger -0.
pub fn total(ledger: &Ledger) -> f64 {
    ledger.iter().filter_map(|(_, cores)| cores.value()).fold(0.0, |sum, cores| sum + cores)
}

/// Its lines end to end, where `width` cells stand for `scale` thread-seconds a second.
pub fn stacked(ledger: &Ledger, scale: f64, width: usize, colour: bool) -> Line<'static> {
    let (mut sum, mut drawn) = (0.0, 0);
    let segment = |(line, cores): &(ledger::Line, Figure)| {
        sum += cores.value().unwrap_or(0.0);
        let cells = ((sum / scale * width as f64).round() as usize).min(width).saturating_sub(drawn);
        drawn += cells;
        let (glyph, style) = theme::ledger(*line, colour);
        Span::styled(glyph.repeat(cells), style)
    };
    ledger.iter().map(segment).collect()
}

pub fn legend(line: ledger::Line, colour: bool) -> Line<'static> {
    let (glyph, style) = theme::ledger(line, colour);
    Line::from(vec![Span::styled(glyph, style), muted(format!(" {}", line.title()))])
}

pub fn meter(share: f64, width: usize, style: Style) -> Span<'static> {
    let cells = (share.clamp(0.0, 1.0) * width as f64).round() as usize;
    Span::styled(if cells == 0 && share > 0.0 { "▏".to_owned() } else { "▇".repeat(cells) }, style)
}

/// From zero to the highest value, or to `least_top`, so that a trickle does not look like a flood.
pub fn sparkline(values: &[f32], least_top: f32) -> String {
    let top = values.iter().copied().fold(least_top, f32::max);

    values.iter().map(|value| LEVELS[((value / top * 6.0).round() as usize).max(usize::from(*value > 0.0))]).collect()
}

/// Upright bars, top row first. A count above zero always shows.
pub fn columns(counts: &[u64], each_width: usize, height: usize, style: Style) -> Vec<Line<'static>> {
    let top = counts.iter().copied().max().unwrap_or(0).max(1) as f64;
    let cell = |count: u64, row: usize| {
        let eighths = (count as f64 / top * (height * 8) as f64).ceil() as usize;
        LEVELS.get(eighths.saturating_sub(row * 8)).unwrap_or(&"█").repeat(each_width)
    };
    let row = |row| Line::from(Span::styled(counts.iter().map(|count| cell(*count, row)).collect::<String>(), style));
    (0..height).rev().map(row).collect()
}
