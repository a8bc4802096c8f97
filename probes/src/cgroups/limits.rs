//! The limits that seldom change.

use boxtop_model::settings::Limits;

use super::files::number;
use super::{Cgroup, CgroupIds, Cgroups, Files, Hierarchy};

/// cgroup v1 writes "no limit" as a huge number.
const NO_MEMORY_LIMIT: u64 = 1 << 60;

pub fn slow_limits(cgroups: &Cgroups, files: &mut Files, ids: &CgroupIds) -> Limits {
    let lineage = |controller| cgroups.controlling(ids, controller).into_iter().flat_map(|own| cgroups.lineage(own));
    let memory_files = |cgroup: Cgroup| {
        let names = if cgroup.is_v2() { &["memory.max", "memory.high"][..] } else { &["memory.limit_in_bytes"] };
        names.iter().map(move |name| (cgroup, *name))
    };
    // Many workloads share the cgroups above their own, so those files stay open.
    let mut read = |controller, cgroup, name| {
        let is_own = cgroups.controlling(ids, controller) == Some(cgroup) && cgroups.lineage(cgroup).next().is_some();
        let text = if is_own { files.read_once(cgroups, cgroup, name) } else { files.read(cgroups, cgroup, name) };
        text.map(|text| text.trim().to_owned())
    };
    let memory = lineage(Hierarchy::Memory).flat_map(memory_files);
    let memory = memory.filter_map(|(cgroup, name)| number(&read(Hierarchy::Memory, cgroup, name)?));
    let memory_bytes = memory.filter(|bytes| *bytes < NO_MEMORY_LIMIT).min();

    let root = cgroups.controlling(ids, Hierarchy::Cpuset).and_then(|own| cgroups.root_above(own));
    let cpuset = lineage(Hierarchy::Cpuset).chain(root).find_map(|cgroup| {
        let name = if cgroup.is_v2() { "cpuset.cpus.effective" } else { "cpuset.effective_cpus" };
        read(Hierarchy::Cpuset, cgroup, name)
    });
    Limits { memory_bytes, cpuset, ..Limits::default() }
}
