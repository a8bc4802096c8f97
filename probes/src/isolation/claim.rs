//! Folders that a later run can tell were abandoned, however their owner ended.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const PREFIX: &str = "boxtop.";

pub(super) fn fresh_name() -> String {
    format!("{PREFIX}{}.{:04x}", std::process::id(), fastrand::u16(..))
}

/// The claim lasts as long as the returned file. It shows through PID namespaces, as the pid in the name does not.
pub(super) fn claim(folder: &Path) -> io::Result<File> {
    let file = File::open(folder)?;
    file.try_lock_shared()?;
    Ok(file)
}

/// Names of this user's folders in `parent` whose owner is gone.
pub(super) fn abandoned(parent: &Path) -> Vec<String> {
    let name_if_abandoned = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let (pid, suffix) = name.strip_prefix(PREFIX)?.split_once('.')?;
        let pid: u32 = pid.parse().ok().filter(|_| suffix.len() == 4 && u16::from_str_radix(suffix, 16).is_ok())?;
        let metadata = entry.metadata().ok()?;
        let ours = metadata.is_dir() && metadata.uid() == rustix::process::geteuid().as_raw();
        let gone = ours && !Path::new(&format!("/proc/{pid}")).exists();
        (gone && File::open(entry.path()).ok()?.try_lock().is_ok()).then_some(name)
    };
    fs::read_dir(parent).into_iter().flatten().flatten().filter_map(name_if_abandoned).collect()
}

/// A private temporary folder. Making one removes those that killed runs left.
pub struct Scratch {
    path: PathBuf,
    _claim: File,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let parent = std::env::temp_dir();
        for name in abandoned(&parent) {
            let _ = fs::remove_dir_all(parent.join(name));
        }
        let path = parent.join(fresh_name());
        let make = || {
            DirBuilder::new().mode(0o700).create(&path)?;
            io::Result::Ok(Self { _claim: claim(&path)?, path: path.canonicalize()? })
        };
        make().with_context(|| format!("cannot make a folder in {}", parent.display()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What cannot go now goes at the next run.
        let _ = fs::remove_dir_all(&self.path);
    }
}
