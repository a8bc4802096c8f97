//! Every view at three sizes. `INSTA_UPDATE=always` accepts a change.

use std::fs::File;
use std::path::Path;

use boxtop_tui::{Clock, Config};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;

use crate::driver::{Driver, config};
use crate::{VIEWS, busy_node, node, text};

const SIZES: [(u16, u16); 3] = [(80, 24), (132, 40), (300, 80)];

/// With `BOXTOP_SCREENS=DIR`, each frame is also written there in colour, to be looked at with `cat`.
fn snapshot(name: &str, driver: &mut Driver) {
    let mut frames = String::new();
    for size in SIZES {
        driver.size = size;
        let frame = driver.frame();
        frames += &format!("==== {} x {}\n{}", size.0, size.1, text(&frame));
        if let Some(folder) = std::env::var_os("BOXTOP_SCREENS") {
            let file = File::create(Path::new(&folder).join(format!("{name}-{}x{}", size.0, size.1))).unwrap();
            CrosstermBackend::new(file).draw(Buffer::empty(frame.area).diff(&frame).into_iter()).unwrap();
        }
    }
    insta::with_settings!({omit_expression => true, prepend_module_to_snapshot => false}, {
        insta::assert_snapshot!(name, frames);
    });
}

#[test]
fn every_view() {
    for (name, keys) in VIEWS.into_iter().chain([("help", "?")]) {
        let mut driver = busy_node(60);
        driver.press(keys);
        snapshot(name, &mut driver);
    }
}

#[test]
fn a_replay_without_colour_or_counters() {
    let (config, jobs) = (Config { colour: false, replay: true, ..config() }, node::jobs());
    let samples: Vec<_> = node::samples(node::host(false), &jobs).take(90).collect();
    let clock = Clock { first: samples[0].end, last: samples[89].end, place: 1.0 / 3.0, paused: true };
    let mut driver = Driver::new(config, samples.into_iter().take(30));
    driver.app.set_clock(clock);
    driver.press("jj ");
    snapshot("replay", &mut driver);
}
