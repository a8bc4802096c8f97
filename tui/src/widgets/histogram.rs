//! A histogram of durations.

use boxtop_model::histogram::Histogram;
use boxtop_model::text::duration;
use ratatui::text::Line;

use super::bars;
use super::text::{gap, muted};
use crate::theme;

/// On a logarithmic axis, with a label at each doubling that has room.
pub fn histogram(histogram: &Histogram, width: usize, height: usize) -> Vec<Line<'static>> {
    const LABEL_WIDTH: usize = 8;
    let (Some((first, _)), Some((last, _))) = (histogram.0.first(), histogram.0.last()) else { return Vec::new() };
    let place = |ns: f64| (ns.max(1.0).log2() * 4.0).round() as usize;
    let start = place(first.low_ns()).saturating_sub(2) / 4 * 4;
    let places = (place(last.low_ns()) + 4 - start).max(16);
    let room = width.saturating_sub(LABEL_WIDTH).max(1);
    let (merged, each_width) = (places.div_ceil(room), (room / places).clamp(1, 4));
    let mut counts = vec![0_u64; places.div_ceil(merged)];
    for (bucket, calls) in &histogram.0 {
        let total = &mut counts[(place(bucket.low_ns()) - start) / merged];
        *total = total.saturating_add(*calls);
    }
    let mut lines = bars::columns(&counts, each_width, height.saturating_sub(1), theme::TREND);
    let mut axis = Line::default();
    for step in (0..places).step_by(4) {
        if let Some(space) = (step / merged * each_width).checked_sub(axis.width()) {
            axis.extend([gap(space), muted(format!("▏{} ", duration(2f64.powf((start + step) as f64 / 4.0))))]);
        }
    }
    lines.push(axis);
    lines
}
