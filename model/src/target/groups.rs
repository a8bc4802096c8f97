//! Workloads gathered by pod, Compose project or slice.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use crate::{Identity, Report, Workload};

#[derive(Clone, Debug)]
pub struct Group<'a> {
    /// Its members as one row. The key starts with `group:`, and is a target too.
    pub total: Workload,
    /// Busiest first.
    pub members: Vec<&'a Workload>,
}

impl Identity {
    /// What the members of its group have in common. A pod's uid is known before its name is.
    pub fn group_id(&self) -> Option<&str> {
        self.pod_uid.as_deref().or(self.group.as_deref())
    }
}

impl Report {
    /// Busiest first. A workload is in one group, or in none where [`Identity::group_id`] is `None`.
    pub fn groups(&self) -> Vec<Group<'_>> {
        let mut members = HashMap::<&str, Vec<&Workload>>::new();
        for workload in &self.workloads {
            if let Some(id) = workload.identity.group_id() {
                members.entry(id).or_default().push(workload);
            }
        }
        let mut groups: Vec<_> = members.into_values().map(|members| self.group(members)).collect();
        groups.sort_by_cached_key(|group| (Reverse(group.total.cpu_ns()), group.total.identity.key.clone()));
        groups
    }

    /// `members` share a group id, and are not empty.
    pub(super) fn group<'a>(&self, members: Vec<&'a Workload>) -> Group<'a> {
        let named = &members.iter().find(|member| member.identity.pod.is_some()).unwrap_or(&members[0]).identity;
        let id = named.group_id().unwrap_or_default();
        let shared = |field: fn(&Identity) -> &Option<String>| {
            field(named).clone().filter(|_| members.iter().all(|member| field(&member.identity) == field(named)))
        };
        let same_kind = members.iter().all(|member| member.identity.kind == named.kind);
        let identity = Identity {
            key: format!("group:{id}"),
            name: named.group.as_deref().unwrap_or(id).to_owned(),
            kind: if same_kind { named.kind } else { Default::default() },
            runtime: shared(|identity| &identity.runtime),
            sandbox: shared(|identity| &identity.sandbox),
            pod: named.pod.clone(),
            pod_uid: named.pod_uid.clone(),
            cgroup: common_cgroup(&members),
            ..Identity::default()
        };
        let parts = members.iter().flat_map(|member| &member.parts).map(|(id, _)| *id);
        Group { total: self.fold(Arc::new(identity), parts), members }
    }
}

fn common_cgroup(members: &[&Workload]) -> String {
    let mut common: Vec<_> = members[0].identity.cgroup.split('/').collect();
    for member in members {
        common.truncate(common.iter().zip(member.identity.cgroup.split('/')).take_while(|(a, b)| **a == *b).count());
    }
    if common.len() > 1 { common.join("/") } else { "/".to_owned() }
}
