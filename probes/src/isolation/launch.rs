//! What is done to a new process between fork and exec.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, bail};
use boxtop_model::experiment::seccomp::{Filter, Instruction};
use serde::{Deserialize, Serialize};

use super::{Cgroup, Namespace, ReadOnlyRoot, User};
use crate::clock::monotonic_ns;

/// The values are prctl's `PR_SPEC_*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mitigation {
    StoreBypass = 0,
    IndirectBranch = 1,
}

const PR_SET_SPECULATION_CTRL: libc::c_int = 53;
const PR_SPEC_FORCE_DISABLE: libc::c_ulong = 8;

/// Applied in the order of the fields.
#[derive(Default)]
pub struct Launch<'a> {
    /// A session of its own, out of reach of the terminal's Ctrl-C.
    pub detached: bool,
    pub cgroup: Option<&'a Cgroup>,
    pub network: Option<&'a Namespace>,
    pub root: Option<&'a ReadOnlyRoot>,
    /// Forced on for good, as seccomp did by default before Linux 5.16.
    pub mitigations: &'a [Mitigation],
    pub user: Option<&'a User>,
    /// SIGKILL when the thread that launched it ends.
    pub dies_with_parent: bool,
    pub filters: &'a [Filter],
}

pub struct Started {
    pub child: Child,
    /// [`monotonic_ns`] when the isolation was in place, just before exec.
    pub at_ns: u64,
}

#[derive(Clone, Copy)]
enum Step {
    Prepare,
    Cgroup,
    Network,
    Root,
    Mitigation,
    User,
    Filter,
    Exec,
}

/// By [`Step`].
const FAILURES: [&str; 8] = [
    "cannot start",
    "cannot join the cgroup for",
    "cannot enter the network namespace for",
    "cannot mount the host's files for",
    "the kernel refuses per-thread speculation control for",
    "cannot change user for",
    "the kernel refuses the seccomp filter for",
    "cannot run",
];

impl Launch<'_> {
    pub fn spawn(&self, mut command: Command) -> Result<Started> {
        let open = |folder: std::path::PathBuf| File::options().write(true).open(folder.join("cgroup.procs"));
        let cgroups: Vec<_> =
            self.cgroup.iter().flat_map(|cgroup| cgroup.folders()).map(open).collect::<Result<_, _>>()?;
        let network = self.network.map(|namespace| namespace.file.as_raw_fd());
        let (root, user, mitigations) = (self.root.cloned(), self.user.cloned(), self.mitigations.to_vec());
        let (detached, dies_with_parent) = (self.detached, self.dies_with_parent);
        let native = |&(code, jt, jf, k): &Instruction| libc::sock_filter { code, jt, jf, k };
        let filters: Vec<(Vec<_>, _)> = self
            .filters
            .iter()
            .map(|filter| (filter.instructions.iter().map(native).collect(), filter.flags))
            .collect();
        let shared = std::sync::Arc::new(SharedPage::new()?);
        let page = shared.clone();
        let prepare = move || {
            let reach = |step: Step| page.step.store(step as u64, Ordering::Relaxed);
            if detached {
                // SAFETY: takes no pointer. Older gVisor returns 0 here, which rustix would not accept.
                checked(unsafe { libc::setsid() })?;
            }
            reach(Step::Cgroup);
            cgroups.iter().try_for_each(|mut file| file.write_all(b"0"))?;
            reach(Step::Network);
            // SAFETY: takes no pointer; `self` keeps the descriptor open until the spawn is over.
            network.map_or(Ok(()), |fd| checked(unsafe { libc::setns(fd, libc::CLONE_NEWNET) }))?;
            reach(Step::Root);
            root.as_ref().map_or(Ok(()), ReadOnlyRoot::enter)?;
            reach(Step::Mitigation);
            mitigations
                .iter()
                .try_for_each(|which| prctl(PR_SET_SPECULATION_CTRL, *which as _, PR_SPEC_FORCE_DISABLE))?;
            reach(Step::User);
            user.as_ref().map_or(Ok(()), User::assume)?;
            // A change of user clears this, so it comes after.
            if dies_with_parent {
                prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as _, 0)?;
            }
            reach(Step::Filter);
            filters.iter().try_for_each(|(program, flags)| install_filter(program, *flags))?;
            reach(Step::Exec);
            page.at_ns.store(monotonic_ns(), Ordering::Relaxed);
            Ok(())
        };
        // SAFETY: `prepare` makes only syscalls, on data that was allocated before the fork.
        let spawned = unsafe { command.pre_exec(prepare) }.spawn();
        let failure = || {
            let failure = FAILURES[shared.step.load(Ordering::Relaxed) as usize % FAILURES.len()];
            format!("{failure} {}", command.get_program().display())
        };
        let (mut child, at_ns) = (spawned.with_context(failure)?, shared.at_ns.load(Ordering::Relaxed));
        // A child that is killed on the way looks like one that has got there.
        if at_ns == 0 {
            bail!("{}: it ended with {}", failure(), child.wait()?);
        }
        Ok(Started { child, at_ns })
    }
}

pub fn install_filter(program: &[libc::sock_filter], flags: u32) -> io::Result<()> {
    prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0)?;
    let len = u16::try_from(program.len()).map_err(|_| io::Error::from_raw_os_error(libc::EINVAL))?;
    let program = libc::sock_fprog { len, filter: program.as_ptr().cast_mut() };
    // SAFETY: the kernel only reads the program, which outlives the call.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) } as _)
}

fn prctl(option: libc::c_int, first: libc::c_ulong, second: libc::c_ulong) -> io::Result<()> {
    // SAFETY: none of the options used here takes a pointer.
    checked(unsafe { libc::prctl(option, first, second, 0 as libc::c_ulong, 0 as libc::c_ulong) })
}

pub(super) fn checked(result: libc::c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

struct Progress {
    step: AtomicU64,
    at_ns: AtomicU64,
}

/// Lets the child report with no syscall, which its new filter might deny.
struct SharedPage(&'static Progress);

impl SharedPage {
    fn new() -> io::Result<Self> {
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        // SAFETY: asks for a new mapping, at no fixed address.
        let page = unsafe { libc::mmap(ptr::null_mut(), size_of::<Progress>(), access, kind, -1, 0) };
        if page == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the page is aligned, zero is a valid `Progress`, and it is lent out only through `deref`.
        let progress = unsafe { &*page.cast::<Progress>() };
        progress.step.store(Step::Prepare as u64, Ordering::Relaxed);
        Ok(Self(progress))
    }
}

impl std::ops::Deref for SharedPage {
    type Target = Progress;

    fn deref(&self) -> &Progress {
        self.0
    }
}

impl Drop for SharedPage {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and no borrow of it is left.
        unsafe { libc::munmap(ptr::from_ref(self.0).cast_mut().cast(), size_of::<Progress>()) };
    }
}
