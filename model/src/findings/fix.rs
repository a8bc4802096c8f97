//! What to change, in the words of the workload's own runtime.

use crate::{Identity, Kind};

pub(super) struct Fix {
    pub advice: &'static str,
    /// Docker and Podman share their flags.
    pub docker: &'static str,
    pub kubernetes: &'static str,
    pub systemd: &'static str,
    /// Completes "This gives up ...".
    pub gives_up: &'static str,
}

impl Fix {
    /// The settings that exist, each with the name of what takes it.
    pub fn settings(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        [("Docker, Podman", self.docker), ("Kubernetes", self.kubernetes), ("systemd", self.systemd)]
            .into_iter()
            .filter(|(_, setting)| !setting.is_empty())
    }

    /// With every runtime's setting where it is not known which one started the workload.
    pub fn text(&self, identity: &Identity) -> String {
        let runtime = match identity.runtime.as_deref() {
            _ if identity.pod.is_some() || identity.pod_uid.is_some() => "Kubernetes",
            Some("docker") => "Docker",
            Some("podman") => "Podman",
            _ if identity.kind == Kind::Service => "systemd",
            _ => "",
        };
        let settings: String = self
            .settings()
            .filter(|(name, _)| name.contains(runtime))
            .map(|(name, setting)| format!(" {}: {setting}.", if runtime.is_empty() { name } else { runtime }))
            .collect();
        format!("{}{settings} This gives up {}.", self.advice, self.gives_up)
    }
}
