//! Starting programs under isolation, and leaving nothing of it behind.

mod cgroup;
mod claim;
mod launch;
mod libraries;
mod network;
mod process;
mod root;
mod user;

pub use cgroup::{Accounts, Cgroup};
pub use claim::Scratch;
pub(crate) use launch::install_filter;
pub use launch::{Launch, Mitigation, Started};
pub use libraries::Libraries;
pub use network::{Link, Namespace};
pub use process::{adopt_orphans, end_descendants};
pub use root::ReadOnlyRoot;
pub use user::User;
