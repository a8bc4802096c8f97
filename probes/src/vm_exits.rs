//! Finds and attaches KVM's trace events. KVM may be loaded at any time.

use std::io::Read;
use std::os::fd::OwnedFd;

use anyhow::{Context, Result};
use boxtop_model::vm_exit::{ExitReason, Isa};
use perf_event_open_sys::bindings::PERF_TYPE_TRACEPOINT;
use rustix::fs::{Mode, OFlags};
use rustix::mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags};

use crate::bpf::Bpf;
use crate::perf::{self, Scope};

/// The raw tracepoint has lost the exit's reason since Linux 5.16; the trace event still has it.
pub struct VmExits {
    exit_event: u64,
    entry_event: u64,
}

/// Where tracefs is not mounted, a mount that only this descriptor sees.
fn tracefs() -> Result<OwnedFd> {
    if std::path::Path::new("/sys/kernel/tracing/events").exists() {
        return Ok(std::fs::File::open("/sys/kernel/tracing")?.into());
    }
    let context = mount::fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_create(&context)?;
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_RDONLY)?)
}

fn field_offset(format: &str, field: &str) -> Option<u32> {
    let after_name = format.split_once(&format!(" {field};"))?.1;
    after_name.split_once("offset:")?.1.split_once(';')?.0.parse().ok()
}

impl VmExits {
    /// The error says why VM exits cannot be counted.
    pub fn find(bpf: &Bpf) -> Result<Self> {
        anyhow::ensure!(std::path::Path::new("/sys/class/misc/kvm").exists(), "KVM is not loaded");
        let tracefs = tracefs().context("cannot read or mount tracefs")?;
        let read = |file: &str| -> Result<String> {
            let file = rustix::fs::openat(&tracefs, format!("events/kvm/{file}"), OFlags::CLOEXEC, Mode::empty());
            let mut text = String::new();
            std::fs::File::from(file.context("cannot read KVM's trace events")?).read_to_string(&mut text)?;
            Ok(text)
        };
        let format = read("kvm_exit/format")?;
        let (reason, isa) = if cfg!(target_arch = "x86_64") { ("exit_reason", "isa") } else { ("esr_ec", "ret") };
        let offsets =
            field_offset(&format, reason).zip(field_offset(&format, isa)).context("kvm_exit has no reason")?;
        bpf.set(|globals| (globals.vm_exit_reason_offset, globals.vm_exit_isa_offset) = offsets);
        Ok(Self {
            exit_event: read("kvm_exit/id")?.trim().parse()?,
            entry_event: read("kvm_entry/id")?.trim().parse()?,
        })
    }

    /// A trace event's programs run on every CPU, whichever one it is opened on.
    pub fn attach(&self, bpf: &Bpf, cpu: u32) -> Result<Vec<OwnedFd>> {
        let programs = bpf.programs();
        let attach =
            |event, program| perf::attach(perf::attributes(PERF_TYPE_TRACEPOINT, event), Scope::Cpu(cpu), program);
        Ok(vec![
            attach(self.entry_event, &programs.boxtop_vm_entry)?,
            attach(self.exit_event, &programs.boxtop_vm_exit)?,
        ])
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
