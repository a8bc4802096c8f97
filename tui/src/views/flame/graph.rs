//! The frames of one scene: what a search finds among them, and where a key leads.

use boxtop_model::profile::{Flame, Function, Growth, NodeId, Profile};

use crate::keys::{Command, Motion};

pub struct Graph {
    pub flame: Flame,
    pub profile: Profile,
    pub baseline: Option<Profile>,
    pub seconds: f64,
    pub functions: Vec<Function>,
    pub growth: Vec<Growth>,
    /// For each node, whether its name holds the text searched for.
    pub found: Vec<bool>,
}

impl Graph {
    pub fn new(profile: Profile, baseline: Option<Profile>, seconds: f64) -> Self {
        let baseline = baseline.filter(|baseline| !baseline.is_empty());
        let (flame, functions, growth) = match &baseline {
            Some(baseline) => (Flame::diff(&profile, baseline), Vec::new(), profile.growth(baseline)),
            None => (Flame::new(&profile), profile.functions(), Vec::new()),
        };
        Self { flame, profile, baseline, seconds, functions, growth, found: Vec::new() }
    }

    pub fn search(&mut self, text: &str) {
        let text = text.to_lowercase();
        let holds = |name: &str| !text.is_empty() && name.to_lowercase().contains(&text);
        self.found = self.flame.nodes().iter().map(|node| node.parent.is_some() && holds(&node.frame.name)).collect();
    }

    /// `root` and all below it that has a width, callers first and from left to right.
    fn below(&self, root: NodeId) -> impl Iterator<Item = NodeId> {
        let mut pending = vec![root];
        std::iter::from_fn(move || {
            let id = pending.pop()?;
            pending.extend(self.flame[id].children.iter().rev().filter(|child| self.flame[**child].total > 0));
            Some(id)
        })
    }

    /// The share of the profile under a match. One within another counts once.
    pub fn found_share(&self) -> f64 {
        let mut within = self.found.clone();
        let mut share = 0.0;
        for (id, node) in self.flame.nodes().iter().enumerate() {
            let above = node.parent.is_some_and(|parent| within[parent]);
            share += if self.found[id] && !above { self.flame.share(id) } else { 0.0 };
            within[id] |= above;
        }
        share
    }

    fn heaviest_child(&self, id: NodeId) -> Option<NodeId> {
        let children = self.flame[id].children.iter().copied().filter(|child| self.flame[*child].total > 0);
        children.rev().max_by_key(|child| self.flame[*child].total)
    }

    /// Where `command` takes the selection from `from`, without leaving `root`.
    pub fn step(&self, command: &Command, from: NodeId, root: NodeId) -> Option<NodeId> {
        let down = |rows| std::iter::successors(Some(from), |id| self.heaviest_child(*id)).take(rows).last();
        let caller = |id: &NodeId| self.flame[*id].parent.filter(|_| *id != root);
        let up = |rows| std::iter::successors(Some(from), caller).take(rows).last();
        let vertical = |rows: isize| if rows < 0 { up(rows.unsigned_abs() + 1) } else { down(rows as usize + 1) };
        let level = || self.below(root).filter(|id| self.flame[*id].depth == self.flame[from].depth);
        match *command {
            Command::Move(Motion::Rows(rows)) => vertical(rows),
            Command::Move(Motion::HalfPages(halves)) => vertical(halves * 5),
            Command::Move(Motion::First) => Some(root),
            Command::Move(Motion::Last) => down(usize::MAX),
            Command::Left => level().take_while(|id| *id != from).last(),
            Command::Right => level().skip_while(|id| *id != from).nth(1),
            Command::NextMatch(step) => {
                let mut order: Vec<_> = self.below(root).collect();
                if step < 0 {
                    order.reverse();
                }
                let next = order.iter().position(|id| *id == from).map_or(0, |place| place + 1);
                order.rotate_left(next);
                order.into_iter().find(|id| self.found[*id])
            }
            _ => None,
        }
    }
}
