//! Every cgroup's parent and name, and which cgroups of different hierarchies are one.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

use super::Cgroup;

/// Records that name a removed cgroup can come this much later.
const REMEMBERED: Duration = Duration::from_secs(30);
/// A workload may make and remove cgroups as fast as it likes.
const MOST_REMEMBERED: usize = 32 << 10;

/// The cgroups that have one path at one time, in whichever hierarchies. A path that is made again is another life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Life(Cgroup);

impl Life {
    pub const ROOT: Self = Self(Cgroup { hierarchy_id: 0, id: 0 });
}

pub struct Node {
    /// 0 at the root.
    pub parent: u64,
    pub name: Box<[u8]>,
    pub is_new: bool,
    pub is_removed: bool,
    path_hash: u64,
    life: Life,
}

#[derive(Default)]
pub struct Tree {
    nodes: FxHashMap<Cgroup, Box<Node>>,
    /// By the hash of a path: its present life, and that life's cgroup in the lowest hierarchy.
    lives: FxHashMap<u64, (Life, Cgroup)>,
    /// Keyed, because workloads choose the names.
    hasher: RandomState,
    /// Oldest first.
    removed: VecDeque<(Instant, Cgroup)>,
}

impl Tree {
    pub fn get(&self, cgroup: Cgroup) -> Option<&Node> {
        Some(self.nodes.get(&cgroup)?)
    }

    pub fn life(&self, cgroup: Cgroup) -> Life {
        self.get(cgroup).map_or(Life(cgroup), |node| node.life)
    }

    pub fn first_twin(&self, cgroup: Cgroup) -> Cgroup {
        let present = |node: &Node| self.lives.get(&node.path_hash).filter(|(life, _)| *life == node.life);
        self.get(cgroup).and_then(present).map_or(self.life(cgroup).0, |(_, first)| *first)
    }

    pub fn insert(&mut self, cgroup: Cgroup, parent: u64, name: &[u8], is_new: bool) {
        if self.nodes.contains_key(&cgroup) {
            return;
        }
        let above = self.get(Cgroup { id: parent, ..cgroup }).map_or(parent, |node| node.path_hash);
        let path_hash = self.hasher.hash_one((above, name));
        let fresh = (if parent == 0 { Life::ROOT } else { Life(cgroup) }, cgroup);
        let present = self.lives.entry(path_hash).or_insert(fresh);
        // One hierarchy has a path twice only if the record of a removal was lost.
        if present.1.hierarchy_id == cgroup.hierarchy_id {
            *present = fresh;
        }
        present.1 = present.1.min(cgroup);
        let node = Node { parent, name: name.into(), is_new, is_removed: false, path_hash, life: present.0 };
        self.nodes.insert(cgroup, node.into());
    }

    pub fn remove(&mut self, cgroup: Cgroup) {
        if let Some(node) = self.nodes.get_mut(&cgroup).filter(|node| !node.is_removed) {
            node.is_removed = true;
            if self.lives.get(&node.path_hash).is_some_and(|(life, _)| *life == node.life) {
                self.lives.remove(&node.path_hash);
            }
            self.removed.push_back((Instant::now(), cgroup));
        }
        let mut excess = self.removed.len().saturating_sub(MOST_REMEMBERED);
        while let Some((_, old)) = self.removed.pop_front_if(|(when, _)| excess > 0 || when.elapsed() > REMEMBERED) {
            excess = excess.saturating_sub(1);
            self.nodes.remove(&old);
        }
    }

    pub fn remove_all_but(&mut self, kept: &FxHashSet<Cgroup>) {
        let gone: Vec<_> = self.nodes.keys().filter(|cgroup| !kept.contains(cgroup)).copied().collect();
        gone.into_iter().for_each(|cgroup| self.remove(cgroup));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_one_life_across_hierarchies_until_it_is_removed() {
        let mut tree = Tree::default();
        let cgroup = |hierarchy_id, id| Cgroup { hierarchy_id, id };
        for hierarchy in [2, 0] {
            tree.insert(cgroup(hierarchy, 1), 0, b"", false);
            tree.insert(cgroup(hierarchy, 10), 1, b"web", true);
            tree.insert(cgroup(hierarchy, 11), 10, b"web", true);
        }
        assert_eq!(tree.life(cgroup(2, 1)), Life::ROOT);
        assert_eq!(tree.life(cgroup(2, 10)), tree.life(cgroup(0, 10)));
        assert_ne!(tree.life(cgroup(2, 10)), tree.life(cgroup(2, 11)));
        assert_eq!(tree.first_twin(cgroup(2, 10)), cgroup(0, 10));

        tree.remove(cgroup(2, 11));
        tree.insert(cgroup(2, 12), 10, b"web", true);
        assert_ne!(tree.life(cgroup(2, 12)), tree.life(cgroup(2, 11)));
    }

    #[test]
    fn only_the_latest_of_a_flood_of_removals_are_remembered() {
        let (mut tree, count) = (Tree::default(), 2 * MOST_REMEMBERED as u64);
        for id in 2..count {
            tree.insert(Cgroup { hierarchy_id: 0, id }, 1, b"brief", true);
            tree.remove(Cgroup { hierarchy_id: 0, id });
        }
        assert_eq!((tree.nodes.len(), tree.lives.len()), (MOST_REMEMBERED, 0));
        assert!(tree.get(Cgroup { hierarchy_id: 0, id: count - 1 }).is_some());
    }
}
