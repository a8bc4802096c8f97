//! The views, on samples whose answers are known.

mod behaviour;
mod driver;
mod hostile;
mod node;
mod snapshots;

use driver::Driver;
use ratatui::buffer::{Buffer, CellWidth};

/// Every view, and the keys that lead to it. The rows begin: suricata, thumbnailer, web, ruby-host, worker.
const VIEWS: [(&str, &str); 14] = [
    ("overview", "jj"),
    ("tree", "t!"),
    ("columns", "o"),
    ("compare", "jjj kk j c"),
    ("compare_six", "      cjjj"),
    ("why", "jj\n"),
    ("syscalls", "jj\n2"),
    ("isolation", "jj\n3"),
    ("neighbours", "jjjj\n4"),
    ("processes", "j\n5"),
    ("vm_exits", "\n6"),
    ("metrics", "jj\n7jjj"),
    ("flame", "jjfjjjjjj/gc_\n"),
    ("flame_difference", "jjj kkcf"),
];

fn busy_node(seconds: usize) -> Driver {
    Driver::new(driver::config(), node::samples(node::host(true), &node::jobs()).take(seconds))
}

/// As a terminal shows it: a wide character covers the cell after it.
fn text(frame: &Buffer) -> String {
    let line = |cells: &[ratatui::buffer::Cell]| {
        let (mut line, mut at) = (String::new(), 0);
        while let Some(cell) = cells.get(at) {
            line += cell.symbol();
            at += usize::from(cell.cell_width().max(1));
        }
        line.trim_end().to_owned() + "\n"
    };
    frame.content.chunks(frame.area.width.max(1).into()).map(line).collect()
}
