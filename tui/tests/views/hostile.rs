//! No name, window size or sequence of keys may do harm.

use boxtop_model::text::clean;
use ratatui::buffer::Buffer;

use crate::driver::{Driver, config, key};
use crate::{VIEWS, node};

fn is_harmless(frame: &Buffer) -> bool {
    frame.content.iter().all(|cell| !cell.symbol().contains(|it: char| it.is_control() || it == '\u{202e}'))
}

fn hostile_node() -> Driver {
    let mut jobs = node::jobs();
    let raw = "\x1b]0;owned\x07\x1b[2J\r\n\u{9b}31m";
    let names = [raw.to_owned(), clean("\u{202e}gnp"), "👩‍👩‍👧‍👦é\u{301}".repeat(9), "界".repeat(900), String::new()];
    jobs.iter_mut().zip(names).for_each(|(job, name)| job.identity.name = name);
    Driver::new(config(), node::samples(node::host(true), &jobs).take(3))
}

#[test]
fn no_view_panics_in_any_window_or_passes_on_an_escape_sequence() {
    for (name, keys) in VIEWS.into_iter().chain([("help", "?"), ("prompt", "/界界界界")]) {
        let mut driver = hostile_node();
        driver.press(keys);
        for width in [0, 1, 2, 3, 5, 9, 14, 21, 40, 81] {
            for height in [0, 1, 2, 3, 4, 5, 7, 12, 17, 30] {
                driver.size = (width, height);
                assert!(is_harmless(&driver.frame()), "{name} at {width} x {height}");
            }
        }
    }
}

#[test]
fn random_keys_and_clicks_do_no_harm() {
    let keys: Vec<_> = "\n\n\x1b  ccffjjkkhlgGdu!/s<>IPNtioUbar1234567n+-?q".chars().collect();
    let mut state = 7_u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % limit
    };
    for _ in 0..12 {
        let mut driver = hostile_node();
        for _ in 0..100 {
            driver.size = (below(130) as u16, below(40) as u16);
            match below(4) {
                0 => driver.click_at((below(60) as u16, below(20) as u16)),
                _ => driver.send(&key(keys[below(keys.len())])),
            };
        }
        assert!(is_harmless(&driver.frame()));
    }
}
