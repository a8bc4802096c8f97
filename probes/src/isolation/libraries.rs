//! The shared objects that this program needs in order to run in somebody else's image.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Empty for a static executable.
#[derive(Debug, Default)]
pub struct Libraries {
    pub loader: Option<PathBuf>,
    /// Under the names that the loader looks for.
    pub others: Vec<PathBuf>,
}

impl Libraries {
    pub fn loaded() -> Self {
        unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
            // SAFETY: the loader passes a valid record, and `found` is the value below.
            let (info, found) = unsafe { (&*info, &mut *found.cast::<Libraries>()) };
            // SAFETY: the loader's names are terminated strings.
            let name = if info.dlpi_name.is_null() { c"" } else { unsafe { CStr::from_ptr(info.dlpi_name) } };
            let path = PathBuf::from(OsStr::from_bytes(name.to_bytes()));
            // SAFETY: takes no pointer.
            let loader_base = unsafe { libc::getauxval(libc::AT_BASE) };
            // The program itself and the vDSO have no path.
            match path.is_absolute() && loader_base != 0 {
                true if info.dlpi_addr == loader_base => found.loader = Some(path),
                true => found.others.push(path),
                false => {}
            }
            0
        }
        let mut found = Self::default();
        // SAFETY: `note` is called only during this call.
        unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut found).cast()) };
        found
    }
}
