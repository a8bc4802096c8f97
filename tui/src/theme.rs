//! Colours. The terminal's own foreground and background are kept, and the rest are of middling brightness, so
//! one palette reads on dark and light. Worse is orange and better is blue, and neither is told by colour alone.

use boxtop_model::Kind;
use boxtop_model::ledger::Line;
use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};

const fn ink(index: u8) -> Style {
    Style::new().fg(Color::Indexed(index))
}

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = PLAIN.add_modifier(Modifier::BOLD);
pub const MUTED: Style = ink(244);
pub const RULE: Style = ink(242);
pub const ACCENT: Style = ink(32);
pub const HEADING: Style = ACCENT.add_modifier(Modifier::BOLD);
pub const WORSE: Style = ink(166).add_modifier(Modifier::BOLD);
pub const BETTER: Style = ink(33).add_modifier(Modifier::BOLD);
pub const CAUTION: Style = ink(166);
pub const BADGE: Style = ink(134);
pub const TREND: Style = ink(67);
pub const WAITING: Style = ink(136);
pub const COLUMN: Style = MUTED.add_modifier(Modifier::BOLD);
pub const SELECTED: Style = ink(231).bg(Color::Indexed(24));
pub const BANNER: Style = ink(231).bg(Color::Indexed(25)).add_modifier(Modifier::BOLD);
pub const ALERT: Style = ink(16).bg(Color::Indexed(214)).add_modifier(Modifier::BOLD);

/// The colour and the mark of each workload in a comparison.
pub const SERIES: [(Style, &str); 6] =
    [(ink(33), "●"), (ink(172), "■"), (ink(36), "▲"), (ink(169), "◆"), (ink(99), "▼"), (ink(101), "✚")];

pub fn kind(kind: Kind) -> Style {
    match kind {
        Kind::Container => ink(31),
        Kind::Sandbox => ink(134),
        Kind::Vm => ink(136),
        Kind::Service | Kind::Process | Kind::Host => MUTED,
    }
}

/// One cell of a ledger bar: solid on a CPU and shaded off it, or a character of its own where there is no colour.
pub fn ledger(line: Line, colour: bool) -> (&'static str, Style) {
    let (index, letter) = match line {
        Line::OwnCode => (32, "="),
        Line::Syscalls => (73, "s"),
        Line::Seccomp => (202, "F"),
        Line::Audit => (137, "a"),
        Line::PageFaults => (178, "p"),
        Line::Softirqs => (104, "i"),
        Line::Kernel => (66, "k"),
        Line::Guest => (68, "g"),
        Line::VmExits => (172, "X"),
        Line::Vmm => (139, "v"),
        Line::Interception => (169, "I"),
        Line::Sentry => (98, "S"),
        Line::Gofer => (175, "G"),
        Line::Unsampled => (244, "?"),
        Line::Runqueue => (178, "q"),
        Line::Throttled => (162, "T"),
        Line::MemoryStall => (99, "M"),
        Line::Blocked => (245, "b"),
    };
    let solid = if line.is_on_cpu() { "▇" } else { "▒" };
    (if colour { solid } else { letter }, ink(index))
}

/// For `NO_COLOR`: what had a background is reversed, and what was grey is dim.
pub fn remove_colour(buffer: &mut Buffer) {
    for cell in &mut buffer.content {
        if cell.bg != Color::Reset {
            cell.modifier |= Modifier::REVERSED;
        } else if [MUTED.fg, RULE.fg].contains(&Some(cell.fg)) {
            cell.modifier |= Modifier::DIM;
        }
        (cell.fg, cell.bg) = (Color::Reset, Color::Reset);
    }
}
