//! What each cgroup's path says, worked out once.

use std::rc::Rc;
use std::sync::Arc;

use boxtop_model::naming::Reading;
use boxtop_model::{Identity, Kind, Role};
use rustc_hash::FxHashMap;

use crate::cgroups::{Cgroup, CgroupIds, Cgroups, Life};
use crate::naming::Question;

/// Cgroups that have gone before they are first looked at get so many places in a slot. The rest count as the one above.
const BRIEF_IN_SLOT: u32 = 256;

pub struct Place {
    pub life: Life,
    pub path: String,
    /// The cgroup of the workload that it folds into: itself, or one above it.
    pub home: Life,
    /// Of that workload, as far as the path tells. Its row shares this until more is known.
    pub identity: Arc<Identity>,
    role: Role,
    outer_depth: Option<usize>,
}

/// What ties a monitor's cgroup to its container's: the id, and who could have made either.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Link {
    id: String,
    outer: Vec<String>,
    uid: Option<u32>,
}

impl Place {
    /// Whether unrelated programs share it, so that a busy one deserves a row of its own.
    pub fn is_commons(&self) -> bool {
        let identity = &self.identity;
        let is_login =
            |unit: &String| ["session-", "vte-spawn-", "tmux-spawn-"].iter().any(|start| unit.starts_with(start));
        self.life == Life::ROOT
            || self.life == self.home && identity.kind == Kind::Host && identity.unit.as_ref().is_some_and(is_login)
    }

    /// Whether its path shows a container or VM, or a pod that a sandbox may run in.
    pub fn is_boxed(&self) -> bool {
        self.identity.is_boxed() || self.identity.pod_uid.is_some()
    }

    pub fn is_monitors(&self) -> bool {
        self.role == Role::Monitor
    }

    pub fn question(&self) -> Question {
        Question::about(&self.identity, self.outer_depth.is_some())
    }

    pub fn link(&self) -> Option<Link> {
        let id = self.identity.id.clone().filter(|_| self.identity.is_boxed())?;
        let outer = self.path.split('/').skip(1).take(self.outer_depth.unwrap_or(0));
        Some(Link { id, outer: outer.map(str::to_owned).collect(), uid: self.question().uid })
    }
}

pub struct Places {
    /// Keeps keys apart in a recording that spans a reboot.
    pub boot: String,
    known: FxHashMap<Life, (Option<Cgroup>, Rc<Place>)>,
    brief_in_slot: u32,
}

impl Places {
    pub fn new(boot: String) -> Self {
        Self { boot, known: FxHashMap::default(), brief_in_slot: 0 }
    }

    pub fn of(&mut self, cgroups: &Cgroups, ids: &CgroupIds) -> Rc<Place> {
        self.at(cgroups, cgroups.naming(ids))
    }

    pub fn next_slot(&mut self) {
        self.brief_in_slot = 0;
    }

    fn at(&mut self, cgroups: &Cgroups, cgroup: Option<Cgroup>) -> Rc<Place> {
        let life = cgroup.map_or(Life::ROOT, |cgroup| cgroups.life(cgroup));
        if let Some((_, place)) = self.known.get(&life) {
            return place.clone();
        }
        if let Some(gone) = cgroup.filter(|cgroup| !cgroups.exists(*cgroup)) {
            if self.brief_in_slot == BRIEF_IN_SLOT {
                return self.at(cgroups, cgroups.lineage(gone).find(|above| cgroups.exists(*above)));
            }
            self.brief_in_slot += 1;
        }
        let path = cgroup.map_or_else(|| "/".to_owned(), |cgroup| cgroups.path(cgroup));
        let Reading { identity, depth, role, outer_depth } = Reading::of(&path);
        let lineage: Vec<_> = cgroup.into_iter().flat_map(|cgroup| cgroups.lineage(cgroup)).collect();
        let home = lineage.iter().rev().take(depth).next_back();
        let key = home.map_or_else(|| "root".to_owned(), |home| cgroups.key(*home));
        let identity = Arc::new(Identity { key: format!("{}-{key}", self.boot), ..identity });
        let place = Rc::new(Place {
            life,
            path,
            home: home.map_or(Life::ROOT, |home| cgroups.life(*home)),
            identity,
            role,
            outer_depth,
        });
        // One whose record was lost gets its path from a later walk.
        if lineage.iter().all(|cgroup| cgroups.is_known(*cgroup)) {
            self.known.insert(life, (cgroup, place.clone()));
        }
        place
    }

    pub fn forget_removed(&mut self, cgroups: &Cgroups) {
        self.known.retain(|_, (cgroup, _)| cgroup.is_none_or(|cgroup| cgroups.is_known(cgroup)));
    }
}
