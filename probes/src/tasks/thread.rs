//! One thread's state, and the scheduler's accounts of it.

use boxtop_model::settings::{Restriction, SeccompMode, ThreadState};
use boxtop_model::{Key, Usage};

use super::CrewId;
use crate::bpf::types::{thread_flag, thread_record};
use crate::sleep::SleepLog;

pub struct Thread {
    pub tid: u32,
    pub crew: CrewId,
    pub state: ThreadState,
    pub allowed_cpus: u32,
    pub(super) start_ns: u64,
    pub(super) seen_ns: u64,
    pub(super) exited: bool,
    pub(super) accounts: [u64; ACCOUNTS.len()],
    pub(super) sleep: SleepLog,
}

const ACCOUNTS: [Key; 8] = [
    Key::CpuNs,
    Key::WaitNs,
    Key::SystemNs,
    Key::Waits,
    Key::VoluntarySwitches,
    Key::InvoluntarySwitches,
    Key::MinorFaults,
    Key::MajorFaults,
];

pub fn accounts(record: &thread_record) -> [u64; ACCOUNTS.len()] {
    let thread_record { cpu_ns, wait_ns, system_ns, waits, minor_faults, major_faults, .. } = *record;
    [
        cpu_ns,
        wait_ns,
        system_ns,
        waits,
        record.voluntary_switches,
        record.involuntary_switches,
        minor_faults,
        major_faults,
    ]
}

pub fn state(record: &thread_record) -> ThreadState {
    // The PFA_SPEC_* bits: each restriction is followed by its forced form.
    let restriction = |bit: u8| match record.atomic_flags >> bit & 3 {
        0 => Restriction::None,
        1 => Restriction::Set,
        _ => Restriction::Forced,
    };
    let seccomp = match record.seccomp_mode {
        0 => SeccompMode::None,
        1 => SeccompMode::Strict,
        _ => SeccompMode::Filter,
    };
    ThreadState { store_bypass: restriction(3), indirect_branch: restriction(5), seccomp }
}

pub fn has_flag(record: &thread_record, flag: thread_flag) -> bool {
    u32::from(record.flags) & flag.0 != 0
}

impl Thread {
    /// One that `has_past` began before we did, and only what it does from now on is counted.
    pub(super) fn new(record: &thread_record, crew: CrewId, has_past: bool) -> Self {
        Self {
            tid: record.tid,
            crew,
            state: state(record),
            allowed_cpus: record.allowed_cpus.into(),
            start_ns: record.start_ns,
            seen_ns: 0,
            exited: false,
            accounts: if has_past { accounts(record) } else { Default::default() },
            sleep: SleepLog::starting(if has_past { record.time_ns } else { record.start_ns }),
        }
    }

    /// Credits what its accounts have gained. They only rise, so a record that comes late adds nothing.
    pub(super) fn credit(&mut self, now: [u64; ACCOUNTS.len()], usage: &mut Usage) -> bool {
        let gained: [u64; ACCOUNTS.len()] =
            std::array::from_fn(|index| now[index].saturating_sub(self.accounts[index]));
        for (index, key) in ACCOUNTS.into_iter().enumerate() {
            self.accounts[index] += gained[index];
            usage.add(key, gained[index]);
        }
        let [cpu_ns, wait_ns, ..] = gained;
        let under = |applies: bool| if applies { cpu_ns } else { 0 };
        usage.add(Key::StoreBypassBitNs, under(self.state.store_bypass != Restriction::None));
        usage.add(Key::IndirectBranchBitNs, under(self.state.indirect_branch != Restriction::None));
        usage.add(Key::FilteredNs, under(self.state.seccomp != SeccompMode::None));
        usage.add(Key::WaitOnCpusNs(self.allowed_cpus as u16), wait_ns);
        self.sleep.was_awake(cpu_ns + wait_ns);
        cpu_ns + wait_ns > 0
    }
}
