//! Docker and Podman. The helper is mounted into the image with the host's own libraries, so any image will do.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use boxtop_model::experiment::environment::Image;
use boxtop_probes::isolation::Libraries;

use super::{Bind, HELPER_ARGUMENTS, Network, Site, outermost};

pub const NETWORK_OPTIONS: &[&str] = &["--network", "--net", "--publish", "-p", "-P"];
/// These would cut the helper off, or hide the container from the clean-up.
const RESERVED_OPTIONS: [&str; 7] = ["--detach", "-d", "--tty", "-t", "-it", "--name", "--entrypoint"];
const HELPER_FOLDER: &str = "/.boxtop";

pub(super) fn check(image: &Image) -> Result<()> {
    let reserved = RESERVED_OPTIONS.into_iter().find(|option| image.has_option(&[option]));
    ensure!(reserved.is_none(), "boxtop sets {} itself: leave it out", reserved.unwrap_or_default());
    Ok(())
}

pub struct Container {
    engine: String,
    name: String,
}

impl Container {
    /// Of its first process, on the host.
    pub async fn pid(&self) -> Result<u32> {
        let mut inspect = tokio::process::Command::new(&self.engine);
        inspect.args(["inspect", "--format", "{{.State.Pid}}", &self.name]).process_group(0).kill_on_drop(true);
        let output = inspect.output().await?;
        let pid = String::from_utf8_lossy(&output.stdout).trim().parse();
        pid.with_context(|| format!("{} inspect: {}", self.engine, String::from_utf8_lossy(&output.stderr).trim()))
    }

    /// For one that did not end by itself.
    pub fn removal(&self) -> Command {
        let mut command = Command::new(&self.engine);
        command.args(["rm", "--force", &self.name]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}

impl Site<'_> {
    pub(super) fn engine(&self, image: &Image) -> (Command, Option<Container>) {
        let (task, environment, name) = (self.task, &self.plan.environment, self.container_name());
        let mut command = Command::new(&image.engine);
        command.args(["run", "--rm", "--interactive", "--pull=never", "--name", &name]);

        // An image is shown only the files that the command names by a relative path.
        let relative = self.named_files().filter(|(word, _)| word.is_relative()).map(|(_, path)| path);
        let mut binds = outermost(relative.filter(|path| path.parent().is_some()), &task.shares);
        if binds.iter().any(|bind| bind.target.starts_with(&task.folder)) {
            command.arg("--workdir").arg(&task.folder);
        }
        let Libraries { loader, others } = Libraries::loaded();
        let inside = |file: &Path| Path::new(HELPER_FOLDER).join(file.file_name().unwrap_or_default());
        let helper_files = others.iter().chain(&loader).chain([&task.helper]);
        binds.extend(helper_files.map(|file| Bind { source: file.clone(), target: inside(file), writable: false }));
        for Bind { source, target, writable } in binds {
            let mode = Path::new(if writable { "rw" } else { "ro" });
            command.arg("--volume").arg([&*source, &target, mode].map(Path::as_os_str).join(":".as_ref()));
        }

        command.args(task.user.iter().map(|user| format!("--user={}:{}", user.uid, user.gid)));
        command.args(environment.cpus.map(|cores| format!("--cpus={cores}")));
        command.args(
            environment
                .memory_bytes
                .iter()
                .flat_map(|bytes| [format!("--memory={bytes}"), format!("--memory-swap={bytes}")]),
        );
        if let Some(network) = task.network.filter(|_| !image.has_option(NETWORK_OPTIONS)) {
            command.arg(if network == Network::Host { "--network=host" } else { "--network=none" });
        }
        let mut helper: Vec<OsString> = vec![inside(&task.helper).into()];
        if let Some(loader) = &loader {
            helper.splice(..0, [inside(loader).into(), "--library-path".into(), HELPER_FOLDER.into()]);
        }
        // The user's options come last, and so win.
        command
            .args(&image.options)
            .arg("--entrypoint")
            .arg(&helper[0])
            .arg(&image.name)
            .args(&helper[1..])
            .args(HELPER_ARGUMENTS);
        (command, Some(Container { engine: image.engine.clone(), name }))
    }
}
