//! Opens files that a workload controls, without letting it point us at a pipe, a device or the host's files.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{Dir, FileType, Mode, OFlags, ResolveFlags, fstat, fstatfs, open, openat2};
use serde::de::DeserializeOwned;

/// Several times the largest bundle that Kubernetes allows, or a list of 15,000 of Podman's containers.
pub const LARGEST_FILE: u64 = 8 << 20;
const MOST_ENTRIES: usize = 20_000;

/// A root folder that no path and no symbolic link can lead out of.
pub struct Root(OwnedFd);

impl Root {
    pub fn open(path: impl AsRef<Path>) -> Option<Self> {
        open(path.as_ref(), OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).ok().map(Self)
    }

    pub fn of_process(pid: u32) -> Option<Self> {
        Self::open(format!("/proc/{pid}/root"))
    }

    pub fn host() -> Option<Self> {
        Self::open("/")
    }

    fn resolve(&self, path: &Path, flags: OFlags) -> Option<OwnedFd> {
        let inside = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        openat2(&self.0, path, flags | OFlags::CLOEXEC, Mode::empty(), inside).ok()
    }

    /// Device and inode.
    pub fn file_id(&self, path: impl AsRef<Path>) -> Option<(u64, u64)> {
        let stat = fstat(self.resolve(path.as_ref(), OFlags::PATH)?).ok()?;
        Some((stat.st_dev, stat.st_ino))
    }

    pub fn file(&self, path: &Path) -> Option<File> {
        readable(self.resolve(path, OFlags::PATH)?)
    }

    /// For a file in a folder that anyone can write to.
    pub fn file_but_no_link(&self, path: &Path) -> Option<File> {
        readable(self.resolve(path, OFlags::PATH | OFlags::NOFOLLOW)?)
    }

    fn read(&self, path: impl AsRef<Path>) -> Option<Vec<u8>> {
        let file = self.file(path.as_ref())?;
        let size = file.metadata().ok().map(|found| found.len()).filter(|size| *size <= LARGEST_FILE)?;
        let mut bytes = Vec::with_capacity(size as usize);
        file.take(size).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    pub fn text(&self, path: impl AsRef<Path>) -> Option<String> {
        Some(String::from_utf8_lossy(&self.read(path)?).into_owned())
    }

    pub fn json<T: DeserializeOwned>(&self, path: impl AsRef<Path>) -> Option<T> {
        serde_json::from_str(self.text(path)?.trim_start_matches('\u{feff}')).ok()
    }

    pub fn list(&self, path: impl AsRef<Path>) -> Vec<String> {
        let folder = self.resolve(path.as_ref(), OFlags::RDONLY | OFlags::DIRECTORY).and_then(|fd| Dir::new(fd).ok());
        let entries = folder.into_iter().flatten().map_while(Result::ok).take(MOST_ENTRIES);
        let names = entries.filter_map(|entry| entry.file_name().to_str().ok().map(str::to_owned));
        names.filter(|name| !matches!(name.as_str(), "." | "..")).collect()
    }
}

/// What a link in `/proc` leads to.
pub fn plain_file(link: &Path) -> Option<File> {
    readable(open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?)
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

#[cfg(test)]
mod tests {
    use std::fs;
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

        let root = Root::open(&inside).unwrap();
        let opened =
            ["/plain", "/link", "/up", "/absolute", "/pipe", "/"].map(|path| root.file(Path::new(path)).is_some());
        assert_eq!(opened, [true, true, false, false, false, false]);
        assert!(root.file_but_no_link(Path::new("/link")).is_none());
    }
}
