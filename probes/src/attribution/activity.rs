//! What a timer sample means in a sandbox or a VM.

use std::ops::Range;

use boxtop_model::{Activity, Key, Role, Usage};

use super::Attribution;
use super::traits::Technology;
use crate::bpf::types::{sample_mode, sample_record, thread_flag, thread_record};
use crate::records::{self, until_nul};
use crate::tasks::{CrewId, Tasks, has_flag};

/// Where systrap puts the jumps that replace an application's syscall instructions.
const TRAMPOLINES: Range<u64> = 0x6_0000..0x7_5000;
/// How VMMs name their vCPU threads; QEMU's are `CPU 0/KVM` and `CPU 0/TCG`.
const VCPU_NAMES: [&[u8]; 6] = [b"CPU ", b"ALL CPUs/", b"fc_vcpu", b"vcpu", b"crosvm_vcpu", b"kvm-vcpu"];

pub fn is_vcpu(record: &thread_record) -> bool {
    has_flag(record, thread_flag::THREAD_IN_GUEST)
        || record.tid != record.pid && VCPU_NAMES.iter().any(|start| record.name.starts_with(start))
}

impl Attribution {
    /// Settles what needs the sample itself. [`recast`] does the rest, once the thread's role is known.
    pub fn activity(
        &mut self,
        tasks: &mut Tasks,
        crew: CrewId,
        sample: &sample_record,
        activity: Activity,
    ) -> Activity {
        let process = tasks.crews[&crew].process;
        let sandbox = tasks.processes[&process].traits.sandbox.as_ref();
        let is_host = sandbox.is_some_and(|(_, role)| matches!(role, Role::Vmm | Role::Sentry));
        if activity == Activity::Guest && !is_host {
            self.guests.insert(process);
        }
        let Some((sandbox, role)) = sandbox else { return activity };
        let in_user_mode = sample_mode(sample.mode.into()) != sample_mode::SAMPLE_KERNEL;
        let platform = sandbox.platform.get().copied();
        match (role, activity) {
            (Role::Stub, Activity::OwnCode) => {
                let in_stub = sandbox.stub_code.get().is_some_and(|code| code.contains(&sample.ip));
                let in_trampoline = platform == Some("systrap") && TRAMPOLINES.contains(&sample.ip);
                if in_stub || in_trampoline { Activity::Interception } else { activity }
            }
            (Role::Sentry, Activity::Guest) if sandbox.technology == Technology::Gvisor => {
                sandbox.platform.get_or_init(|| "kvm");
                activity
            }
            (Role::Sentry, Activity::VmExit) => Activity::Interception,
            (Role::Sentry, _) => {
                let call = records::syscall(sample.syscall.into()).map(|syscall| syscall.name());
                if matches!(call.as_deref(), Some("ptrace" | "wait4" | "waitid")) {
                    Activity::Interception
                } else {
                    activity
                }
            }
            // An emulated vCPU runs the guest's code in user mode.
            (Role::Vmm, _) if in_user_mode && until_nul(&sample.thread.name).ends_with(b"/TCG") => Activity::Guest,
            _ => activity,
        }
    }
}

/// Puts a part's samples under its role. Without a known vCPU, a VMM's time cannot be told from its guest's.
pub fn recast(usage: &Usage, role: Role, has_vcpus: bool) -> Usage {
    let activity = |activity| match (role, activity) {
        (_, Activity::Guest | Activity::Interception) => activity,
        (Role::Sentry, _) => Activity::Sentry,
        (Role::Gofer, _) => Activity::Gofer,
        (Role::Stub, Activity::OwnCode | Activity::PageFault | Activity::Softirq) => activity,
        (Role::Stub, _) => Activity::Interception,
        (Role::Vcpu, Activity::OwnCode | Activity::Syscall) => Activity::Vmm,
        (Role::Vmm, _) if has_vcpus => Activity::Vmm,
        _ => activity,
    };
    let recast = |(key, amount): (Key, u64)| match key {
        Key::Samples(found) => (Key::Samples(activity(found)), amount),
        // A stub's trapped calls look like denials. They are the application's, and never reach the host.
        Key::Denied(_) if role == Role::Stub => (key, 0),
        Key::Errors(syscall, _) if role == Role::Stub && usage.get(Key::Denied(syscall)) > 0 => (key, 0),
        Key::Calls(syscall) if role == Role::Stub => (key, amount.saturating_sub(usage.get(Key::Denied(syscall)))),
        _ => (key, amount),
    };
    usage.iter().map(recast).collect()
}
