//! What a workload is called and what kind of thing it is.

mod makeup;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};

pub use makeup::{Makeup, Outside, Process, SandboxSplit};

/// Every string here is the workload's to choose, and has passed through [`crate::text::clean`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    /// Unique, and the same for the workload's whole life.
    pub key: String,
    pub name: String,
    pub kind: Kind,
    pub runtime: Option<String>,
    /// The runtime's id for it.
    pub id: Option<String>,
    pub image: Option<String>,
    /// `namespace/name` of its pod.
    pub pod: Option<String>,
    pub pod_uid: Option<String>,
    /// The pod, Compose project or slice that it belongs to.
    pub group: Option<String>,
    /// The systemd unit that holds it.
    pub unit: Option<String>,
    /// What stands between it and the host's kernel, such as `gvisor-systrap` or `qemu-user`.
    pub sandbox: Option<String>,
    pub cgroup: String,
    /// Set where the row is a process and its descendants, not a cgroup.
    pub pid: Option<u32>,
}

const REMAINDER: &str = "-remainder";

impl Identity {
    /// The row for the machine's busy time that no thread was charged.
    pub fn remainder(boot: &str) -> Self {
        Self {
            key: format!("{boot}{REMAINDER}"),
            name: "interrupts".to_owned(),
            cgroup: "/".to_owned(),
            ..Self::default()
        }
    }

    pub fn is_remainder(&self) -> bool {
        self.key.ends_with(REMAINDER)
    }

    /// Whether it is a container or a VM, whose id no other live workload has.
    pub fn is_boxed(&self) -> bool {
        matches!(self.kind, Kind::Container | Kind::Vm)
    }

    /// Whether gVisor runs it, on any platform.
    pub fn is_gvisor(&self) -> bool {
        self.sandbox.as_ref().is_some_and(|sandbox| sandbox.starts_with("gvisor"))
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Display,
    EnumIter,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    Container,
    Sandbox,
    Vm,
    Service,
    Process,
    /// Any other cgroup.
    #[default]
    Host,
}

/// What a part does for its workload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Role {
    #[default]
    Main,
    /// gVisor's kernel.
    Sentry,
    /// gVisor's file server.
    Gofer,
    /// A gVisor process that runs the application's code and intercepts its syscalls.
    Stub,
    Vcpu,
    /// A VM's threads other than its vCPUs.
    Vmm,
    /// conmon, a shim or the like, outside the workload's cgroup.
    Monitor,
    /// A user-space network helper outside the workload's cgroup.
    NetworkHelper,
}

impl Role {
    /// Cost outside the workload's cgroup is shown with it, and kept out of its own figures.
    pub fn is_outside(self) -> bool {
        matches!(self, Self::Monitor | Self::NetworkHelper)
    }
}
