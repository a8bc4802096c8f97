//! Carries out the governor's plan for the per-event hooks, a slot at a time.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::bpf::Bpf;
use crate::bpf::types::gate_action;
use crate::bursts::Spending;
use crate::clock::cpu_time_of;
use crate::governor::{Governor, Outcome, Plan};
use crate::hooks::{self, Allowance, Hooks};
use crate::vm_exits::VmExits;

pub struct Tracer<'a> {
    pub cpus: Vec<u32>,
    pub exact: bool,
    pub vm_exits: Option<VmExits>,
    pub has_guests: bool,
    bpf: &'a Bpf<'a>,
    /// Empties the ring, which has room for about one CPU's tallies.
    drain: &'a dyn Fn(),
    governor: Governor,
    hooks: Option<Hooks>,
    counting_since: Option<Instant>,
    opens_at: Option<(Instant, Plan)>,
    closes_at: Option<Instant>,
    /// Whether every CPU has counted since the slot began.
    unbroken: bool,
    missed_window: bool,
    outcome: Outcome,
}

pub struct Traced {
    pub time: Duration,
    pub throughout: bool,
    pub missed_window: bool,
}

impl<'a> Tracer<'a> {
    pub fn new(bpf: &'a Bpf<'a>, drain: &'a dyn Fn(), governor: Governor, exact: bool) -> Self {
        Self {
            cpus: Vec::new(),
            exact,
            vm_exits: None,
            has_guests: false,
            bpf,
            drain,
            governor,
            hooks: None,
            counting_since: None,
            opens_at: None,
            closes_at: None,
            unbroken: false,
            missed_window: false,
            outcome: Outcome::default(),
        }
    }

    fn gate_all(&mut self, action: gate_action, in_all: Duration) {
        for cpu in &self.cpus {
            let allowance = Allowance {
                in_all,
                in_hurry: if self.exact { in_all } else { self.governor.allowance_in_hurry(*cpu) },
            };
            self.unbroken &= hooks::gate(self.bpf, *cpu, action, allowance).is_some();
            if matches!(action, gate_action::GATE_FLUSH | gate_action::GATE_CLOSE) {
                (self.drain)();
            }
        }
    }

    pub fn begin_slot(&mut self, slot: Duration) {
        let plan = match self.exact {
            true => Some(Plan { after: Duration::ZERO, length: None, allowance: Duration::MAX }),
            false => self.governor.plan(slot, self.hooks.is_some(), fastrand::f64()),
        };
        self.opens_at = plan.map(|plan| (Instant::now() + plan.after, plan));
        if plan.is_none() {
            self.close();
        }
        self.unbroken = self.hooks.is_some();
        self.advance(false);
    }

    /// When `advance` next has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        self.opens_at.map(|(at, _)| at).or(self.closes_at)
    }

    pub fn advance(&mut self, alarmed: bool) {
        let now = Instant::now();
        if let Some((_, plan)) = self.opens_at.take_if(|(at, _)| *at <= now) {
            self.open(plan);
        } else if alarmed && !self.exact && self.counting_since.is_some() {
            let ((), cost) = cpu_time_of(|| self.close());
            self.outcome.answering += cost;
        } else if self.closes_at.is_some_and(|at| at <= now) {
            self.close();
        }
    }

    /// KVM's events are slow to detach, so a window has them only while there are guests.
    pub fn attach(&mut self, to_stay: bool) -> Result<()> {
        let hooks = match &mut self.hooks {
            Some(hooks) => hooks,
            vacant => vacant.insert(Hooks::attach(self.bpf)?),
        };
        let vm_exits = self.vm_exits.as_ref().filter(|_| to_stay || self.has_guests);
        vm_exits.map_or(Ok(()), |vm_exits| hooks.add_vm_exits(self.bpf, vm_exits, self.cpus[0]))
    }

    /// Counting starts only once every hook is attached, or short windows would be far off.
    fn open(&mut self, plan: Plan) {
        let (attached, cost) = cpu_time_of(|| self.attach(plan.length.is_none()));
        self.outcome.attaching += cost;
        // The kernel may not be done with the last window's hooks yet.
        if attached.is_err() {
            self.missed_window = true;
            return self.close();
        }
        let action = if self.counting_since.is_some() { gate_action::GATE_RENEW } else { gate_action::GATE_OPEN };
        self.gate_all(action, plan.allowance);
        let now = Instant::now();
        self.counting_since.get_or_insert(now);
        self.closes_at = plan.length.map(|length| now + length);
    }

    fn close(&mut self) {
        if let Some(since) = self.counting_since.take() {
            self.outcome.traced += since.elapsed();
            self.gate_all(gate_action::GATE_CLOSE, Duration::ZERO);
        }
        self.outcome.attaching += cpu_time_of(|| self.hooks = None).1;
        self.closes_at = None;
        self.unbroken = false;
    }

    /// Brings in every CPU's tallies.
    pub fn end_slot(&mut self) -> Traced {
        self.opens_at = None;
        if self.closes_at.is_some() {
            self.close();
        } else if let Some(since) = &mut self.counting_since {
            self.outcome.traced += std::mem::replace(since, Instant::now()).elapsed();
            self.gate_all(gate_action::GATE_FLUSH, Duration::ZERO);
        }
        Traced {
            time: self.outcome.traced,
            throughout: self.unbroken,
            missed_window: std::mem::take(&mut self.missed_window),
        }
    }

    pub fn observe(&mut self, slot: Duration, hooks: Duration, fixed: Duration, spending: Vec<Spending>) {
        self.governor.observe(slot, &Outcome { hooks, fixed, spending, ..std::mem::take(&mut self.outcome) });
    }
}
