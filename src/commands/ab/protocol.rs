//! What boxtop and its helper inside an environment say to each other: a line of JSON each.

use std::ffi::OsString;
use std::fs;
use std::net::SocketAddr;

use boxtop_model::experiment::seccomp::Filter;
use boxtop_probes::isolation::{Mitigation, User};
use serde::{Deserialize, Serialize};

/// The end of the helper's input tells it to end all that it started, so even a SIGKILL of boxtop does.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answered by `Started` and then `Exited`, or by `Refused`.
    Run(Job),
    Connect(SocketAddr),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    pub words: Vec<OsString>,
    /// Added to an image's own, and otherwise all that there are.
    pub variables: Vec<(OsString, OsString)>,
    pub in_image: bool,
    pub user: Option<User>,
    pub mitigations: Vec<Mitigation>,
    pub filters: Vec<Filter>,
    /// Throw its output away.
    pub quiet: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Ready(View),
    /// `status` is the new process's `/proc/PID/status`.
    Started {
        setup_ns: u64,
        status: String,
    },
    Exited {
        run_ns: u64,
        wait_status: i32,
    },
    Refused(String),
    Connected(bool),
}

/// How the world looks to a process.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct View {
    pub status: String,
    pub kernel: String,
    pub mount_namespace: String,
}

impl View {
    pub fn own() -> Self {
        Self {
            status: status_of("self"),
            kernel: fs::read_to_string("/proc/version").unwrap_or_default(),
            mount_namespace: fs::read_link("/proc/self/ns/mnt").unwrap_or_default().display().to_string(),
        }
    }
}

pub fn status_of(process: impl std::fmt::Display) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{process}/status")).unwrap_or_default()).into_owned()
}
