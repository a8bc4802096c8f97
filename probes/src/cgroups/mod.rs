//! The cgroup trees: which id has which path. Hooks keep them current, so a cgroup that is gone keeps its name.

mod accounts;
mod mounts;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use accounts::{Accounts, Owned, Statement};
pub use mounts::Mounts;
use rustc_hash::FxHashMap;

use crate::bpf::types::{cgroup_record, hierarchy as tree, limit};
use crate::records::until_nul;

pub const HIERARCHIES: usize = tree::HIERARCHIES.0 as usize;
/// Records that name a removed cgroup can come this much later.
const REMEMBERED: Duration = Duration::from_secs(30);

/// A thread's cgroup in each hierarchy; 0 where that is not mounted.
pub type CgroupIds = [u64; HIERARCHIES];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum Hierarchy {
    Unified = tree::HIERARCHY_UNIFIED.0,
    Cpuacct = tree::HIERARCHY_CPUACCT.0,
    Cpu = tree::HIERARCHY_CPU.0,
    Memory = tree::HIERARCHY_MEMORY.0,
    Cpuset = tree::HIERARCHY_CPUSET.0,
}

impl Hierarchy {
    pub const ALL: [Self; HIERARCHIES] = [Self::Unified, Self::Cpuacct, Self::Cpu, Self::Memory, Self::Cpuset];

    fn controller(self) -> Option<&'static str> {
        [None, Some("cpuacct"), Some("cpu"), Some("memory"), Some("cpuset")][self as usize]
    }
}

/// Unique until the next boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cgroup {
    /// 0 is the v2 tree.
    pub hierarchy_id: u32,
    pub id: u64,
}

struct Node {
    /// 0 at the root.
    parent: u64,
    name: Box<[u8]>,
}

pub struct Cgroups {
    pub mounts: Mounts,
    nodes: FxHashMap<Cgroup, Node>,
    /// Oldest first.
    removed: std::collections::VecDeque<(Instant, Cgroup)>,
    walked: Instant,
    walk_cost: Duration,
}

impl Cgroups {
    pub fn read(mounts: Mounts) -> Self {
        let mut cgroups = Self {
            mounts,
            nodes: Default::default(),
            removed: Default::default(),
            walked: Instant::now(),
            walk_cost: Duration::ZERO,
        };
        cgroups.walk();
        cgroups
    }

    fn walk(&mut self) {
        let began = Instant::now();
        let mut mounts: Vec<_> =
            Hierarchy::ALL.iter().filter_map(|hierarchy| self.mounts.get(*hierarchy).cloned()).collect();
        mounts.dedup_by_key(|mount| mount.hierarchy_id);
        let known = std::mem::take(&mut self.nodes);
        for mount in mounts {
            if let Ok(root) = mount.path.metadata() {
                let root = Cgroup { hierarchy_id: mount.hierarchy_id, id: root.ino() };
                self.nodes.insert(root, Node { parent: 0, name: Box::default() });
                self.walk_below(&mount.path, root, 1);
            }
        }
        // What the walk did not find has gone, even if the record of that was lost.
        for (cgroup, node) in known {
            if let std::collections::hash_map::Entry::Vacant(entry) = self.nodes.entry(cgroup) {
                entry.insert(node);
                self.removed.push_back((began, cgroup));
            }
        }
        (self.walked, self.walk_cost) = (Instant::now(), began.elapsed());
    }

    fn walk_below(&mut self, directory: &Path, parent: Cgroup, level: u32) {
        for entry in std::fs::read_dir(directory).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let child = Cgroup { id: entry.ino(), ..parent };
                self.nodes.insert(child, Node { parent: parent.id, name: entry.file_name().as_bytes().into() });
                // Two links mean no subdirectory, and asking is cheaper than listing its files.
                if level < limit::MAX_CGROUP_LEVEL.0 && entry.metadata().is_ok_and(|found| found.nlink() > 2) {
                    self.walk_below(&entry.path(), child, level + 1);
                }
            }
        }
    }

    fn directory_of(&self, hierarchy_id: u32) -> Option<&Path> {
        let mut mounts = Hierarchy::ALL.iter().filter_map(|hierarchy| self.mounts.get(*hierarchy));
        mounts.find(|mount| mount.hierarchy_id == hierarchy_id).map(|mount| &*mount.path)
    }

    pub fn made(&mut self, record: &cgroup_record) {
        if self.directory_of(record.hierarchy_id).is_some() {
            let node = Node { parent: record.parent_id, name: until_nul(&record.name).into() };
            self.nodes.insert(Cgroup { hierarchy_id: record.hierarchy_id, id: record.id }, node);
        }
    }

    pub fn removed(&mut self, record: &cgroup_record) {
        self.made(record);
        self.removed.push_back((Instant::now(), Cgroup { hierarchy_id: record.hierarchy_id, id: record.id }));
        while let Some((_, old)) = self.removed.pop_front_if(|(when, _)| when.elapsed() > REMEMBERED) {
            self.nodes.remove(&old);
        }
    }

    /// Walks the trees again if a record was lost and one of `ids` is unknown, within 1% of a core.
    pub fn learn(&mut self, ids: &CgroupIds) {
        let unknown = Hierarchy::ALL
            .iter()
            .filter_map(|hierarchy| self.of(ids, *hierarchy))
            .any(|cgroup| !self.nodes.contains_key(&cgroup));
        if unknown && self.walked.elapsed() > self.walk_cost * 100 {
            self.walk();
        }
    }

    pub fn of(&self, ids: &CgroupIds, hierarchy: Hierarchy) -> Option<Cgroup> {
        let mount = self.mounts.get(hierarchy).filter(|_| ids[hierarchy as usize] != 0)?;
        Some(Cgroup { hierarchy_id: mount.hierarchy_id, id: ids[hierarchy as usize] })
    }

    /// The cgroup that holds a controller's files: in its v1 tree if it has one, or else in the v2 tree.
    pub fn controlling(&self, ids: &CgroupIds, controller: Hierarchy) -> Option<Cgroup> {
        self.of(ids, if self.mounts.get(controller).is_some() { controller } else { Hierarchy::Unified })
    }

    /// The one that says most about a thread: on a hybrid host a runtime may join only some trees.
    pub fn naming(&self, ids: &CgroupIds) -> Option<Cgroup> {
        let candidates =
            [Hierarchy::Cpu, Hierarchy::Cpuacct, Hierarchy::Unified].into_iter().filter_map(|one| self.of(ids, one));
        candidates.max_by_key(|cgroup| self.lineage(*cgroup).count())
    }

    /// It and those above it, short of the root.
    pub fn lineage(&self, cgroup: Cgroup) -> impl Iterator<Item = Cgroup> {
        let parent = |child: &Cgroup| self.nodes.get(child).map(|node| Cgroup { id: node.parent, ..*child });
        std::iter::successors(Some(cgroup), parent)
            .take_while(|cgroup| self.nodes.get(cgroup).is_none_or(|node| node.parent != 0) && cgroup.id != 0)
    }

    fn relative_path(&self, cgroup: Cgroup) -> PathBuf {
        let name = |cgroup| match self.nodes.get(&cgroup) {
            Some(node) => OsStr::from_bytes(&node.name).to_owned(),
            None => format!("unknown-cgroup-{}", cgroup.id).into(),
        };
        self.lineage(cgroup).map(name).collect::<Vec<_>>().into_iter().rev().collect()
    }

    /// From the root of its tree, as text that is safe to show.
    pub fn path(&self, cgroup: Cgroup) -> String {
        format!("/{}", boxtop_model::text::clean(self.relative_path(cgroup).as_os_str().as_bytes()))
    }

    pub fn directory(&self, cgroup: Cgroup) -> Option<PathBuf> {
        Some(self.directory_of(cgroup.hierarchy_id)?.join(self.relative_path(cgroup)))
    }

    /// The ids that a thread at `path` would have, if some tree has that path.
    pub fn ids_at(&self, path: &str) -> Option<CgroupIds> {
        let inode = |path: &Path| path.metadata().ok().filter(|found| found.is_dir()).map(|found| found.ino());
        let within = |hierarchy| inode(&self.mounts.get(hierarchy)?.path.join(path.trim_start_matches('/')));
        let root = |hierarchy| inode(&self.mounts.get(hierarchy)?.path);
        let ids = Hierarchy::ALL.map(|hierarchy| within(hierarchy).or_else(|| root(hierarchy)).unwrap_or(0));
        (self.path(self.naming(&ids)?) == path).then_some(ids)
    }
}
