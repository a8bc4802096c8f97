//! Running a test in a guest kernel, for what this host lacks and for changes that would affect all of it.

use std::ffi::OsStr;
use std::process::Command;
use std::{env, thread};

use crate::{boxtop_path, is_installed, note_skipped, repository, workload};

/// The rest of the test runs in this [`Guest`], as root.
#[macro_export]
macro_rules! in_guest {
    ($guest:expr) => {
        if !$crate::is_guest() {
            return $guest.run_this_test();
        }
    };
}

/// Whether this is a guest. It proves state and counts, never speed.
pub fn is_guest() -> bool {
    env::var_os("BOXTOP_GUEST").is_some()
}

/// The options of `scripts/guest`. A guest has busybox, boxtop, the workloads and pure cgroup v2.
pub struct Guest(Command);

impl Guest {
    /// `5.10`, `6.1`, `6.12` or `7`.
    pub fn new(kernel: &str) -> Self {
        let guest = Self(Command::new(repository().join("scripts/guest")));
        guest.option("--kernel", kernel).with(boxtop_path()).with(workload::PROGRAMS)
    }

    /// A host as in 2020: a seccomp filter turns on SSBD and STIBP.
    pub fn mitigating_seccomp() -> Self {
        Self::new("7")
            .cpu("Skylake-Server")
            .append("spec_store_bypass_disable=seccomp spectre_v2_user=seccomp setcpuid=ibpb,stibp,ssbd")
    }

    /// A host on which `/dev/kvm` works once `load-kvm` has run.
    pub fn with_kvm(kernel: &str) -> Self {
        Self::new(kernel).cpu("EPYC,+svm,+npt")
    }

    pub fn cpu(self, model: &str) -> Self {
        self.option("--cpu", model)
    }

    /// Adds to the kernel's command line.
    pub fn append(self, options: &str) -> Self {
        self.option("--append", options)
    }

    /// `v2`, `v1` or `hybrid`.
    pub fn cgroups(self, layout: &str) -> Self {
        self.option("--cgroups", layout)
    }

    /// Takes along a file, a folder or a program on the `PATH`, with its libraries.
    pub fn with(self, path: impl AsRef<OsStr>) -> Self {
        self.option("--with", path)
    }

    /// An empty ext4 disk at `/disk`. All other files are in memory, and cannot be reclaimed.
    pub fn disk(mut self) -> Self {
        self.0.arg("--disk");
        self
    }

    fn option(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.arg(name).arg(value);
        self
    }

    /// Boots, runs the calling test there, and fails if it failed.
    pub fn run_this_test(mut self) {
        if env::consts::ARCH != "x86_64" || !is_installed("qemu-system-x86_64") {
            return note_skipped("guests need an x86-64 host with qemu-system-x86_64");
        }
        let thread = thread::current();
        self.0.arg("--").arg(env::current_exe().expect("find the test's executable"));
        self.0.args([thread.name().expect("a test's thread"), "--exact", "--include-ignored", "--nocapture"]);
        let output = self.0.output().expect("run scripts/guest");
        let console = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        println!("{console}");
        assert!(output.status.success() && console.contains("ok. 1 passed"), "the test failed in the guest");
        if let Some(line) = console.lines().find(|line| line.contains("SKIPPED ")) {
            note_skipped(line);
        }
    }
}
