//! What is run, as whom and with which files: the part that is the same in every environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use boxtop_probes::isolation::{Cgroup, Link, Scratch, User};

use super::args::{Args, Network};
use super::figure::Pattern;
use super::protocol::{Job, View};

pub struct Task {
    pub command: Vec<OsString>,
    pub client: Option<String>,
    pub ready: Option<String>,
    pub figure: Option<Pattern>,
    pub network: Option<Network>,
    pub timeout: Duration,
    pub user: Option<User>,
    pub folder: PathBuf,
    /// Folders that sandboxes may write.
    pub shares: Vec<PathBuf>,
    /// This executable, which is also the helper.
    pub helper: PathBuf,
    pub host: View,
    /// The parent of every run's cgroup. Without privilege there is none.
    pub cgroups: Result<Cgroup>,
    pub scratch: Scratch,
}

impl Task {
    pub fn new(args: &Args) -> Result<Self> {
        let user = args.user.as_deref().map_or_else(User::behind_sudo, |name| User::named(name).map(Some))?;
        let own = rustix::process::geteuid();
        let user = user.filter(|user| user.uid != own.as_raw());
        ensure!(user.is_none() || own.is_root(), "only root can run a command as another user");
        let share = |path: &PathBuf| path.canonicalize().with_context(|| format!("--share {}", path.display()));
        Ok(Self {
            command: args.command.clone(),
            client: args.client.clone(),
            ready: args.ready.clone(),
            figure: args.figure.clone(),
            network: args.network.or(args.client.as_ref().map(|_| Network::Host)),
            timeout: args.timeout,
            user,
            folder: env::current_dir().context("cannot read the current folder")?,
            shares: args.share.iter().map(share).collect::<Result<_>>()?,
            helper: env::current_exe().context("cannot find boxtop's own executable")?,
            host: View::own(),
            cgroups: Cgroup::fresh(),
            scratch: Scratch::new()?,
        })
    }

    pub fn server_address(&self) -> Ipv4Addr {
        if self.network.is_some_and(Network::is_veth) { Link::SERVER } else { Ipv4Addr::LOCALHOST }
    }

    /// With no words and no isolation yet.
    pub fn job(&self, in_image: bool) -> Job {
        let mut variables = BTreeMap::<OsString, OsString>::new();
        // An engine sets the user itself, and the host's variables are not an image's business.
        let user = self.user.clone().filter(|_| !in_image);
        variables.extend(env::vars_os().filter(|_| !in_image));
        if let Some((name, home)) = user.as_ref().and_then(|user| user.login.as_ref()) {
            variables.extend(
                [("USER", name), ("LOGNAME", name), ("HOME", home)].map(|(key, value)| (key.into(), value.into())),
            );
        }
        if self.client.is_some() {
            variables.insert("BOXTOP_SERVER".into(), self.server_address().to_string().into());
        }
        Job { variables: variables.into_iter().collect(), in_image, user, ..Job::default() }
    }
}

/// Looks a program up once, so that every environment runs the same file.
pub fn find_program(name: impl AsRef<OsStr>) -> Result<PathBuf> {
    let name = Path::new(name.as_ref());
    let runs =
        |path: &Path| fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    if name.as_os_str().as_encoded_bytes().contains(&b'/') {
        ensure!(runs(name), "{} is not an executable file", name.display());
        return Ok(name.to_owned());
    }
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).map(|folder| folder.join(name)).find(|path| runs(path));
    found.with_context(|| format!("`{}` is not installed, or not in PATH", name.display()))
}
