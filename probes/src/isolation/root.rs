//! The host's files, read-only, as the root of a container that has no image.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{io, ptr};

use anyhow::Result;

use super::launch::checked;
use crate::mount_table::{self, Mount};

/// The mounts exist only in the launched program's own mount namespace, so they end with it.
#[derive(Clone)]
pub struct ReadOnlyRoot {
    folder: CString,
    remounts: Vec<(CString, libc::c_ulong)>,
}

impl ReadOnlyRoot {
    pub fn at(folder: &Path) -> Result<Self> {
        let folder = folder.as_os_str().as_bytes();
        let mut remounts = Vec::new();
        // A runtime mounts its own over these.
        let replaced = |mount: &Mount| ["/proc", "/dev"].iter().any(|top| mount.point.starts_with(top));
        for mount in mount_table::of("self")?.into_iter().filter(|mount| !replaced(mount)) {
            let kept = [("nosuid", libc::MS_NOSUID), ("nodev", libc::MS_NODEV), ("noexec", libc::MS_NOEXEC)];
            let kept = kept.iter().filter(|(name, _)| mount.flags.contains(name)).map(|(_, flag)| flag).sum();
            remounts.push((CString::new([folder, mount.point.as_os_str().as_bytes()].concat())?, kept));
        }
        Ok(Self { folder: CString::new(folder)?, remounts })
    }

    /// Runs between fork and exec.
    pub(super) fn enter(&self) -> io::Result<()> {
        // SAFETY: takes no pointer.
        checked(unsafe { libc::unshare(libc::CLONE_NEWNS) })?;
        mount(c"none", c"/", libc::MS_REC | libc::MS_PRIVATE)?;
        mount(c"/", &self.folder, libc::MS_REC | libc::MS_BIND)?;
        for (point, kept) in &self.remounts {
            match mount(c"none", point, libc::MS_REMOUNT | libc::MS_BIND | libc::MS_RDONLY | kept) {
                // Gone since it was listed, hidden by another mount, or a FUSE mount closed to root.
                Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINVAL | libc::EACCES)) => {}
                result => result?,
            }
        }
        Ok(())
    }
}

fn mount(source: &CStr, target: &CStr, flags: libc::c_ulong) -> io::Result<()> {
    // SAFETY: both strings are terminated, and these kinds of mount take no type or data.
    checked(unsafe { libc::mount(source.as_ptr(), target.as_ptr(), ptr::null(), flags, ptr::null()) })
}
