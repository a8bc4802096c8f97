//! What a workload is made of: its processes, its sandbox, and its helpers outside.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;

use crate::export::Caveats;
use crate::{Activity, Figure, Key, Kind, Role, Settings, Workload};

const TOP_PROCESSES: usize = 10;

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Process<'a> {
    /// In the host's pid namespace.
    pub pid: u32,
    pub name: &'a str,
    pub cpu_cores: f64,
}

/// Cost that a workload causes outside its cgroup. It is in none of the workload's other figures.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Outside<'a> {
    /// `monitor` (conmon, a shim, Kata's overhead) or `network-helper`.
    pub role: &'static str,
    /// Names of its processes.
    pub processes: BTreeSet<&'a str>,
    pub cpu_cores: f64,
    pub resident_bytes: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct SandboxSplit {
    /// Fractions of its CPU time: `application`, `interception`, `sentry` and `gofer`, or `vcpus` and `vmm`.
    pub cpu_shares: BTreeMap<&'static str, Option<f64>>,
    #[serde(flatten)]
    pub caveats: Caveats,
    /// Memory of the sandbox or VMM itself, without the application's or the guest's.
    pub own_memory_bytes: Option<u64>,
    /// How to read its syscalls.
    pub note: &'static str,
}

/// The JSON form of all this, for one workload.
#[derive(Serialize, JsonSchema)]
pub struct Makeup<'a> {
    /// Its busiest processes, busiest first.
    pub processes: Vec<Process<'a>>,
    pub outside: Vec<Outside<'a>>,
    /// Kinds of namespace that it does not share with the host; null if no process was alive to be read.
    pub namespaces: Option<&'a BTreeSet<String>>,
    /// Null unless it runs under gVisor, qemu-user or a VMM.
    pub sandbox_split: Option<SandboxSplit>,
}

impl Workload {
    pub fn makeup(&self) -> Makeup<'_> {
        let sandbox_split = self.syscall_note().map(|note| {
            let mut caveats = Caveats::default();
            let shares = self.sandbox_cpu().into_iter().map(|(name, share)| (name, caveats.note(name, share)));
            let cpu_shares = shares.collect();
            SandboxSplit { cpu_shares, caveats, own_memory_bytes: self.sandbox_memory_bytes(), note }
        });
        let (processes, outside) = (self.top_processes(), self.outside_costs());
        Makeup { processes, outside, namespaces: self.namespaces(), sandbox_split }
    }

    /// Busiest first.
    pub fn top_processes(&self) -> Vec<Process<'_>> {
        let pid = |(key, ns)| if let Key::ProcessCpuNs(pid) = key { Some((pid, ns)) } else { None };
        let mut cpu_ns: BTreeMap<_, _> =
            self.usage.range(Key::ProcessCpuNs(0)..=Key::ProcessCpuNs(u32::MAX)).filter_map(pid).collect();
        // An idle workload has processes too. Names outlast their processes; thread ids do not.
        for Settings { threads, processes, .. } in self.own_parts().map(|part| &*part.settings) {
            for pid in
                threads.iter().flat_map(|group| &group.tids).filter(|tid| processes.iter().any(|(pid, _)| pid == *tid))
            {
                cpu_ns.entry(*pid).or_default();
            }
        }
        let mut busiest = Vec::from_iter(cpu_ns);
        busiest.sort_by_key(|(_, ns)| std::cmp::Reverse(*ns));
        let describe = |(pid, _)| {
            let name = self
                .setting(|settings| settings.processes.iter().find(|(known, _)| *known == pid))
                .map_or("(unknown)", |(_, name)| name);
            Process { pid, name, cpu_cores: self.cores(Key::ProcessCpuNs(pid)) }
        };
        busiest.into_iter().take(TOP_PROCESSES).map(describe).collect()
    }

    pub fn outside_costs(&self) -> Vec<Outside<'_>> {
        let describe = |(role, name)| {
            let parts: Vec<_> = self.parts.iter().map(|(_, part)| part).filter(|part| part.role == role).collect();
            (!parts.is_empty()).then(|| Outside {
                role: name,
                processes: parts.iter().flat_map(|part| &part.settings.processes).map(|(_, name)| &**name).collect(),
                cpu_cores: self.outside_cores(role),
                resident_bytes: parts.iter().map(|part| part.resident_bytes).sum(),
            })
        };
        [(Role::Monitor, "monitor"), (Role::NetworkHelper, "network-helper")].into_iter().filter_map(describe).collect()
    }

    /// A container may run a VMM among other things, as KubeVirt's do.
    fn runs_guest(&self) -> bool {
        self.identity.kind == Kind::Vm
            || self.identity.sandbox.is_some() && self.own_parts().any(|part| part.role == Role::Vmm)
    }

    pub fn namespaces(&self) -> Option<&BTreeSet<String>> {
        self.setting(|settings| settings.namespaces.as_ref())
    }

    /// Shares of its CPU time that add up to 1. Empty unless it is a gVisor sandbox or a VM.
    pub fn sandbox_cpu(&self) -> Vec<(&'static str, Figure)> {
        let samples = |activity| self.usage.get(Key::Samples(activity));
        let all = self.usage.samples();
        let split = |rest: &'static str, named: &[(&'static str, Activity)]| {
            let left = all - named.iter().map(|(_, activity)| samples(*activity)).sum::<u64>();
            let counts = named.iter().map(|(name, activity)| (*name, samples(*activity)));
            [(rest, left)].into_iter().chain(counts).map(|(name, hits)| (name, Figure::proportion(hits, all))).collect()
        };
        let unknown = |shares: Vec<(&'static str, Figure)>, names: &[&str], reason| {
            let known = |(name, share)| (name, if names.contains(&name) { Figure::missing(reason) } else { share });
            shares.into_iter().map(known).collect()
        };
        if self.identity.is_gvisor() {
            let sandbox =
                [("interception", Activity::Interception), ("sentry", Activity::Sentry), ("gofer", Activity::Gofer)];
            let mixed = if samples(Activity::Guest) > 0 { &["application", "sentry"][..] } else { &[] };
            unknown(
                split("application", &sandbox),
                mixed,
                "on KVM the Sentry and the application both run as the guest",
            )
        } else if self.runs_guest() {
            let mixed = if self.own_parts().any(|part| part.role == Role::Vcpu) { &[][..] } else { &["vcpus", "vmm"] };
            unknown(split("vcpus", &[("vmm", Activity::Vmm)]), mixed, "no thread of it is known to be a vCPU")
        } else {
            Vec::new()
        }
    }

    /// Memory of the sandbox or VMM itself, without the application's or the guest's.
    pub fn sandbox_memory_bytes(&self) -> Option<u64> {
        self.own_parts().filter_map(|part| part.settings.sandbox_memory_bytes).reduce(|a, b| a + b)
    }

    /// To be shown wherever its syscalls are.
    pub fn syscall_note(&self) -> Option<&'static str> {
        if self.identity.is_gvisor() {
            Some("These are gVisor's syscalls to the host, not its application's. Its traps are not denials.")
        } else if self.runs_guest() {
            Some("These are the VMM's syscalls to the host, not its guest's.")
        } else if self.identity.sandbox.as_deref() == Some("qemu-user") {
            Some("These are the emulator's syscalls to the host, translated from its application's.")
        } else {
            None
        }
    }
}
