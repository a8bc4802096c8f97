//! Folded stacks, and the flame graph drawn from them.

use std::collections::BTreeMap;

use anyhow::Result;
use boxtop_model::profile::{Event, FrameKind, Profile};
use inferno::flamegraph::color::{BasicPalette, MultiPalette};
use inferno::flamegraph::{self, Palette, TextTruncateDirection};

/// `frame;frame value`. Against a baseline it is `frame;frame before after`, with the baseline scaled to the same total
/// and process names left out. Times are in microseconds.
pub fn lines(profile: &Profile, baseline: Option<&Profile>) -> Vec<String> {
    let per_unit = if profile.event.is_time() { 1000.0 } else { 1.0 };
    let mut values = BTreeMap::<Vec<String>, [f64; 2]>::new();
    for (column, side) in [Some(profile), baseline].into_iter().flatten().enumerate() {
        for (stack, weight) in &side.stacks {
            let frames = stack.frames();
            let skipped = baseline.is_some() && frames.len() > 1 && frames[0].kind == FrameKind::Process;
            let names = frames[usize::from(skipped)..].iter().map(|frame| frame.folded()).collect();
            values.entry(names).or_default()[column] +=
                side.share(weight.amount) * profile.total.amount as f64 / per_unit;
        }
    }
    let line = |(names, [after, before]): (Vec<String>, [f64; 2])| match baseline {
        None => format!("{} {after:.0}", names.join(";")),
        Some(_) => format!("{} {before:.0} {after:.0}", names.join(";")),
    };
    values.into_iter().map(line).collect()
}

pub fn svg(profile: &Profile, baseline: Option<&Profile>, title: &str, subtitle: &str) -> Result<Vec<u8>> {
    // XML has no way to write these two.
    let for_xml = |text: &str| text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let mut options = flamegraph::Options::default();
    options.title = for_xml(title);
    options.subtitle = Some(for_xml(subtitle));
    options.count_name = if profile.event.is_time() { "µs".to_owned() } else { profile.event.to_string() };
    // The Java palette is the one that sets kernel frames apart.
    options.colors = if profile.event == Event::OffCpu {
        Palette::Basic(BasicPalette::Io)
    } else {
        Palette::Multi(MultiPalette::Java)
    };
    options.deterministic = true;
    options.text_truncate_direction = TextTruncateDirection::Right;
    // This keeps our order, reversed. Sorted as text, `f;g` would be parted from `f` by `f2`.
    options.flame_chart = true;
    let lines: Vec<_> = lines(profile, baseline).iter().rev().map(|line| for_xml(line)).collect();
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    Ok(svg)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cpu(folded: &str) -> Profile {
        Profile::from_folded(Event::Cpu, folded)
    }

    #[test]
    fn a_baseline_is_scaled_to_the_same_total() {
        let lines = lines(&cpu("main;a 3\nmain;b_[k] 1"), Some(&cpu("main;a 10\nmain;gone 30")));
        assert_eq!(lines, ["main;a 1000 3000", "main;b_[k] 0 1000", "main;gone 3000 0"]);
    }

    #[test]
    fn hostile_names_stay_text_and_keep_their_weight() {
        let profile = cpu("# x;</title><script>alert(1)</script>\u{ffff} 1\nf;worker 7 1\nf 1\nf2 1");
        let svg = String::from_utf8(svg(&profile, None, "<b>", "]]>").unwrap()).unwrap();
        assert!(!svg.contains("<script>alert") && !svg.contains("<b>") && !svg.contains('\u{ffff}'));
        for title in ["all (4,000 µs, 100%)", "<title>f (2,000 µs, 50.00%)", "worker_7 (1,000 µs, 25.00%)"] {
            assert!(svg.contains(title), "{title}");
        }
    }
}
