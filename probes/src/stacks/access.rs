//! The ways to a process's memory and files, even those that are deleted or in another mount namespace.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::maps::{self, Mapping};
use crate::root::{Root, plain_file};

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
        self.in_proc("root", |path| Root::open(path)).or_else(|| self.ancestors_roots().next())
    }

    fn ancestors_roots(&self) -> impl Iterator<Item = Root> {
        self.ancestors.into_iter().filter(|pid| *pid != 0).filter_map(Root::of_process)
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
        links.flatten().filter_map(|link| Some((link.path(), plain_file(&link.path())?)))
    }

    /// The very file that is mapped, even if it is deleted or has no path that we can see.
    pub fn mapped_file(&self, mapping: &Mapping) -> Option<File> {
        // With `xino`, overlayfs puts the layer in the top bits.
        let is_same = |file: &File| file.metadata().is_ok_and(|found| found.ino() as u32 == mapping.inode as u32);
        let by_link = |current: &Mapping| {
            self.in_proc(&format!("map_files/{:x}-{:x}", current.start, current.end), |link| {
                let file = plain_file(Path::new(link))?;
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
            .or_else(|| by_path(self.in_proc("root", |path| Root::open(path))?))
            .or_else(by_current_link)
            .or_else(|| self.ancestors_roots().find_map(by_path))
            .or_else(|| by_path(Root::host()?))
    }
}

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
