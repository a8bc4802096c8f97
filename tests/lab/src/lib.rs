//! Workloads with known answers, and the cgroups and containers that tests run them in.
//!
//! Everything here panics when it fails, and cleans up when it is dropped.

mod boxtop;
mod cgroup;
mod container;
mod guest;
mod mounts;
mod process;
mod redis;
mod skip;
mod wait;
mod workload;

pub use boxtop::{Export, Report, assert_counted, boxtop, boxtop_path};
pub use cgroup::{Cgroup, Trees};
pub use container::{Container, ContainerSpec, Runtime};
pub use guest::{Guest, is_guest};
pub use process::{Finished, Process, run};
pub use redis::{Redis, free_port};
pub use serde_json::{Value, json};
pub use skip::{is_installed, is_root, note_skipped};
pub use wait::{PATIENCE, wait_for, wait_until};
pub use workload::{fetch, load, repository, workload};
