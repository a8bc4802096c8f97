//! Part ids are unique only within one run of the probes; in a file they must be so across all its runs.

use std::collections::HashMap;

use boxtop_model::sample::{Roster, differences};
use boxtop_model::{Part, PartId, Role};

#[derive(Default)]
pub struct Renumbering {
    /// Added to this run's ids. It may wrap: the parts of four billion ids ago are long gone.
    offset: u32,
    /// One past the highest id of this run.
    used: u32,
    /// The parts that the previous run ended with, until this run finds them again.
    earlier: HashMap<(String, String, Role), PartId>,
    /// Those that it found. They keep their ids, so that a sum across the restart counts their memory and threads once.
    found: HashMap<PartId, PartId>,
    seen: Roster,
}

fn likeness(part: &Part) -> (String, String, Role) {
    (part.identity.key.clone(), part.cgroup.clone(), part.role)
}

impl Renumbering {
    pub fn after(roster: &Roster, next_part: u32) -> Self {
        let earlier = roster.iter().map(|(id, part)| (likeness(part), *id)).collect();
        Self { offset: next_part, earlier, ..Self::default() }
    }

    pub fn learn(&mut self, roster: &Roster) {
        for (id, before, after) in differences(&self.seen, roster) {
            if let (None, Some(part), false) = (before, after, self.found.contains_key(&id))
                && let Some(earlier) = self.earlier.remove(&likeness(part))
            {
                self.found.insert(id, earlier);
            }
        }
        self.seen = roster.clone();
        self.used = self.used.max(roster.get_max().map_or(0, |(id, _)| id.0.saturating_add(1)));
    }

    pub fn in_file(&self, id: PartId) -> PartId {
        self.found.get(&id).copied().unwrap_or(PartId(id.0.wrapping_add(self.offset)))
    }

    pub fn next_part(&self) -> u32 {
        self.offset.wrapping_add(self.used)
    }
}
