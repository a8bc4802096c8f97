//! Attaches the per-event hooks, and opens and closes each CPU's counting.

use std::os::fd::OwnedFd;
use std::time::Duration;

use anyhow::{Context, Result};
use libbpf_rs::{Link, ProgramInput};

use crate::bpf::Bpf;
use crate::bpf::types::{gate_action, gate_result};
use crate::vm_exits::VmExits;

/// A hook is over in well under a microsecond, so the gate seldom has to try twice.
const GATE_TRIES: usize = 100;

/// Attached for as long as this lives.
pub struct Hooks {
    links: Vec<Link>,
    vm_events: Vec<OwnedFd>,
}

impl Hooks {
    pub fn attach(bpf: &Bpf) -> Result<Self> {
        let programs = bpf.programs();
        bpf.set(|globals| globals.controls.generation = globals.controls.generation.wrapping_add(1));
        // Entry before exit: a return whose entry went unseen would look like a denial.
        let hooks = [&programs.boxtop_switch, &programs.boxtop_enter, &programs.boxtop_leave];
        let links = hooks
            .iter()
            .map(|hook| hook.attach())
            .collect::<Result<_, _>>()
            .context("cannot attach the syscall hooks")?;
        Ok(Self { links, vm_events: Vec::new() })
    }

    pub fn add_vm_exits(&mut self, bpf: &Bpf, vm_exits: &VmExits, cpu: u32) -> Result<()> {
        if self.vm_events.is_empty() {
            self.vm_events = vm_exits.attach(bpf, cpu).context("cannot attach to KVM's trace events")?;
        }
        Ok(())
    }
}

impl Drop for Hooks {
    fn drop(&mut self) {
        self.links.clear();
        // Closing a trace event takes effect at once, then blocks for an RCU grace period.
        for event in self.vm_events.drain(..) {
            let _ = std::thread::Builder::new().spawn(move || drop(event));
        }
    }
}

/// What the hooks may cost a CPU before it raises the alarm.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub in_all: Duration,
    pub in_hurry: Duration,
}

impl Allowance {
    pub const UNLIMITED: Self = Self { in_all: Duration::MAX, in_hurry: Duration::MAX };
}

/// Small enough for the programs to add to.
pub fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().min(1 << 62) as u64
}

/// Runs the gate on one CPU, and returns what crediting the running process took there.
/// `None` where the CPU has gone offline.
pub fn gate(bpf: &Bpf, cpu: u32, action: gate_action, allowance: Allowance) -> Option<Duration> {
    const BPF_F_TEST_RUN_ON_CPU: u32 = 1;
    let arguments = [action.0.into(), nanoseconds(allowance.in_all), nanoseconds(allowance.in_hurry)];
    let mut context = arguments.map(u64::to_ne_bytes);
    for _ in 0..GATE_TRIES {
        let input = ProgramInput {
            context_in: Some(context.as_flattened_mut()),
            cpu,
            flags: BPF_F_TEST_RUN_ON_CPU,
            ..Default::default()
        };
        let result = bpf.programs().boxtop_gate.test_run(input).ok()?.return_value;
        if result != gate_result::GATE_BUSY.0 {
            return Some(Duration::from_nanos(result.into()));
        }
    }
    None
}
