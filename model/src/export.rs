//! The JSON form of a report. The JSON Schema is generated from these types and the metric table.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;

use crate::findings::Finding;
use crate::host::CgroupLayout;
use crate::report::Span;
use crate::settings::{Limits, SeccompMode};
use crate::speculation::{Modes, Threads};
use crate::syscall::errno_name;
use crate::syscall_table::SyscallRow;
use crate::text::Unit;
use crate::{Figure, Host, Identity, SCHEMA_VERSION, Workload, counter, metrics};

type Name = Cow<'static, str>;

/// One line of `boxtop export`. Readers ignore fields and values that they do not know.
#[derive(Serialize, JsonSchema)]
#[schemars(title = "boxtop export")]
pub struct Document<'a> {
    #[serde(flatten)]
    pub head: Head<'a>,
    pub workloads: Vec<Row<'a>>,
}

impl<'a> Document<'a> {
    pub fn new(span: &'a Span, workloads: impl IntoIterator<Item = &'a Workload>) -> Self {
        Self { head: Head::new(span), workloads: workloads.into_iter().map(Row::new).collect() }
    }

    pub fn schema() -> Schema {
        SchemaSettings::default().for_serialize().into_generator().into_root_schema_for::<Self>()
    }
}

/// What every JSON document that covers a span begins with.
#[derive(Serialize, JsonSchema)]
pub struct Head<'a> {
    pub schema: u32,
    /// The end of the interval, in RFC 3339.
    pub time: String,
    /// The interval's measured length.
    pub interval_s: f64,
    pub host: HostFacts<'a>,
    #[serde(rename = "self")]
    pub agent: Agent<'a>,
    /// Metrics that this host can give for no workload, with the reason.
    pub unavailable: BTreeMap<&'static str, &'a str>,
}

impl<'a> Head<'a> {
    pub fn new(span: &'a Span) -> Self {
        Self {
            schema: SCHEMA_VERSION,
            time: span.time(),
            interval_s: span.seconds(),
            host: HostFacts::new(&span.host),
            agent: Agent {
                overhead_share: span.overhead_share(),
                cpu_cores: span.agent_cores(),
                dropped: &span.totals.dropped,
            },
            unavailable: unavailable(&span.host),
        }
    }
}

pub fn unavailable(host: &Host) -> BTreeMap<&'static str, &str> {
    metrics::ALL.iter().filter_map(|metric| Some((metric.name, metric.unavailable(host)?))).collect()
}

#[derive(Serialize, JsonSchema)]
pub struct HostFacts<'a> {
    pub name: &'a str,
    pub boot_id: &'a str,
    pub kernel: &'a str,
    pub arch: &'a str,
    pub cpus: u32,
    pub cgroups: CgroupLayout,
    /// The kernel's own words on each CPU vulnerability.
    pub vulnerabilities: &'a BTreeMap<String, String>,
    pub speculation: Modes,
}

impl<'a> HostFacts<'a> {
    pub fn new(host: &'a Host) -> Self {
        let Host { name, boot_id, kernel, arch, vulnerabilities, .. } = host;
        Self {
            name,
            boot_id,
            kernel,
            arch,
            cpus: host.cpus,
            cgroups: host.cgroups,
            vulnerabilities,
            speculation: host.speculation,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Agent<'a> {
    /// What boxtop's timer and hooks cost the worst-hit CPU: events times their measured unit cost.
    pub overhead_share: f64,
    /// CPU time a second of the boxtop process.
    pub cpu_cores: f64,
    /// Events lost in this interval, by reason.
    pub dropped: &'a BTreeMap<String, u64>,
}

/// What qualifies the figures beside it. One that is in neither map, and not null, is exact.
#[derive(Default, Serialize, JsonSchema)]
pub struct Caveats {
    /// The 95% interval of each estimate.
    pub estimated: BTreeMap<Name, [f64; 2]>,
    /// Why each null is null, unless the cause is the host.
    pub missing: BTreeMap<Name, Name>,
}

impl Caveats {
    /// The figure's bare value; the rest of it is noted here under `name`.
    pub fn note(&mut self, name: impl Into<Name>, figure: Figure) -> Option<f64> {
        let value = figure.value();
        match figure {
            Figure::Exact(_) => {}
            Figure::Estimate { low, high, .. } => drop(self.estimated.insert(name.into(), [low, high])),
            Figure::Missing(reason) => drop(self.missing.insert(name.into(), reason)),
        }
        value
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Row<'a> {
    #[serde(flatten)]
    pub identity: &'a Identity,
    #[schemars(schema_with = "metrics_schema")]
    pub metrics: BTreeMap<Name, Option<f64>>,
    #[serde(flatten)]
    pub caveats: Caveats,
    /// Thread-seconds a second, by where they went. Lines at zero are left out.
    pub ledger: BTreeMap<&'static str, f64>,
    /// The 95% interval of each estimated line.
    pub ledger_estimated: BTreeMap<Name, [f64; 2]>,
    /// The part of the interval in which syscalls were traced. At 1, `calls` and `errors` are exact.
    pub syscall_coverage: f64,
    pub syscalls: Vec<Syscall>,
    /// Of its busiest process.
    pub seccomp: Option<Seccomp>,
    /// Its live threads, grouped by seccomp and speculation state.
    pub threads: Vec<Threads>,
    pub limits: Limits,
    #[serde(flatten)]
    pub makeup: crate::identity::Makeup<'a>,
    pub vm_exits: Vec<VmExit>,
    pub findings: Vec<Finding>,
}

impl<'a> Row<'a> {
    pub fn new(workload: &'a Workload) -> Self {
        let host = &workload.span.host;
        let mut caveats = Caveats::default();
        let mut values = BTreeMap::new();
        for metric in metrics::ALL {
            let available = metric.unavailable(host).is_none();
            values.insert(
                metric.name.into(),
                available.then(|| caveats.note(metric.name, metric.of(workload))).flatten(),
            );
        }
        for (event, name) in counter::added(host) {
            values.insert(name.clone().into(), caveats.note(name, workload.counter_rate(event)));
        }
        let mut lines = Caveats::default();
        let ledger = workload
            .ledger()
            .into_iter()
            .filter_map(|(line, cores)| Some((line.name(), lines.note(line.name(), cores)?)))
            .collect();
        let syscalls = workload.syscalls();
        Self {
            identity: &workload.identity,
            metrics: values,
            caveats,
            ledger,
            ledger_estimated: lines.estimated,
            syscall_coverage: workload.span.coverage(),
            seccomp: workload.seccomp().map(|seccomp| Seccomp {
                mode: seccomp.mode,
                filters: seccomp.filters,
                instructions: seccomp.instructions,
                uncached: syscalls.iter().filter(|row| row.misses_cache).map(|row| row.syscall.name()).collect(),
            }),
            syscalls: syscalls.into_iter().map(Syscall::new).collect(),
            threads: workload.thread_states(),
            limits: workload.limits(),
            makeup: workload.makeup(),
            vm_exits: workload.vm_exits().into_iter().map(VmExit::new).collect(),
            findings: workload.findings(None),
        }
    }
}

fn metrics_schema(_: &mut SchemaGenerator) -> Schema {
    let describe = |metric: &metrics::Metric| {
        let mut schema = json_schema!({"type": ["number", "null"], "minimum": 0, "description": metric.help});
        if matches!(metric.unit, Unit::Share | Unit::FineShare) {
            schema.insert("maximum".to_owned(), 1.into());
        }
        (metric.name, schema)
    };
    json_schema!({
        "type": "object",
        "description": "Each `--counter EVENT` adds `counter_EVENT_per_s`.",
        "properties": metrics::ALL.iter().map(describe).collect::<BTreeMap<_, _>>(),
        "required": metrics::ALL.iter().map(|metric| metric.name).collect::<Vec<_>>(),
        "additionalProperties": {"type": ["number", "null"]},
    })
}

#[derive(Serialize, JsonSchema)]
pub struct Syscall {
    pub name: Name,
    /// Whether it was made through the 32-bit ABI.
    pub compat: bool,
    /// Calls that were traced.
    pub calls: u64,
    pub per_s: Option<f64>,
    /// Traced failures by errno.
    pub errors: BTreeMap<Name, u64>,
    /// Traced failures that a seccomp filter caused.
    pub denied: u64,
    /// Share of the workload's CPU time, filter included.
    pub cpu_share: Option<f64>,
    pub mean_ns: Option<f64>,
    pub p99_ns: Option<f64>,
    #[serde(flatten)]
    pub caveats: Caveats,
}

impl Syscall {
    fn new(row: SyscallRow) -> Self {
        let mut caveats = Caveats::default();
        Self {
            name: row.syscall.name(),
            compat: row.syscall.is_32_bit(),
            calls: row.calls,
            per_s: caveats.note("per_s", row.per_s),
            errors: row.errors.into_iter().map(|(errno, count)| (errno_name(errno), count)).collect(),
            denied: row.denied,
            cpu_share: caveats.note("cpu_share", row.cpu_share),
            mean_ns: caveats.note("mean_ns", row.mean_ns.map(f64::round)),
            p99_ns: caveats.note("p99_ns", row.p99_ns.map(f64::round)),
            caveats,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Seccomp {
    pub mode: SeccompMode,
    pub filters: u32,
    /// Classic BPF instructions in all the filters.
    pub instructions: Option<u32>,
    /// The syscalls it made that miss the kernel's allow cache, hottest first.
    pub uncached: Vec<Name>,
}

#[derive(Serialize, JsonSchema)]
pub struct VmExit {
    pub reason: String,
    /// A halt is idleness, not overhead.
    pub halt: bool,
    /// Exits that were traced.
    pub exits: u64,
    pub per_s: Option<f64>,
    /// From a traced exit to the next entry.
    pub mean_ns: Option<f64>,
    #[serde(flatten)]
    pub caveats: Caveats,
}

impl VmExit {
    fn new(row: crate::vm_exit::ExitRow) -> Self {
        let mut caveats = Caveats::default();
        let per_s = caveats.note("per_s", row.per_s);
        Self {
            reason: row.reason.name(),
            halt: row.reason.is_halt(),
            exits: row.exits,
            per_s,
            mean_ns: caveats.note("mean_ns", row.mean_ns.map(f64::round)),
            caveats,
        }
    }
}
