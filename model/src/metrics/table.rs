//! The metric table.

use super::{Metric, Needs, Worse};
use crate::counter::{BRANCH_MISSES, BRANCHES, CYCLES, INSTRUCTIONS};
use crate::ledger::Line;
use crate::settings::Account;
use crate::text::Unit;
use crate::usage::Resource;
use crate::{Activity, Figure, Key, Source, Syscall, Workload};

pub static ALL: &[Metric] = &[
    Metric {
        name: "cpu_cores",
        title: "CPU",
        unit: Unit::Cores,
        worse: Worse::Neither,
        needs: Needs::Nothing,
        help: "CPU time a second, from the scheduler's account of each thread.",
        derive: |w| scheduled(w, w.cores(Key::CpuNs)),
    },
    Metric {
        name: "own_code_share",
        title: "own code",
        unit: Unit::Share,
        worse: Worse::Lower,
        needs: Needs::Nothing,
        help: "Share of its CPU time in its own code, from timer samples.",
        derive: |w| w.activity_share(Activity::OwnCode),
    },
    Metric {
        name: "syscall_share",
        title: "syscall",
        unit: Unit::Share,
        worse: Worse::Higher,
        needs: Needs::Nothing,
        help: "Share of its CPU time in syscalls, without their seccomp filters, from timer samples.",
        derive: syscall_share,
    },
    Metric {
        name: "seccomp_share",
        title: "seccomp",
        unit: Unit::Share,
        worse: Worse::Higher,
        needs: Needs::Source(Source::KernelSymbols),
        help: "Share of its CPU time in seccomp filters, from timer samples.",
        derive: seccomp_share,
    },
    Metric {
        name: "page_fault_share",
        title: "faults",
        unit: Unit::Share,
        worse: Worse::Higher,
        needs: Needs::Source(Source::KernelSymbols),
        help: "Share of its CPU time in page faults, from timer samples.",
        derive: |w| w.activity_share(Activity::PageFault),
    },
    Metric {
        name: "softirq_share",
        title: "softirq",
        unit: Unit::Share,
        worse: Worse::Higher,
        needs: Needs::Source(Source::KernelSymbols),
        help: "Share of its CPU time in softirqs, mostly networking, from timer samples.",
        derive: |w| w.activity_share(Activity::Softirq),
    },
    Metric {
        name: "syscalls_per_s",
        title: "syscalls",
        unit: Unit::PerSecond,
        worse: Worse::Neither,
        needs: Needs::Nothing,
        help: "Syscalls that reach the host's kernel. A sandbox's are its runtime's, not its application's.",
        derive: Workload::syscall_rate,
    },
    Metric {
        name: "syscall_errors_per_s",
        title: "errors",
        unit: Unit::PerSecond,
        worse: Worse::Higher,
        needs: Needs::Nothing,
        help: "Syscalls that fail, with any errno.",
        derive: |w| {
            w.rate_among_calls(
                w.usage
                    .range(Key::Errors(Syscall::FIRST, 0)..=Key::Errors(Syscall::LAST, u16::MAX))
                    .map(|(_, count)| count)
                    .sum(),
            )
        },
    },
    Metric {
        name: "seccomp_denied_per_s",
        title: "denied",
        unit: Unit::PerSecond,
        worse: Worse::Higher,
        needs: Needs::Nothing,
        help: "Syscalls that a seccomp filter fails with an errno.",
        derive: |w| w.rate_among_calls(w.usage.over_syscalls(Key::Denied)),
    },
    Metric {
        name: "seccomp_filters",
        title: "filters",
        unit: Unit::Count,
        worse: Worse::Higher,
        needs: Needs::Nothing,
        help: "Seccomp filters on its busiest process.",
        derive: |w| known(w.seccomp().map(|seccomp| seccomp.filters), NO_PROCESS),
    },
    Metric {
        name: "seccomp_instructions",
        title: "filter len",
        unit: Unit::Count,
        worse: Worse::Higher,
        needs: Needs::Nothing,
        help: "Classic BPF instructions in those filters.",
        derive: |w| known(w.seccomp().and_then(|seccomp| seccomp.instructions), "its filters could not be read"),
    },
    Metric {
        name: "ssbd_share",
        title: "SSBD",
        unit: Unit::Share,
        worse: Worse::Higher,
        needs: Needs::Nothing,
        help: "Share of its CPU time with speculative store bypass disabled, by its own bit or for the whole host.",
        derive: Workload::ssbd_share,
    },
    Metric {
        name: "stibp_share",
        title: "STIBP",
        unit: Unit::Share,
        worse: Worse::Higher,
        needs: Needs::Nothing,
        help: "Share of its CPU time with branch prediction isolated from the sibling hyperthread, by its own bit or for the whole host.",
        derive: Workload::stibp_share,
    },
    Metric {
        name: "ibpb_share",
        title: "IBPB",
        unit: Unit::Share,
        worse: Worse::Higher,
        needs: Needs::Nothing,
        help: "Share of its CPU time in threads whose branch predictions are flushed at each switch to another process.",
        derive: Workload::ibpb_share,
    },
    Metric {
        name: "cycles_per_s",
        title: "cycles",
        unit: Unit::PerSecond,
        worse: Worse::Neither,
        needs: Needs::Counters(&[CYCLES]),
        help: "CPU cycles, from the hardware counter.",
        derive: |w| w.counter_rate(CYCLES),
    },
    Metric {
        name: "instructions_per_s",
        title: "instr",
        unit: Unit::PerSecond,
        worse: Worse::Neither,
        needs: Needs::Counters(&[INSTRUCTIONS]),
        help: "Instructions retired, from the hardware counter.",
        derive: |w| w.counter_rate(INSTRUCTIONS),
    },
    Metric {
        name: "branches_per_s",
        title: "branches",
        unit: Unit::PerSecond,
        worse: Worse::Neither,
        needs: Needs::Counters(&[BRANCHES]),
        help: "Branch instructions, from the hardware counter.",
        derive: |w| w.counter_rate(BRANCHES),
    },
    Metric {
        name: "branch_misses_per_s",
        title: "br misses",
        unit: Unit::PerSecond,
        worse: Worse::Higher,
        needs: Needs::Counters(&[BRANCH_MISSES]),
        help: "Mispredicted branches, from the hardware counter.",
        derive: |w| w.counter_rate(BRANCH_MISSES),
    },
    Metric {
        name: "branch_miss_ratio",
        title: "br miss",
        unit: Unit::FineShare,
        worse: Worse::Higher,
        needs: Needs::Counters(&[BRANCH_MISSES, BRANCHES]),
        help: "Mispredicted branches for each branch.",
        derive: |w| w.counter_ratio(BRANCH_MISSES, BRANCHES).map(|ratio| ratio.min(1.0)),
    },
    Metric {
        name: "ipc",
        title: "IPC",
        unit: Unit::Number,
        worse: Worse::Lower,
        needs: Needs::Counters(&[INSTRUCTIONS, CYCLES]),
        help: "Instructions for each cycle.",
        derive: |w| w.counter_ratio(INSTRUCTIONS, CYCLES),
    },
    Metric {
        name: "efficiency_core_share",
        title: "E-cores",
        unit: Unit::Share,
        worse: Worse::Neither,
        needs: Needs::Source(Source::HybridCores),
        help: "Share of its CPU time on a hybrid CPU's slower cores. Counters compare only where this is alike.",
        derive: |w| Figure::proportion(w.usage.get(Key::SamplesOnEfficiencyCores), w.usage.samples()),
    },
    Metric {
        name: "runqueue_wait_cores",
        title: "runq",
        unit: Unit::Cores,
        worse: Worse::Higher,
        needs: Needs::Source(Source::SchedInfo),
        help: "Time a second that its threads wait for a CPU, throttling apart.",
        derive: |w| w.ledger_line(Line::Runqueue),
    },
    Metric {
        name: "stall_p99_ns",
        title: "stall p99",
        unit: Unit::Nanoseconds,
        worse: Worse::Higher,
        needs: Needs::Source(Source::RunQueues),
        help: "Length of its worst waits for a CPU, queued or throttled: the 99th percentile of the traced waits of 100 µs or more.",
        derive: stall_p99,
    },
    Metric {
        name: "throttled_share",
        title: "throttled",
        unit: Unit::Share,
        worse: Worse::Higher,
        needs: Needs::Source(Source::SchedInfo),
        help: "Share of its runnable time that a CPU quota takes, wherever in the hierarchy the quota is set.",
        derive: |w| with(w, Account::Throttling, w.throttled_share()),
    },
    Metric {
        name: "memory_stall_cores",
        title: "mem stall",
        unit: Unit::Cores,
        worse: Worse::Higher,
        needs: Needs::Nothing,
        help: "Time a second that its threads sleep in reclaim or wait for reclaimed pages, from scans of sleeping threads.",
        derive: |w| w.ledger_line(Line::MemoryStall),
    },
    Metric {
        name: "blocked_cores",
        title: "blocked",
        unit: Unit::Cores,
        worse: Worse::Higher,
        needs: Needs::Nothing,
        help: "Time a second that its threads sleep on storage, on their output or on the kernel, from scans of sleeping threads.",
        derive: |w| w.ledger_line(Line::Blocked),
    },
    Metric {
        name: "context_switches_per_s",
        title: "switches",
        unit: Unit::PerSecond,
        worse: Worse::Neither,
        needs: Needs::Nothing,
        help: "Times that its threads leave a CPU, willingly or not.",
        derive: |w| scheduled(w, w.rate(Key::VoluntarySwitches) + w.rate(Key::InvoluntarySwitches)),
    },
    Metric {
        name: "preemptions_per_s",
        title: "preempted",
        unit: Unit::PerSecond,
        worse: Worse::Higher,
        needs: Needs::Nothing,
        help: "Times that its threads are taken off a CPU while runnable.",
        derive: |w| scheduled(w, w.rate(Key::InvoluntarySwitches)),
    },
    Metric {
        name: "page_faults_per_s",
        title: "faults",
        unit: Unit::PerSecond,
        worse: Worse::Neither,
        needs: Needs::Nothing,
        help: "Page faults, minor and major.",
        derive: |w| scheduled(w, w.rate(Key::MinorFaults) + w.rate(Key::MajorFaults)),
    },
    Metric {
        name: "major_faults_per_s",
        title: "maj faults",
        unit: Unit::PerSecond,
        worse: Worse::Higher,
        needs: Needs::Nothing,
        help: "Page faults that read from storage.",
        derive: |w| scheduled(w, w.rate(Key::MajorFaults)),
    },
    Metric {
        name: "forks_per_s",
        title: "forks",
        unit: Unit::PerSecond,
        worse: Worse::Neither,
        needs: Needs::Nothing,
        help: "Processes that it starts.",
        derive: |w| Figure::Exact(w.rate(Key::Forks)),
    },
    Metric {
        name: "threads",
        title: "threads",
        unit: Unit::Count,
        worse: Worse::Neither,
        needs: Needs::Nothing,
        help: "Its threads at the end of the interval.",
        derive: |w| Figure::Exact(w.threads().into()),
    },
    Metric {
        name: "cpu_pressure_share",
        title: "cpu psi",
        unit: Unit::Share,
        worse: Worse::Higher,
        needs: Needs::Source(Source::Pressure),
        help: "Share of the time in which some thread of its cgroup is stalled on CPU.",
        derive: |w| pressure(w, Resource::Cpu),
    },
    Metric {
        name: "memory_pressure_share",
        title: "mem psi",
        unit: Unit::Share,
        worse: Worse::Higher,
        needs: Needs::Source(Source::Pressure),
        help: "Share of the time in which some thread of its cgroup is stalled on memory.",
        derive: |w| pressure(w, Resource::Memory),
    },
    Metric {
        name: "io_pressure_share",
        title: "io psi",
        unit: Unit::Share,
        worse: Worse::Higher,
        needs: Needs::Source(Source::Pressure),
        help: "Share of the time in which some thread of its cgroup is stalled on I/O.",
        derive: |w| pressure(w, Resource::Io),
    },
    Metric {
        name: "memory_bytes",
        title: "memory",
        unit: Unit::Bytes,
        worse: Worse::Neither,
        needs: Needs::Nothing,
        help: "Its cgroup's memory charge; resident memory for a row with no memory cgroup of its own.",
        derive: |w| known(w.memory_bytes().map(|bytes| bytes as f64), NO_PROCESS),
    },
    Metric {
        name: "sandbox_memory_bytes",
        title: "sandbox mem",
        unit: Unit::Bytes,
        worse: Worse::Higher,
        needs: Needs::Nothing,
        help: "The part of its memory that gVisor or the VMM uses for itself.",
        derive: |w| {
            known(
                w.sandbox_memory_bytes().map(|bytes| bytes as f64),
                "it has no sandbox or VMM whose memory could be read",
            )
        },
    },
    Metric {
        name: "refaults_per_s",
        title: "refaults",
        unit: Unit::PerSecond,
        worse: Worse::Higher,
        needs: Needs::Nothing,
        help: "Pages read back soon after they were reclaimed.",
        derive: |w| accounted(w, Account::Memory, Key::Refaults),
    },
    Metric {
        name: "oom_kills_per_s",
        title: "OOM kills",
        unit: Unit::PerSecond,
        worse: Worse::Higher,
        needs: Needs::Nothing,
        help: "Processes killed for lack of memory.",
        derive: |w| accounted(w, Account::Memory, Key::OomKills),
    },
    Metric {
        name: "network_received_bytes_per_s",
        title: "net in",
        unit: Unit::BytesPerSecond,
        worse: Worse::Neither,
        needs: Needs::Nothing,
        help: "Bytes received by its network namespace, loopback apart.",
        derive: |w| accounted(w, Account::Network, Key::ReceivedBytes),
    },
    Metric {
        name: "network_sent_bytes_per_s",
        title: "net out",
        unit: Unit::BytesPerSecond,
        worse: Worse::Neither,
        needs: Needs::Nothing,
        help: "Bytes sent by its network namespace, loopback apart.",
        derive: |w| accounted(w, Account::Network, Key::SentBytes),
    },
    Metric {
        name: "network_drops_per_s",
        title: "drops",
        unit: Unit::PerSecond,
        worse: Worse::Higher,
        needs: Needs::Nothing,
        help: "Packets dropped by its network namespace's interfaces.",
        derive: |w| accounted(w, Account::Network, Key::DroppedPackets),
    },
    Metric {
        name: "outside_cpu_cores",
        title: "outside",
        unit: Unit::Cores,
        worse: Worse::Higher,
        needs: Needs::Nothing,
        help: "CPU time a second of its monitor and network helper, outside its cgroup and not in `cpu_cores`.",
        derive: |w| {
            scheduled(
                w,
                w.outside.values().map(|usage| usage.get(Key::CpuNs)).sum::<u64>() as f64 / 1e9 / w.span.seconds(),
            )
        },
    },
    Metric {
        name: "vm_exits_per_s",
        title: "VM exits",
        unit: Unit::PerSecond,
        worse: Worse::Higher,
        needs: Needs::Source(Source::VmExits),
        help: "Times that its guest leaves guest mode, halts apart.",
        derive: Workload::vm_exit_rate,
    },
];

const NO_PROCESS: &str = "none of its processes was alive to be read";

fn known(value: Option<impl Into<f64>>, otherwise: &'static str) -> Figure {
    value.map_or(Figure::missing(otherwise), |value| Figure::Exact(value.into()))
}

/// Where threads are too many to read in every interval, some of a figure may land in a later one.
fn scheduled(workload: &Workload, value: f64) -> Figure {
    if workload.identity.is_remainder() && workload.span.totals.busy_ns > 0 {
        // The machine's total is sampled at ticks that may be 10 ms apart.
        let ticks = workload.span.totals.busy_ns as f64 / 1e7;
        return Figure::around(value, 0.01 * (1.0 + ticks.sqrt()) / workload.span.seconds());
    }
    if workload.span.totals.unscanned_ns == 0 {
        return Figure::Exact(value);
    }
    Figure::around(value, value / (workload.usage.samples().max(1) as f64).sqrt())
}

fn with(workload: &Workload, account: Account, figure: Figure) -> Figure {
    if workload.has_account(account) {
        return figure;
    }
    Figure::missing(match account {
        Account::Throttling => "its cgroup's cpu.stat was not read",
        Account::Pressure => "it has no cgroup v2 group of its own, or that was not read",
        Account::Memory => "it has no memory cgroup of its own, or that was not read",
        Account::Network if workload.namespaces().is_none() => {
            "its namespaces could not be read, which takes CAP_SYS_PTRACE"
        }
        Account::Network => "it has no network namespace of its own",
    })
}

fn accounted(workload: &Workload, account: Account, key: Key) -> Figure {
    with(workload, account, Figure::Exact(workload.rate(key)))
}

fn pressure(workload: &Workload, resource: Resource) -> Figure {
    with(workload, Account::Pressure, Figure::Exact(workload.cores(Key::PressureNs(resource)).min(1.0)))
}

fn syscall_share(workload: &Workload) -> Figure {
    match workload.span.host.unavailable.get(&Source::KernelSymbols) {
        // Its filters' time could not be told from its syscalls'.
        Some(reason) if workload.usage.get(Key::FilteredNs) > 0 => Figure::missing(reason.clone()),
        _ => workload.activity_share(Activity::Syscall),
    }
}

fn seccomp_share(workload: &Workload) -> Figure {
    let usage = &workload.usage;
    if workload.cpu_ns() > 0 && usage.get(Key::FilteredNs) == 0 && usage.get(Key::Samples(Activity::Seccomp)) == 0 {
        return Figure::Exact(0.0);
    }
    workload.activity_share(Activity::Seccomp)
}

fn stall_p99(workload: &Workload) -> Figure {
    match workload.usage.histogram(Key::Stalls).quantile(0.99) {
        Some((value, bucket)) => Figure::Estimate { value, low: bucket.low_ns(), high: bucket.high_ns() },
        None => Figure::missing("no wait of 100 µs or more was traced"),
    }
}
