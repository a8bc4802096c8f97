//! What each cgroup's path says, worked out once.

use std::rc::Rc;

use boxtop_model::naming::Reading;
use boxtop_model::{Kind, Role};
use rustc_hash::FxHashMap;

use crate::cgroups::{Cgroup, CgroupIds, Cgroups, Life};
use crate::naming::Question;

pub struct Place {
    pub life: Life,
    pub path: String,
    /// The cgroup of the workload that it folds into: itself, or one above it.
    pub home: Life,
    pub key: String,
    pub reading: Reading,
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
        let identity = &self.reading.identity;
        let is_login =
            |unit: &String| ["session-", "vte-spawn-", "tmux-spawn-"].iter().any(|start| unit.starts_with(start));
        self.life == Life::ROOT
            || self.life == self.home && identity.kind == Kind::Host && identity.unit.as_ref().is_some_and(is_login)
    }

    /// Whether its path shows a container or VM, or a pod that a sandbox may run in.
    pub fn is_boxed(&self) -> bool {
        self.reading.is_boxed() || self.reading.identity.pod_uid.is_some()
    }

    pub fn is_monitors(&self) -> bool {
        self.reading.role == Role::Monitor
    }

    pub fn link(&self) -> Option<Link> {
        let id = self.reading.identity.id.clone().filter(|_| self.reading.is_boxed())?;
        let outer = self.path.split('/').skip(1).take(self.reading.outer_depth.unwrap_or(0));
        Some(Link { id, outer: outer.map(str::to_owned).collect(), uid: Question::about(&self.reading).uid })
    }
}

#[derive(Default)]
pub struct Places(FxHashMap<Life, (Option<Cgroup>, Rc<Place>)>);

impl Places {
    pub fn of(&mut self, cgroups: &Cgroups, ids: &CgroupIds) -> Rc<Place> {
        let cgroup = cgroups.naming(ids);
        let life = cgroup.map_or(Life::ROOT, |cgroup| cgroups.life(cgroup));
        if let Some((_, place)) = self.0.get(&life) {
            return place.clone();
        }
        let path = cgroup.map_or_else(|| "/".to_owned(), |cgroup| cgroups.path(cgroup));
        let reading = Reading::of(&path);
        let lineage: Vec<_> = cgroup.into_iter().flat_map(|cgroup| cgroups.lineage(cgroup)).collect();
        let home = lineage.iter().rev().take(reading.depth).next_back();
        let key = home.map_or_else(|| "root".to_owned(), |home| cgroups.key(*home));
        let place =
            Rc::new(Place { life, path, home: home.map_or(Life::ROOT, |home| cgroups.life(*home)), key, reading });
        // One whose record was lost gets its path from a later walk.
        if lineage.iter().all(|cgroup| cgroups.is_known(*cgroup)) {
            self.0.insert(life, (cgroup, place.clone()));
        }
        place
    }

    pub fn forget_removed(&mut self, cgroups: &Cgroups) {
        self.0.retain(|_, (cgroup, _)| cgroup.is_none_or(|cgroup| cgroups.is_known(cgroup)));
    }
}
