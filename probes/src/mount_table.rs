//! A process's mounts, from its `mountinfo`.

use std::ffi::OsString;
use std::fmt::Display;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

pub struct Mount {
    /// What of its file system is at the mount point.
    pub root: PathBuf,
    pub point: PathBuf,
    pub flags: String,
    pub kind: String,
    /// The file system's. A cgroup v1 tree's name its controllers.
    pub options: String,
}

pub fn of(process: impl Display) -> Result<Vec<Mount>> {
    let path = format!("/proc/{process}/mountinfo");
    Ok(parse(&std::fs::read(&path).with_context(|| format!("cannot read {path}"))?))
}

pub fn parse(table: &[u8]) -> Vec<Mount> {
    let mount = |line: &[u8]| {
        let fields: Vec<_> = line.split(|byte| *byte == b' ').collect();
        let dash = fields.iter().position(|field| *field == b"-").filter(|dash| *dash >= 6)?;
        let text = |index| fields.get(index).map(|field: &&[u8]| String::from_utf8_lossy(field).into_owned());
        let (root, point) = (unescape(fields[3]), unescape(fields[4]));
        Some(Mount { root, point, flags: text(5)?, kind: text(dash + 1)?, options: text(dash + 3)? })
    };
    table.split(|byte| *byte == b'\n').filter_map(mount).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = r"30 1 0:26 / /mnt/a\040b\134 rw shared:9 - cgroup none rw,cpu";

    #[test]
    fn escaped_mount_points_are_read_back() {
        assert_eq!(parse(LINE.as_bytes())[0].point, std::path::Path::new(r"/mnt/a b\"));
    }

    #[test]
    fn fuzz_mount_tables() {
        boxtop_fuzz::text(&[LINE], |table| !parse(table.as_bytes()).is_empty());
    }
}
