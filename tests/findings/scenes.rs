//! Workloads in cgroups of their own.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use boxtop_lab::{Cgroup, Container, ContainerSpec, Process, Runtime, is_guest, load, wait_until, workload};
use tempfile::TempDir;

pub const MEGABYTE: u64 = 1 << 20;

pub struct Scene {
    pub process: Process,
    pub cgroup: Cgroup,
}

impl Scene {
    /// `workloads/load.c`.
    pub fn load(cgroup: Cgroup, arguments: &str) -> Self {
        let mut process = cgroup.spawn(load(&format!("{arguments} --wait --seconds 3000")));
        process.ready().go();
        Self { process, cgroup }
    }

    /// `workloads/causes.c`.
    pub fn cause(cgroup: Cgroup, arguments: &str) -> Self {
        Self::ready(cgroup, causes(arguments))
    }

    /// Any program that prints `ready`.
    pub fn ready(cgroup: Cgroup, command: Command) -> Self {
        let mut process = cgroup.spawn(command);
        process.ready();
        Self { process, cgroup }
    }

    pub fn target(&self) -> String {
        self.cgroup.target()
    }
}

pub fn causes(arguments: &str) -> Command {
    let mut command = Command::new(workload("causes"));
    command.args(arguments.split_whitespace());
    command
}

pub fn command<const N: usize>(words: [&str; N]) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]);
    command
}

pub fn plain() -> Cgroup {
    Cgroup::new("plain")
}

pub fn with_quota(cores: f64) -> Cgroup {
    let cgroup = Cgroup::new("limited");
    cgroup.set_quota(cores);
    cgroup
}

pub fn pinned(name: &str, cpu: &str) -> Cgroup {
    let cgroup = Cgroup::new(name);
    cgroup.set_cpus(cpu);
    cgroup
}

pub fn with_memory(megabytes: u64) -> Cgroup {
    let cgroup = Cgroup::new("squeezed");
    cgroup.set_memory_limit(megabytes * MEGABYTE);
    cgroup
}

/// A folder on a real disk, which `/tmp` need not be.
pub struct Disk(TempDir);

impl Disk {
    pub fn new() -> Self {
        Self(TempDir::new_in(if is_guest() { "/disk" } else { env!("CARGO_TARGET_TMPDIR") }).expect("make a folder"))
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    pub fn file(&self, name: &str, megabytes: u64) -> String {
        let path = self.path(name);
        fs::create_dir_all(PathBuf::from(&path).parent().expect("a folder")).expect("make a folder");
        fs::write(&path, vec![1; (megabytes * MEGABYTE) as usize]).expect("write a file");
        path
    }
}

/// Sends datagrams over a veth pair and a bridge, through so many netfilter rules, all in a namespace of its own.
pub fn behind_netfilter(rules: usize) -> Scene {
    let script = format!(
        "ip link add bridge0 type bridge && ip link add near type veth peer name far
         ip link set far master bridge0 && ip address add 192.0.2.1/24 dev near
         for link in bridge0 near far; do ip link set $link up; done
         ip neighbour add 192.0.2.2 lladdr 02:00:00:00:00:02 dev near
         (echo '*filter'; seq 1000 $((999 + {rules})) | sed 's/.*/-A OUTPUT -p udp --dport & -j DROP/'; echo COMMIT) |
             iptables-restore
         exec \"$0\" udp 192.0.2.2 2"
    );
    let mut unshare = command(["unshare", "-n", "sh", "-ec", &script]);
    unshare.arg(workload("causes"));
    Scene::ready(plain(), unshare)
}

/// A container whose program prints `ready`.
pub fn contained(spec: ContainerSpec, program: Command) -> Container {
    let mut container = spec.start(program);
    container.process.ready();
    container
}

/// Redis in a container, and a client outside that keeps it busy.
pub struct BusyRedis {
    _client: Process,
    _client_cgroup: Cgroup,
    pub container: Container,
    pub socket: String,
}

impl BusyRedis {
    pub fn start(runtime: Runtime) -> Self {
        let spec = ContainerSpec::new(runtime, "redis").confined();
        let socket = spec.shared().join("socket").display().to_string();
        let container = spec.start(command(["redis-server", "--port", "0", "--save", "", "--unixsocket", &socket]));
        wait_until("Redis to listen", || std::os::unix::net::UnixStream::connect(&socket).is_ok());
        let client_cgroup = Cgroup::new("client");
        let client = client_cgroup.spawn(command([
            "redis-benchmark",
            "-s",
            &socket,
            "-t",
            "get",
            "-l",
            "-n",
            "100000000",
            "--csv",
        ]));
        Self { _client: client, _client_cgroup: client_cgroup, container, socket }
    }

    /// Prints how many commands it has served.
    pub fn counter(&self) -> String {
        format!("redis-cli -s {} info stats | grep total_commands_processed", self.socket)
    }
}

pub const RUBY_LOOP: [&str; 3] = ["ruby", "-e", "puts 'ready'; $stdout.flush; i = 0; i += 1 while true"];

/// Debian's Python, which runs `step` for ever.
pub fn python(step: &str) -> Command {
    command([
        "/usr/bin/python3",
        "-c",
        &format!("import os, sys, time\nprint('ready', flush=True)\nwhile True: {step}"),
    ])
}
