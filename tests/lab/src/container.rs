//! Real runc and gVisor containers, with the host's files as a read-only root.

use std::borrow::Borrow;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, iter};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Cgroup, Process, fetch, wait_for, workload};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Runtime {
    Runc,
    /// The installed `runsc`.
    RunscPtrace,
    /// A newer `runsc`, fetched on first use.
    RunscSystrap,
}

impl Runtime {
    pub fn program(self) -> PathBuf {
        match self {
            Self::Runc => "runc".into(),
            Self::RunscPtrace => "runsc".into(),
            Self::RunscSystrap => fetch("runsc").join("usr/bin/runsc"),
        }
    }

    fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Runc => &[],
            Self::RunscPtrace => &["--network=none", "--oci-seccomp", "--platform=ptrace"],
            Self::RunscSystrap => &["--network=none", "--oci-seccomp", "--platform=systrap", "--host-uds=create"],
        }
    }
}

/// A container that has not started.
pub struct ContainerSpec {
    /// Its `config.json`.
    pub config: Value,
    pub cgroup: Cgroup,
    pub id: String,
    /// The runtime's `--root`.
    pub state: PathBuf,
    runtime: Runtime,
    bundle: TempDir,
}

impl ContainerSpec {
    /// Its cgroup is `Cgroup::new(name)`.
    pub fn new(runtime: Runtime, name: &str) -> Self {
        let cgroup = Cgroup::new(name);
        let bundle = TempDir::with_prefix("boxtop-lab-").expect("make a bundle");
        let [root, shared, state] = ["root", "shared", "state"].map(|folder| bundle.path().join(folder));
        for folder in [&root, &shared] {
            fs::create_dir(folder).expect("make a bundle");
        }
        let bind = |path: &Path, access| json!({"destination": path, "source": path, "type": "bind", "options": ["bind", access]});
        let namespaces = ["pid", "ipc", "uts", "mount", "network"].map(|kind| json!({"type": kind}));
        let config = json!({
            "ociVersion": "1.0.2",
            "root": {"path": root, "readonly": true},
            "process": {
                "user": {"uid": 0, "gid": 0},
                "cwd": "/",
                "env": ["PATH=/usr/sbin:/usr/bin:/sbin:/bin", format!("TMPDIR={}", shared.display())],
                "noNewPrivileges": true,
            },
            "mounts": [
                {"destination": "/proc", "source": "proc", "type": "proc"},
                {"destination": "/dev", "source": "tmpfs", "type": "tmpfs"},
                bind(Path::new(workload::PROGRAMS), "ro"),
                bind(&shared, "rw"),
            ],
            "linux": {"cgroupsPath": cgroup.path(), "namespaces": namespaces},
        });
        let id = cgroup.path()[1..].replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
        Self { config, cgroup, id, state, runtime, bundle }
    }

    /// Sets `linux.seccomp`, in the OCI format.
    pub fn seccomp(mut self, profile: Value) -> Self {
        self.config["linux"]["seccomp"] = profile;
        self
    }

    /// A small profile that denies only `acct` and `swapon`.
    pub fn confined(self) -> Self {
        self.seccomp(json!({
            "defaultAction": "SCMP_ACT_ALLOW",
            "syscalls": [{"names": ["acct", "swapon"], "action": "SCMP_ACT_ERRNO"}],
        }))
    }

    /// A folder that the container can write, at the same path inside and outside.
    pub fn shared(&self) -> PathBuf {
        self.bundle.path().join("shared")
    }

    /// The runtime with its global flags, ready for a subcommand.
    pub fn runtime(&self) -> Command {
        let mut command = Command::new(self.runtime.program());
        command.arg("--root").arg(&self.state).args(self.runtime.flags());
        command
    }

    /// Runs the command's program and arguments inside.
    pub fn start(mut self, command: impl Borrow<Command>) -> Container {
        self.config["process"]["args"] = words(command.borrow()).into();
        fs::write(self.bundle.path().join("config.json"), self.config.to_string()).expect("write config.json");
        // runc refuses `/` itself as a root. The mount is private, so removing the bundle cannot reach through it.
        let script = r#"mount --bind / root && mount -o remount,bind,ro root && exec "$@""#;
        let process = Process::spawn(
            Command::new("unshare")
                .args(["-m", "--propagation", "private", "sh", "-c", script, "sh"])
                .args(words(&self.runtime()))
                .args(["run", &self.id])
                .current_dir(self.bundle.path()),
        );
        Container { process, spec: self }
    }
}

fn words(command: &Command) -> Vec<String> {
    iter::once(command.get_program()).chain(command.get_args()).map(|word| word.to_string_lossy().into()).collect()
}

pub struct Container {
    /// The runtime, which passes on the container's stdin, stdout and exit status.
    pub process: Process,
    pub spec: ContainerSpec,
}

impl Container {
    pub fn cgroup(&self) -> &Cgroup {
        &self.spec.cgroup
    }

    /// Waits until it runs, and gives the host's pid of its first process (of the Sentry, under gVisor).
    pub fn pid(&mut self) -> u32 {
        wait_for("the container to run", || {
            assert!(self.process.is_running(), "the container ended: {:?}", self.process.finish());
            let output = self.spec.runtime().args(["state", &self.spec.id]).output().expect("run the runtime");
            let state: Value = serde_json::from_slice(&output.stdout).ok()?;
            state["pid"].as_u64().filter(|_| state["status"] == "running").map(|pid| pid as u32)
        })
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        // The runtime goes first, or one that is still starting could make its cgroups again.
        self.process.signal(libc::SIGKILL);
        let _ = self.spec.runtime().args(["delete", "--force", &self.spec.id]).output();
    }
}
