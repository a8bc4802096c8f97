//! What `profile` prints: the top functions, or those that grew most.

use std::fmt::Write;

use boxtop_model::profile::{Event, Frame, FrameKind, Growth};
use boxtop_model::text::{Unit, duration, percent, truncate};

use super::gather::Side;

const NAME_COLUMNS: usize = 90;
const SHRUNK_ROWS: usize = 3;

/// How much there was, on how many samples, and how many of them lack their callers.
pub fn extent(side: &Side) -> String {
    let Side { profile, workload, .. } = side;
    let per_second = profile.total.amount as f64 / workload.span.seconds();
    let amount = match profile.event {
        Event::Cpu => format!("~{:.2} cores", per_second / 1e9),
        Event::OffCpu => format!("~{:.2} threads asleep", per_second / 1e9),
        event => format!("~{} {event}", Unit::PerSecond.format(per_second)),
    };
    let (span, samples) = (duration(workload.span.ns as f64), profile.total.samples);
    format!("{amount} over {span}, from {samples} samples; {} cut short", percent(profile.cut_short_share()))
}

fn name(frame: &Frame) -> String {
    let name = truncate(&frame.name, NAME_COLUMNS);
    match &frame.module {
        Some(module) if !name.starts_with(&format!("{}+", module.file_name())) => {
            format!("{name}  ({})", module.file_name())
        }
        None if frame.kind == FrameKind::Kernel => format!("{name}  (kernel)"),
        _ => name,
    }
}

pub fn top(side: &Side, rows: usize) -> String {
    let mut text = format!("{}: {}\n\n    own   total  function\n", side.label, extent(side));
    for function in side.profile.functions().iter().take_while(|function| function.own > 0.0).take(rows) {
        _ = writeln!(text, "{:6.1}% {:6.1}%  {}", 100.0 * function.own, 100.0 * function.total, name(&function.frame));
    }
    text
}

pub fn growth(side: &Side, baseline: &Side, rows: usize) -> String {
    let mut text =
        format!("before  {}: {}\nafter   {}: {}\n", baseline.label, extent(baseline), side.label, extent(side));
    let all = side.profile.growth(&baseline.profile);
    let grew: Vec<_> = all.iter().take_while(|row| row.change() > 0.0).take(rows).collect();
    let shrank = all.iter().rev().take_while(|row| row.change() < 0.0).filter(|row| row.is_beyond_noise());
    for (heading, rows) in [("grew most", grew), ("shrank most", shrank.take(SHRUNK_ROWS.min(rows)).collect())] {
        if !rows.is_empty() {
            _ = writeln!(text, "\n before   after  points (95%)         {heading}");
            text.extend(rows.into_iter().map(growth_row));
        }
    }
    if !all.iter().any(Growth::is_beyond_noise) {
        text += "\nNo function's share differs by more than the noise of sampling.\n";
    }
    text
}

fn growth_row(row: &Growth) -> String {
    let [before, after, change, margin] =
        [row.baseline_share, row.share, row.change(), row.margin].map(|share| 100.0 * share);
    let noise = if row.is_beyond_noise() { "" } else { "noise" };
    format!("{before:6.1}% {after:6.1}%  {change:+6.1} ±{margin:<5.1} {noise:5}  {}\n", name(&row.frame))
}
