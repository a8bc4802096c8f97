//! The host's files, read-only, as the root of a container that has no image.

use std::ffi::{CStr, CString, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{fs, io, ptr};

use anyhow::{Context, Result};

use super::launch::checked;

pub(super) struct Mount {
    pub root: PathBuf,
    pub point: PathBuf,
    pub flags: String,
    pub kind: String,
    pub options: String,
}

pub(super) fn mounts() -> Result<Vec<Mount>> {
    let table = fs::read("/proc/self/mountinfo").context("cannot read /proc/self/mountinfo")?;
    let mount = |line: &[u8]| {
        let fields: Vec<_> = line.split(|byte| *byte == b' ').collect();
        let dash = fields.iter().position(|field| *field == b"-").filter(|dash| *dash >= 6)?;
        let text = |index| fields.get(index).map(|field: &&[u8]| String::from_utf8_lossy(field).into_owned());
        let (root, point) = (unescape(fields[3]), unescape(fields[4]));
        Some(Mount { root, point, flags: text(5)?, kind: text(dash + 1)?, options: text(dash + 3)? })
    };
    Ok(table.split(|byte| *byte == b'\n').filter_map(mount).collect())
}

/// The kernel writes white space and backslashes as three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        path.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}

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
        for mount in mounts()?.into_iter().filter(|mount| !replaced(mount)) {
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

#[cfg(test)]
mod tests {
    #[test]
    fn escaped_mount_points_are_read_back() {
        assert_eq!(super::unescape(br"/mnt/a\040b\134"), std::path::Path::new(r"/mnt/a b\"));
    }
}
