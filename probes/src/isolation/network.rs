//! Two private network namespaces joined by a veth pair. The host's own network is not touched.

use std::fs::File;
use std::io::Write;
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};

use super::Launch;
use super::launch::checked;

/// It is mounted nowhere, so it ends with this value and the processes in it.
pub struct Namespace {
    pub(super) file: File,
}

impl Namespace {
    fn new() -> Result<Self> {
        let make = || {
            // SAFETY: takes no pointer, and changes only this short-lived thread.
            checked(unsafe { libc::unshare(libc::CLONE_NEWNET) })?;
            File::open("/proc/thread-self/ns/net")
        };
        let file = std::thread::spawn(make).join().map_err(|_| anyhow!("a thread panicked"))?;
        Ok(Self { file: file.context("cannot make a network namespace")? })
    }

    /// By which another process can open it.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd())
    }

    fn configure(&self, first: &str, address: Ipv4Addr) -> Result<()> {
        let mut command = Command::new("ip");
        command.args(["-batch", "-"]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let launch = Launch { network: Some(self), ..Launch::default() };
        let mut child = launch.spawn(command).context("a veth pair needs iproute2")?.child;
        if let Some(mut input) = child.stdin.take() {
            writeln!(input, "{first}\naddress add {address}/30 dev eth0\nlink set eth0 up\nlink set lo up")?;
        }
        let output = child.wait_with_output()?;
        ensure!(
            output.status.success(),
            "cannot set up a veth pair: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(())
    }
}

pub struct Link {
    pub server: Namespace,
    pub client: Namespace,
}

impl Link {
    /// From the range that RFC 2544 sets aside for benchmarks.
    pub const SERVER: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 2);
    const CLIENT: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

    pub fn new() -> Result<Self> {
        let (server, client) = (Namespace::new()?, Namespace::new()?);
        client.configure(&format!("link add eth0 type veth peer name eth0 netns {}", server.path()), Self::CLIENT)?;
        server.configure("", Self::SERVER)?;
        Ok(Self { server, client })
    }
}
