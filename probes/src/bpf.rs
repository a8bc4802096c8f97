//! Loads the BPF programs, and says why not where it cannot.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use libbpf_rs::skel::{OpenSkel, SkelBuilder};
use libbpf_rs::{ErrorKind, Link, MapCore, MapFlags, OpenObject, PrintLevel, ProgramMut, libbpf_sys};
use rustix::thread::CapabilitySet as Capability;

#[allow(clippy::all, reason = "generated")]
mod skeleton {
    include!(concat!(env!("OUT_DIR"), "/boxtop.skel.rs"));
}

pub use skeleton::types;
use skeleton::{BoxtopMaps, BoxtopProgs, BoxtopSkel, BoxtopSkelBuilder};

const RING_BYTES_PER_CPU: u32 = 128 << 10;
/// A second of samples from 256 busy CPUs.
const LARGEST_RING: u32 = 8 << 20;
const IN_FLIGHT_SLOTS_PER_CPU: u32 = 1024;
const WARDS_PER_CPU: u32 = 1024;
const HOST_PID_NAMESPACE: u64 = 0xEFFF_FFFC;
const NO_PRIVILEGE: &str = "not allowed to load BPF programs: run boxtop with sudo, or with CAP_BPF and CAP_PERFMON";

/// Nothing is pinned, so the kernel removes all of this with the process, however that ends.
pub struct Bpf<'a> {
    skeleton: BoxtopSkel<'a>,
    globals: *mut types::bss,
}

impl<'a> Bpf<'a> {
    pub fn load(storage: &'a mut MaybeUninit<OpenObject>, cpus: u32, counters: u32, hierarchies: u32) -> Result<Self> {
        check_host()?;
        // libbpf's own account of a failure runs to thousands of lines.
        let verbose = std::env::var_os("BOXTOP_BPF_LOG").is_some();
        libbpf_rs::set_print(verbose.then_some((PrintLevel::Info, |_, message| eprint!("{message}"))));

        let mut open = BoxtopSkelBuilder::default().open(storage).context("cannot open the BPF object")?;
        let power_of_two = |per_cpu: u32| 1u32 << (per_cpu * cpus).ilog2();
        let (ring_bytes, in_flight) =
            (power_of_two(RING_BYTES_PER_CPU).min(LARGEST_RING), power_of_two(IN_FLIGHT_SLOTS_PER_CPU));
        open.maps.records.set_max_entries(ring_bytes)?;
        open.maps.in_flight.set_max_entries(in_flight)?;
        open.maps.wards.set_max_entries(power_of_two(WARDS_PER_CPU))?;
        open.maps.counters.set_max_entries(libbpf_rs::num_possible_cpus()? as u32 * types::limit::MAX_COUNTERS.0)?;
        let constants = open.maps.rodata_data.as_deref_mut().context("the BPF object has no constants")?;
        constants.ring_bytes = ring_bytes;
        constants.in_flight_mask = in_flight - 1;
        constants.ward_mask = power_of_two(WARDS_PER_CPU) - 1;
        constants.counter_count = counters;
        constants.mounted_hierarchies = hierarchies;

        let mut skeleton = open.load().map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied if !has_privilege() => anyhow!(NO_PRIVILEGE),
            _ => anyhow!(
                "this kernel refused boxtop's BPF programs ({error}): they need Linux 5.10 or later, not in lockdown; \
                 BOXTOP_BPF_LOG=1 shows the kernel's reasons"
            ),
        })?;
        let globals = skeleton.maps.bss_data.take().context("the BPF object has no globals")?;
        Ok(Self { skeleton, globals })
    }

    pub fn programs(&self) -> &BoxtopProgs<'a> {
        &self.skeleton.progs
    }

    pub fn maps(&self) -> &BoxtopMaps<'a> {
        &self.skeleton.maps
    }

    /// Changes the globals that the running programs read.
    pub fn set(&self, change: impl FnOnce(&mut types::bss)) {
        // SAFETY: the mapping lasts as long as the skeleton, and `Bpf` is not shared between threads. The programs
        // write only plain integers that we never read.
        change(unsafe { &mut *self.globals });
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
    }

    /// By CPU number.
    pub fn cpu_states(&self) -> Result<Vec<types::cpu_state>> {
        let states = self.maps().cpu_states.lookup_percpu(&0u32.to_ne_bytes(), MapFlags::ANY)?.unwrap_or_default();
        Ok(states.iter().filter_map(|bytes| Some(crate::records::split::<types::cpu_state>(bytes)?.0)).collect())
    }

    /// Syscalls that the kernel kept from the hooks.
    pub fn missed_syscalls(&self) -> u64 {
        misses(&[&self.programs().boxtop_enter, &self.programs().boxtop_leave])
    }

    pub fn missed_lifecycle(&self) -> u64 {
        misses(&self.lifecycle_hooks())
    }

    /// In the order of attaching: no beginning is seen whose end could be missed.
    fn lifecycle_hooks(&self) -> [&ProgramMut<'a>; 7] {
        let all = self.programs();
        [
            &all.boxtop_rmdir,
            &all.boxtop_mkdir,
            &all.boxtop_move,
            &all.boxtop_free,
            &all.boxtop_exit,
            &all.boxtop_exec,
            &all.boxtop_fork,
        ]
    }

    pub fn attach_lifecycle(&self) -> Result<Vec<Link>> {
        let attach =
            |hook: &ProgramMut| hook.attach().with_context(|| format!("cannot attach {}", hook.name().display()));
        self.lifecycle_hooks().into_iter().map(attach).collect()
    }
}

/// The kernel skips a program on a CPU while a preempted task is still inside it.
fn misses(programs: &[&ProgramMut]) -> u64 {
    let misses = |program: &&ProgramMut| {
        let mut info = libbpf_sys::bpf_prog_info::default();
        let mut length = size_of_val(&info) as u32;
        // SAFETY: the kernel writes at most `length` bytes, and none if it fails.
        unsafe { libbpf_sys::bpf_prog_get_info_by_fd(program.as_fd().as_raw_fd(), &mut info, &mut length) };
        info.recursion_misses
    };
    programs.iter().map(misses).sum()
}

fn has_privilege() -> bool {
    const HOST_USER_NAMESPACE: u64 = 0xEFFF_FFFD;
    let held = held_capabilities();
    is_hosts("user", HOST_USER_NAMESPACE)
        && (held.contains(Capability::SYS_ADMIN) || held.contains(Capability::BPF | Capability::PERFMON))
}

/// What boxtop will do without, for each capability that it can use and lacks.
pub fn lacking_capabilities() -> Vec<&'static str> {
    let wanted = [
        (Capability::SYSLOG, "CAP_SYSLOG (kernel frames, and with them seccomp, fault and softirq time)"),
        (Capability::SYS_PTRACE, "CAP_SYS_PTRACE (symbols, sandboxes, namespaces and traffic)"),
        (Capability::DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH (containers' names)"),
    ];
    let held = held_capabilities();
    wanted.into_iter().filter(|(capability, _)| !held.contains(*capability)).map(|(_, loss)| loss).collect()
}

fn held_capabilities() -> Capability {
    rustix::thread::capabilities(None).map_or(Capability::empty(), |sets| sets.effective)
}

fn is_hosts(namespace: &str, inode: u64) -> bool {
    std::fs::metadata(format!("/proc/self/ns/{namespace}")).map_or(true, |file| file.ino() == inode)
}

/// Fails, saying what to do, where the probes have no chance of loading.
pub fn check_host() -> Result<()> {
    ensure!(has_privilege(), NO_PRIVILEGE);
    ensure!(
        Path::new("/sys/kernel/btf/vmlinux").exists(),
        "this kernel has no BTF (/sys/kernel/btf/vmlinux): boot Linux 5.10 or later, built with CONFIG_DEBUG_INFO_BTF"
    );
    ensure!(
        is_hosts("pid", HOST_PID_NAMESPACE),
        "the host's processes are hidden by a pid namespace: start this container with --pid=host (hostPID: true)"
    );
    Ok(())
}
