//! Everything in boxtop that touches the host. [`Probes`] yields raw `Sample`s.

pub mod isolation;
pub mod naming;
mod options;
pub mod stacks;

pub use options::Options;

use boxtop_model::{Control, Sample};

/// The running probes. Dropping this detaches them.
pub struct Probes;

impl Probes {
    /// Calls `deliver` from a thread of its own at the end of each interval, until an error ends it.
    /// `deliver` must not block; it may hand the sample back, to be offered again as part of the next.
    pub fn start(
        _options: Options,
        _deliver: impl FnMut(anyhow::Result<Sample>) -> Option<Sample> + Send + 'static,
    ) -> anyhow::Result<Self> {
        anyhow::bail!("the probes are not built yet")
    }

    pub fn control(&self, _control: Control) {}
}
