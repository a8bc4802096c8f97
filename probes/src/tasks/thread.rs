//! One thread's state, and the scheduler's accounts of it.

use boxtop_model::settings::{Restriction, SeccompMode, ThreadState};
use boxtop_model::{Key, Usage};

use super::CrewId;
use super::sleep::SleepLog;
use crate::bpf::types::{account, thread_bits, thread_flag, thread_record};

pub struct Thread {
    pub tid: u32,
    pub crew: CrewId,
    pub state: ThreadState,
    pub allowed_cpus: u16,
    pub(super) start_ns: u64,
    pub(super) seen_ns: u64,
    pub(super) exited: bool,
    pub(super) accounts: Accounts,
    pub(super) sleep: SleepLog,
}

pub type Accounts = [u64; account::ACCOUNTS.0 as usize];

pub const CPU_NS: usize = account::ACCOUNT_CPU_NS.0 as usize;
const WAIT_NS: usize = account::ACCOUNT_WAIT_NS.0 as usize;
const KEYS: [(account, Key); account::ACCOUNTS.0 as usize] = [
    (account::ACCOUNT_CPU_NS, Key::CpuNs),
    (account::ACCOUNT_WAIT_NS, Key::WaitNs),
    (account::ACCOUNT_SYSTEM_NS, Key::SystemNs),
    (account::ACCOUNT_WAITS, Key::Waits),
    (account::ACCOUNT_VOLUNTARY_SWITCHES, Key::VoluntarySwitches),
    (account::ACCOUNT_INVOLUNTARY_SWITCHES, Key::InvoluntarySwitches),
    (account::ACCOUNT_MINOR_FAULTS, Key::MinorFaults),
    (account::ACCOUNT_MAJOR_FAULTS, Key::MajorFaults),
];

/// Adds what the accounts of threads with these settings gained.
pub fn add_gain(usage: &mut Usage, gained: &Accounts, state: ThreadState, allowed_cpus: u16) {
    KEYS.into_iter().for_each(|(index, key)| usage.add(key, gained[index.0 as usize]));
    let under = |applies: bool| if applies { gained[CPU_NS] } else { 0 };
    usage.add(Key::StoreBypassBitNs, under(state.store_bypass != Restriction::None));
    usage.add(Key::IndirectBranchBitNs, under(state.indirect_branch != Restriction::None));
    usage.add(Key::FilteredNs, under(state.seccomp != SeccompMode::None));
    usage.add(Key::WaitOnCpusNs(allowed_cpus), gained[WAIT_NS]);
}

pub fn state(bits: thread_bits) -> ThreadState {
    // The PFA_SPEC_* bits: each restriction is followed by its forced form.
    let restriction = |bit: u8| match bits.atomic_flags >> bit & 3 {
        0 => Restriction::None,
        1 => Restriction::Set,
        _ => Restriction::Forced,
    };
    let seccomp = match bits.seccomp_mode {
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
            state: state(record.bits),
            allowed_cpus: record.bits.allowed_cpus,
            start_ns: record.start_ns,
            seen_ns: 0,
            exited: false,
            accounts: if has_past { record.accounts } else { Default::default() },
            sleep: SleepLog::starting(if has_past { record.time_ns } else { record.start_ns }),
        }
    }

    /// Credits what its accounts have gained. They only rise, so a record that comes late adds nothing.
    pub(super) fn credit(&mut self, now: Accounts, usage: &mut Usage) -> bool {
        let gained: Accounts = std::array::from_fn(|index| now[index].saturating_sub(self.accounts[index]));
        self.accounts = std::array::from_fn(|index| now[index].max(self.accounts[index]));
        add_gain(usage, &gained, self.state, self.allowed_cpus);
        let awake_ns = gained[CPU_NS] + gained[WAIT_NS];
        self.sleep.was_awake(awake_ns);
        awake_ns > 0
    }
}
