//! Seccomp profiles in Docker's, Podman's and the OCI's format, and the classic BPF that they stand for.

mod compile;
mod default;
#[cfg(test)]
mod tests;

use serde::Deserialize;

use crate::syscall::{Abi, errno_name};

pub use compile::{Filter, Instruction};

pub const SPEC_ALLOW: u32 = 4;

/// What a container is given by default. A profile's conditions on capabilities are settled against these.
pub const CAPABILITIES: [&str; 14] = [
    "CAP_AUDIT_WRITE",
    "CAP_CHOWN",
    "CAP_DAC_OVERRIDE",
    "CAP_FOWNER",
    "CAP_FSETID",
    "CAP_KILL",
    "CAP_MKNOD",
    "CAP_NET_BIND_SERVICE",
    "CAP_NET_RAW",
    "CAP_SETFCAP",
    "CAP_SETGID",
    "CAP_SETPCAP",
    "CAP_SETUID",
    "CAP_SYS_CHROOT",
];

const EPERM: u16 = 1;
const ENOSYS: u16 = 38;

/// The machine that a profile is compiled for.
#[derive(Clone, Copy, Debug)]
pub struct Machine<'a> {
    pub abi: Abi,
    /// As `uname -r` prints it.
    pub kernel: &'a str,
}

// Go writes an empty list as null, so lists are optional.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Profile {
    default_action: Action,
    default_errno_ret: Option<u16>,
    default_errno: Option<String>,
    architectures: Option<Vec<String>>,
    arch_map: Option<Vec<ArchitectureFamily>>,
    flags: Option<Vec<Flag>>,
    syscalls: Option<Vec<Rule>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ArchitectureFamily {
    sub_architectures: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
enum Flag {
    /// A process has one thread when its filter is installed, and nobody listens for notifications.
    #[serde(rename = "SECCOMP_FILTER_FLAG_TSYNC", alias = "SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV")]
    Moot = 0,
    #[serde(rename = "SECCOMP_FILTER_FLAG_LOG")]
    Log = 2,
    #[serde(rename = "SECCOMP_FILTER_FLAG_SPEC_ALLOW")]
    SpecAllow = SPEC_ALLOW as isize,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    name: Option<String>,
    names: Option<Vec<String>>,
    action: Action,
    errno_ret: Option<u16>,
    errno: Option<String>,
    args: Option<Vec<Condition>>,
    includes: Option<Scope>,
    excludes: Option<Scope>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
enum Action {
    #[serde(rename = "SCMP_ACT_KILL", alias = "SCMP_ACT_KILL_THREAD")]
    KillThread,
    #[serde(rename = "SCMP_ACT_KILL_PROCESS")]
    KillProcess,
    #[serde(rename = "SCMP_ACT_TRAP")]
    Trap,
    #[serde(rename = "SCMP_ACT_ERRNO")]
    Errno,
    #[serde(rename = "SCMP_ACT_NOTIFY")]
    Notify,
    #[serde(rename = "SCMP_ACT_TRACE")]
    Trace,
    #[serde(rename = "SCMP_ACT_LOG")]
    Log,
    #[serde(rename = "SCMP_ACT_ALLOW")]
    Allow,
}

impl Action {
    /// The filter's return value.
    fn code(self, number: Option<u16>, name: &Option<String>) -> Result<u32, String> {
        let named = |name: &String| {
            let number = name.parse().ok().or_else(|| (1..200).find(|errno| errno_name(*errno) == *name));
            number.ok_or(format!("`{name}` is no errno"))
        };
        let errno = name.as_ref().filter(|name| !name.is_empty()).map(named).transpose()?.or(number).unwrap_or(EPERM);
        Ok(match self {
            Self::KillThread => 0,
            Self::KillProcess => compile::KILL_PROCESS,
            Self::Trap => 0x0003_0000,
            Self::Errno => compile::ERRNO | u32::from(errno),
            Self::Notify => return Err("SCMP_ACT_NOTIFY needs an agent, which an experiment does not have".to_owned()),
            Self::Trace => 0x7ff0_0000 | u32::from(errno),
            Self::Log => 0x7ffc_0000,
            Self::Allow => 0x7fff_0000,
        })
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Condition {
    index: u8,
    #[serde(default)]
    value: u64,
    #[serde(default)]
    value_two: u64,
    op: Operator,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
enum Operator {
    #[serde(rename = "SCMP_CMP_EQ")]
    Equal,
    #[serde(rename = "SCMP_CMP_NE")]
    NotEqual,
    #[serde(rename = "SCMP_CMP_LT")]
    Below,
    #[serde(rename = "SCMP_CMP_LE")]
    AtMost,
    #[serde(rename = "SCMP_CMP_GT")]
    Above,
    #[serde(rename = "SCMP_CMP_GE")]
    AtLeast,
    /// `value` is the mask, and `value_two` what it must leave.
    #[serde(rename = "SCMP_CMP_MASKED_EQ")]
    Masked,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scope {
    caps: Option<Vec<String>>,
    arches: Option<Vec<String>>,
    min_kernel: Option<String>,
}

impl Scope {
    /// Whether each thing that it asks for is so.
    fn tests(&self, machine: Machine) -> impl Iterator<Item = bool> {
        let version = |text: &str| -> Vec<u32> {
            text.split(|c: char| !c.is_ascii_digit()).take(2).filter_map(|number| number.parse().ok()).collect()
        };
        let native = if machine.abi == Abi::Arm64 { "arm64" } else { "amd64" };
        let arches = self.arches.as_ref().filter(|arches| !arches.is_empty());
        let kernel = self.min_kernel.as_ref().filter(|least| !least.is_empty());
        (self.caps.iter().flatten().map(|capability| CAPABILITIES.contains(&&**capability)))
            .chain(arches.map(|arches| arches.iter().any(|arch| arch == native)))
            .chain(kernel.map(|least| version(machine.kernel) >= version(least)))
    }
}

impl Rule {
    fn applies(&self, machine: Machine) -> bool {
        self.includes.iter().flat_map(|scope| scope.tests(machine)).all(|holds| holds)
            && !self.excludes.iter().flat_map(|scope| scope.tests(machine)).any(|holds| holds)
    }
}

impl Profile {
    /// A profile, or a bundle's `config.json` that holds one.
    pub fn parse(text: &str) -> Result<Self, String> {
        let document: serde_json::Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
        let profile = match document.pointer("/linux/seccomp") {
            Some(profile) => Self::deserialize(profile),
            // From the text again, so that an error has its line.
            None => serde_json::from_str(text),
        };
        profile.map_err(|error| error.to_string())
    }
}
