//! boxtop's arithmetic, with no I/O: [`Sample`]s in, [`Report`] out.

pub mod alerts;
pub mod blocked;
pub mod compare;
pub mod counter;
pub mod experiment;
pub mod export;
pub mod figure;
pub mod findings;
#[cfg(test)]
mod fuzz;
pub mod histogram;
pub mod host;
pub mod identity;
pub mod ledger;
pub mod metrics;
pub mod naming;
pub mod profile;
pub mod report;
pub mod sample;
pub mod settings;
pub mod speculation;
pub mod syscall;
pub mod syscall_table;
pub mod target;
pub mod text;
pub mod usage;
pub mod vm_exit;
mod windows;

pub use figure::Figure;
pub use host::{Host, Source};
pub use identity::{Identity, Kind, Role};
pub use report::{Report, Workload};
pub use sample::{Control, Part, PartId, Sample};
pub use settings::Settings;
pub use syscall::Syscall;
pub use usage::{Activity, Key, Usage};

/// The `schema` field of every JSON document.
pub const SCHEMA_VERSION: u32 = 1;

pub(crate) fn seconds(ns: u64) -> f64 {
    ns as f64 / 1e9
}
