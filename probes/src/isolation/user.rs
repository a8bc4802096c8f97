//! The user that a launched program runs as.

use std::ffi::{CStr, CString};
use std::{io, mem, ptr};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::launch::checked;

/// The kernel's `NGROUPS_MAX`.
const MOST_GROUPS: usize = 65_536;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    /// Name and home folder, if the user database has them.
    pub login: Option<(String, String)>,
}

impl User {
    /// A name, or a uid, which needs no entry in the user database.
    pub fn named(name: &str) -> Result<Self> {
        let (uid, text) = (name.parse::<u32>().ok().filter(|uid| *uid != u32::MAX), CString::new(name)?);
        // SAFETY: all zeros is a valid `passwd`.
        let mut entry: libc::passwd = unsafe { mem::zeroed() };
        let (mut strings, mut found) = (vec![0; 1 << 16], ptr::null_mut());
        // SAFETY: every pointer is to live memory of the stated size.
        unsafe {
            match uid {
                Some(uid) => libc::getpwuid_r(uid, &mut entry, strings.as_mut_ptr(), strings.len(), &mut found),
                None => libc::getpwnam_r(text.as_ptr(), &mut entry, strings.as_mut_ptr(), strings.len(), &mut found),
            }
        };
        if found.is_null() {
            let uid = uid.with_context(|| format!("there is no user `{name}`"))?;
            return Ok(Self { uid, gid: uid, groups: Vec::new(), login: None });
        }
        let (mut groups, mut count) = (vec![0; MOST_GROUPS], MOST_GROUPS as libc::c_int);
        // SAFETY: the entry's strings are terminated and lie in `strings`; `groups` holds `count` ids.
        let [name, home] = unsafe {
            libc::getgrouplist(entry.pw_name, entry.pw_gid, groups.as_mut_ptr(), &mut count);
            [entry.pw_name, entry.pw_dir].map(|text| CStr::from_ptr(text).to_string_lossy().into_owned())
        };
        groups.truncate(count as usize);
        Ok(Self { uid: entry.pw_uid, gid: entry.pw_gid, groups, login: Some((name, home)) })
    }

    /// Who called sudo, if this process is root by that means.
    pub fn behind_sudo() -> Result<Option<Self>> {
        let (Ok(uid), true) = (std::env::var("SUDO_UID"), rustix::process::geteuid().is_root()) else {
            return Ok(None);
        };
        let user = Self::named(&uid).context("SUDO_UID")?;
        let gid = std::env::var("SUDO_GID").ok().and_then(|gid| gid.parse().ok());
        Ok(Some(Self { gid: gid.unwrap_or(user.gid), ..user }))
    }

    /// Runs between fork and exec.
    pub(super) fn assume(&self) -> io::Result<()> {
        // SAFETY: `groups` holds as many ids as stated.
        unsafe {
            checked(libc::setgroups(self.groups.len(), self.groups.as_ptr()))?;
            checked(libc::setgid(self.gid))?;
            checked(libc::setuid(self.uid))
        }
    }
}
