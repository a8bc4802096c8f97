//! History: samples and stacks in one SQLite file. `docs/history.md` describes the format.

mod codec;
mod reader;
mod recorder;
mod renumbering;
mod retention;
mod scrollback;
mod selection;
mod store;
#[cfg(test)]
mod tests;
mod when;
mod writer;

pub use reader::{Extent, Reader};
pub use recorder::Recorder;
pub use retention::RetentionArgs;
pub use scrollback::Scrollback;
pub use selection::{Selection, Window};
pub use when::When;
pub use writer::Writer;
