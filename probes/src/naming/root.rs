//! Reads files that someone else controls.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{Dir, FileType, Mode, OFlags, ResolveFlags, fstat, open, openat2};
use serde::de::DeserializeOwned;

/// Several times the largest bundle that Kubernetes allows, or a list of 15,000 of Podman's containers.
pub const LARGEST_FILE: u64 = 8 << 20;
const MOST_ENTRIES: usize = 20_000;

/// A root folder that no path and no symbolic link can lead out of.
pub struct Root(OwnedFd);

impl Root {
    pub fn open(path: &Path) -> Option<Self> {
        open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).ok().map(Self)
    }

    pub fn of_process(pid: u32) -> Option<Self> {
        Self::open(Path::new(&format!("/proc/{pid}/root")))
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

    /// Only a regular file is ever opened: opening a FIFO blocks, and opening a device acts on it.
    pub fn read(&self, path: impl AsRef<Path>) -> Option<Vec<u8>> {
        let handle = self.resolve(path.as_ref(), OFlags::PATH)?;
        let stat = fstat(&handle).ok().filter(|stat| FileType::from_raw_mode(stat.st_mode).is_file())?;
        let size = u64::try_from(stat.st_size).ok().filter(|size| (1..=LARGEST_FILE).contains(size))?;
        // Without NONBLOCK a lease on the file would hold us.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = open(format!("/proc/self/fd/{}", handle.as_raw_fd()), flags, Mode::empty()).ok()?;
        let mut bytes = Vec::with_capacity(size as usize);
        File::from(file).take(size).read_to_end(&mut bytes).ok()?;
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
