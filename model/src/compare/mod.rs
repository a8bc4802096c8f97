//! Whether two workloads differ, by how much, and why.

mod difference;
mod side;
mod summary;
pub mod table;

pub use difference::{Difference, Verdict, mean, quotient, sum};
pub use side::Side;

use crate::Workload;

/// [`Side::why`], for workloads with nothing more known of them.
pub fn why(workload: &Workload, baseline: &Workload) -> String {
    Side::from(workload.clone()).why(&baseline.clone().into())
}
