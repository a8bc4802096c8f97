//! Where the cgroup hierarchies that we read are mounted.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use boxtop_model::host::CgroupLayout;

use super::{HIERARCHIES, Hierarchy};

const HOST_CGROUP_NAMESPACE: u64 = 0xEFFF_FFFB;

#[derive(Clone)]
pub struct Mount {
    pub path: PathBuf,
    /// The kernel's number for the hierarchy; controllers that are mounted together share it.
    pub hierarchy_id: u32,
}

pub struct Mounts {
    /// Where the host's files are, seen from here.
    pub host_root: PathBuf,
    mounts: [Option<Mount>; HIERARCHIES],
}

impl Mounts {
    pub fn find() -> Self {
        // In a cgroup namespace our own mounts show only our own subtree.
        let contained = fs::metadata("/proc/self/ns/cgroup").is_ok_and(|file| file.ino() != HOST_CGROUP_NAMESPACE);
        let (host_root, mountinfo) =
            if contained { ("/proc/1/root", "/proc/1/mountinfo") } else { ("/", "/proc/self/mountinfo") };
        let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        Self::parse(host_root.into(), &read(mountinfo), &read("/proc/self/cgroup"))
    }

    fn parse(host_root: PathBuf, mountinfo: &str, membership: &str) -> Self {
        let mounts = Hierarchy::ALL.map(|hierarchy| {
            let controller = hierarchy.controller();
            let lists_it = |list: &str| list.split(',').any(|item| Some(item) == controller);
            let mount_point = |line: &str| {
                let (mount, filesystem) = line.split_once(" - ")?;
                let (mut mount, mut filesystem) = (mount.split(' ').skip(3), filesystem.split(' '));
                let wanted = match filesystem.next()? {
                    "cgroup2" => controller.is_none(),
                    "cgroup" => lists_it(filesystem.nth(1)?),
                    _ => false,
                };
                let whole = mount.next()?.split('/').all(|name| matches!(name, "" | ".."));
                (wanted && whole).then_some(host_root.join(mount.next()?.trim_start_matches('/')))
            };
            let id = |line: &str| {
                line.split(':').nth(1).is_some_and(lists_it).then(|| line.split(':').next()?.parse().ok())?
            };
            let hierarchy_id = membership.lines().find_map(id).unwrap_or(0);
            mountinfo.lines().find_map(mount_point).map(|path| Mount { path, hierarchy_id })
        });
        Self { host_root, mounts }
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
        let mounts = Mounts::parse("/".into(), mountinfo, "4:cpu,cpuacct:/\n0::/\n");
        for hierarchy in [Hierarchy::Cpu, Hierarchy::Cpuacct] {
            let mount = mounts.get(hierarchy).unwrap();
            assert_eq!((mount.path.to_str().unwrap(), mount.hierarchy_id), ("/sys/fs/cgroup/cpu,cpuacct", 4));
        }
        assert!(mounts.get(Hierarchy::Cpuset).is_none());
        assert_eq!(mounts.layout(), CgroupLayout::Hybrid);
    }
}
