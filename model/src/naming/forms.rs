//! The forms that runtimes give to one component of a cgroup path.

use super::{is_hex, is_number, is_uuid, label, short_id};
use crate::{Kind, Role};

const UUID_LENGTH: usize = 36;

/// A component with its neighbours; one that is absent is empty.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub parent: &'a str,
    pub name: &'a str,
    pub child: &'a str,
    pub depth: usize,
}

/// A container, VM or confined application.
pub struct Boxed {
    pub kind: Kind,
    /// `None` where only the surroundings can tell.
    pub runtime: Option<&'static str>,
    pub id: String,
    pub name: String,
    pub role: Role,
}

impl Boxed {
    fn new(kind: Kind, runtime: &'static str, id: &str) -> Self {
        Self { kind, runtime: Some(runtime), id: label(id), name: label(short_id(id)), role: Role::Main }
    }

    fn container(runtime: &'static str, id: &str) -> Self {
        Self::new(Kind::Container, runtime, id)
    }

    fn monitor(self) -> Self {
        Self { role: Role::Monitor, ..self }
    }

    fn named(self, name: &str) -> Self {
        Self { name: label(name), ..self }
    }
}

/// What OCI runtimes put before an id, with the runtime and whether it is the monitor's cgroup.
const PREFIXES: [(&str, &str, bool); 11] = [
    ("docker", "docker", false),
    ("libpod-conmon", "podman", true),
    ("libpod-payload", "podman", false),
    ("libpod", "podman", false),
    ("crio-conmon", "cri-o", true),
    ("crio", "cri-o", false),
    ("cri-containerd", "containerd", false),
    ("containerd", "containerd", false),
    ("nerdctl", "nerdctl", false),
    ("runc", "runc", false),
    ("crun", "crun", false),
];

impl Place<'_> {
    pub fn boxed(self) -> Option<Boxed> {
        let forms = [Self::kata, Self::prefixed, Self::lxc, Self::machine, Self::nomad, Self::by_parent];
        forms.into_iter().find_map(|form| form(self)).filter(|found| !found.id.is_empty())
    }

    fn kata(self) -> Option<Boxed> {
        let id = self.name.strip_prefix("kata_");
        match self.parent {
            "kata_overhead" => Some(Boxed::new(Kind::Vm, "kata", id.unwrap_or(self.name)).monitor()),
            _ => Some(Boxed::new(Kind::Vm, "kata", id.filter(|id| *id != "overhead")?)),
        }
    }

    /// `docker-ID.scope`, `libpod-ID`, or `slice:prefix:ID` where the systemd form was taken literally.
    fn prefixed(self) -> Option<Boxed> {
        if let Some((_, rest)) = self.name.split_once(".slice:") {
            let (prefix, id) = rest.split_once(':')?;
            let runtime = PREFIXES.iter().find(|(known, ..)| *known == prefix).map(|(_, runtime, _)| *runtime);
            let runtime = if prefix == "docker" && !is_hex(id, 64) { Some("buildkit") } else { runtime };
            return Some(Boxed { runtime, ..Boxed::container("", id) });
        }
        let scope = self.name.strip_suffix(".scope");
        PREFIXES.into_iter().find_map(|(prefix, runtime, is_monitor)| {
            let id = scope.unwrap_or(self.name).strip_prefix(prefix)?.strip_prefix('-')?;
            let takes_any_id = scope.is_some() && matches!(prefix, "runc" | "crun" | "containerd");
            let found = (takes_any_id || is_hex(id, 64)).then(|| Boxed::container(runtime, id))?;
            Some(if is_monitor { found.monitor() } else { found })
        })
    }

    fn lxc(self) -> Option<Boxed> {
        let named = |prefix: &str| match self.name.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('.')) {
            None if self.parent == prefix => Some(self.name),
            name => name,
        };
        let payload = named("lxc.payload").or((self.parent == "lxc").then_some(self.name));
        let container = |name| Boxed::container("lxc", name);
        payload.map(container).or_else(|| Some(container(named("lxc.monitor")?).monitor()))
    }

    /// libvirt's domains, nspawn's machines and Proxmox's VMs.
    fn machine(self) -> Option<Boxed> {
        let scope = self.name.strip_suffix(".scope");
        if let Some(number) = scope.filter(|number| self.parent == "qemu.slice" && is_number(number)) {
            return Some(Boxed::new(Kind::Vm, "proxmox", number));
        }
        let registered = scope.and_then(|scope| scope.strip_prefix("machine-"));
        let machine = unescape(registered.unwrap_or(self.name));
        for (driver, runtime, kind) in [("qemu", "libvirt-qemu", Kind::Vm), ("lxc", "libvirt-lxc", Kind::Container)] {
            let unmanaged = machine.strip_suffix(runtime).and_then(|name| name.strip_suffix('.'));
            let Some(name) = unmanaged.or(registered.and(Some(&machine))) else { continue };
            let numbered = name.strip_prefix(driver).and_then(|name| name.strip_prefix('-'));
            let bare =
                numbered.map(|name| name.split_once('-').filter(|(n, _)| is_number(n)).map_or(name, |(_, name)| name));
            if let Some(name) = bare.or(unmanaged) {
                return Some(Boxed::new(kind, runtime, name));
            }
        }
        let service = self.name.strip_prefix("systemd-nspawn@").and_then(|name| name.strip_suffix(".service"));
        let split = scope.filter(|_| self.parent == "machine.slice" && matches!(self.child, "payload" | "supervisor"));
        Some(Boxed::container("nspawn", &unescape(service.or(registered).or(split)?)))
    }

    /// `ALLOCATION.TASK`, as a scope or not.
    fn nomad(self) -> Option<Boxed> {
        let scope = self.name.strip_suffix(".scope");
        let id = scope.unwrap_or(self.name);
        let (allocation, task) = id.split_at_checked(UUID_LENGTH)?;
        let is_nomads = scope.is_some() || matches!(self.parent, "nomad" | "shared" | "reserved");
        let task = task.strip_prefix(['.', '-']).filter(|task| is_nomads && is_uuid(allocation) && !task.is_empty())?;
        Some(Boxed::container("nomad", id).named(task))
    }

    /// A bare id.
    fn by_parent(self) -> Option<Boxed> {
        let Self { parent, name, .. } = self;
        let is_id = is_hex(name, 64) && self.podman_pod().is_none();
        let is_fargate = is_hex(parent, 32) && name.strip_prefix(parent).is_some_and(|rest| rest.starts_with('-'));
        Some(match parent {
            "docker" | "moby" | "buildx" if is_id => Boxed::container("docker", name),
            "buildkit" if name.len() == 25 => Boxed::container("buildkit", name),
            "k8s.io" => Boxed::container("containerd", name),
            "default" if is_id || self.depth == 2 => Boxed::container("containerd", name),
            _ if parent == "firecracker" || parent.starts_with("firecracker-v") => {
                Boxed::new(Kind::Vm, "firecracker", name)
            }
            // As `boxtop demo` and `boxtop ab` make them.
            _ if parent
                .strip_prefix("boxtop.")
                .and_then(|rest| rest.split_once('.'))
                .is_some_and(|(pid, _)| is_number(pid)) =>
            {
                Boxed::container("boxtop", name)
            }
            _ if is_id || is_fargate => Boxed { runtime: None, ..Boxed::container("", name) },
            _ => return None,
        })
    }

    /// A snap's or a Flatpak's unit.
    pub fn application(self) -> Option<Boxed> {
        let unit = unescape(self.name);
        if let Some(snap) = unit.strip_prefix("snap.") {
            let (kind, id) = match snap.strip_suffix(".service") {
                Some(id) => (Kind::Service, id),
                None => {
                    let scope = snap.strip_suffix(".scope")?;
                    let (id, uuid) = scope.split_at_checked(scope.len().checked_sub(UUID_LENGTH)?)?;
                    (Kind::Sandbox, id.strip_suffix(['.', '-']).filter(|_| is_uuid(uuid))?)
                }
            };
            // As snapd names its commands.
            let name = id.split_once('.').filter(|(snap, app)| snap == app).map_or(id, |(snap, _)| snap);
            return Some(Boxed::new(kind, "snap", id).named(name));
        }
        let flatpak = unit.strip_prefix("app-").unwrap_or(&unit).strip_prefix("flatpak-")?.strip_suffix(".scope")?;
        let (id, _) = flatpak.rsplit_once('-').filter(|(_, instance)| is_number(instance))?;
        Some(Boxed::new(Kind::Sandbox, "flatpak", id))
    }

    /// A Kubernetes pod's uid. A static pod's is a hash.
    pub fn pod_uid(self) -> Option<String> {
        let slice = self.name.split_once(".slice").map(|(slice, _)| slice).filter(|slice| slice.contains("kubepods"));
        let uid = match slice {
            Some(slice) => slice.rsplit_once("-pod")?.1.replace('_', "-"),
            None => self.name.strip_prefix("pod")?.to_owned(),
        };
        (is_uuid(&uid) || is_hex(&uid, 32)).then_some(uid)
    }

    pub fn podman_pod(&self) -> Option<&str> {
        let sliced = self.name.strip_suffix(".slice").and_then(|slice| slice.split_once("libpod_pod_"));
        let holds_containers = self.child.starts_with("libpod-") || self.child == "conmon";
        let bare = (self.parent == "libpod_parent" || holds_containers && self.parent != "docker").then_some(self.name);
        sliced.map(|(_, id)| id).or(bare).filter(|id| is_hex(id, 64))
    }

    pub fn ecs_task(&self, under_ecs: bool) -> Option<&str> {
        let sliced = self.name.strip_prefix("ecstasks-").and_then(|slice| slice.strip_suffix(".slice"));
        sliced.or(under_ecs.then_some(self.name)).filter(|task| is_hex(task, 32) || is_uuid(task))
    }

    /// The kind of a systemd unit other than a slice.
    pub fn unit(self) -> Option<Kind> {
        match self.name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty())?.1 {
            "service" | "socket" => Some(Kind::Service),
            "scope" | "mount" | "swap" => Some(Kind::Host),
            _ => None,
        }
    }
}

/// Undoes systemd's `\xNN`.
pub fn unescape(text: &str) -> String {
    let mut pieces = text.split("\\x");
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let escape = piece.split_at_checked(2).filter(|(digits, _)| is_hex(digits, 2));
        match escape.and_then(|(digits, rest)| Some((u8::from_str_radix(digits, 16).ok()?, rest))) {
            Some((byte, rest)) => bytes.extend([byte].iter().chain(rest.as_bytes())),
            None => bytes.extend(b"\\x".iter().chain(piece.as_bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
