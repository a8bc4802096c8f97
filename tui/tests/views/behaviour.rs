//! What the keys and the mouse do.

use boxtop_model::{Activity, Kind, PartId};
use boxtop_tui::{Action, Config, Seek};
use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::style::{Color, Modifier};
use unicode_width::UnicodeWidthStr;

use crate::driver::{Driver, config, key};
use crate::node::{self, Job};
use crate::{VIEWS, busy_node, text};

impl Driver {
    fn text(&mut self) -> String {
        text(&self.frame())
    }

    fn line_with(&mut self, wanted: &str) -> String {
        let screen = self.text();
        screen.lines().find(|line| line.contains(wanted)).unwrap_or_else(|| panic!("no {wanted}:\n{screen}")).to_owned()
    }

    fn place_of(&mut self, wanted: &str) -> (u16, u16) {
        let screen = self.text();
        let place = |(row, line): (_, &str)| Some((line[..line.find(wanted)?].width() as u16, row));
        (0..).zip(screen.lines()).find_map(place).unwrap_or_else(|| panic!("no {wanted}:\n{screen}"))
    }

    pub fn click_at(&mut self, (column, row): (u16, u16)) -> Option<Action> {
        let kind = MouseEventKind::Down(MouseButton::Left);
        self.send(&Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }))
    }

    fn click(&mut self, wanted: &str) -> Option<Action> {
        let place = self.place_of(wanted);
        self.click_at(place)
    }

    fn json(&mut self) -> serde_json::Value {
        let Some(Action::SaveJson { document, .. }) = self.press("e\n") else { panic!("nothing to save") };
        document
    }

    /// Of the workloads that the view holds, in its order.
    fn names(&mut self) -> Vec<String> {
        self.json()["workloads"].as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap().into()).collect()
    }
}

#[test]
fn two_keys_lead_to_the_worst_cause_and_its_fix() {
    let jobs: Vec<_> =
        node::jobs().into_iter().filter(|job| matches!(&*job.identity.name, "ruby-host" | "worker")).collect();
    let mut driver = Driver::new(config(), node::samples(node::host(true), &jobs).take(5));
    driver.size = (80, 24);
    driver.press("!\n");
    assert_eq!(driver.names(), ["worker"]);
    assert!(driver.text().contains("cpu-throttled") && driver.text().contains(" fix "), "{}", driver.text());
}

#[test]
fn a_key_typed_ahead_of_the_next_scene_acts_on_the_new_order() {
    let jobs: Vec<_> = node::jobs().into_iter().step_by(2).take(2).collect();
    let mut driver = Driver::new(config(), node::samples(node::host(true), &jobs).take(5));
    assert_eq!(driver.names(), ["ruby-host", "worker"]);
    for character in ['!', '\n'] {
        driver.app.handle(&key(character));
    }
    assert_eq!(driver.names(), ["worker"]);
}

#[test]
fn the_selection_and_the_marks_stay_on_their_workloads_as_rows_move() {
    let seconds = |loads: [f64; 3], skipped| {
        let jobs: Vec<_> =
            ["a", "b", "c"].iter().zip(loads).map(|(name, load)| Job::new(name, Kind::Host, load)).collect();
        node::samples(node::host(true), &jobs).skip(skipped).take(6).collect::<Vec<_>>()
    };
    let mut driver = Driver::new(config(), seconds([9.0, 3.0, 1.0], 0));
    driver.press(" ");
    driver.feed(seconds([3.0, 1.0, 9.0], 6));
    assert_eq!(driver.names(), ["c", "a", "b"]);
    driver.press("c");
    assert_eq!(driver.names(), ["a", "b"]);
}

#[test]
fn sorting_puts_missing_figures_last_either_way() {
    let mut driver = busy_node(5);
    driver.size = (160, 40);
    driver.click("IPC");
    assert_eq!(driver.names()[..2], ["ruby-host", "worker"]);
    driver.click("IPC");
    let names = driver.names();
    assert_eq!((&*names[0], &*names[7]), ("suricata", "ruby-host"));
    driver.press("N");
    assert_eq!(driver.names()[1..3], ["cron.service", "postgres"]);
}

#[test]
fn a_filter_takes_words_in_any_case_and_their_negation() {
    let mut driver = busy_node(5);
    driver.press("/SHOP !post\n");
    assert_eq!(driver.names(), ["web", "worker"]);
    driver.press("\x1b/no such thing\n");
    assert!(driver.text().contains("Nothing matches"));
    driver.press("\n f\x1bi");
    assert_eq!(driver.names().len(), 8);
}

#[test]
fn escape_is_not_lost_when_the_next_key_comes_with_it() {
    let mut driver = busy_node(5);
    driver.press("/web");
    assert_eq!(driver.send(&Event::Key(KeyEvent::new(KeyCode::Char('q'), KeyModifiers::ALT))), Some(Action::Quit));
}

#[test]
fn a_group_adds_up_its_members_and_can_be_folded_and_opened() {
    let mut driver = busy_node(5);
    driver.press("t/shop\ng");
    let cpu = |document: serde_json::Value| -> f64 {
        document["workloads"].as_array().unwrap().iter().map(|row| row["metrics"]["cpu_cores"].as_f64().unwrap()).sum()
    };
    let members = cpu(driver.json());
    driver.press("h");
    assert_eq!(driver.names(), ["shop"]);
    driver.press("\n");
    assert!(members > 1.0 && (cpu(driver.json()) - members).abs() < 1e-9);
}

#[test]
fn columns_that_the_host_cannot_fill_give_way_unless_chosen() {
    let headings = |driver: &mut Driver| driver.line_with("workload");
    assert!(headings(&mut busy_node(5)).contains("br miss"));
    let mut driver = Driver::new(config(), node::samples(node::host(false), &node::jobs()).take(5));
    assert!(!headings(&mut driver).contains("IPC") && headings(&mut driver).contains("runq"));
    driver.press("o");
    driver.click("IPC");

    driver.press("\x1b");
    assert!(headings(&mut driver).contains("IPC"));
    driver.click("IPC");
    driver.press("?");
    assert!(driver.text().contains("this machine exposes no hardware counters"));
}

#[test]
fn a_ratio_is_coloured_only_beyond_noise() {
    let job = |name, share: f64| {
        Job::new(name, Kind::Container, 1.0).doing(&[(Activity::OwnCode, 1.0 - share), (Activity::Syscall, share)])
    };
    let jobs = [job("base", 0.3), job("near", 0.34), job("far", 0.8)];
    let mut driver = Driver::new(config(), node::samples(node::host(false), &jobs).take(5));
    driver.app.open(&["base", "near", "far"].map(|name| name.parse().unwrap())).unwrap();
    driver.refocus();
    let signs = |driver: &mut Driver| {
        let ((_, row), frame) = (driver.place_of("syscall %  "), driver.frame());
        let cells = (0..70).map(|column| &frame[(column, row)]).filter(|cell| "≈▲▼".contains(cell.symbol()));
        cells
            .map(|cell| (cell.symbol().to_owned(), cell.modifier.contains(Modifier::BOLD), cell.fg))
            .collect::<Vec<_>>()
    };
    let (grey, orange, blue) = (Color::Indexed(244), Color::Indexed(166), Color::Indexed(33));
    assert_eq!(signs(&mut driver), [("≈".into(), false, grey), ("▲".into(), true, orange)]);
    driver.press("3b");
    assert_eq!(signs(&mut driver), [("▼".into(), true, blue), ("▼".into(), true, blue)]);
}

#[test]
fn a_compared_workload_that_ends_keeps_its_column() {
    let (jobs, mut driver) = (node::jobs(), busy_node(5));
    driver.press("jjj kkc");
    driver.feed(node::samples(node::host(true), &jobs).skip(5).take(6).map(|mut sample| {
        sample.roster.remove(&PartId(1));
        sample.usage.remove(&PartId(1));
        sample
    }));
    assert!(driver.text().contains("web is not running"), "{}", driver.text());
    driver.press("b");
    assert!(driver.text().contains("The baseline, web, is not running"), "{}", driver.text());
}

#[test]
fn a_seventh_mark_is_refused_and_one_alone_is_not_compared() {
    let mut driver = busy_node(5);
    driver.press("c");
    assert!(driver.text().contains("Mark two or more"));
    driver.press("       ");
    assert!(driver.text().contains("At most 6"));
}

#[test]
fn a_flame_graph_keeps_its_zoom_through_a_refresh_and_sums_what_is_found() {
    let mut driver = busy_node(5);
    driver.press("jjjf/GC_\n");
    // The collector has 30% of the stacks. Its frames nest, and must not count twice.
    let found = driver.line_with("/GC_");
    assert!(["~29%", "~30%", "~31%"].iter().any(|share| found.ends_with(share)), "{found}");
    driver.press("n\n");
    driver.feed(node::samples(node::host(true), &node::jobs()).skip(5).take(1));
    assert!(driver.text().contains("▏gc_sweep") && !driver.text().contains("▏json_parse"));
    driver.press("\x1b");
    assert!(driver.text().contains("▏json_parse"));
}

#[test]
fn the_mouse_marks_opens_and_presses_keys() {
    let mut driver = busy_node(5);
    for name in ["redis", "postgres"] {
        let (_, row) = driver.place_of(name);
        driver.click_at((1, row));
    }
    driver.click("compare");
    assert_eq!(driver.names(), ["redis.service", "postgres"]);
    driver.click("Esc back");
    driver.click("worker");
    driver.click("worker");
    driver.click("Neighbours");
    assert!(driver.line_with("thumbnailer").contains('▇'));
    assert_eq!(driver.click("pause"), Some(Action::Seek(Seek::Toggle)));
}

#[test]
fn a_prompt_takes_keys_that_would_be_commands() {
    let mut driver = busy_node(5);
    assert_eq!(driver.press("@10m ago\n"), Some(Action::Seek(Seek::To("10m ago".to_owned()))));
    assert_eq!(driver.press("wq\n"), Some(Action::SaveRecording { path: "boxtop-20270102-030005.dbq".to_owned() }));
    assert_eq!(
        [driver.press("w\x1b"), driver.press("x"), driver.press("q")],
        [None, Some(Action::Exact(true)), Some(Action::Quit)]
    );
}

#[test]
fn the_span_is_stated_and_never_reaches_across_a_gap() {
    let mut driver = busy_node(20);
    driver.press("+");
    assert!(driver.text().contains("mean of 10 s"));
    assert_eq!(driver.json()["interval_s"], 10.0);
    driver.feed(node::samples(node::host(true), &node::jobs()).skip(100).take(2));
    assert!(driver.text().contains("mean of 2 s"));
    assert_eq!(driver.json()["interval_s"], 2.0);
}

#[test]
fn without_colour_no_cell_has_any_and_a_selection_still_shows() {
    for (name, keys) in VIEWS {
        let mut driver =
            Driver::new(Config { colour: false, ..config() }, node::samples(node::host(true), &node::jobs()).take(3));
        driver.press(keys);
        let frame = driver.frame();
        assert!(frame.content.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)), "{name}");
        assert!(frame.content[240..].iter().any(|cell| cell.modifier.contains(Modifier::REVERSED)), "{name}");
    }
}
