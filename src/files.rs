//! Files that the user names: read whole up to a limit, or replaced whole.

use std::fs::{File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// Without any byte order mark.
pub fn read_text(path: &Path, most_mib: u64) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take((most_mib << 20) + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= most_mib << 20, "it may be {most_mib} MiB at most");
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// For failing before any time is spent on measuring.
pub fn check_writable(path: &Path) -> Result<()> {
    draft(path).map(drop).with_context(|| cannot_write(path))
}

/// An earlier file gives way only to a whole new one, even if a reboot comes next.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut draft = draft(path)?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        anyhow::Ok(draft.persist(path)?)
    };
    write().map(drop).with_context(|| cannot_write(path))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn draft(path: &Path) -> Result<NamedTempFile> {
    let existing = path.metadata().ok();
    ensure!(existing.as_ref().is_none_or(|found| found.is_file()), "it is not a plain file");
    let permissions = existing.map_or(Permissions::from_mode(0o666), |found| found.permissions());
    let draft =
        tempfile::Builder::new().permissions(permissions).tempfile_in(std::path::absolute(path)?.with_file_name(""));
    // The error would name the draft, of which the user knows nothing.
    Ok(draft.map_err(|error| std::io::Error::from(error.kind()))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_replaced_with_its_mode_and_read_without_its_mark() {
        let file = NamedTempFile::new().unwrap();
        replace(file.path(), "\u{feff}{}\r\n".as_bytes()).unwrap();
        assert_eq!(read_text(file.path(), 1).unwrap(), "{}\r\n");
        assert_eq!(file.path().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}
