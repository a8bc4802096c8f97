//! Facts about the machine.

use std::collections::BTreeMap;
use std::fs;

use boxtop_model::text::clean;
use boxtop_model::{Host, Source};
use libbpf_rs::btf::Btf;
use libbpf_rs::btf::types::Struct;

use crate::{cgroups, cpus, speculation};

fn read_line(path: impl AsRef<std::path::Path>) -> Option<String> {
    fs::read(path).ok().map(|bytes| clean(bytes.trim_ascii()))
}

/// What can be known of this host without privilege.
pub fn read_host() -> Host {
    let system = rustix::system::uname();
    let mut host = Host {
        name: clean(system.nodename().to_bytes()),
        boot_id: read_line("/proc/sys/kernel/random/boot_id").unwrap_or_default(),
        kernel: clean(system.release().to_bytes()),
        arch: clean(system.machine().to_bytes()),
        cgroups: cgroups::Mounts::find().layout(),
        ..Host::default()
    };
    read_features(&mut host);
    read_cpus(&mut host, &cpus::online().unwrap_or_default());
    host.clocksource = clocksource();
    host
}

pub fn clocksource() -> Option<String> {
    read_line("/sys/devices/system/clocksource/clocksource0/current_clocksource")
}

/// The kernel updates this a little after a CPU comes or goes.
pub fn spectre_v2_changed(host: &Host) -> bool {
    read_line("/sys/devices/system/cpu/vulnerabilities/spectre_v2").as_ref() != host.vulnerabilities.get("spectre_v2")
}

/// What changes when a CPU comes or goes: STIBP follows SMT.
pub fn read_cpus(host: &mut Host, online: &[u32]) {
    let files = fs::read_dir("/sys/devices/system/cpu/vulnerabilities").into_iter().flatten().flatten();
    let line = |file: fs::DirEntry| Some((clean(file.file_name().as_encoded_bytes()), read_line(file.path())?));
    host.cpus = online.len() as u32;
    host.vulnerabilities = files.filter_map(line).collect::<BTreeMap<_, _>>();
    host.speculation = speculation::modes(&host.vulnerabilities);
    if cpus::efficiency_cores(online).is_empty() {
        host.unavailable.insert(Source::HybridCores, "this machine's cores are all of one kind".to_owned());
    } else {
        host.unavailable.remove(&Source::HybridCores);
    }
}

fn read_features(host: &mut Host) {
    let btf = Btf::from_vmlinux().ok();
    let has_field = |name: &str, field: &str| {
        let found = btf.as_ref().and_then(|btf| btf.type_by_name::<Struct>(name));
        found.is_some_and(|found| found.iter().any(|member| member.name.is_some_and(|name| name == field)))
    };
    host.seccomp_cache = has_field("action_cache", "allow_native");
    let counts_waits = has_field("sched_info", "run_delay");
    let mut require = |source, present: bool, reason: &str| {
        if !present {
            host.unavailable.insert(source, reason.to_owned());
        }
    };
    require(Source::SchedInfo, counts_waits, "the kernel was built without CONFIG_SCHED_INFO");
    require(
        Source::RunQueues,
        counts_waits && has_field("sched_entity", "cfs_rq"),
        "the kernel was built without CONFIG_SCHED_INFO or CONFIG_FAIR_GROUP_SCHED",
    );
    require(Source::Pressure, fs::read("/proc/pressure/cpu").is_ok(), "pressure accounting is off: boot with psi=1");
    require(Source::Pressure, host.cgroups != boxtop_model::host::CgroupLayout::V1, "cgroup v1 has no pressure files");
}
