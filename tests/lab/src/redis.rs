//! A real server to measure, on loopback.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Command;

use crate::{Cgroup, Process, wait_until};

/// A loopback port that nothing listens on just now.
pub fn free_port() -> u16 {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr()).expect("bind").port()
}

pub struct Redis {
    pub process: Process,
    pub port: u16,
}

impl Redis {
    /// Starts a server that saves nothing, and waits until it listens.
    pub fn start(cgroup: &Cgroup) -> Self {
        let port = free_port();
        let mut process = cgroup.spawn(Self::command(port));
        wait_until("Redis to listen", || {
            assert!(process.is_running(), "Redis ended: {:?}", process.finish());
            TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
        });
        Self { process, port }
    }

    pub fn command(port: u16) -> Command {
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()]);
        command
    }

    /// `redis-benchmark` against this server, with space-separated arguments such as `-t get -n 10000`.
    pub fn benchmark(&self, arguments: &str) -> Command {
        let mut command = Command::new("redis-benchmark");
        command.args(["-h", "127.0.0.1", "-p", &self.port.to_string(), "--csv"]).args(arguments.split_whitespace());
        command
    }
}
