//! What cgroup paths, command lines and runtimes' records say about a workload. The probes fetch them.

mod forms;
mod path;
pub mod program;
pub mod records;

pub use path::Reading;

use crate::text::{clean, truncate};

const LONGEST_NAME: usize = 256;

/// A workload's own text, safe to show and of bounded length.
pub fn label(text: impl AsRef<[u8]>) -> String {
    let bytes = text.as_ref();
    truncate(&clean(&bytes[..bytes.len().min(4 * LONGEST_NAME)]), LONGEST_NAME)
}

/// The first 12 digits of a long id, as runtimes print it. Any other id is a name already.
pub fn short_id(id: &str) -> &str {
    if is_hex(id, 64) { &id[..12] } else { id }
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_uuid(text: &str) -> bool {
    let mut groups = text.split('-');
    [8, 4, 4, 4, 12].into_iter().all(|length| groups.next().is_some_and(|group| is_hex(group, length)))
        && groups.next().is_none()
}
