use super::FLOOR;
use crate::compare::sum;
use crate::findings::Rule;
use crate::findings::case::{Case, Claim, list};
use crate::findings::fix::Fix;
use crate::text::{Unit, duration};
use crate::vm_exit::ExitRow;
use crate::{Activity, Figure, Kind, Source};

pub static RULE: Rule = Rule {
    id: "vm-exits",
    title: "VM exits",
    about: "Its guest keeps leaving guest mode for reasons other than a halt. The cost is the time from each exit to the \
            next entry; the hardware's own switch comes on top.",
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

fn cores(row: &ExitRow) -> Figure {
    row.per_s.clone().times(row.mean_ns / 1e9)
}

/// Costliest first.
fn exits(case: &Case) -> Vec<ExitRow> {
    let mut rows = case.workload.vm_exits();
    rows.retain(|row| !row.reason.is_halt());
    rows.sort_by(|a, b| cores(b).value().unwrap_or(0.0).total_cmp(&cores(a).value().unwrap_or(0.0)));
    rows
}

fn claim(case: &Case) -> Claim {
    let exits = exits(case);
    let runs_a_guest = case.workload.identity.kind == Kind::Vm || case.samples(Activity::Guest) > 0.0;
    if case.is_gvisor() || (exits.is_empty() && !runs_a_guest) {
        return Claim::Nothing;
    }
    if let Some(unchecked) = case.lacks(&[Source::VmExits]) {
        return unchecked;
    }
    match case.workload.vm_exit_rate() {
        Figure::Missing(reason) => Claim::Unchecked(reason),
        rate if rate.value() < Some(TICKS_PER_S * case.cpu()) => Claim::Nothing,
        // An exit's time includes any wait for a CPU, which is not the exit's doing.
        _ => Claim::cpu(sum(exits.iter().map(cores)).map(|cores| cores.min(case.cpu()))),
    }
}

fn evidence(case: &Case) -> String {
    let describe = |row: ExitRow| {
        format!("{} {} at {} each", row.reason.name(), Unit::PerSecond.show(&row.per_s), duration(row.mean_ns))
    };
    format!("Its guest exits for {}.", list(exits(case).into_iter().map(describe)))
}
