//! Where the cgroup hierarchies that we read are mounted.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, PathBuf};

use boxtop_model::host::CgroupLayout;

use super::{HIERARCHIES, Hierarchy};
use crate::{mount_table, procfs};

const HOST_CGROUP_NAMESPACE: u64 = 0xEFFF_FFFB;

#[derive(Clone)]
pub struct Mount {
    pub path: PathBuf,
    /// The kernel's number for the hierarchy; controllers that are mounted together share it.
    pub hierarchy_id: u32,
}

pub struct Mounts {
    /// Where the host's files are, if boxtop has a mount namespace of its own.
    pub outer_root: Option<PathBuf>,
    mounts: [Option<Mount>; HIERARCHIES],
}

fn namespace(process: &str, kind: &str) -> Option<u64> {
    Some(fs::metadata(format!("/proc/{process}/ns/{kind}")).ok()?.ino())
}

fn in_host_cgroup_namespace(process: &str) -> bool {
    namespace(process, "cgroup").is_none_or(|inode| inode == HOST_CGROUP_NAMESPACE)
}

/// The nearest ancestor outside our container, such as its shim.
fn process_outside() -> Option<u32> {
    let own = namespace("self", "mnt")?;
    let mut ancestors = std::iter::successors(Some(std::process::id()), |pid| procfs::parent(*pid)).take(64);
    ancestors.find(|pid| {
        let pid = pid.to_string();
        namespace(&pid, "mnt").is_some_and(|mounts| mounts != own) && in_host_cgroup_namespace(&pid)
    })
}

impl Mounts {
    pub fn find() -> Self {
        let membership = String::from_utf8_lossy(&fs::read("/proc/self/cgroup").unwrap_or_default()).into_owned();
        let seen_by = |process: &str, root: PathBuf| {
            Self::among(root, &mount_table::of(process).unwrap_or_default(), &membership)
        };
        let own = seen_by("self", "/".into());
        let Some(pid) = process_outside() else { return own };
        let outer_root = PathBuf::from(format!("/proc/{pid}/root"));
        let outer = seen_by(&pid.to_string(), outer_root.clone());
        // A container's own mounts show only its own subtree.
        let sees_all = in_host_cgroup_namespace("self") && own.mask() | outer.mask() == own.mask();
        Self { outer_root: Some(outer_root), ..if sees_all { own } else { outer } }
    }

    fn among(root: PathBuf, table: &[mount_table::Mount], membership: &str) -> Self {
        let mounts = Hierarchy::ALL.map(|hierarchy| {
            let controller = hierarchy.controller();
            let lists_it = |list: &str| list.split(',').any(|item| Some(item) == controller);
            let mount_point = |mount: &mount_table::Mount| {
                let wanted = match &*mount.kind {
                    "cgroup2" => controller.is_none(),
                    "cgroup" => lists_it(&mount.options),
                    _ => false,
                };
                let whole = !mount.root.components().any(|part| matches!(part, Component::Normal(_)));
                (wanted && whole).then_some(root.join(mount.point.strip_prefix("/").ok()?))
            };
            let id = |line: &str| {
                line.split(':').nth(1).is_some_and(lists_it).then(|| line.split(':').next()?.parse().ok())?
            };
            let hierarchy_id = membership.lines().find_map(id).unwrap_or(0);
            table.iter().find_map(mount_point).map(|path| Mount { path, hierarchy_id })
        });
        Self { outer_root: None, mounts }
    }

    pub fn get(&self, hierarchy: Hierarchy) -> Option<&Mount> {
        self.mounts[hierarchy as usize].as_ref()
    }

    /// Bit n says that hierarchy n is mounted.
    pub fn mask(&self) -> u32 {
        Hierarchy::ALL.iter().map(|hierarchy| u32::from(self.get(*hierarchy).is_some()) << *hierarchy as u32).sum()
    }

    pub fn layout(&self) -> CgroupLayout {
        match (self.get(Hierarchy::Unified), self.mask() >> 1) {
            (None, _) => CgroupLayout::V1,
            (Some(_), 0) => CgroupLayout::V2,
            (Some(_), _) => CgroupLayout::Hybrid,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controllers_mounted_together_share_a_hierarchy() {
        let mountinfo = "\
            30 24 0:26 /docker/1 /run/partial rw - cgroup cgroup rw,cpu,cpuacct\n\
            31 24 0:26 / /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n\
            32 24 0:27 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n";
        let mounts = Mounts::among("/".into(), &mount_table::parse(mountinfo.as_bytes()), "4:cpu,cpuacct:/\n0::/\n");
        for hierarchy in [Hierarchy::Cpu, Hierarchy::Cpuacct] {
            let mount = mounts.get(hierarchy).unwrap();
            assert_eq!((mount.path.to_str().unwrap(), mount.hierarchy_id), ("/sys/fs/cgroup/cpu,cpuacct", 4));
        }
        assert!(mounts.get(Hierarchy::Cpuset).is_none());
        assert_eq!(mounts.layout(), CgroupLayout::Hybrid);
    }

    #[test]
    fn fuzz_mounts() {
        let both = "30 1 0:26 / /sys/fs/cgroup rw - cgroup2 none rw\n31 1 0:27 / /c rw - cgroup none rw,cpu,cpuacct\n3:cpu,cpuacct:/\n";
        boxtop_fuzz::text(&[both], |text| {
            Mounts::among("/".into(), &mount_table::parse(text.as_bytes()), text).mask() != 0
        });
    }
}
