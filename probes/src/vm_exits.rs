//! Finds and attaches KVM's trace events. KVM may be loaded at any time.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use boxtop_model::vm_exit::{ExitReason, Isa};
use perf_event_open_sys::bindings::PERF_TYPE_TRACEPOINT;
use rustix::fs::{Mode, OFlags};
use rustix::mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags};

use crate::bpf::Bpf;
use crate::cpus;
use crate::perf::{self, Scope};

/// The raw tracepoint has lost the exit's reason since Linux 5.16; the trace event still has it.
pub struct VmExits {
    tracefs: OwnedFd,
    /// The attachment that proved it possible, kept for the first window because closing one is slow.
    first: RefCell<Vec<OwnedFd>>,
}

/// Where tracefs is not mounted, a mount that only this descriptor sees.
fn tracefs() -> Result<OwnedFd> {
    if Path::new("/sys/kernel/tracing/events").exists() {
        return Ok(File::open("/sys/kernel/tracing")?.into());
    }
    let context = mount::fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_create(&context)?;
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_RDONLY)?)
}

fn field_offset(format: &str, field: &str) -> Option<u32> {
    let after_name = format.split_once(&format!(" {field};"))?.1;
    after_name.split_once("offset:")?.1.split_once(';')?.0.parse().ok()
}

fn kvm_is_loaded() -> bool {
    Path::new("/sys/class/misc/kvm").exists()
}

impl VmExits {
    /// The error says why VM exits cannot be counted.
    pub fn find(bpf: &Bpf) -> Result<Self> {
        ensure!(kvm_is_loaded(), "KVM is not loaded");
        let tracefs = tracefs()
            .context("tracefs is out of reach: mount it at /sys/kernel/tracing, or give boxtop CAP_SYS_ADMIN")?;
        let found = Self { tracefs, first: RefCell::default() };
        let format = found.read("kvm_exit/format")?;
        let (reason, isa) = if cfg!(target_arch = "x86_64") { ("exit_reason", "isa") } else { ("esr_ec", "ret") };
        let offsets =
            field_offset(&format, reason).zip(field_offset(&format, isa)).context("kvm_exit has no reason")?;
        bpf.set(|globals| (globals.vm_exit_reason_offset, globals.vm_exit_isa_offset) = offsets);
        // A refusal costs only these figures now, but would end the measuring later.
        let cpu = *cpus::online()?.first().context("no CPU is online")?;
        found.first.replace(found.open(bpf, cpu).context("not allowed to attach to KVM's trace events")?);
        Ok(found)
    }

    fn read(&self, file: &str) -> Result<String> {
        let file = rustix::fs::openat(&self.tracefs, format!("events/kvm/{file}"), OFlags::CLOEXEC, Mode::empty());
        Ok(io::read_to_string(File::from(file.context("cannot read KVM's trace events")?))?)
    }

    /// A trace event's programs run on every CPU, whichever one it is opened on.
    fn open(&self, bpf: &Bpf, cpu: u32) -> Result<Vec<OwnedFd>> {
        let open = |(event, program)| {
            // It changes when KVM is loaded again.
            let id = self.read(&format!("{event}/id"))?.trim().parse()?;
            Ok(perf::attach(perf::attributes(PERF_TYPE_TRACEPOINT, id), Scope::Cpu(cpu), program)?)
        };
        let programs = bpf.programs();
        [("kvm_entry", &programs.boxtop_vm_entry), ("kvm_exit", &programs.boxtop_vm_exit)]
            .into_iter()
            .map(open)
            .collect()
    }

    /// Nothing while KVM is unloaded, or if `cpu` has just gone offline.
    pub fn attach(&self, bpf: &Bpf, cpu: u32) -> Result<Vec<OwnedFd>> {
        let first = self.first.take();
        if !first.is_empty() {
            return Ok(first);
        }
        match self.open(bpf, cpu) {
            Err(_) if !kvm_is_loaded() || !cpus::online()?.contains(&cpu) => Ok(Vec::new()),
            opened => opened,
        }
    }
}

/// From the id of a VM exit's tally.
pub fn reason(id: u16) -> ExitReason {
    const SVM: u16 = 1 << 15;
    match id {
        _ if cfg!(target_arch = "aarch64") => ExitReason { isa: Isa::Arm64, code: id },
        SVM.. => ExitReason { isa: Isa::Svm, code: id - SVM },
        _ => ExitReason { isa: Isa::Vmx, code: id },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_found_by_its_whole_name() {
        let format = "\tfield:unsigned int exit_reason;\toffset:8;\tsize:4;\n\tfield:u32 visa;\toffset:12;\tsize:4;\n\
                      \tfield:u32 isa;\toffset:24;\tsize:4;\n";
        assert_eq!(["exit_reason", "isa", "ret"].map(|field| field_offset(format, field)), [Some(8), Some(24), None]);
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn the_top_bit_tells_svm_from_vmx() {
        assert_eq!(
            [10, 0x8072, 0x8400, 0xffff].map(|id| reason(id).name()),
            ["cpuid", "cpuid", "npf", "invalid_guest_state"]
        );
    }

    #[test]
    fn fuzz_event_formats() {
        boxtop_fuzz::text(&["\tfield:u32 isa;\toffset:24;\tsize:4;\n"], |format| field_offset(format, "isa").is_some());
    }
}
