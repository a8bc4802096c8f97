//! The tabs that are plain text: isolation, neighbours, processes and VM exits.

use boxtop_model::text::{Unit, bytes, count, percent};
use boxtop_model::{Figure, Key, Workload, ledger, metrics::Metric, settings};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::theme;
use crate::widgets::text::{self, fit, gap, muted, right, wrap};
use crate::widgets::{bars, histogram::histogram, rule};

const LABEL_WIDTH: usize = 16;
const NAME_WIDTH: usize = 30;
const METER_WIDTH: usize = 40;

struct Page {
    lines: Vec<Line<'static>>,
    width: usize,
}

impl Page {
    fn new(width: usize) -> Self {
        Self { lines: Vec::new(), width }
    }

    fn section(&mut self, title: &str, note: &str) {
        self.lines.extend((!self.lines.is_empty()).then(Line::default));
        self.lines.push(rule(title, note, self.width));
    }

    fn remark(&mut self, text: &str) {
        self.lines.extend(wrap("", text, theme::MUTED, self.width));
    }

    fn field(&mut self, label: &'static str, text: &str) {
        self.lines.extend(wrap(fit(muted(label), LABEL_WIDTH), text, theme::PLAIN, self.width));
    }

    /// Named figures, each with a meter against the largest.
    fn ranking(&mut self, rows: Vec<(String, Figure)>, unit: Unit, style: Style, if_none: &str) {
        let top = rows.iter().filter_map(|(_, figure)| figure.value()).fold(0.01, f64::max);
        let room = self.width.saturating_sub(NAME_WIDTH + 8).min(METER_WIDTH);
        if rows.is_empty() {
            self.remark(if_none);
        }
        for (name, figure) in rows {
            let mut line = Line::from(fit(text::name(&name, NAME_WIDTH), NAME_WIDTH));
            line.extend(right(text::figure(unit, &figure), 7));
            self.lines.push(line + gap(1) + bars::meter(figure.value().unwrap_or(0.0) / top, room, style));
        }
    }
}

pub fn isolation(workload: &Workload, width: usize) -> Vec<Line<'static>> {
    let mut page = Page::new(width);
    let table = settings::table([workload]);
    let fields = |page: &mut Page, section| {
        for row in table.iter().filter(|row| row.section == section) {
            page.field(row.title, row.values[0].as_deref().unwrap_or("-"));
        }
    };
    page.section("Isolation", "");
    fields(&mut page, settings::Section::Isolation);

    if workload.seccomp().is_some_and(|seccomp| seccomp.filters > 0) {
        page.section("Seccomp filters", "");
        for (label, name) in [("of its CPU", "seccomp_share"), ("denied", "seccomp_denied_per_s")] {
            let Some(metric) = Metric::named(name) else { continue };
            let figure = metric.of(workload);
            page.field(label, &format!("{} ({})", metric.unit.show(&figure), text::certainty(metric.unit, &figure)));
        }
        let uncached = workload.syscalls().into_iter().filter(|row| row.misses_cache);
        let uncached: Vec<_> =
            uncached.map(|row| format!("{} {}", row.syscall, Unit::PerSecond.show(&row.per_s))).collect();
        page.field("uncached calls", &if uncached.is_empty() { "none seen".to_owned() } else { uncached.join(", ") });
    }

    page.section("Threads", "by speculation state");
    page.lines.push(Line::styled("threads  seccomp  SSBD     STIBP    IBPB     ids", theme::COLUMN));
    for threads in workload.thread_states() {
        let state = |on, forced| match on {
            None => muted("unknown"),
            Some(false) => Span::raw("off"),
            Some(true) => Span::styled(if forced { "forced" } else { "on" }, theme::BADGE),
        };
        let mut line = Line::from(right(threads.count.to_string(), 7)) + gap(2);
        let cells = [
            Span::raw(threads.seccomp.to_string()),
            state(threads.ssbd, threads.ssbd_forced),
            state(threads.stibp, threads.indirect_branch_forced),
            state(threads.ibpb, threads.indirect_branch_forced),
        ];
        line.extend(cells.into_iter().flat_map(|cell| fit(cell, 9)));
        let more = (threads.tids.len() < threads.count as usize).then(|| "…".to_owned());
        let ids: Vec<_> = threads.tids.iter().map(u32::to_string).chain(more).collect();
        page.lines.push(fit(line + muted(ids.join(" ")), width).into());
    }

    page.section("Limits", "");
    fields(&mut page, settings::Section::Limits);
    page.lines
}

pub fn neighbours(workload: &Workload, width: usize) -> Vec<Line<'static>> {
    let mut page = Page::new(width);
    let style = |line| theme::ledger(line, true).1;
    page.section("Queued behind", "in cores");
    let ahead = workload.neighbours().into_iter().map(|it| (it.to_string(), it.cores));
    let unseen = workload.span.host.unavailable.get(&boxtop_model::Source::RunQueues);
    let if_none = unseen.map_or("It was not seen waiting behind anyone.", String::as_str);
    page.ranking(ahead.collect(), Unit::Cores, style(ledger::Line::Runqueue), if_none);

    page.section("Blocked on", "in cores, idle sleep apart");
    let blocked = workload.blocked_by().into_iter().map(|blocked| (blocked.to_string(), blocked.cores));
    page.ranking(blocked.collect(), Unit::Cores, style(ledger::Line::Blocked), "It was not seen blocked.");

    if let Some(stalls) = workload.stalls() {
        page.section("Waits for a CPU", "by length");
        page.lines.extend(histogram(&workload.usage.histogram(Key::Stalls), width, 6));
        page.remark(&format!("Its {stalls}."));
    }
    page.lines
}

pub fn processes(workload: &Workload, width: usize) -> Vec<Line<'static>> {
    let mut page = Page::new(width);
    let style = theme::ledger(ledger::Line::OwnCode, true).1;
    page.section("Busiest processes", &format!("in cores; {} threads in all", workload.threads()));
    let busiest = workload.top_processes().into_iter();
    let busiest = busiest.map(|it| (format!("{:>7} {}", it.pid, it.name), Figure::Exact(it.cpu_cores)));
    page.ranking(busiest.collect(), Unit::Cores, style, "None of its processes ran.");

    let split: Vec<_> = workload.sandbox_cpu().into_iter().map(|(name, share)| (name.to_owned(), share)).collect();
    if !split.is_empty() {
        page.section("Sandbox", "shares of its CPU time");
        page.ranking(split, Unit::Share, theme::BADGE, "");
        page.field("its own memory", &workload.sandbox_memory_bytes().map_or("-".to_owned(), |it| bytes(it as f64)));
    }
    let outside = workload.outside_costs();
    if !outside.is_empty() {
        page.section("Outside its cgroup", "in none of its other figures");
    }
    for helper in outside {
        let (names, memory) = (Vec::from_iter(helper.processes).join(" "), bytes(helper.resident_bytes as f64));
        page.field(helper.role, &format!("{:.2} cores, {memory}  {names}", helper.cpu_cores));
    }

    page.section("Identity", "");
    let identity = &workload.identity;
    let (key, cgroup) = (Some(identity.key.clone()), Some(identity.cgroup.clone()));
    let fields = [
        ("key", &key),
        ("cgroup", &cgroup),
        ("id", &identity.id),
        ("image", &identity.image),
        ("pod", &identity.pod),
        ("group", &identity.group),
        ("unit", &identity.unit),
    ];
    for (label, text) in fields {
        text.iter().for_each(|text| page.field(label, text));
    }
    page.lines
}

pub fn vm_exits(workload: &Workload, width: usize) -> Vec<Line<'static>> {
    let mut page = Page::new(width);
    let rows = workload.vm_exits();
    page.section("VM exits", "most frequent first");
    if rows.is_empty() {
        let rate = Metric::named("vm_exits_per_s").map(|metric| metric.of(workload));
        page.remark(&format!("None: {}.", rate.as_ref().and_then(Figure::reason).unwrap_or("no exit was traced")));
        return page.lines;
    }
    let cells = |name: String, cells: [Span<'static>; 4]| -> Line<'static> {
        fit(name, 24).into_iter().chain(cells.into_iter().flat_map(|cell| right(cell, 10))).collect()
    };
    page.lines
        .push(cells("reason".to_owned(), ["exits", "traced", "mean", "of time"].map(Span::raw)).style(theme::COLUMN));
    let time = |row: &boxtop_model::vm_exit::ExitRow| row.exits as f64 * row.mean_ns.value().unwrap_or(0.0);
    let all: f64 = rows.iter().filter(|row| !row.reason.is_halt()).map(time).sum();
    for row in &rows {
        let share = row.mean_ns.value().filter(|_| !row.reason.is_halt()).map(|_| time(row) / all.max(1.0));
        let figures = [
            text::figure(Unit::PerSecond, &row.per_s),
            count(row.exits as f64).into(),
            text::figure(Unit::Nanoseconds, &row.mean_ns),
            share.map_or(muted(if row.reason.is_halt() { "idle" } else { "-" }), |share| percent(share).into()),
        ];
        let meter = bars::meter(share.unwrap_or(0.0), width.saturating_sub(65).min(METER_WIDTH), theme::CAUTION);
        page.lines.push(cells(row.reason.name().to_string(), figures) + gap(1) + meter);
    }
    page.lines
}
