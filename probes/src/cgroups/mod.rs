//! The cgroup trees: which id has which path. Hooks keep them current, so a cgroup that is gone keeps its name.

mod accounts;
mod files;
mod host_counts;
mod limits;
mod mounts;
mod nodes;
mod throttling;

use std::ffi::{OsStr, OsString};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use accounts::{Accounts, Owned, Statement};
pub use files::Files;
pub use limits::slow_limits;
pub use mounts::Mounts;
pub use nodes::Life;
use nodes::Tree;
use rustc_hash::FxHashSet;
use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, openat, statat};
use rustix::path::Arg;
pub use throttling::Throttling;

use crate::bpf::types::{cgroup_record, hierarchy as tree, limit};

pub const HIERARCHIES: usize = tree::HIERARCHIES.0 as usize;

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cgroup {
    /// 0 is the v2 tree.
    pub hierarchy_id: u32,
    pub id: u64,
}

impl Cgroup {
    fn is_v2(self) -> bool {
        self.hierarchy_id == 0
    }
}

pub struct Cgroups {
    pub mounts: Mounts,
    tree: Tree,
    walked: Instant,
    walk_cost: Duration,
}

impl Cgroups {
    pub fn read(mounts: Mounts) -> Self {
        let mut cgroups = Self { mounts, tree: Tree::default(), walked: Instant::now(), walk_cost: Duration::ZERO };
        cgroups.walk();
        cgroups
    }

    fn walk(&mut self) {
        let began = Instant::now();
        let mut found = Vec::new();
        let mut walked = FxHashSet::default();
        for mount in Hierarchy::ALL.iter().filter_map(|hierarchy| self.mounts.get(*hierarchy)) {
            if let (true, Ok(root)) = (walked.insert(mount.hierarchy_id), mount.path.metadata()) {
                let root = Cgroup { hierarchy_id: mount.hierarchy_id, id: root.ino() };
                found.push((root, 0, OsString::new()));
                walk_below(CWD, &mount.path, root, 1, &mut found);
            }
        }
        // What the walk did not find has gone, even if the record of that was lost.
        self.tree.remove_all_but(&found.iter().map(|(cgroup, ..)| *cgroup).collect());
        found.iter().for_each(|(cgroup, parent, name)| self.tree.insert(*cgroup, *parent, name.as_bytes(), false));
        (self.walked, self.walk_cost) = (Instant::now(), began.elapsed());
    }

    fn directory_of(&self, hierarchy_id: u32) -> Option<&Path> {
        let mut mounts = Hierarchy::ALL.iter().filter_map(|hierarchy| self.mounts.get(*hierarchy));
        mounts.find(|mount| mount.hierarchy_id == hierarchy_id).map(|mount| &*mount.path)
    }

    fn note(&mut self, record: &cgroup_record, name: &[u8], is_new: bool) -> Cgroup {
        let cgroup = Cgroup { hierarchy_id: record.hierarchy_id, id: record.id };
        if self.directory_of(record.hierarchy_id).is_some() {
            self.tree.insert(cgroup, record.parent_id, name, is_new);
        }
        cgroup
    }

    pub fn made(&mut self, record: &cgroup_record, name: &[u8]) {
        self.note(record, name, true);
    }

    pub fn removed(&mut self, record: &cgroup_record, name: &[u8]) {
        let cgroup = self.note(record, name, false);
        self.tree.remove(cgroup);
    }

    pub fn is_known(&self, cgroup: Cgroup) -> bool {
        self.tree.get(cgroup).is_some()
    }

    pub fn exists(&self, cgroup: Cgroup) -> bool {
        self.tree.get(cgroup).is_some_and(|node| !node.is_removed)
    }

    /// Whether it was made while we watched, so that its accounts began at zero.
    pub fn is_new(&self, cgroup: Cgroup) -> bool {
        self.tree.get(cgroup).is_some_and(|node| node.is_new)
    }

    pub fn life(&self, cgroup: Cgroup) -> Life {
        self.tree.life(cgroup)
    }

    /// The same whichever tree it was met in, and so from one run to the next.
    pub fn key(&self, cgroup: Cgroup) -> String {
        let Cgroup { hierarchy_id, id } = self.tree.first_twin(cgroup);
        format!("c{hierarchy_id}.{id}")
    }

    /// Walks the trees again if a record was lost and one of `ids` is unknown, within 1% of a core.
    pub fn learn(&mut self, ids: &CgroupIds) {
        let unknown =
            Hierarchy::ALL.iter().filter_map(|hierarchy| self.of(ids, *hierarchy)).any(|cgroup| !self.is_known(cgroup));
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
        let parent = |child: &Cgroup| self.tree.get(*child).map(|node| Cgroup { id: node.parent, ..*child });
        std::iter::successors(Some(cgroup), parent)
            .take_while(|cgroup| self.tree.get(*cgroup).is_none_or(|node| node.parent != 0) && cgroup.id != 0)
    }

    fn root_above(&self, cgroup: Cgroup) -> Option<Cgroup> {
        let Some(top) = self.lineage(cgroup).last() else { return Some(cgroup) };
        Some(Cgroup { id: self.tree.get(top)?.parent, ..cgroup })
    }

    fn relative_path(&self, cgroup: Cgroup) -> PathBuf {
        let name = |cgroup| match self.tree.get(cgroup) {
            Some(node) => OsStr::from_bytes(&node.name).to_owned(),
            None => format!("unknown-cgroup-{}", cgroup.id).into(),
        };
        self.lineage(cgroup).map(name).collect::<Vec<_>>().into_iter().rev().collect()
    }

    /// From the root of its tree, as text that is safe to show.
    pub fn path(&self, cgroup: Cgroup) -> String {
        format!("/{}", boxtop_model::text::clean(self.relative_path(cgroup).as_os_str().as_bytes()))
    }

    /// None once it has gone: its path may be another's by now.
    pub fn directory(&self, cgroup: Cgroup) -> Option<PathBuf> {
        self.exists(cgroup).then_some(self.directory_of(cgroup.hierarchy_id)?.join(self.relative_path(cgroup)))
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

/// Lists each cgroup, after its parent, with that one's id and its own name. A path may be too long to open.
fn walk_below(above: impl AsFd, name: impl Arg, parent: Cgroup, level: u32, found: &mut Vec<(Cgroup, u64, OsString)>) {
    let Ok(directory) = openat(above, name, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()) else { return };
    for entry in Dir::read_from(&directory).into_iter().flatten().map_while(Result::ok) {
        let name = entry.file_name();
        if entry.file_type().is_dir() && name != c"." && name != c".." {
            let child = Cgroup { id: entry.ino(), ..parent };
            found.push((child, parent.id, OsStr::from_bytes(name.to_bytes()).to_owned()));
            // Two links mean no subdirectory, and asking is cheaper than listing its files.
            let has_children = || statat(&directory, name, AtFlags::empty()).is_ok_and(|found| found.st_nlink > 2);
            if level < limit::MAX_CGROUP_LEVEL.0 && has_children() {
                walk_below(&directory, name, child, level + 1, found);
            }
        }
    }
}
