//! The overview's columns: what each shows, and which of them there is room for.

use std::collections::HashMap;

use boxtop_model::settings::SeccompMode;
use boxtop_model::speculation::{Mode, StoreBypass};
use boxtop_model::text::Unit;
use boxtop_model::{Figure, Kind, Workload};
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use crate::measure::Measure;
use crate::scene::{Load, Row, Scene};
use crate::theme;
use crate::widgets::bars;
use crate::widgets::text::{self, muted};

/// Columns that show unasked, the first being the last to give way. Counters that the user added follow the sixth.
const WANTED: [&str; 25] = [
    "name",
    "cpu_cores",
    "finding",
    "ledger",
    "kind",
    "badges",
    "cpu_history",
    "syscalls_per_s",
    "branch_miss_ratio",
    "ipc",
    "runqueue_wait_cores",
    "throttled_share",
    "seccomp_share",
    "memory_bytes",
    "vm_exits_per_s",
    "syscall_share",
    "wait_history",
    "context_switches_per_s",
    "syscall_errors_per_s",
    "threads",
    "blocked_cores",
    "page_faults_per_s",
    "network_received_bytes_per_s",
    "network_sent_bytes_per_s",
    "cpu_pressure_share",
];
const ADDED_COUNTERS_RANK: usize = 6;
/// With less time than this, in thread-seconds a second, a bar would rest on a sample or two.
const LEAST_FOR_A_BAR: f64 = 0.01;
const SPELLED_BADGES_WIDTH: usize = 22;
/// From this width on, text is set off from the figures before it.
const AIRY_WIDTH: usize = 110;

#[derive(Clone, Debug)]
pub enum Column {
    Name,
    Kind,
    Measure(Measure),
    CpuHistory,
    WaitHistory,
    Ledger,
    Badges,
    Finding,
}

impl Column {
    /// From left to right.
    pub fn all(scene: &Scene) -> Vec<Self> {
        let mut measures = Measure::metrics(&scene.report.span.host).into_iter().map(Self::Measure);
        let mut all = vec![Self::Name, Self::Kind];
        all.extend(measures.next());
        all.extend([Self::CpuHistory, Self::WaitHistory, Self::Ledger]);
        all.extend(measures.chain([Self::Badges, Self::Finding]));
        all
    }

    /// Its id, its heading and what it means.
    pub fn describe(&self) -> (String, String, &'static str) {
        let (id, title, help) = match self {
            Self::Measure(measure) => return (measure.id(), measure.title(), measure.help()),
            Self::Name => ("name", "workload", "A container, sandbox, VM, service, busy process or other cgroup."),
            Self::Kind => ("kind", "kind", "Container, sandbox, vm, service, process, or host for any other cgroup."),
            Self::CpuHistory => ("cpu_history", "CPU trend", "CPU time in each recent sample, from zero to its peak."),
            Self::WaitHistory => ("wait_history", "wait trend", "Time queued or throttled in each recent sample."),
            Self::Ledger => ("ledger", "time spent", "How its threads' time divides: solid on a CPU, shaded waiting."),
            Self::Badges => (
                "badges",
                "flags",
                "What applies to it and not to the whole host: S for SSBD, T for STIBP, I for IBPB, F for a seccomp \
                 filter and Q for a CPU quota.",
            ),
            Self::Finding => (
                "finding",
                "top finding",
                "The costliest cause of slowness, with the share of its time that removing the cause would save.",
            ),
        };
        (id.to_owned(), title.to_owned(), help)
    }

    pub fn id(&self) -> String {
        self.describe().0
    }

    pub fn unavailable<'a>(&self, scene: &'a Scene) -> Option<&'a str> {
        if let Self::Measure(measure) = self { measure.unavailable(&scene.report.span.host) } else { None }
    }

    /// What it sorts by, highest first. The name sorts as text.
    pub fn rank(&self, scene: &Scene, row: Row) -> Option<f64> {
        let workload = scene.workload(row);
        match self {
            Self::Name => None,
            Self::Kind => Some(-f64::from(workload.identity.kind as u8)),
            Self::Measure(measure) => measure.of(workload).value(),
            Self::CpuHistory => Some(workload.cpu_ns() as f64),
            Self::WaitHistory => Some(workload.cores(boxtop_model::Key::WaitNs)),
            Self::Ledger if workload.usage.is_empty() => Some(0.0),
            Self::Ledger => Some(workload.busy_cores()),
            Self::Badges => Some(badges(workload).iter().filter(|badge| badge.2).count() as f64),
            Self::Finding => scene.top_finding(row).map(|finding| finding.cost_share.unwrap_or(0.0)),
        }
    }

    fn width(&self, window: usize) -> usize {
        match self {
            Self::Name => (window / 8 + 2).clamp(14, 36),
            Self::Kind => 9,
            Self::CpuHistory | Self::WaitHistory => (window / 16).clamp(10, 16),
            Self::Ledger => (window / 9).clamp(11, 28),
            Self::Badges if window >= 200 => SPELLED_BADGES_WIDTH,
            Self::Badges => 5,
            Self::Finding => (window / 6 + 6).clamp(26, 40),
            Self::Measure(measure) => (measure.title().width() + 1).max(match measure.unit() {
                Unit::Cores | Unit::Number | Unit::Count => 5,
                Unit::Share => 6,
                Unit::FineShare | Unit::Nanoseconds | Unit::Bytes => 7,
                Unit::PerSecond => 8,
                Unit::BytesPerSecond => 9,
            }),
        }
    }

    /// Blank cells before it.
    pub fn margin(&self, window: usize) -> usize {
        match self {
            Self::Name => 0,
            Self::Measure(_) | Self::Kind => 1,
            _ => 1 + usize::from(window >= AIRY_WIDTH),
        }
    }

    /// The name is the table's to draw, as it knows the tree.
    pub fn cell(&self, scene: &Scene, row: Row, width: usize, colour: bool) -> Line<'static> {
        let workload = scene.workload(row);
        let trend = |of: fn(&Load) -> f32, style| {
            let values: Vec<_> = scene.loads(row, width).iter().map(of).collect();
            Line::from(Span::styled(bars::sparkline(&values, 0.1), style)).right_aligned()
        };
        match self {
            Self::Name => Line::default(),
            Self::Kind if matches!(row, Row::Group(_)) => muted("group").into(),
            Self::Kind => Span::styled(workload.identity.kind.to_string(), theme::kind(workload.identity.kind)).into(),
            Self::Measure(measure) => Line::from(text::figure(measure.unit(), &measure.of(workload))).right_aligned(),
            Self::CpuHistory => trend(|load| load.running, theme::TREND),
            Self::WaitHistory => trend(|load| if load.waiting < 0.005 { 0.0 } else { load.waiting }, theme::WAITING),
            Self::Ledger => {
                let ledger = workload.ledger();
                match bars::total(&ledger) {
                    ..LEAST_FOR_A_BAR => Line::default(),
                    total => bars::stacked(&ledger, total, width, colour),
                }
            }
            Self::Badges => {
                let set = badges(workload).into_iter().filter(|(.., set)| *set);
                let spelled = set.clone().map(|(_, word, _)| word).collect::<Vec<_>>().join(" ");
                let fits = width >= SPELLED_BADGES_WIDTH && spelled.len() <= width;
                Span::styled(if fits { spelled } else { set.map(|(letter, ..)| letter).collect() }, theme::BADGE).into()
            }
            Self::Finding => scene.top_finding(row).map(text::headline).unwrap_or_default(),
        }
    }
}

/// Letter, word and whether it applies. A mitigation that the whole host has is in the header instead.
pub fn badges(workload: &Workload) -> [(char, &'static str, bool); 5] {
    let modes = workload.span.host.speculation;
    let some = |share: fn(&Workload) -> Figure| share(workload).value().is_some_and(|share| share > 0.0);
    [
        ('S', "SSBD", modes.store_bypass != StoreBypass::On && some(Workload::ssbd_share)),
        ('T', "STIBP", modes.stibp != Mode::On && some(Workload::stibp_share)),
        ('I', "IBPB", modes.ibpb != Mode::On && some(Workload::ibpb_share)),
        ('F', "filter", workload.seccomp().is_some_and(|seccomp| seccomp.mode != SeccompMode::None)),
        ('Q', "quota", workload.setting(|settings| settings.limits.quota.as_ref()).is_some()),
    ]
}

/// The columns that fit in `window`, with their widths. `chosen` holds those that the user turned on or off.
pub fn fit(scene: &Scene, chosen: &HashMap<String, bool>, sorted_by: &str, window: usize) -> Vec<(Column, usize)> {
    let has_vms = scene.report.workloads.iter().any(|workload| workload.identity.kind == Kind::Vm);
    let urgency = |column: &Column| {
        let id = column.id();
        match chosen.get(&id) {
            _ if id == "name" => Some(0),
            _ if id == sorted_by => Some(1),
            Some(on) => on.then_some(2),
            None if column.unavailable(scene).is_some() || (id == "vm_exits_per_s" && !has_vms) => None,
            None if matches!(column, Column::Measure(Measure::Counter { .. })) => Some(2 + ADDED_COUNTERS_RANK),
            None => WANTED.iter().position(|wanted| *wanted == id).map(|place| 3 + place),
        }
    };
    let mut columns: Vec<_> = Column::all(scene).into_iter().map(|column| (column, 0)).collect();
    let mut queue: Vec<_> = (0..columns.len()).filter_map(|at| Some((urgency(&columns[at].0)?, at))).collect();
    queue.sort_unstable();
    let mut left = window;
    for (_, at) in queue {
        let (width, margin) = (columns[at].0.width(window), columns[at].0.margin(window));
        if width + margin <= left || at == 0 {
            (columns[at].1, left) = (width, left.saturating_sub(width + margin));
        }
    }
    columns.retain(|(_, width)| *width > 0);
    // Widths never depend on the rows, or the table would shift as workloads come and go.
    for (column, width) in &mut columns {
        *width += match column {
            Column::Name => left / 2,
            Column::Finding => left - left / 2,
            _ => 0,
        };
    }
    columns
}
