//! Opens a recording's file, and touches nothing that is not one.

use std::fs::{File, OpenOptions, Permissions, TryLockError};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Result, bail, ensure};

/// SQLite's `application_id`.
pub const APPLICATION_ID: [u8; 4] = *b"BXTP";
/// SQLite's `user_version`.
pub const FORMAT: u32 = 1;

const PRIVATE: u32 = 0o600;

pub fn check_readable(path: &Path) -> Result<()> {
    open(path, OpenOptions::new().read(true)).and_then(|file| check_header(&file))
}

/// Creates the file if need be. No other writer gets it until the result is dropped.
pub fn lock_for_writing(path: &Path, must_be_new: bool) -> Result<File> {
    let file =
        open(path, OpenOptions::new().read(true).write(true).create(true).create_new(must_be_new).mode(PRIVATE))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => bail!("another boxtop is recording to it"),
        locked => locked?,
    }
    check_header(&file)?;
    if file.metadata()?.len() == 0 {
        file.set_permissions(Permissions::from_mode(PRIVATE))?;
    }
    Ok(file)
}

fn open(path: &Path, options: &mut OpenOptions) -> Result<File> {
    // Opening a pipe would wait for its other end.
    ensure!(path.metadata().map_or(true, |found| found.is_file()), "it is not a regular file");
    match options.open(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied && path.is_file() => {
            bail!("permission denied; a recording is private to its owner, who can copy it or change its mode")
        }
        Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!("it exists already"),
        opened => Ok(opened?),
    }
}

/// Read without SQLite, which may write to a database merely to open it. An empty file is an empty recording.
fn check_header(file: &File) -> Result<()> {
    let mut header = Vec::new();
    file.take(72).read_to_end(&mut header)?;
    if header.is_empty() {
        return Ok(());
    }
    ensure!(
        header.starts_with(b"SQLite format 3\0") && header.get(68..) == Some(&APPLICATION_ID),
        "it is not a boxtop recording"
    );
    let format = u32::from_be_bytes(header[60..64].try_into()?);
    ensure!(format > 0, "it is damaged: it names no format");
    ensure!(format <= FORMAT, "its format ({format}) is newer than this boxtop knows ({FORMAT}); upgrade boxtop");
    Ok(())
}
