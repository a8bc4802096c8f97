//! Asks the kernel about speculation control. None of this needs privilege.

use std::collections::BTreeMap;
use std::{env, fs, thread};

use boxtop_model::speculation::{Clues, Modes, SeccompTrial};

use crate::calibration::null_syscall;
use crate::isolation::install_filter;

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

pub fn modes(vulnerabilities: &BTreeMap<String, String>) -> Modes {
    let smt = |file| read(&format!("/sys/devices/system/cpu/smt/{file}"));
    let clues = Clues {
        own_status: &read("/proc/self/status"),
        smt_switched_off: matches!(smt("control").trim(), "on" | "off") && smt("active").trim() == "0",
        // Unlike /proc/cpuinfo, this is one short line however many CPUs there are. Intel is vendor 0.
        intel: read("/sys/devices/system/cpu/modalias").starts_with("cpu:type:x86,ven0000"),
        arm64: env::consts::ARCH == "aarch64",
    };
    Modes::settle(vulnerabilities, &clues)
}

/// Installs a filter in a thread of its own, which takes the filter along when it ends.
pub fn try_seccomp() -> Option<SeccompTrial> {
    let trial = || {
        let was_filtered = prctl(libc::PR_GET_SECCOMP, 0, 0) != 0;
        let was_restricted = indirect_branches_are_restricted();
        let before = null_syscall();
        let allow =
            libc::sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k: libc::SECCOMP_RET_ALLOW };
        install_filter(&[allow], 0).is_ok().then(|| SeccompTrial {
            restricts_indirect_branches: (!was_restricted).then(indirect_branches_are_restricted),
            added_ns: (!was_filtered).then(|| null_syscall().saturating_sub(before).as_nanos() as f64),
        })
    };
    thread::Builder::new().spawn(trial).ok()?.join().ok()?
}

fn prctl(option: libc::c_int, first: usize, second: usize) -> libc::c_int {
    // SAFETY: none of the options used here takes a pointer.
    unsafe { libc::prctl(option, first, second, 0usize, 0usize) }
}

fn indirect_branches_are_restricted() -> bool {
    const GET_SPECULATION_CTRL: libc::c_int = 52;
    const INDIRECT_BRANCH: usize = 1;
    const FORCE_DISABLE: libc::c_int = 1 << 3;
    let state = prctl(GET_SPECULATION_CTRL, INDIRECT_BRANCH, 0);
    state > 0 && state & FORCE_DISABLE != 0
}
