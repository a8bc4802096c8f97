//! One figure over time, for one workload or several overlaid.

use std::sync::Arc;

use boxtop_model::text::Unit;
use boxtop_model::{Figure, Workload};
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::symbols::Marker;
use ratatui::text::{Line, Span};
use ratatui::widgets::canvas::{Canvas as Plot, Line as Stroke};

use super::text::{self, muted};
use super::{Canvas, bottom_of, left_of, right_of, top_of};
use crate::scene::{Beat, Scene};
use crate::subject::Subject;
use crate::theme;

const AXIS_WIDTH: usize = 9;
/// Until there is this much history, the chart fills from the right.
const LEAST_SECONDS: f64 = 20.0;

/// Seconds from now, and the value then.
type Point = (f64, Option<f64>);

pub fn history(
    canvas: &mut Canvas,
    mut area: Rect,
    scene: &Scene,
    subjects: &[Subject],
    unit: Unit,
    figure: impl Fn(&Workload) -> Figure,
) {
    let points = |subject: &Subject| -> Vec<Point> {
        let point = |beat: &Arc<Beat>| {
            let value = beat.subject(subject.key()).and_then(|workload| figure(workload).value());
            (beat.end.duration_since(scene.report.span.end).as_secs_f64(), value)
        };
        scene.past.iter().map(point).collect()
    };
    let series: Vec<_> = subjects.iter().map(points).collect();
    let Some(highest) = series.iter().flatten().filter_map(|(_, value)| *value).reduce(f64::max) else {
        return canvas.put(top_of(&mut area, 1), muted("no figures to chart"));
    };
    let top = ceiling(highest, unit);
    let seconds = series.iter().flatten().map(|(time, _)| -time).fold(LEAST_SECONDS, f64::max);

    let mut labels = left_of(&mut area, AXIS_WIDTH);
    let marks = right_of(&mut area, if subjects.len() > 1 { subjects.len() } else { 0 });
    let times = bottom_of(&mut area, 1);
    bottom_of(&mut labels, 1);
    canvas.put(times, muted(format!("-{}", text::span(seconds))));
    canvas.put(times, Line::from(muted("now")).right_aligned());
    let last_row = usize::from(area.height.saturating_sub(1));
    let label = |row: usize| {
        let ticked = row == 0 || row == last_row || (last_row >= 4 && row * 2 == last_row);
        let value = unit.format(top * (1.0 - row as f64 / last_row.max(1) as f64));
        let words = if ticked { muted(format!("{value} ")) } else { Span::raw("") };
        Line::from(text::right(words, AXIS_WIDTH - 1)) + Span::styled(if ticked { "┤" } else { "│" }, theme::RULE)
    };
    canvas.lines(labels, (0..).map(label));

    let plot = Plot::default().marker(Marker::Braille).x_bounds([-seconds, 0.0]).y_bounds([0.0, top]).paint(|plot| {
        for (points, (style, _)) in series.iter().zip(theme::SERIES) {
            let color = style.fg.unwrap_or_default();
            for (index, &(x2, value)) in points.iter().enumerate() {
                let Some(y2) = value else { continue };
                let before = index.checked_sub(1).and_then(|index| Some((points[index].0, points[index].1?)));
                let (x1, y1) = before.unwrap_or((x2, y2));
                plot.draw(&Stroke { x1, y1, x2, y2, color });
            }
        }
    });
    canvas.put(area, plot);
    mark_ends(canvas, marks, &series, top);
}

/// Each line's mark stands at its end, so that lines can be told apart without colour.
fn mark_ends(canvas: &mut Canvas, area: Rect, series: &[Vec<Point>], top: f64) {
    let mut rows = vec![Vec::<(Style, &str)>::new(); area.height.saturating_sub(1).into()];
    let dots = (rows.len() * 4).saturating_sub(1) as f64;
    for (points, mark) in series.iter().zip(theme::SERIES) {
        let Some((_, Some(value))) = points.last() else { continue };
        if let Some(marks) = rows.get_mut(((1.0 - value / top) * dots).round() as usize / 4) {
            marks.push(mark);
        }
    }
    let line = |marks: Vec<_>| marks.into_iter().map(|(style, mark)| Span::styled(mark, style)).collect();
    canvas.lines(area, rows.into_iter().map(line));
}

/// A round number at or above `value`.
fn ceiling(value: f64, unit: Unit) -> f64 {
    let value = match unit {
        Unit::Cores | Unit::Share | Unit::Number => value.max(0.1),
        Unit::FineShare => value.max(0.001),
        _ => value.max(2.0),
    };
    let step = 10f64.powf(value.log10().floor());
    let rounds = [1.0, 1.2, 1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 10.0].map(|round| round * step);
    rounds.into_iter().find(|round| *round >= value).unwrap_or(value)
}
