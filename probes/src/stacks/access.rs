//! Opens files that a workload controls, without letting it point us at a pipe, a device or the host's files.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Mode, OFlags, ResolveFlags, fstat, fstatfs, open, openat2};

use super::maps::{self, Mapping};

const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
const MAX_OPEN_FILES: usize = 2048;

/// The way to a process's files.
#[derive(Clone, Copy, Debug, Default)]
pub struct Access {
    pub pid: u32,
    /// A thread that was seen. The first thread may have ended, which empties its folder in `/proc`.
    pub tid: u32,
    /// Nearest first, and zero where unknown. They usually share its root, and outlive it.
    pub ancestors: [u32; 3],
}

impl Access {
    /// The first thing that `read` makes of a file in the process's folder in `/proc`.
    pub fn in_proc<T>(&self, name: &str, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        read(&format!("/proc/{}/{name}", self.tid))
            .or_else(|| (self.pid != self.tid).then(|| read(&format!("/proc/{}/{name}", self.pid)))?)
    }

    /// Its root or, once it has exited, its nearest ancestor's.
    pub fn root(&self) -> Option<Root> {
        self.in_proc("root", Root::at).or_else(|| self.ancestors_roots().next())
    }

    fn ancestors_roots(&self) -> impl Iterator<Item = Root> {
        self.ancestors.into_iter().filter(|pid| *pid != 0).filter_map(|pid| Root::at(&format!("/proc/{pid}/root")))
    }

    /// Less than `size` where its mapping ends.
    pub fn memory(&self, start: u64, size: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; size];
        let read = self.in_proc("mem", |path| File::open(path).ok())?.read_at(&mut bytes, start).ok()?;
        bytes.truncate(read);
        Some(bytes)
    }

    /// The plain files that it has open, each with its link in `/proc`.
    pub fn open_files(&self) -> impl Iterator<Item = (PathBuf, File)> {
        let links = self.in_proc("fd", |folder| fs::read_dir(folder).ok()).into_iter().flatten().take(MAX_OPEN_FILES);
        links
            .flatten()
            .filter_map(|link| Some((link.path(), readable(open(link.path(), HANDLE, Mode::empty()).ok()?)?)))
    }

    /// The very file that is mapped, even if it is deleted or has no path that we can see.
    pub fn mapped_file(&self, mapping: &Mapping) -> Option<File> {
        // With `xino`, overlayfs puts the layer in the top bits.
        let is_same = |file: &File| file.metadata().is_ok_and(|found| found.ino() as u32 == mapping.inode as u32);
        let by_link = |current: &Mapping| {
            self.in_proc(&format!("map_files/{:x}-{:x}", current.start, current.end), |link| {
                let file = readable(open(link, HANDLE, Mode::empty()).ok()?)?;
                (is_same(&file) || fs::read_link(link).is_ok_and(|path| path == *mapping.path)).then_some(file)
            })
        };
        if mapping.start == mapping.end {
            return self.open_files().map(|(_, file)| file).find(is_same);
        }
        let by_path = |root: Root| root.file(&mapping.path).filter(is_same);
        // gVisor maps a file piece by piece, so the bounds of a mapping do not last.
        let by_current_link = || {
            let current = self.in_proc("maps", maps::read)?;
            current.iter().find(|other| other.is_same_file(mapping)).and_then(by_link)
        };
        by_link(mapping)
            .or_else(|| by_path(self.in_proc("root", Root::at)?))
            .or_else(by_current_link)
            .or_else(|| self.ancestors_roots().find_map(by_path))
            .or_else(|| by_path(Root::host()?))
    }
}

/// A folder that paths and their symbolic links cannot leave.
pub struct Root(OwnedFd);

impl Root {
    pub fn at(path: &str) -> Option<Self> {
        open(path, HANDLE | OFlags::DIRECTORY, Mode::empty()).ok().map(Self)
    }

    pub fn host() -> Option<Self> {
        Self::at("/")
    }

    pub fn file(&self, path: &Path) -> Option<File> {
        self.open(path, HANDLE)
    }

    /// For a file in a folder that anyone can write to.
    pub fn file_but_no_link(&self, path: &Path) -> Option<File> {
        self.open(path, HANDLE | OFlags::NOFOLLOW)
    }

    fn open(&self, path: &Path, flags: OFlags) -> Option<File> {
        readable(
            openat2(&self.0, path, flags, Mode::empty(), ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS).ok()?,
        )
    }
}

/// Opening a device or a pipe has effects, so the kind of file is checked first, through a mere handle.
fn readable(handle: OwnedFd) -> Option<File> {
    let status = fstat(&handle).ok()?;
    // The files of procfs, debugfs and tracefs are empty by this account, and those of sysfs are not.
    let is_plain = FileType::from_raw_mode(status.st_mode) == FileType::RegularFile
        && status.st_size > 0
        && fstatfs(&handle).is_ok_and(|system| system.f_type as u64 != libc::SYSFS_MAGIC as u64);
    // Without NONBLOCK, a lease on the file would hold us up.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    is_plain
        .then(|| open(format!("/proc/self/fd/{}", handle.as_raw_fd()), flags, Mode::empty()).ok().map(File::from))?
}

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_plain_files_inside_the_root_open() {
        let outside = tempfile::tempdir().unwrap();
        let inside = outside.path().join("root");
        fs::create_dir(&inside).unwrap();
        fs::write(outside.path().join("secret"), "x").unwrap();
        fs::write(inside.join("plain"), "x").unwrap();
        symlink("/plain", inside.join("link")).unwrap();
        symlink("../secret", inside.join("up")).unwrap();
        symlink(outside.path().join("secret"), inside.join("absolute")).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, inside.join("pipe"), Mode::RWXU).unwrap();

        let root = Root::at(inside.to_str().unwrap()).unwrap();
        let opened =
            ["/plain", "/link", "/up", "/absolute", "/pipe", "/"].map(|path| root.file(Path::new(path)).is_some());
        assert_eq!(opened, [true, true, false, false, false, false]);
        assert!(root.file_but_no_link(Path::new("/link")).is_none());
    }
}
