//! The command line that starts the helper inside each kind of sandbox.

mod image;
mod oci;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use boxtop_model::experiment::environment::{Environment, Sandbox};
use boxtop_probes::isolation::Link;

pub use self::image::{Container, NETWORK_OPTIONS};
use super::args::Network;
use super::plan::Plan;
use super::task::{Task, find_program};

const HELPER_ARGUMENTS: [&str; 2] = ["ab", "--inside"];

/// Where one run happens.
pub struct Site<'a> {
    pub task: &'a Task,
    pub plan: &'a Plan,
    /// Empty, and removed after the run.
    pub folder: &'a Path,
    /// For an OCI runtime to make.
    pub cgroup: String,
    pub link: Option<&'a Link>,
}

pub fn check(environment: &Environment, task: &Task) -> Result<()> {
    let program = match &environment.sandbox {
        None => return Ok(()),
        Some(Sandbox::Bwrap) => "bwrap",
        Some(Sandbox::Runc) => "runc",
        Some(Sandbox::Runsc { .. }) => "runsc",
        Some(Sandbox::Image(image)) => {
            ensure!(
                !task.network.is_some_and(Network::is_veth),
                "an image's network is set by its run options, not --network veth"
            );
            image::check(image)?;
            &image.engine
        }
    };
    find_program(program).map(drop)
}

impl Site<'_> {
    /// An OCI runtime expects the host's files to be mounted here.
    pub fn root(&self) -> PathBuf {
        self.folder.join("root")
    }

    pub fn command(&self) -> Result<(Command, Option<Container>)> {
        let command = match &self.plan.environment.sandbox {
            None => {
                let mut command = Command::new(&self.task.helper);
                command.args(HELPER_ARGUMENTS);
                command
            }
            Some(Sandbox::Bwrap) => self.bwrap()?,
            Some(Sandbox::Runc) => self.runc()?,
            Some(Sandbox::Runsc { platform }) => self.runsc(platform.as_deref())?,
            Some(Sandbox::Image(image)) => return Ok(self.engine(image)),
        };
        Ok((command, None))
    }

    fn bwrap(&self) -> Result<Command> {
        let mut command = Command::new("bwrap");
        command.args([
            "--ro-bind",
            "/",
            "/",
            "--dev",
            "/dev",
            "--proc",
            "/proc",
            "--perms",
            "1777",
            "--tmpfs",
            "/dev/shm",
        ]);
        // Not --unshare-all: in a new user namespace root could not become the invoking user.
        command.args(["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--die-with-parent"]);
        command.args(self.has_own_network().then_some("--unshare-net"));
        for Bind { source, target, writable } in self.binds()? {
            command.arg(if writable { "--bind" } else { "--ro-bind" }).args([source, target]);
        }
        command.arg("--chdir").args([&self.task.folder, &self.task.helper]).args(HELPER_ARGUMENTS);
        Ok(command)
    }

    fn has_own_network(&self) -> bool {
        matches!(self.task.network, None | Some(Network::None))
    }

    /// The words of the command that are names of files, and where those are.
    fn named_files(&self) -> impl Iterator<Item = (&Path, PathBuf)> {
        let words = self.plan.job.words.iter().map(Path::new).enumerate();
        // A bare first word is looked up in PATH, whatever the current folder holds.
        let words = words.filter(|(index, word)| word.components().count() > usize::from(*index == 0));
        let words = words.map(|(_, word)| word).chain(self.plan.environment.wrapper.iter().skip(1).map(Path::new));
        let located = words.map(|word| (word, self.task.folder.join(word)));
        located.filter(|(_, path)| path.exists())
    }

    /// The private `/tmp`, with what it would hide and the command needs, and the shared folders.
    fn binds(&self) -> Result<Vec<Bind>> {
        let (tmp, task) = (Path::new("/tmp"), self.task);
        // On the file system of the host's own, so that writing there costs the same.
        let private = self.folder.join("tmp");
        fs::create_dir(&private)?;
        fs::set_permissions(&private, fs::Permissions::from_mode(0o1777))?;
        let named = self.named_files().flat_map(|(_, path)| [path.canonicalize().unwrap_or(path.clone()), path]);
        let wrapper = self.plan.environment.wrapper.first().and_then(|program| find_program(program).ok());
        let wrapper = wrapper.map(|program| task.folder.join(program));
        let needed = named.chain([task.helper.clone(), task.folder.clone()]).chain(wrapper);
        let mut binds = outermost(needed.filter(|path| path.starts_with(tmp) && path != tmp), &task.shares);
        for bind in binds.iter().filter(|bind| !binds.iter().any(|other| other.holds(&bind.target))) {
            // Runtimes differ in the modes that they give the folders above a mount point.
            if let Some(above) = bind.target.strip_prefix(tmp).ok().and_then(Path::parent) {
                fs::create_dir_all(private.join(above))?;
            }
        }
        binds.insert(0, Bind { source: private, target: tmp.to_owned(), writable: true });
        Ok(binds)
    }
}

struct Bind {
    source: PathBuf,
    target: PathBuf,
    writable: bool,
}

impl Bind {
    fn holds(&self, path: &Path) -> bool {
        path != self.target && path.starts_with(&self.target)
    }
}

/// In the order of mounting, without the read-only paths that another already shows.
fn outermost(read_only: impl Iterator<Item = PathBuf>, shares: &[PathBuf]) -> Vec<Bind> {
    let plain = read_only.filter(|path| path.components().all(|part| part != Component::ParentDir));
    let mut paths: BTreeMap<PathBuf, bool> = plain.map(|path| (path.components().collect(), false)).collect();
    paths.extend(shares.iter().map(|path| (path.clone(), true)));
    let mut binds = Vec::<Bind>::new();
    for (path, writable) in paths {
        if writable || !binds.iter().any(|bind| bind.holds(&path)) {
            binds.push(Bind { source: path.clone(), target: path, writable });
        }
    }
    binds
}
