use super::FLOOR;
use crate::compare::sum;
use crate::findings::Rule;
use crate::findings::case::{Case, Claim, list};
use crate::findings::fix::Fix;
use crate::text::Unit;
use crate::vm_exit::ExitRow;
use crate::{Activity, Figure, Key};

pub static RULE: Rule = Rule {
    id: "vm-exits",
    title: "VM exits",
    about: "Its guest keeps leaving guest mode for reasons other than a halt. The cost is the time from an exit to the \
            next entry, traced or sampled, whichever is more; the hardware's own switch comes on top.",
    floor: FLOOR,
    fix: Fix {
        advice: "For cpuid, find the guest's hot loop and cache the answer (or fence rdtsc with lfence). For I/O and \
                 MMIO, use virtio with vhost; for page-table faults, huge pages; for MSRs and interrupts, APICv or AVIC.",
        docker: "",
        kubernetes: "",
        systemd: "",
        gives_up: "some isolation with vhost, which moves a device into the host's kernel",
    },
    claim,
    evidence,
};

/// A guest's timer tick alone causes about this many for each busy vCPU.
const TICKS_PER_S: f64 = 2000.0;
/// The timer and interrupt exits that come with each halt of an idle guest.
const EXITS_PER_HALT: f64 = 4.0;
/// A guest that runs this long between sleeps is not halting much.
const LONG_RUN_NS: u64 = 10_000_000;

fn cores(row: &ExitRow) -> Figure {
    row.per_s.clone().times(row.mean_ns.value().unwrap_or(0.0) / 1e9)
}

/// Costliest first.
fn exits(case: &Case) -> Vec<ExitRow> {
    let mut rows = case.workload.vm_exits();
    rows.retain(|row| !row.reason.is_halt());
    rows.sort_by(|a, b| cores(b).value().unwrap_or(0.0).total_cmp(&cores(a).value().unwrap_or(0.0)));
    rows
}

fn claim(case: &Case) -> Claim {
    let rows = case.workload.vm_exits();
    let sampled = case.samples(Activity::VmExit);
    if case.is_gvisor() || (rows.is_empty() && sampled == 0.0) {
        return Claim::Nothing;
    }
    if rows.is_empty() {
        return match case.get(Key::VoluntarySwitches) * LONG_RUN_NS < case.get(Key::CpuNs) {
            true => Claim::cpu(case.sampled((sampled - case.samples(Activity::Kernel)).max(0.0))),
            false => Claim::unchecked("no exit was traced, and samples cannot tell halts from other exits"),
        };
    }
    let rate =
        |halts| rows.iter().filter(|row| row.reason.is_halt() == halts).filter_map(|row| row.per_s.value()).sum();
    let (halts, others): (f64, f64) = (rate(true), rate(false));
    let beyond_idling = others - EXITS_PER_HALT * halts;
    if beyond_idling < TICKS_PER_S * case.cpu().max(1.0) {
        return Claim::Nothing;
    }
    let sampled = case.sampled(sampled * beyond_idling / (halts + others));
    // A traced exit's time includes any wait for a CPU, which is not the exit's doing.
    let traced = sum(exits(case).iter().map(cores)).map(|cores| cores.min(case.cpu()));
    let surest = |figure: &Figure| figure.bounds().map(|(low, _)| low);
    Claim::cpu(if surest(&traced) > surest(&sampled) { traced } else { sampled })
}

fn evidence(case: &Case) -> String {
    let describe = |row: ExitRow| {
        format!(
            "{} {} at {} each",
            row.reason.name(),
            Unit::PerSecond.show(&row.per_s),
            Unit::Nanoseconds.show(&row.mean_ns)
        )
    };
    let reasons = match list(exits(case).into_iter().map(describe)) {
        reasons if reasons.is_empty() => "None was traced; --exact gives their reasons.".to_owned(),
        reasons => format!("Its guest exits for {reasons}."),
    };
    format!("Samples put {} in KVM's handling of exits. {reasons}", case.of_cpu(case.samples(Activity::VmExit)))
}
