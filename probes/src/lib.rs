//! Everything in boxtop that touches the host. [`Probes`] yields raw `Sample`s.

mod agent;
mod attribution;
mod bpf;
mod bursts;
mod calibration;
mod cgroups;
pub mod clock;
mod collector;
mod counters;
mod cpus;
mod descriptors;
mod gain;
mod governor;
mod hooks;
mod host;
pub mod isolation;
mod kernel_frames;
mod kernel_symbols;
mod mount_table;
mod naming;
mod options;
mod perf;
pub mod procfs;
mod records;
mod root;
mod scans;
pub mod speculation;
mod stack_feed;
pub mod stacks;
mod tallies;
mod tasks;
#[cfg(test)]
mod unit_costs;
mod vm_exits;

pub use agent::Probes;
pub use bpf::{check_host, lacking_capabilities};
pub use host::read_host;
pub use options::Options;
