//! A bundle for runc or gVisor whose root is the host's files.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use boxtop_model::experiment::seccomp::CAPABILITIES;
use serde_json::{Value, json};

use super::{Bind, HELPER_ARGUMENTS, Network, Site};

impl Site<'_> {
    pub(super) fn runc(&self) -> Result<Command> {
        // With a veth pair the runtime itself starts in the server's namespace.
        self.runtime("runc", &[], self.has_own_network().then(|| json!({"type": "network"})))
    }

    pub(super) fn runsc(&self, platform: Option<&str>) -> Result<Command> {
        let (mode, namespace) = match (self.link, self.task.network) {
            (Some(link), Some(Network::Veth)) => {
                ("sandbox", Some(json!({"type": "network", "path": link.server.path()})))
            }
            (_, Some(Network::Host | Network::VethPassthrough)) => ("host", None),
            _ => ("none", Some(json!({"type": "network"}))),
        };
        // Left to itself it would join only some of a hybrid host's trees.
        let mut flags = vec!["--ignore-cgroups".to_owned(), format!("--network={mode}")];
        flags.extend(platform.map(|platform| format!("--platform={platform}")));
        if self.task.client.is_some() && !self.task.shares.is_empty() {
            flags.push("--host-uds=create".to_owned());
        }
        self.runtime("runsc", &flags, namespace)
    }

    fn runtime(&self, program: &str, flags: &[String], network: Option<Value>) -> Result<Command> {
        let virtual_mount = |target, kind, options: &[&str]| json!({"destination": target, "source": kind, "type": kind, "options": options});
        let mut mounts = vec![
            virtual_mount("/proc", "proc", &[]),
            virtual_mount("/dev", "tmpfs", &["nosuid", "mode=755"]),
            virtual_mount("/dev/pts", "devpts", &["nosuid", "noexec", "newinstance", "ptmxmode=0666"]),
            virtual_mount("/dev/shm", "tmpfs", &["nosuid", "nodev", "mode=1777"]),
        ];
        let text = |path: &std::path::Path| {
            path.to_str()
                .map(str::to_owned)
                .with_context(|| format!("a bundle cannot name {}: it is not UTF-8", path.display()))
        };
        for Bind { source, target, writable } in self.binds()? {
            let options = ["bind", if writable { "rw" } else { "ro" }];
            mounts.push(
                json!({"destination": text(&target)?, "source": text(&source)?, "type": "bind", "options": options}),
            );
        }
        let namespaces: Vec<_> =
            ["pid", "ipc", "uts", "mount"].map(|kind| json!({"type": kind})).into_iter().chain(network).collect();
        let config = json!({
            "ociVersion": "1.0.2",
            "hostname": fs::read_to_string("/proc/sys/kernel/hostname")?.trim(),
            "root": {"path": text(&self.root())?, "readonly": true},
            "process": {
                "args": [text(&self.task.helper)?, HELPER_ARGUMENTS[0], HELPER_ARGUMENTS[1]],
                "cwd": text(&self.task.folder)?,
                "user": {"uid": 0, "gid": 0},
                "capabilities": {"bounding": CAPABILITIES, "permitted": CAPABILITIES, "effective": CAPABILITIES},
            },
            "mounts": mounts,
            "linux": {"cgroupsPath": self.cgroup, "namespaces": namespaces},
        });
        fs::create_dir(self.root())?;
        fs::write(self.folder.join("config.json"), config.to_string())?;
        let mut command = Command::new(program);
        command.arg("--root").arg(self.folder.join("state")).args(flags).arg("run").arg("--bundle").arg(self.folder);
        command.arg(self.container_name());
        Ok(command)
    }

    /// Unique on the host, as gVisor's control socket needs.
    pub(super) fn container_name(&self) -> String {
        let name = |path: &std::path::Path| path.file_name().unwrap_or_default().display().to_string();
        format!("{}.{}", name(self.task.scratch.path()), name(self.folder))
    }
}
