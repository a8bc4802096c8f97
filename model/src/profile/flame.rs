//! Stacks merged into a tree, alone or against a baseline.

use std::collections::HashMap;
use std::ops::Index;
use std::sync::Arc;

use super::{Frame, FrameKind, Profile};

pub type NodeId = usize;

#[derive(Clone, Debug)]
pub struct Node {
    pub frame: Arc<Frame>,
    /// `None` for the root.
    pub parent: Option<NodeId>,
    pub depth: usize,
    /// By name, so that they keep their places from one interval to the next.
    pub children: Vec<NodeId>,
    /// Its weight with that of its callees. Zero where only the baseline has it.
    pub total: u64,
    /// The weight of the stacks that end here.
    pub own: u64,
    pub baseline_total: u64,
    pub baseline_own: u64,
}

/// A parent comes before its children.
#[derive(Clone, Debug)]
pub struct Flame {
    nodes: Vec<Node>,
}

impl Flame {
    pub const ROOT: NodeId = 0;

    pub fn new(profile: &Profile) -> Self {
        Self::build(profile, None)
    }

    /// Leaves process names out, so that one program lines up with itself under another name, as in gVisor.
    pub fn diff(profile: &Profile, baseline: &Profile) -> Self {
        Self::build(profile, Some(baseline))
    }

    fn build(profile: &Profile, baseline: Option<&Profile>) -> Self {
        let mut flame = Self { nodes: Vec::new() };
        flame.push(Frame::new("all", FrameKind::Marker, None), None);
        let mut edges = HashMap::new();
        for (is_baseline, side) in [(false, profile)].into_iter().chain(baseline.map(|baseline| (true, baseline))) {
            for (stack, weight) in &side.stacks {
                let mut at = Self::ROOT;
                for frame in
                    stack.frames().iter().filter(|frame| baseline.is_none() || frame.kind != FrameKind::Process)
                {
                    let edge = (at, &*frame.name, frame.kind);
                    at = *edges.entry(edge).or_insert_with(|| flame.push(frame.clone(), Some(at)));
                }
                let node = &mut flame.nodes[at];
                let own = if is_baseline { &mut node.baseline_own } else { &mut node.own };
                *own = own.saturating_add(weight.amount);
            }
        }
        for id in (0..flame.nodes.len()).rev() {
            let mut children = std::mem::take(&mut flame.nodes[id].children);
            children.sort_unstable_by_key(|child| (&flame[*child].frame.name, flame[*child].frame.kind));
            let sum = |own, of: fn(&Node) -> u64| {
                children.iter().map(|child| of(&flame[*child])).fold(own, u64::saturating_add)
            };
            let total = sum(flame[id].own, |node| node.total);
            let baseline_total = sum(flame[id].baseline_own, |node| node.baseline_total);
            let node = &mut flame.nodes[id];
            (node.children, node.total, node.baseline_total) = (children, total, baseline_total);
        }
        flame
    }

    fn push(&mut self, frame: Arc<Frame>, parent: Option<NodeId>) -> NodeId {
        let id = self.nodes.len();
        let depth = parent.map_or(0, |parent| {
            self.nodes[parent].children.push(id);
            self.nodes[parent].depth + 1
        });
        let children = Vec::new();
        self.nodes.push(Node { frame, parent, depth, children, total: 0, own: 0, baseline_total: 0, baseline_own: 0 });
        id
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// A node's part of the whole, with its callees.
    pub fn share(&self, id: NodeId) -> f64 {
        self[id].total as f64 / self[Self::ROOT].total.max(1) as f64
    }

    pub fn baseline_share(&self, id: NodeId) -> f64 {
        self[id].baseline_total as f64 / self[Self::ROOT].baseline_total.max(1) as f64
    }

    /// How much larger a node's share is than in the baseline, from -1 to 1.
    pub fn change(&self, id: NodeId) -> f64 {
        self.share(id) - self.baseline_share(id)
    }

    /// The names from below the root down to a node. Unlike its id, these find it again in a later tree.
    pub fn path(&self, id: NodeId) -> Vec<Arc<str>> {
        let upwards = std::iter::successors(Some(id), |id| self[*id].parent).take(self[id].depth);
        let mut path: Vec<_> = upwards.map(|id| self[id].frame.name.clone()).collect();
        path.reverse();
        path
    }

    /// The node at `path`, or the deepest that there is on the way to it.
    pub fn find(&self, path: &[Arc<str>]) -> NodeId {
        let mut at = Self::ROOT;
        for name in path {
            match self[at].children.iter().find(|child| self[**child].frame.name == *name) {
                Some(child) => at = *child,
                None => break,
            }
        }
        at
    }
}

impl Index<NodeId> for Flame {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}
